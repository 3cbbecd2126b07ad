"""Hand a DataFrame's rows to the core as Arrow batches, and bring results back."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakSet

import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.types import DataType, TimestampType

from oss_spark import __version__
from oss_spark.core.shipping import PACKED, Batches, merge_partition, summarise_partition
from oss_spark.errors import InputError, raised_remotely

T = TypeVar("T")

OLDEST_SPARK, NEWEST_MAJOR = (3, 5), 4
_MERGE_WIDTH = 64
_ready_sessions: WeakSet[SparkSession] = WeakSet()


class Frame:
    """A DataFrame whose columns are reached by exact name, whatever characters or case they have."""

    def __init__(self, df: DataFrame, names: Sequence[str] | None = None) -> None:
        self.names = list(df.columns if names is None else names)
        self.df = df.toDF(*(f"c{position}" for position in range(len(self.names))))
        self.types: dict[str, DataType] = {
            name: field.dataType for name, field in zip(self.names, self.df.schema, strict=True)
        }
        self._positions = {name: position for position, name in enumerate(self.names)}

    def __getitem__(self, name: str) -> Column:
        return F.col(f"c{self._positions[name]}")

    def where(self, condition: Column) -> "Frame":
        return Frame(self.df.where(condition), self.names)

    def select(self, names: Iterable[str], added: Mapping[str, Column] | None = None) -> "Frame":
        """These columns, followed or replaced by ``added``."""
        columns = {name: self[name] for name in names} | dict(added or {})
        return Frame(self.df.select(*columns.values()), list(columns))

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
        names = self.names

        def run(batches: Any) -> Any:
            return function(batch.rename_columns(names) for batch in batches)

        return self.df.mapInArrow(run, schema)

    def gather(
        self, function: Callable[[Batches], T], merge: Callable[[T, T], T], n_rows: int = 0
    ) -> T:
        """``function`` of each partition, merged on the cluster so that the driver gets just one."""
        results = self.map(partial(summarise_partition, function), PACKED)
        for width in [_MERGE_WIDTH, 1] if n_rows > 10**8 else [1]:
            results = Frame(results.repartition(width)).map(partial(merge_partition, merge), PACKED)
        return reduce(merge, collect(results))

    def apply(
        self, function: Callable[[pa.RecordBatch], Any], names: Sequence[str], result: str
    ) -> Column:
        """A column computed from these columns alone: the others never leave the JVM."""
        # As numbers, timestamps are safe from pandas, which would move them to local time.
        moments = [name for name in names if isinstance(self.types[name], TimestampType)]
        inputs = [F.unix_seconds(self[name]) if name in moments else self[name] for name in names]

        def on_arrow(*arrays: pa.Array) -> pa.Array:
            columns = {
                name: array.cast(pa.int64()).cast(pa.timestamp("s")) if name in moments else array
                for name, array in zip(names, arrays, strict=True)
            }
            return pa.array(function(pa.record_batch(columns)))

        def on_pandas(*columns: pd.Series) -> pd.Series:
            return on_arrow(*map(pa.array, columns)).to_pandas()

        if hasattr(F, "arrow_udf"):  # Spark 4.1 and later: no detour through pandas
            return F.arrow_udf(on_arrow, result)(*inputs)
        is_vector = [isinstance(self.types[name], VectorUDT) for name in names]
        inputs = [
            vector_to_array(c) if vector else c for c, vector in zip(inputs, is_vector, strict=True)
        ]
        return pandas_udf(on_pandas, result)(*inputs)  # type: ignore[call-overload]


@contextmanager
def cached(frame: Frame) -> Iterator[Frame]:
    """Rows that are read several times, fixed for the length of the block."""
    # The extra column makes a plan of our own, so that we never free the user's cache.
    ours = frame.df.withColumn("cached", F.lit(uuid4().int % 2**31)).persist()
    try:
        yield Frame(ours.drop("cached"), frame.names)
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


def require_ready_executors(spark: SparkSession) -> None:
    """Fail before the input is scanned if the cluster cannot run our code."""
    if spark in _ready_sessions:
        return
    major, minor = (int(part) for part in spark.version.split(".")[:2])
    if (major, minor) < OLDEST_SPARK or major > NEWEST_MAJOR:
        raise InputError(f"This is Spark {spark.version}; run oss_spark on Spark 3.5 or 4.")

    if spark.conf.get("spark.python.daemon.module", "") == "oss_spark.cli.daemon":
        return  # local mode, on this very interpreter

    def versions(batches: Batches) -> Batches:  # nested, so that it travels without the package
        import oss_spark.core.training

        for _ in batches:
            yield pa.record_batch({"version": [oss_spark.__version__]})

    try:
        found = {
            row.version for row in spark.range(64).mapInArrow(versions, "version string").collect()
        }
    except Exception as error:  # Py4J has types of its own
        if not (
            cause := re.search(
                r"No module named '\w+|PYTHON_VERSION_MISMATCH|PACKAGE_NOT_INSTALLED|Cannot run program [^:]+",
                str(error),
            )
        ):
            raise
        found = {cause[0].replace("'", "")}
    if others := found - {__version__}:
        raise InputError(
            f"The executors' Python cannot run oss_spark {__version__} (found: {others.pop()}); "
            "set PYSPARK_PYTHON to an interpreter that has it, or ship one with --archives."
        )
    _ready_sessions.add(spark)
