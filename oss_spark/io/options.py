"""The options of reading and writing a table."""

from dataclasses import dataclass
from typing import Literal

from oss_spark.errors import InputError
from oss_spark.options import option


def key_values(entries: list[str] | None, flag: str) -> dict[str, str]:
    pairs = [entry.partition("=") for entry in entries or []]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"Each {flag} must look like KEY=VALUE.")
    return {key: value for key, _, value in pairs}


@dataclass(kw_only=True, eq=False, repr=False)
class ReadOptions:
    input: str = option("", "A file, folder, glob, Hadoop URI or table.", required=True)
    format: str | None = option(
        None,
        "parquet, orc, csv, json, libsvm, table, or any Spark source. Default: from the content.",
    )
    read_option: list[str] | None = option(None, "For Spark's reader.", metavar="KEY=VALUE")
    where: str | None = option(
        None, "Use only the rows that meet this SQL condition.", metavar="SQL"
    )
    encoding: str = option("utf-8", "Of delimited text.")
    decimal: Literal["point", "comma"] | None = option(
        None, "What parts whole numbers from fractions, where the text leaves it open."
    )
    date_order: Literal["day-first", "month-first"] | None = option(
        None, "How to read 01/02/2024, where the text leaves it open."
    )
    missing: list[str] | None = option(
        None, "More words that mean a missing value.", metavar="WORD"
    )
    text: list[str] | None = option(
        None, "Columns to read as text, whatever they hold.", metavar="COL"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Replacing:
    overwrite: bool = option(False, "Replace an earlier output, once the new one is complete.")


@dataclass(kw_only=True, eq=False, repr=False)
class WriteOptions(Replacing):
    output: str = option("", "Where to write the table.", required=True, metavar="PATH")
    output_format: (
        Literal["parquet", "orc", "csv", "tsv", "json", "table", "delta", "jdbc"] | None
    ) = option(None, "Default: from the path's ending, or else parquet.")
    write_option: list[str] | None = option(
        None, "For Spark's JDBC writer, such as url and user.", metavar="KEY=VALUE"
    )
    partition_by: list[str] | None = option(
        None, "Write a partition for each value, and leave the others alone.", metavar="COL"
    )
