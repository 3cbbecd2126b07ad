"""Hand a DataFrame's rows to the core as Arrow batches, and bring results back."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.types import DataType, DoubleType, FloatType, IntegralType, TimestampType

from oss_spark.core.training.shipping import (
    PACKED,
    Batches,
    merge_partition,
    summarise_partition,
    unbundle,
)
from oss_spark.errors import raised_remotely

T = TypeVar("T")

_MERGE_WIDTH = 64
_BUNDLED = IntegralType, FloatType, DoubleType
_FEWEST_BUNDLED, _MOST_BUNDLED = 4, 256  # a batch of one bundle must fit one Arrow buffer


class Frame:
    """A DataFrame whose columns are reached by exact name, whatever characters or case they have."""

    is_cached = False

    def __init__(self, df: DataFrame, names: Sequence[str] | None = None) -> None:
        self.names = list(df.columns if names is None else names)
        self._positions = {name: position for position, name in enumerate(self.names)}
        own = [f"c{position}" for position in range(len(self.names))]
        self.df = df if df.columns == own else df.toDF(*own)

    @cached_property
    def types(self) -> dict[str, DataType]:
        return {
            name: field.dataType for name, field in zip(self.names, self.df.schema, strict=True)
        }

    def __getitem__(self, name: str) -> Column:
        return F.col(self._own(name))

    def _own(self, name: str) -> str:
        return f"c{self._positions[name]}"

    def where(self, condition: Column) -> "Frame":
        return Frame(self.df.where(condition), self.names)

    def select(self, names: Iterable[str], added: Mapping[str, Column] | None = None) -> "Frame":
        """These columns, followed or replaced by ``added``."""
        added = added or {}
        chosen = list(dict.fromkeys([*names, *added]))
        new = {f"n{i}": added[name] for i, name in enumerate(chosen) if name in added}
        # As text, a column costs one call to the JVM; as a Column, a dozen.
        picks = (
            f"{f'n{i}' if name in added else self._own(name)} as c{i}"
            for i, name in enumerate(chosen)
        )
        return Frame((self.df.withColumns(new) if new else self.df).selectExpr(*picks), chosen)

    def adding(self, columns: Mapping[str, Column]) -> "Frame":
        return self.select(self.names, columns)

    def union(self, other: "Frame") -> "Frame":
        return Frame(self.df.union(other.df), self.names)

    def named(self) -> DataFrame:
        return self.df.toDF(*self.names)

    def map(
        self, function: Callable[[Batches], Iterable[pa.RecordBatch]], schema: Any
    ) -> DataFrame:
        """``function`` gets each partition's batches, with the columns under their own names."""
        names, bundles = self.names, self._bundles(self.names)

        def run(batches: Any) -> Any:
            return function(unbundle(bundles, names, batch.columns) for batch in batches)

        return self.df.selectExpr(*map(self._as_one, bundles)).mapInArrow(run, schema)

    def gather(
        self, function: Callable[[Batches], T], merge: Callable[[T, T], T], n_rows: int = 0
    ) -> T:
        """``function`` of each partition, merged on the cluster so that the driver gets just one."""
        results = self.map(partial(summarise_partition, function), PACKED)
        for width in [_MERGE_WIDTH, 1] if n_rows > 10**8 else [1]:
            results = Frame(results.repartition(width)).map(partial(merge_partition, merge), PACKED)
        return reduce(merge, collect(results))

    def computing(
        self, name: str, function: Callable[[pa.RecordBatch], Any], names: Sequence[str], type_: str
    ) -> "Frame":
        """With a column computed from ``names`` alone: the others never leave the JVM."""
        arrow_udf: Any = getattr(
            F, "arrow_udf", None
        )  # Spark 4.1 and later: no detour through pandas
        bundles = self._bundles(names) if arrow_udf else [[own] for own in names]
        # As numbers, timestamps are safe from pandas, which would move them to local time.
        is_moment = [isinstance(self.types[bundle[0]], TimestampType) for bundle in bundles]
        inputs = []
        arrays: dict[str, Column] = {}
        for bundle, moment in zip(bundles, is_moment, strict=True):
            if len(bundle) > 1:
                arrays[f"\x1fbundle {len(arrays)}"] = F.expr(self._as_one(bundle))
                inputs.append(F.col(f"c{len(self.names) + len(arrays) - 1}"))
            elif isinstance(self.types[bundle[0]], VectorUDT) and not arrow_udf:
                inputs.append(vector_to_array(self[bundle[0]]))
            else:
                inputs.append(F.unix_seconds(self[bundle[0]]) if moment else self[bundle[0]])

        def on_arrow(*given: pa.Array) -> pa.Array:
            columns = [
                array.cast(pa.int64()).cast(pa.timestamp("s")) if moment else array
                for array, moment in zip(given, is_moment, strict=False)
            ]
            return pa.array(function(unbundle(bundles, names, columns)))

        def on_pandas(*columns: pd.Series) -> pd.Series:
            return on_arrow(*map(pa.array, columns)).to_pandas()

        declare: Any = arrow_udf or pandas_udf
        udf = declare(on_arrow if arrow_udf else on_pandas, type_)
        # An array that is named twice is still sent once, but Spark then builds it in the scan's
        # own generated code, and does not queue the columns that it was made from.
        again = [column for column, bundle in zip(inputs, bundles, strict=True) if len(bundle) > 1]
        return (self.adding(arrays) if arrays else self).select(
            self.names, {name: udf(*inputs, *again)}
        )

    def _bundles(self, names: Sequence[str]) -> list[list[str]]:
        """Spark writes numbers of one type to Arrow several times faster as one array."""
        by_type = defaultdict(list)
        for name in names:
            stored = self.types[name]
            by_type[stored.typeName() if isinstance(stored, _BUNDLED) else (name,)].append(name)
        bundles = []
        for alike in by_type.values():
            size = _MOST_BUNDLED if len(alike) >= _FEWEST_BUNDLED else 1
            bundles += [alike[start : start + size] for start in range(0, len(alike), size)]
        return bundles

    def _as_one(self, bundle: list[str]) -> str:
        listed = ", ".join(map(self._own, bundle))
        return f"array({listed}) as {self._own(bundle[0])}" if len(bundle) > 1 else listed


@contextmanager
def cached(frame: Frame) -> Iterator[Frame]:
    """Rows that are read several times, fixed for the length of the block."""
    if frame.is_cached:
        yield frame
        return
    # The extra column makes a plan of our own, so that we never free the user's cache.
    ours = frame.df.withColumn("cached", F.lit(uuid4().int % 2**31)).persist()
    try:
        fixed = Frame(ours.drop("cached"), frame.names)
        fixed.is_cached = True
        yield fixed
    finally:
        ours.unpersist()


def collect(packed: DataFrame) -> list[Any]:
    with plain_errors():
        return [pickle.loads(row.item) for row in packed.collect()]


def partition_by_id(packed: DataFrame, n_partitions: int) -> DataFrame:
    """One partition for each id. Plain hashing would leave some empty and double up others."""
    if hasattr(DataFrame, "repartitionById"):  # Spark 4.1 and later
        return packed.repartitionById(n_partitions, "id")
    numbers = packed.sparkSession.range(40 * n_partitions)
    landing = F.pmod(F.hash("id"), F.lit(n_partitions))
    found: dict[int, int] = dict(numbers.groupBy(landing).min("id").collect())
    stand_ins = F.array(*(F.lit(found[i]).cast("long") for i in range(n_partitions)))
    return packed.repartition(n_partitions, stand_ins[F.col("id")])


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if ours := raised_remotely(error):
            raise ours from None
        raise
