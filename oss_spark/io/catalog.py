"""Publish a table in Spark's catalog: write it under another name, then swap the names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from pyspark.errors import PySparkException

from oss_spark.engines.spark import session
from oss_spark.errors import InputError, first_line, require_columns
from oss_spark.io.options import WriteOptions

_MARK = "written_by_oss_spark"
_MARKED = f"'{_MARK}' = 'true'"


@contextmanager
def publishing_table(options: WriteOptions) -> Iterator[Callable[[Any], None]]:
    """Yields a function that writes a `SparkDataset`."""
    spark, columns = session.spark(), options.partition_by or []
    name, previous = _quoted(options.output), _quoted(options.output + "_oss_spark_previous")
    staged = _quoted(f"{options.output}_oss_spark_{uuid4().hex[:12]}")
    if (
        getattr(options, "format", None) == "table"
        and _quoted(getattr(options, "input", "")).lower() == name.lower()
    ):
        raise InputError(f"The table {options.output} is the input; choose another name.")

    def recover() -> None:
        if not spark.catalog.tableExists(name) and spark.catalog.tableExists(previous):
            spark.sql(f"ALTER TABLE {previous} RENAME TO {name}")

    def write(frame: Any) -> None:
        require_columns(columns, frame.names, "to partition by")
        try:
            frame.named().write.partitionBy(*columns).saveAsTable(staged)
        except PySparkException as error:
            if "InputError" in str(error):
                raise
            raise InputError(
                f"Spark cannot write {options.output} ({first_line(error)}); check the name."
            ) from None
        spark.sql(f"ALTER TABLE {staged} SET TBLPROPERTIES ({_MARKED})")

    recover()
    exists = spark.catalog.tableExists(name)
    if exists and _MARK not in dict(spark.sql(f"SHOW TBLPROPERTIES {name}").collect()):
        raise InputError(
            f"The table {options.output} was not written by oss_spark; choose another name."
        )
    if exists and not (options.overwrite or columns):
        raise InputError(
            f"The table {options.output} already exists; choose another name, or pass --overwrite."
        )
    try:
        yield write
        if exists and columns:
            _replace_partitions(staged, name, options)
            return
        if (
            columns
        ):  # some catalogs lose track of a renamed table's partitions, so this one is copied
            by = ", ".join(map(_quoted_part, columns))
            spark.sql(
                f"CREATE TABLE {name} USING parquet PARTITIONED BY ({by}) "
                f"TBLPROPERTIES ({_MARKED}) AS SELECT * FROM {staged}"
            )
            return
        spark.sql(f"DROP TABLE IF EXISTS {previous}")
        if exists:
            spark.sql(f"ALTER TABLE {name} RENAME TO {previous}")
        spark.sql(f"ALTER TABLE {staged} RENAME TO {name}")
        spark.sql(f"DROP TABLE IF EXISTS {previous}")
    finally:
        with suppress(Exception):  # the JVM may be what failed
            recover()
            spark.sql(f"DROP TABLE IF EXISTS {staged}")


def _replace_partitions(staged: str, name: str, options: WriteOptions) -> None:
    spark = session.spark()
    partitioned_by = [
        column.name for column in spark.catalog.listColumns(name) if column.isPartition
    ]
    if (
        partitioned_by != options.partition_by
        or spark.table(staged).dtypes != spark.table(name).dtypes
    ):
        raise InputError(
            f"The table {options.output} has other columns or partitions; choose another name."
        )
    new, old = (set(spark.sql(f"SHOW PARTITIONS {table}").collect()) for table in (staged, name))
    if new & old and not options.overwrite:
        raise InputError(
            f"The table {options.output} already has {min(new & old)[0]}; pass --overwrite."
        )
    key = "spark.sql.sources.partitionOverwriteMode"
    mode = spark.conf.get(key)
    spark.conf.set(key, "dynamic")
    try:
        spark.table(staged).write.insertInto(name, overwrite=True)
    finally:
        spark.conf.set(key, str(mode))


def _quoted(name: str) -> str:
    return ".".join(_quoted_part(part.strip("`")) for part in name.split("."))


def _quoted_part(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
