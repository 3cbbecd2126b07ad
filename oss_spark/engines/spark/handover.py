"""How Spark's columns reach Python as Arrow arrays, and how results go back."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from oss_spark.core.table.columns import SPARK_VECTOR_FIELDS, unusable
from oss_spark.engines.dataset import Compute
from oss_spark.engines.spark.shipping import unbundle

_BUNDLED = T.IntegralType, T.FloatType, T.DoubleType, T.StringType
MANY_COLUMNS = 256  # the most in a bundle, since a batch of one must fit one Arrow buffer
_NUMBERS = T.NumericType | T.BooleanType
_PLAIN = _NUMBERS | T.StringType | T.DateType | T.TimestampNTZType | T.NullType | VectorUDT


def arrow_type(stored: T.DataType) -> pa.DataType:
    """Exact for what can be a feature or a label; any other type is only named."""
    if isinstance(stored, T.TimestampType):
        return pa.timestamp("us", "UTC")
    if isinstance(stored, T.DayTimeIntervalType):
        return pa.duration("us")
    is_list = isinstance(stored, T.ArrayType) and isinstance(stored.elementType, _NUMBERS)
    if is_list or isinstance(stored, _PLAIN):
        return to_arrow_type(stored)
    return unusable(stored.simpleString())


def as_struct(vector: Column) -> Column:
    """A vector's own fields, but with no null list, which Spark is very slow to write to Arrow."""
    stored = F.unwrap_udt(vector)
    fields = {name: stored[name] for name in SPARK_VECTOR_FIELDS}
    fields["indices"] = F.coalesce(fields["indices"], F.array().cast("array<int>"))
    return F.when(vector.isNotNull(), F.struct(*(own.alias(name) for name, own in fields.items())))


def bundle(
    names: Sequence[str], types: Mapping[str, T.DataType], fewest_numbers: int = 4
) -> list[list[str]]:
    """Spark writes numbers of one type to Arrow several times faster as one array.

    Text gains only where there are so many columns that the fixed cost of each counts.
    """
    by_type = defaultdict(list)
    for name in names:
        stored = types[name]
        by_type[stored.typeName() if isinstance(stored, _BUNDLED) else (name,)].append(name)
    bundles = []
    for kind, alike in by_type.items():
        fewest = MANY_COLUMNS if kind == "string" else fewest_numbers
        size = MANY_COLUMNS if len(alike) >= fewest else 1
        bundles += [alike[start : start + size] for start in range(0, len(alike), size)]
    return bundles


def as_udf(
    compute: Compute,
    names: Sequence[str],
    types: Mapping[str, T.DataType],
    outputs: pa.Schema,
    has_arrow_udf: bool,
) -> tuple[Callable[[list[Column]], Column], list[list[str]]]:
    """A function of one column for each of the bundles. Several outputs come as a struct."""
    arrow_udf: Any = has_arrow_udf and vars(F)["arrow_udf"]  # it spares a detour through pandas
    bundles = bundle(names, types) if arrow_udf else [[name] for name in names]
    # As numbers, timestamps are safe from pandas, which would move them to local time.
    is_moment = [isinstance(types[own[0]], T.TimestampType) for own in bundles]
    fields = pa.schema([field.with_name(f"c{place}") for place, field in enumerate(outputs)])

    def run(given: Sequence[pa.Array]) -> pa.RecordBatch:
        columns = [
            array.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC")) if moment else array
            for array, moment in zip(given, is_moment, strict=False)
        ]
        return pa.record_batch(list(compute(unbundle(bundles, names, columns))), schema=fields)

    def on_arrow(*given: pa.Array) -> pa.Array:
        return run(given).column(0) if len(fields) == 1 else run(given).to_struct_array()

    def on_pandas(*given: pd.Series) -> pd.Series:
        result = run(list(map(_from_pandas, given))).to_pandas()
        return result["c0"] if len(fields) == 1 else result

    declare: Any = arrow_udf or pandas_udf
    result_type = from_arrow_type(fields.types[0] if len(fields) == 1 else pa.struct(list(fields)))
    udf = declare(on_arrow if arrow_udf else on_pandas, result_type)

    def call(columns: list[Column]) -> Column:
        inputs, again = [], []
        for column, own, moment in zip(columns, bundles, is_moment, strict=True):
            if isinstance(types[own[0]], VectorUDT):
                column = as_struct(column) if arrow_udf else vector_to_array(column)
            if isinstance(types[own[0]], T.LongType) and not arrow_udf:
                # With a null among them, pandas would round them to floats.
                column = F.struct(F.coalesce(column, F.lit(0)), column.isNull())
            inputs.append(F.unix_micros(column) if moment else column)
            # An array that is named twice is still sent once, but Spark then builds it in the
            # scan's own generated code, and does not queue the columns that it was made from.
            again += [column] if len(own) > 1 else []
        return udf(*inputs, *again)

    return call, bundles


def _from_pandas(given: pd.Series | pd.DataFrame) -> pa.Array:
    """A frame holds values, and whether each is null."""
    if isinstance(given, pd.DataFrame):
        return pa.array(given.iloc[:, 0].to_numpy(), mask=given.iloc[:, 1].to_numpy())
    return pa.array(given)
