"""What holds for every kind of table: we replace only our own, and only once all rows are made."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

from pyspark.sql import Column, DataFrame, Row

from oss_spark.errors import InputError, require_columns
from oss_spark.io.options import WriteOptions
from oss_spark.io.secrets import without_secrets
from oss_spark.io.tables.table import Table, same_names


@dataclass
class _Output:
    rows: DataFrame
    before_filter: DataFrame | None  # the partition columns alone


@contextmanager
def publishing_table(table: Table, options: WriteOptions) -> Iterator[Callable[..., None]]:
    """Yields a `Write` for a `SparkDataset`. If the block succeeds, that is committed."""
    columns, name = options.partition_by or [], without_secrets(options.output)
    outputs: list[_Output] = []

    def computed(rows: Any) -> DataFrame:
        df: DataFrame = caches.enter_context(rows.cached()).named()
        df.count()
        return df

    def write(rows: Any, before_filter: Any = None) -> None:
        require_columns(columns, rows.names, "to partition by")
        outputs.append(_Output(computed(rows), None))
        if before_filter and columns:
            outputs[0].before_filter = computed(before_filter.select(columns))

    _require_writable(table, name, options)
    with ExitStack() as caches:
        yield write
        _require_writable(table, name, options)  # a long job may have been overtaken
        _commit(table, outputs[0], name, options)


def _commit(table: Table, output: _Output, name: str, options: WriteOptions) -> None:
    columns, emptied = options.partition_by or [], None
    if columns and table.exists():
        old = table.read()
        _require_room(old, output.rows, output.before_filter or output.rows, name, options)
        emptied = _left_empty(old, output, columns)
    table.commit(output.rows, columns)
    if emptied is not None:
        table.clear(emptied)


def _left_empty(old: DataFrame, output: _Output, columns: list[str]) -> DataFrame | None:
    """The partitions of ``old`` in which the filter has left no row, if there are any."""
    if output.before_filter is None:
        return None
    scored = _partitions(output.before_filter, columns)
    written = set(map(_loosely, _partitions(output.rows, columns).collect()))
    found = [partition for partition in _held_by(old, scored) if _loosely(partition) not in written]
    return old.sparkSession.createDataFrame(found, scored.schema) if found else None


def _require_writable(table: Table, name: str, options: WriteOptions) -> None:
    if not table.exists():
        return
    if not table.is_ours():
        raise InputError(f"The table {name} was not written by oss_spark; choose another name.")
    if not (options.overwrite or options.partition_by):
        raise InputError(
            f"The table {name} already exists; choose another name, or pass --overwrite."
        )
    partitions = table.partition_columns()
    if partitions is not None and not same_names(partitions, options.partition_by or []):
        raise InputError(
            f"The table {name} is partitioned by {', '.join(partitions) or 'nothing'}; make "
            "--partition-by the same, or choose another name."
        )


def _require_room(
    old: DataFrame, new: DataFrame, covered: DataFrame, name: str, options: WriteOptions
) -> None:
    """``covered`` has a row in each partition that will be replaced."""
    if not same_names(old.columns, new.columns):
        raise InputError(f"The table {name} has other columns; choose another name.")
    columns = options.partition_by or []
    if not options.overwrite and (taken := _held_by(old, _partitions(covered, columns))):
        pairs = zip(columns, taken[0], strict=True)
        where = "/".join(f"{column}={value}" for column, value in pairs)
        raise InputError(f"The table {name} already has {where}; pass --overwrite.")


def _partitions(df: DataFrame, columns: list[str]) -> DataFrame:
    return df.select(*(df[_place(df, column)] for column in columns)).distinct()


def _loosely(partition: Row) -> tuple[Any, ...]:
    """Hive takes empty text for null, and a database may ignore case and trailing spaces."""
    return tuple(
        (value.rstrip().lower() or None) if isinstance(value, str) else value for value in partition
    )


def _held_by(table: DataFrame, partitions: DataFrame) -> list[Row]:
    """Those of the partitions in which the table has rows."""
    held = _partitions(table, partitions.columns)
    # The filter lets the source skip all other partitions.
    values = zip(*partitions.collect(), strict=True)
    tests = [_is_among(held[place], set(own)) for place, own in enumerate(values)]
    return held.where(reduce(and_, tests)).intersect(partitions).collect() if tests else []


def _place(df: DataFrame, column: str) -> int:
    return [name.lower() for name in df.columns].index(column.lower())


def _is_among(column: Column, values: set[Any]) -> Column:
    is_listed = column.isin(list(values - {None}))
    return is_listed | column.isNull() if None in values else is_listed
