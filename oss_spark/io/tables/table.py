"""What publishing asks of a table."""

from collections.abc import Iterable
from typing import Protocol

from pyspark.sql import DataFrame

MARK = "written_by_oss_spark"  # a property or a comment, by which we know a table for our own


class Table(Protocol):
    def exists(self) -> bool: ...

    def is_ours(self) -> bool: ...

    def partition_columns(self) -> list[str] | None:
        """None if the table can replace rows by any columns."""

    def read(self) -> DataFrame: ...

    def commit(self, df: DataFrame, partition_by: list[str]) -> None:
        """Create the table, or replace the partitions that ``df`` has, or else all its rows."""

    def clear(self, partitions: DataFrame) -> None:
        """Remove the rows of these partitions, each of which is a row of the partition columns."""


def same_names(first: Iterable[str], second: Iterable[str]) -> bool:
    """In any order and case, as tables match them."""
    return sorted(map(str.lower, first)) == sorted(map(str.lower, second))
