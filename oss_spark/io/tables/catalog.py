"""A table in one of Spark's catalogs, or a Delta folder."""

from itertools import dropwhile, takewhile
from pathlib import Path
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from oss_spark.engines.spark import session
from oss_spark.errors import InputError, first_line
from oss_spark.io.paths import for_spark
from oss_spark.io.tables import metastore
from oss_spark.io.tables.metastore import describe, marked_writer, quoted
from oss_spark.io.tables.table import MARK, same_names

_TRANSACTIONAL = ("delta", "iceberg")


def name_parts(name: str) -> list[str]:
    return [part.strip("`") for part in name.split(".")]


class CatalogTable:
    """Iceberg, Delta and the like commit a snapshot. A plain table is left to `metastore`."""

    def __init__(self, parts: list[str], provider: str | None = None) -> None:
        self._parts, self._name = parts, ".".join(map(quoted, parts))
        self._spark = session.spark()
        self._provider = provider or self._default_provider()

    @classmethod
    def of_delta_folder(cls, folder: Path) -> "CatalogTable":
        if "delta" not in str(session.spark().conf.get("spark.sql.extensions", "")).lower():
            raise InputError(
                "This Spark is not set up for Delta; add its package, spark.sql.extensions and "
                "spark.sql.catalog.spark_catalog, as Delta's own guide says."
            )
        return cls(["delta", for_spark(folder)], "delta")

    def exists(self) -> bool:
        return self._spark.catalog.tableExists(self._name)

    def is_ours(self) -> bool:
        return MARK in dict(self._spark.sql(f"SHOW TBLPROPERTIES {self._name}").collect())

    def partition_columns(self) -> list[str]:
        lines = [key for key, _ in describe(self._name)]
        section = list(dropwhile("# Partition Information".__ne__, lines))
        return list(takewhile(bool, section[2:]))  # after the title and the heading

    def read(self) -> DataFrame:
        return self._spark.table(self._name)

    def commit(self, df: DataFrame, partition_by: list[str]) -> None:
        try:
            provider = self._own_provider() if self.exists() else self._provider
            if provider == "parquet":
                metastore.commit(df, self._name, self._database(), self._parts[-1], partition_by)
            else:
                self._commit_snapshot(df, provider, partition_by)
        except AnalysisException as error:
            raise InputError(
                f"Spark cannot write {self._name} ({first_line(error)}); check its name and columns."
            ) from None

    def clear(self, partitions: DataFrame) -> None:
        if self._own_provider() == "parquet":
            metastore.clear(partitions, self._name, self._database(), self._parts[-1])
            return
        # A join, since Delta would turn a filter into SQL text, where ${x} in a value is a variable.
        view = f"oss_spark_{uuid4().hex}"
        is_same = " AND ".join(f"old.{c} <=> gone.{c}" for c in map(quoted, partitions.columns))
        partitions.createTempView(view)
        try:
            self._spark.sql(
                f"MERGE INTO {self._name} old USING {view} gone ON {is_same} WHEN MATCHED THEN DELETE"
            )
        finally:
            self._spark.catalog.dropTempView(view)

    def _own_provider(self) -> str:
        return dict(describe(self._name))["Provider"]

    def _commit_snapshot(self, df: DataFrame, provider: str | None, columns: list[str]) -> None:
        writer = df.writeTo(self._name)
        exists = self.exists()
        if exists and columns:
            writer.overwritePartitions()
        elif exists and same_names(self.read().columns, df.columns):
            writer.overwrite(F.lit(True))
        else:
            writer = marked_writer(df, self._name, provider, columns)
            writer.replace() if exists else writer.create()

    def _default_provider(self) -> str | None:
        """Of a new table. A catalog that was plugged in chooses for itself."""
        conf, first = self._spark.conf, self._parts[0]
        is_named = len(self._parts) > 1 and conf.get(f"spark.sql.catalog.{first}", None)
        catalog = first if is_named else self._spark.catalog.currentCatalog()
        if catalog != "spark_catalog":
            return None
        if not self._spark.catalog.databaseExists(self._database()):
            raise InputError(
                f"There is no database {self._database()}; create it, or name another."
            )
        default = str(conf.get("spark.sql.sources.default")).lower()
        return default if default in _TRANSACTIONAL else "parquet"

    def _database(self) -> str:
        return quoted(self._parts[-2] if self._parts[1:] else self._spark.catalog.currentDatabase())
