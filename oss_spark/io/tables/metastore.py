"""Commit to a plain table of a Hive metastore, which has no transactions.

The rows go to a new folder in the database's. The metastore is then pointed at it, which is one
atomic change for the table or for each partition, and only then are the old files removed.
Nothing is renamed, since object stores and catalogs such as AWS Glue cannot do that.
"""

from pathlib import Path
from urllib.parse import unquote
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriterV2
from pyspark.sql import functions as F

from oss_spark.engines.file_format import NULL_PARTITION
from oss_spark.engines.spark import session
from oss_spark.errors import InputError
from oss_spark.io.paths import contains, for_spark, leaf_folders, locate, remove
from oss_spark.io.tables.table import MARK


def commit(df: DataFrame, name: str, database: str, own_name: str, columns: list[str]) -> None:
    """``name`` and ``database`` are quoted for SQL."""
    spark = session.spark()
    folder = _new_folder(database, own_name)
    exists = spark.catalog.tableExists(name)
    is_alike = exists and _types(spark.table(name)) == _types(df)
    if exists and columns and not is_alike:
        raise InputError(f"The table {own_name} has columns of other types; choose another name.")
    try:
        df.write.partitionBy(*columns).parquet(for_spark(folder))
        if not exists:
            _create_empty(df, name, columns)
        elif not is_alike:  # the old table goes only if the metastore takes the new columns
            trial = f"{database}.oss_spark_trial_{uuid4().hex[:12]}"
            _create_empty(df, trial, columns)
            spark.sql(f"DROP TABLE {trial}")
    except BaseException:
        session.cancel_jobs()
        remove(folder)
        raise
    if exists and not is_alike:  # from here on, the folder stays whatever happens
        spark.sql(f"DROP TABLE {name}")
        _create_empty(df, name, columns)
    _switch(name, columns, folder)


def clear(partitions: DataFrame, name: str, database: str, own_name: str) -> None:
    """Point these partitions at empty folders, which Spark names as it would full ones."""
    folder, columns = _new_folder(database, own_name), partitions.columns
    partitions.withColumn("_", F.lit(True)).write.partitionBy(*columns).parquet(for_spark(folder))
    for leaf, _ in leaf_folders(folder, len(columns)):
        remove(leaf)
        leaf.mkdir(parents=True)
    _switch(name, columns, folder)


def _new_folder(database: str, own_name: str) -> Path:
    home = locate(session.spark().catalog.getDatabase(database).locationUri)
    return home / f"{own_name.lower()}-{uuid4().hex[:12]}"


def _switch(name: str, columns: list[str], folder: Path) -> None:
    """Point the table, or each partition that ``folder`` has, at it. Then remove the old files."""
    for leaf, values in leaf_folders(folder, len(columns)):
        old = _point(name, _partition(columns, values), leaf)
        # Never what lies outside the database's folder, or that folder itself.
        if old and contains(folder.parent, old.parent):
            remove(old)
    session.spark().catalog.refreshTable(name)


def describe(name: str) -> list[tuple[str, str]]:
    return [row[:2] for row in session.spark().sql(f"DESCRIBE TABLE EXTENDED {name}").collect()]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def marked_writer(
    df: DataFrame, name: str, provider: str | None, columns: list[str]
) -> DataFrameWriterV2:
    """For a new table that says who wrote it, and is partitioned by ``columns``."""
    writer = df.writeTo(name).tableProperty(MARK, "true")
    writer = writer.using(provider) if provider else writer
    return writer.partitionedBy(*map(F.col, map(quoted, columns))) if columns else writer


def _create_empty(df: DataFrame, name: str, columns: list[str]) -> None:
    marked_writer(df.limit(0), name, "parquet", columns).create()


def _point(name: str, partition: str, folder: Path) -> Path | None:
    """Returns where the table, or its partition, was before."""
    spark, location = session.spark(), f"LOCATION {_literal(for_spark(folder))}"
    try:
        lines = describe(f"{name} {partition}")
    except AnalysisException:  # there is no such partition yet
        spark.sql(f"ALTER TABLE {name} ADD {partition} {location}")
        return None
    spark.sql(f"ALTER TABLE {name} {partition} SET {location}")
    # The user's columns come first, and one of them may have this name too.
    details = lines[[key for key, _ in lines].index("") :]
    return locate(next(value for key, value in details if key == "Location"))


def _partition(columns: list[str], folder_names: list[str]) -> str:
    texts = (name.partition("=")[2] for name in folder_names)
    values = ("null" if text == NULL_PARTITION else _literal(unquote(text)) for text in texts)
    pairs = (f"{quoted(column)} = {value}" for column, value in zip(columns, values, strict=True))
    return f"PARTITION ({', '.join(pairs)})" if columns else ""


def _literal(text: str) -> str:
    """With every character escaped, so that SQL takes none for a quote or a variable."""
    return "'" + "".join(f"\\U{ord(character):08x}" for character in text) + "'"


def _types(df: DataFrame) -> dict[str, str]:
    return {name.lower(): stored for name, stored in df.dtypes}
