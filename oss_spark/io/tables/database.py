"""A table in a database, by JDBC.

Spark's tasks fill a table of their own. One transaction then moves its rows to the user's table.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType

from oss_spark.engines.spark import session
from oss_spark.errors import InputError
from oss_spark.io.tables.table import MARK, same_names

_PLAIN_NAME = re.compile(r"([a-z_]\w*\.)?[a-z_]\w*", re.I | re.A)


class DatabaseTable:
    def __init__(self, name: str, options: dict[str, str]) -> None:
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} is not a plain table name; use letters, digits and _, as in shop.scores."
            )
        if "url" not in options:
            raise InputError("A database needs its address; pass --write-option url=jdbc:....")
        self._name, self._options = name, options
        self._spark: Any = session.spark()
        self._dialect = self._java("jdbc.JdbcDialects").get(options["url"])

    def exists(self) -> bool:
        return self._comment() is not None

    def is_ours(self) -> bool:
        return MARK in (self._comment() or "")

    def partition_columns(self) -> None:
        return None

    def read(self, name: str | None = None) -> DataFrame:
        reader = self._spark.read.format("jdbc").options(**self._options)
        return reader.load(dbtable=name or self._name)

    def commit(self, df: DataFrame, partition_by: list[str]) -> None:
        if self.exists() and not same_names(self.read().columns, df.columns):
            raise InputError(f"The table {self._name} has other columns; choose another name.")
        with self._staged(df) as staged:
            self._in_one_transaction(self._moves(staged, df.columns, partition_by))

    def clear(self, partitions: DataFrame) -> None:
        with self._staged(partitions) as staged:
            self._in_one_transaction([self._deletion(staged, partitions.columns)])

    @contextmanager
    def _staged(self, df: DataFrame) -> Iterator[str]:
        """The name of a table that holds these rows for the length of the block."""
        staged = re.sub(r"\w+$", f"oss_spark_staged_{uuid4().hex[:12]}", self._name)
        try:
            _flattened(df).write.format("jdbc").options(**self._options).save(dbtable=staged)
            if self.read(staged).count() != df.count():  # each task commits by itself
                raise RuntimeError("A task ran twice and repeated its rows; nothing was published.")
            yield staged
        finally:
            with suppress(Exception):  # it may never have been made
                session.cancel_jobs()
                self._in_one_transaction([f"DROP TABLE {staged}"])

    def _moves(self, staged: str, columns: list[str], partition_by: list[str]) -> list[str]:
        name, listed = self._name, ", ".join(map(self._dialect.quoteIdentifier, columns))
        if not self.exists():
            comment = self._dialect.getTableCommentQuery(name, MARK)
            return [f"CREATE TABLE {name} AS SELECT * FROM {staged}", comment]
        return [
            self._deletion(staged, partition_by),
            f"INSERT INTO {name} ({listed}) SELECT {listed} FROM {staged}",
        ]

    def _deletion(self, staged: str, partition_by: list[str]) -> str:
        """Of the partitions that ``staged`` has, or else of all rows."""
        name, keys = self._name, list(map(self._dialect.quoteIdentifier, partition_by))
        if not keys:
            return f"DELETE FROM {name}"
        is_same = " AND ".join(
            f"(p.{key} = {name}.{key} OR (p.{key} IS NULL AND {name}.{key} IS NULL))"
            for key in keys
        )
        partitions = f"(SELECT DISTINCT {', '.join(keys)} FROM {staged}) p"
        return f"DELETE FROM {name} WHERE EXISTS (SELECT 1 FROM {partitions} WHERE {is_same})"

    def _in_one_transaction(self, statements: list[str]) -> None:
        with self._connection() as connection:
            connection.setAutoCommit(False)
            try:
                for statement in statements:
                    connection.createStatement().executeUpdate(statement)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    def _comment(self) -> str | None:
        """The table's, or None if there is no such table."""
        with self._connection() as connection:
            about, name = connection.getMetaData(), self._name
            name = name.lower() if about.storesLowerCaseIdentifiers() else name
            name = name.upper() if about.storesUpperCaseIdentifiers() else name
            schema, _, table = name.rpartition(".")
            found = about.getTables(None, schema or connection.getSchema(), table, None)
            while found.next():  # it takes "_" for any character
                if found.getString("TABLE_NAME") == table:
                    return found.getString("REMARKS") or ""
        return None

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """Made as Spark makes its own, with the same driver and login."""
        given = self._spark._jvm.PythonUtils.toScalaMap(self._options | {"dbtable": self._name})
        options = self._java("execution.datasources.jdbc.JDBCOptions")(given)
        connection = self._dialect.createConnectionFactory(options).apply(-1)
        try:
            yield connection
        finally:
            connection.close()

    def _java(self, name: str) -> Any:
        return getattr(self._spark._jvm, f"org.apache.spark.sql.{name}")


def _flattened(df: DataFrame) -> DataFrame:
    """With lists and records, such as the reasons, as JSON."""
    columns = (
        df[place] if isinstance(field.dataType, AtomicType) else F.to_json(df[place])
        for place, field in enumerate(df.schema)
    )
    return df.select(*columns).toDF(*df.columns)
