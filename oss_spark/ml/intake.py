"""The driver's first step on Spark: count the classes and see what the columns hold."""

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

from oss_spark.core.features.intake import IS_MINORITY, Intake, Survey, needed_columns
from oss_spark.core.table.columns import Column, describe, kind_of
from oss_spark.core.table.labels import MAX_CLASSES, Classes
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame, plain_errors
from oss_spark.ml.readiness import require_ready_executors
from oss_spark.options import Label, TableOptions

_PLAIN_TYPES = (
    NumericType | BooleanType | StringType | DateType | TimestampNTZType | NullType | VectorUDT
)


def take_in(frame: Frame, label: str, options: TableOptions) -> tuple[Frame, Intake, Classes]:
    """``frame`` with the class of each row added, null where the row is to be left out."""
    require_columns([label], frame.names, "the label")
    features, roles = needed_columns(frame.names, options, label)
    columns = _describe(frame, features)
    require_ready_executors(frame.df.sparkSession)
    value, is_used, is_counted = label_values(frame, label), F.lit(True), F.lit(True)
    for role, kind, wanted in [
        ("weight_col", NumericType, "numbers"),
        ("validation_col", BooleanType, "Booleans"),
    ]:
        if role in roles and not isinstance(frame.types[roles[role]], kind):
            raise InputError(
                f"Column {roles[role]!r}, named by {role}, must hold {wanted}; convert it."
            )
    if (
        "weight_col" in roles
    ):  # weights that are not numbers pass, to be refused where they are read
        is_used = is_counted = ~frame[roles["weight_col"]].eqNullSafe(0)
    if "validation_col" in roles:
        is_counted &= ~frame[roles["validation_col"]].eqNullSafe(True)
    classes = Classes.choose(count_values(frame.where(is_counted), value), options.positive)
    is_minority = F.when(is_used, value.isin(classes.minority))
    return frame.adding({IS_MINORITY: is_minority}), Intake(columns, roles, options.seed), classes


def usable(frame: Frame, intake: Intake) -> Frame:
    """Only the rows and columns that the core reads."""
    names = [*intake.names, *intake.roles.values(), IS_MINORITY]
    return frame.where(frame[IS_MINORITY].isNotNull()).select(names)


def survey(frame: Frame, classes: Classes, intake: Intake) -> Survey:
    return usable(frame, intake).gather(intake.survey, Survey.merge, classes.n_majority)


def label_values(frame: Frame, label: str) -> Expression:
    """The label, with NaN as null."""
    if isinstance(frame.types[label], FractionalType):
        return F.nanvl(frame[label].cast("double"), F.lit(None).cast("double"))
    return frame[label]


def count_values(frame: Frame, value: Expression) -> dict[Label | None, int]:
    with plain_errors():
        rows = frame.df.groupBy(value.alias("value")).count().limit(MAX_CLASSES + 2).collect()
    if rows and isinstance(rows[0].value, list | dict | bytearray):
        raise InputError("The label holds lists or bytes; convert it to numbers, text or Booleans.")
    return {row[0]: row[1] for row in rows}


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
