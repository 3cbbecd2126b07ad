"""What holds for every kind of table: we replace only our own, and only once all rows are made."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import and_
from typing import Any

from pyspark.sql import Column, DataFrame

from oss_spark.errors import InputError, require_columns
from oss_spark.io.options import WriteOptions
from oss_spark.io.secrets import without_secrets
from oss_spark.io.tables.table import Table, same_names


@contextmanager
def publishing_table(table: Table, options: WriteOptions) -> Iterator[Callable[[Any], None]]:
    """Yields a function that takes a `SparkDataset`. If the block succeeds, that is committed."""
    columns, name = options.partition_by or [], without_secrets(options.output)
    outputs: list[DataFrame] = []

    def write(rows: Any) -> None:
        require_columns(columns, rows.names, "to partition by")
        outputs.append(caches.enter_context(rows.cached()).named())
        outputs[0].count()

    _require_writable(table, name, options)
    with ExitStack() as caches:
        yield write
        _require_writable(table, name, options)  # a long job may have been overtaken
        if columns and table.exists():
            _require_room(table.read(), outputs[0], name, options)
        table.commit(outputs[0], columns)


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


def _require_room(old: DataFrame, new: DataFrame, name: str, options: WriteOptions) -> None:
    if not same_names(old.columns, new.columns):
        raise InputError(f"The table {name} has other columns; choose another name.")
    if options.overwrite:
        return
    columns = options.partition_by or []
    old, new = (
        df.select(*(df[_place(df, column)] for column in columns)).distinct() for df in (old, new)
    )
    # The filter lets the source skip all other partitions.
    values = zip(*new.collect(), strict=True)
    tests = [_is_among(old[place], set(own)) for place, own in enumerate(values)]
    if tests and (taken := old.where(reduce(and_, tests)).intersect(new).first()):
        where = "/".join(f"{column}={value}" for column, value in zip(columns, taken, strict=True))
        raise InputError(f"The table {name} already has {where}; pass --overwrite.")


def _place(df: DataFrame, column: str) -> int:
    return [name.lower() for name in df.columns].index(column.lower())


def _is_among(column: Column, values: set[Any]) -> Column:
    is_listed = column.isin(list(values - {None}))
    return is_listed | column.isNull() if None in values else is_listed
