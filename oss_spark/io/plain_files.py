"""Refuse a folder whose files, read one by one, would not give its rows."""

import re
from contextlib import suppress
from pathlib import Path

from oss_spark.errors import InputError
from oss_spark.io.swapping import INCOMPLETE, require_complete

# By a sign in its folder, each format in which a log says which files count.
_TABLE_FORMATS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata": "iceberg"}
_ICEBERG_SNAPSHOT = re.compile(r"(v\d+|\d+-[0-9a-f-]+)(\.gz)?\.metadata\.json")
_HIVE_TRANSACTION = re.compile(r"(delete_)?delta_\d{7}_\d{7}(_\w+)?")


def require_plain_parents(paths: list[Path]) -> None:
    """An input may be only a part of such a folder."""
    for folder in {str(own): own for path in paths for own in path.parents}.values():
        signs = []
        with suppress(Exception):  # we may have no right to look there; Hadoop has its own errors
            candidates = (folder / name for name in [*_TABLE_FORMATS, INCOMPLETE])
            signs = [own for own in candidates if own.exists() and _is_sign(own)]
        for sign in signs:
            require_plain_files(folder, sign)


def require_plain_files(folder: Path, child: Path) -> None:
    if not _is_sign(child):
        return
    if child.name == INCOMPLETE:
        require_complete(folder)
    elif format_ := _TABLE_FORMATS.get(child.name):
        raise InputError(
            f"{folder} is {'an' if format_ == 'iceberg' else 'a'} {format_} table, whose files alone "
            f"would give deleted rows too; give that folder with --format {format_}, on a Spark that "
            "has it."
        )
    else:
        raise InputError(
            f"{folder} is a transactional Hive table, which Spark cannot read; copy it to a plain one."
        )


def _is_sign(path: Path) -> bool:
    if path.name == "metadata":
        return path.is_dir() and any(_ICEBERG_SNAPSHOT.match(own.name) for own in path.iterdir())
    return path.name in (*_TABLE_FORMATS, INCOMPLETE) or bool(
        _HIVE_TRANSACTION.fullmatch(path.name)
    )
