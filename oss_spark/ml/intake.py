"""The driver's first step on Spark: count the classes and see what the columns hold."""

from collections.abc import Callable

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column as Expression
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DataType,
    DateType,
    DecimalType,
    FractionalType,
    NullType,
    NumericType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from oss_spark.core.features.input_schema import (
    IS_MINORITY,
    InputSchema,
    Profile,
    needed_columns,
    time_candidates,
)
from oss_spark.core.table.columns import Column, describe, kind_of
from oss_spark.core.table.labels import MAX_CLASSES, Classes
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame, plain_errors
from oss_spark.ml.readiness import require_ready_executors
from oss_spark.options import Label, TableOptions

_PLAIN_TYPES = (
    NumericType | BooleanType | StringType | DateType | TimestampNTZType | NullType | VectorUDT
)


# Given the classes and each label's total weight, it may refuse them before any more work.
Approve = Callable[[Classes, dict[Label | None, float]], None] | None


def take_in(
    frame: Frame, label: str, options: TableOptions, approve: Approve = None
) -> tuple[Frame, InputSchema, Classes]:
    """``frame`` with the class of each row added, null where the row is to be left out."""
    require_columns([label], frame.names, "the label")
    features, roles = needed_columns(frame.names, options, label)
    columns = _describe(frame, features)
    require_ready_executors(frame.df.sparkSession)
    times = time_candidates(options, lambda: _time_columns(frame))
    for role, kind, wanted in [
        ("weight_col", NumericType, "numbers"),
        ("validation_col", BooleanType, "Booleans"),
    ]:
        if role in roles and not isinstance(frame.types[roles[role]], kind):
            raise InputError(
                f"Column {roles[role]!r}, named by {role}, must hold {wanted}; convert it."
            )
    value = label_values(frame, label)
    weight = frame[roles["weight_col"]] if "weight_col" in roles else F.lit(1)
    is_used = ~weight.eqNullSafe(0)  # other bad weights pass, to be refused where they are read
    is_validation = F.lit(False)
    if "validation_col" in roles:
        is_validation = frame[roles["validation_col"]].eqNullSafe(True)
    counts, weights = count_values(frame.where(is_used & ~is_validation), value, weight)
    classes = Classes.choose(counts, options.positive, weights)
    if approve:
        approve(classes, weights)
    if "validation_col" in roles:
        found, _ = count_values(frame.where(is_used & is_validation), value)
        classes.require_known(found, "the validation rows")
    is_minority = F.when(is_used, value.isin(classes.minority))
    inputs = InputSchema(columns, roles, times, options.seed)
    return frame.adding({IS_MINORITY: is_minority}), inputs, classes


def usable(frame: Frame, inputs: InputSchema) -> Frame:
    """Only the rows and columns that the core reads."""
    return frame.where(frame[IS_MINORITY].isNotNull()).select(inputs.needed)


def _time_columns(frame: Frame) -> list[str]:
    times = DateType | TimestampType | TimestampNTZType
    return [name for name, stored in frame.types.items() if isinstance(stored, times)]


def survey(frame: Frame, classes: Classes, inputs: InputSchema) -> Profile:
    return usable(frame, inputs).gather(inputs.profile, Profile.merge, classes.n_majority)


def label_values(frame: Frame, label: str) -> Expression:
    """The label, with NaN as null."""
    if isinstance(frame.types[label], FractionalType):
        return F.nanvl(frame[label].cast("double"), F.lit(None).cast("double"))
    return frame[label]


def count_values(
    frame: Frame, value: Expression, weight: Expression | None = None
) -> tuple[dict[Label | None, int], dict[Label | None, float]]:
    """The rows, and the total weight, of each value."""
    totals = F.count("*"), F.sum(F.lit(1.0) if weight is None else weight.cast("double"))
    with plain_errors():
        rows = frame.df.groupBy(value.alias("value")).agg(*totals).limit(MAX_CLASSES + 2).collect()
    if rows and isinstance(rows[0].value, list | dict | bytearray):
        raise InputError("The label holds lists or bytes; convert it to numbers, text or Booleans.")
    return {row[0]: row[1] for row in rows}, {row[0]: row[2] or 1.0 for row in rows}


def label_type(frame: Frame, label: str) -> str:
    stored = frame.types[label]
    return "double" if isinstance(stored, DecimalType) else str(arrow_type(stored))


def empty_batch(frame: Frame, names: list[str]) -> pa.RecordBatch:
    schema = pa.schema([(name, arrow_type(frame.types[name])) for name in names])
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


def arrow_type(stored: DataType) -> pa.DataType:
    """Exact for what can be a feature or a label; any other type is only named."""
    if isinstance(stored, TimestampType):
        return pa.timestamp("us", "UTC")
    is_list = isinstance(stored, ArrayType) and isinstance(
        stored.elementType, NumericType | BooleanType
    )
    if is_list or isinstance(stored, _PLAIN_TYPES):
        return to_arrow_type(stored)
    return pa.struct({stored.simpleString(): pa.null()})


def _describe(frame: Frame, features: list[str]) -> list[Column]:
    batch = empty_batch(frame, features)
    columns = []
    for name in features:
        if kind_of(name, batch.schema.field(name).type) == "vector":
            first = frame.df.select(frame[name]).dropna().first()
            columns.append(Column(name, "vector", len(first[0]) if first else 0))
        else:
            columns += describe(batch.select([name]))
    return columns
