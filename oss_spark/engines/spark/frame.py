"""A Spark DataFrame whose columns may have any names, with the steps that Spark runs by itself."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, NumericType

from oss_spark.engines.spark.handover import MANY_COLUMNS, arrow_type
from oss_spark.engines.spark.readiness import common_version
from oss_spark.options import Label


def numbered(names: Iterable[str], start: int = 0) -> dict[str, str]:
    """Each name with the column that holds it inside: c0, c1 and so on."""
    return {name: f"c{number}" for number, name in enumerate(names, start)}


class NamedFrame:
    """Inside, columns are c0, c1 and so on, so that a name may have any characters or case.

    Spark's cost of planning grows with the columns of every step. So to choose or rename columns
    changes only ``_sql``, which gives each name's expression in ``_frame``: a column such as c3, or
    in a very wide table an element of an array, such as c3[17].
    """

    def __init__(self, df: DataFrame, names: Sequence[str] | None = None) -> None:
        self.names = list(df.columns if names is None else names)
        self._sql = numbered(self.names)
        inside = [f"c{number}" for number in range(len(self.names))]  # names may repeat
        self._frame = df if df.columns == inside else df.toDF(*inside)

    @classmethod
    def _view(cls, frame: DataFrame, sql: dict[str, str]) -> Self:
        rows = cls(frame)
        rows.names, rows._sql = list(sql), sql
        return rows

    @cached_property
    def types(self) -> dict[str, DataType]:
        stored: dict[str, Any] = {field.name: field.dataType for field in self._frame.schema}
        split = {name: sql.partition("[") for name, sql in self._sql.items()}
        return {
            name: stored[column].elementType if is_element else stored[column]
            for name, (column, is_element, _) in split.items()
        }

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({name: arrow_type(stored) for name, stored in self.types.items()})

    def __getitem__(self, name: str) -> Column:
        return F.expr(self._sql[name])

    def named(self) -> DataFrame:
        return self._projected().toDF(*self.names)

    def with_expressions(
        self, added: Mapping[str, Column], kept: Iterable[str] | None = None
    ) -> Self:
        """The columns ``kept``, by default all, followed or replaced by ``added``."""
        new = numbered(added, start=len(self._frame.columns))
        columns = [column.alias(new[name]) for name, column in added.items()]
        frame = self._frame.select("*", *columns) if added else self._frame
        chosen = [*(self.names if kept is None else kept), *added]
        sql = self._sql | new
        return self._view(frame, {name: sql[name] for name in chosen})

    def select(self, names: Sequence[str], new_names: Sequence[str] | None = None) -> Self:
        pairs = zip(new_names or names, names, strict=True)
        return self._view(self._frame, {new: self._sql[old] for new, old in pairs})

    def where(self, name: str) -> Self:
        return self._view(self._frame.where(self[name]), self._sql)

    def where_among(self, name: str, labels: Sequence[Label]) -> Self:
        return self._view(self._frame.where(self[name].isin(*labels)), self._sql)

    def sorted_by(self, names: Iterable[str], is_small: bool = False) -> Self:
        keys = [self[name] for name in names]
        if is_small:  # to share a sort among tasks, Spark would first compute the rows for a sample
            return self._view(self._frame.repartition(1).sortWithinPartitions(*keys), self._sql)
        return self._view(self._frame.orderBy(*keys), self._sql)

    def with_constant(self, name: str, value: bool | str) -> Self:
        return self.with_expressions({name: F.lit(value)})

    def union(self, other: Self) -> Self:
        absent = {
            name: F.lit(None).cast(self.types[name])
            for name in self.names
            if name not in other.types
        }
        others = other.with_expressions(absent, self.names)._projected()
        return type(self)(self._projected().union(others), self.names)

    def _joined(
        self, other: DataFrame, keys: Sequence[str], names: Sequence[str], n_partitions: int
    ) -> Self:
        """A left join. ``other`` has the ``keys``, and then an array that holds the columns ``names``."""
        frame, sql = self._projected(), numbered(self.names)
        on, array = [sql[name] for name in keys], f"c{len(sql)}"
        sql |= {name: f"{array}[{index}]" for index, name in enumerate(names)}
        left = frame.repartition(n_partitions, *on)
        # Where both sides end in a shuffle, Spark gives the join its own number of partitions, 200
        # by default. So this side ends in a renaming.
        right = other.repartition(n_partitions, *other.columns[:-1]).toDF(*on, array)
        # Spark underestimates the size of the arrays, and without the hint may broadcast them.
        joined = left.join(right.hint("merge"), on, "left")
        return self._view(joined.select(*frame.columns, array), sql)

    def _partitioned_by(self, name: str, n_partitions: int) -> Self:
        """One partition for each id. Plain hashing would leave some empty and double up others."""
        if self._is_spark_4_1_or_later:
            return self._view(self._frame.repartitionById(n_partitions, self[name]), self._sql)
        # For each partition, find a number that Spark hashes to it, and let that stand for the id.
        numbers = self._frame.sparkSession.range(40 * n_partitions)
        landing = F.pmod(F.hash("id"), F.lit(n_partitions))
        found: dict[int, int] = dict(numbers.groupBy(landing).min("id").collect())
        stand_ins = F.array(*(F.lit(found[i]).cast("long") for i in range(n_partitions)))
        return self._view(self._frame.repartition(n_partitions, stand_ins[self[name]]), self._sql)

    def _by_rows(self) -> Self:
        """From Spark 4.2, a UDF that sits right on a columnar scan fails if any column is a vector.

        A filter that keeps every row comes between them, and lets other filters through.
        """
        fields = self._frame.schema.fields
        if not (vectors := [field for field in fields if '"udt"' in field.dataType.json()]):
            return self
        # A filter on an assembled vector would assemble it a second time.
        numbers = [field for field in fields if isinstance(field.dataType, NumericType)]
        name = (numbers or vectors)[0].name
        return self._view(self._frame.where(F.isnull(name) | F.isnotnull(name)), self._sql)

    def _projected(self) -> DataFrame:
        """These columns and no others, as c0, c1 and so on."""
        if list(self._sql.values()) == self._frame.columns:
            return self._frame
        return self._selected(self._sql.values())

    def _selected(self, expressions: Iterable[str]) -> DataFrame:
        """As text, a column costs one call to the JVM; as a Column, a dozen."""
        return self._frame.selectExpr(*(f"{sql} as c{n}" for n, sql in enumerate(expressions)))

    def _as_one(self, names: list[str]) -> str:
        """The expression of one column, or of an array of several."""
        expressions = [self._sql[name] for name in names]
        if len(expressions) == 1:
            return expressions[0]
        column = expressions[0].partition("[")[0]
        if expressions == [f"{column}[{index}]" for index in range(MANY_COLUMNS)]:
            return f"slice({column}, 1, {MANY_COLUMNS})"  # they are in one array already
        return f"array({', '.join(expressions)})"

    @property
    def _is_spark_4_1_or_later(self) -> bool:
        """With Spark Connect, both the client and the server must be."""
        return common_version(self._frame.sparkSession) >= (4, 1)
