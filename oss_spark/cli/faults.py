"""Recognise the failures of Spark and the file system that a user can fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from oss_spark.engines.spark.launching import NO_ARROW, OLDER_JAVA, OUT_OF_MEMORY
from oss_spark.errors import InputError, NeedsSpark, first_line, raised_remotely

_KNOWN = {
    r"OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY|OutOfMemoryException": OUT_OF_MEMORY,
    re.escape(NO_ARROW): OLDER_JAVA,
    r"MemoryError": "Python ran out of memory; use fewer columns, fewer cores or more memory.",
    r"\[(CAST_INVALID_INPUT|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP).*": (
        "--where failed on a row ({}); mend the condition."
    ),
    r"(indices should be one-based|Index \d+ out of bounds for vector|NumberFormatException).*": (
        "A LIBSVM line is malformed, or has more features than the model ({}); mend it."
    ),
    r"(java.sql.SQL\w*Exception|\w*SQLException|\[FAILED_JDBC|ClassNotFoundException: \S*Driver).*": (
        "The database cannot be used ({}); check the table's name, the url and the driver."
    ),
    r"No space left on device": "The disk is full; free space, or point TMPDIR (on Spark, SPARK_LOCAL_DIRS) elsewhere.",
    r"No FileSystem for scheme \S+|Class \S+FileSystem not found": (
        "Spark cannot reach that kind of path ({}); add its Hadoop connector with --packages."
    ),
    r"(UnknownStoreException|UnknownHostException|Call From \S+ to \S+ failed|AccessDeniedException).*": (
        "A file system cannot be reached ({}); check the path, and its address and keys."
    ),
    r"Failed to find (the )?data source: [\w.]+|AVRO_NOT_LOADED": (
        "Spark does not know that format ({}); check --format, or add it with --packages."
    ),
    r"(Permission denied|Read-only file system|Mkdirs failed to create).*": (
        "A path cannot be used ({}); choose another, or change its permissions."
    ),
    r"(\[FAILED_READ_FILE|\[CANNOT_READ_FILE_FOOTER|\[MALFORMED_RECORD|\[CANNOT_MERGE|Could not read footer).*": (
        "Part of the input cannot be read ({}); repair or remove it, or set --format."
    ),
}


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (InputError, NeedsSpark):
        raise
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Py4J trips over it while cleaning up
            raise KeyboardInterrupt from None
        if ours := raised_remotely(error):
            raise ours from None
        for pattern, advice in _KNOWN.items():
            if found := re.search(pattern, f"{type(error).__name__}: {error}"):
                raise InputError(advice.format(first_line(found[0]))) from None
        if isinstance(error, OSError) and error.filename:
            raise InputError(
                f"Cannot use {error.filename} ({error.strerror}); choose another path."
            ) from None
        raise
