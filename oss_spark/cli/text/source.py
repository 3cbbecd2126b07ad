"""Read delimited text or JSON Lines on Spark: once for the census, then by the chosen types."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType, _parse_datatype_string

from oss_spark.cli import session
from oss_spark.cli.declarations import Reading
from oss_spark.cli.paths import for_spark, locate
from oss_spark.cli.text.census import FILE, MALFORMED, Census, take_census
from oss_spark.cli.text.conversion import Conversion, Needs, missing_words
from oss_spark.cli.text.layout import Layout, find_line
from oss_spark.cli.text.readings import SPARK_TYPES
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame, cached

ORIGINAL = "\x1foriginal "  # before a column's name: its text as the file has it


def read_delimited(
    paths: list[Path],
    first: Path,
    given: dict[str, str],
    options: Reading,
    needs: Needs,
    keeps: str | None,
) -> Frame:
    """``keeps`` is "all" to keep every column's own text too, or "lossy" where typing changes it."""
    layout = Layout.find(first, given.get("encoding", options.encoding), needs.names, given)
    if repeated := [name for name in set(layout.names) if layout.names.count(name) > 1]:
        raise InputError(f"{first} has two columns named {repeated[0]!r}; rename one.")
    if layout.header is None and (absent := set(needs.names) - set(layout.names)):
        raise InputError(
            f"{first} seems to have no header, so it has no column {absent.pop()!r}; name its columns "
            f"_c0 to {layout.names[-1]}, or pass --read-option header=true."
        )
    frame = _as_strings(paths, layout, given)
    require_columns(needs.names, frame.names[:-2], "it is needed")
    census = _census(frame, layout.names, layout, options, needs)
    for file in sorted(census.malformed | census.doubtful):
        layout.audit(_path(file))
    if census.malformed and not layout.has_line_breaks:  # the audit passed, so quotes hold them
        layout = replace(layout, has_line_breaks=True)
        frame = _as_strings(paths, layout, given)
        census = _census(frame, layout.names, layout, options, needs)
    if census.malformed:
        raise InputError(
            f"{min(census.malformed)} has a stray quote or mixed line ends; save it again."
        )
    if layout.header and (others := census.files - census.headed):
        raise InputError(
            f"{_path(min(others))} has another header than {first}; give all files the same."
        )

    def place(file: str, name: str, value: str) -> str:
        return f"line {layout.audit(_path(file), (name, value)) or 0:,} of {_path(file)}"

    conversion = Conversion.choose(census, needs, options, place)
    header = layout.header or layout.names
    # A delimiter at the end of every line makes a column with no name and no values.
    names = [
        name
        for name in frame.names[:-2]
        if name in header
        or name not in census.columns
        or census.columns[name].n_values
        or name in needs.names
    ]
    return _converted(frame, names, layout, conversion, keeps)


def read_json(frame: Frame, options: Reading, needs: Needs, keeps: str | None) -> Frame:
    """JSON has no dates, and Spark turns a column of numbers into text for one stray word."""
    names = frame.names
    if MALFORMED in names:  # Spark refuses to read this column alone, hence the cache
        with cached(frame.adding({FILE: F.input_file_name()})) as rows:
            text, file = (
                rows.where(rows[MALFORMED].isNotNull()).select([MALFORMED, FILE]).df.head(1)[0]
            )
        raise InputError(
            f"The record at {find_line(_path(file), text)} is not valid JSON; mend it."
        )
    texts = [
        name for name in names if isinstance(frame.types[name], StringType) and needs.uses(name)
    ]
    if not texts:
        return frame
    frame = frame.adding({FILE: F.input_file_name()})
    census = _census(frame.select([*texts, FILE]), texts, None, options, needs)
    conversion = Conversion.choose(
        census, needs, options, lambda file, *parts: find_line(_path(file), *parts)
    )
    return _converted(frame, names, None, conversion, keeps and "all")


def _as_strings(paths: list[Path], layout: Layout, given: dict[str, str]) -> Frame:
    """Every record, then its partition columns, whether it is malformed, and its file."""
    own = [f"_text{place}" for place in range(len(layout.names))]
    settings = {key: value for key, value in given.items() if key != "delimiter"} | {
        "sep": layout.delimiter,
        "quote": layout.quote,
        "escape": layout.escape,
        "encoding": re.sub("(?i)-sig$", "", layout.encoding),
        "header": "false",
        "mode": "PERMISSIVE",
        "columnNameOfCorruptRecord": "_malformed",
        "ignoreLeadingWhiteSpace": str(layout.is_padded),
        "ignoreTrailingWhiteSpace": str(layout.is_padded),
        "maxColumns": str(2 * len(own) + 1000),
        # Spark cannot share such a file among tasks, so this is used only where it must be.
        "multiLine": str(layout.has_line_breaks or bool(re.search("16|32", layout.encoding))),
    }
    schema = StructType([StructField(name, StringType()) for name in [*own, "_malformed"]])
    df = (
        session.spark()
        .read.options(**settings)
        .csv([for_spark(p, reading=True) for p in paths], schema)
    )
    partitions = df.columns[len(schema) :]
    added = df["_malformed"].isNotNull(), F.input_file_name()
    return Frame(
        df.select(*own, *partitions, *added), [*layout.names, *partitions, MALFORMED, FILE]
    )


def _census(
    frame: Frame, names: list[str], layout: Layout | None, options: Reading, needs: Needs
) -> Census:
    count = partial(take_census, names, needs.label, layout, missing_words(options))
    return frame.gather(count, Census.merge)


def _converted(
    frame: Frame, names: list[str], layout: Layout | None, conversion: Conversion, keeps: str | None
) -> Frame:
    read = [name for name in names if name in conversion.readings]
    originals = [
        name for name in read if keeps == "all" or (keeps and name not in conversion.plain)
    ]
    by_reading = {reading: _parse_datatype_string(name) for reading, name in SPARK_TYPES.items()}
    types = [
        by_reading[conversion.readings[name]] if name in read else frame.types[name]
        for name in names
    ]
    types += [StringType()] * len(originals)
    schema = StructType([StructField(f"c{place}", stored) for place, stored in enumerate(types)])
    typed = frame.map(partial(conversion.apply, names, originals, layout), schema)
    return Frame(typed, [*names, *(ORIGINAL + name for name in originals)])


def _path(uri: str) -> Path:
    return locate(unquote(uri))
