"""A model's outputs as Spark columns."""

from collections.abc import Iterable
from functools import partial

from pyspark.sql import Column
from pyspark.sql import functions as F

from oss_spark.core.scoring.explanation import Explainer
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import require_kinds
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame
from oss_spark.ml.intake import empty_batch
from oss_spark.ml.readiness import require_ready_executors

SCORE, REASONS = "\x1fscore", "\x1freasons"
_SPARK_TYPES = {"int8": "byte", "int16": "short", "int32": "int", "int64": "long"}


def scored(model: Model, frame: Frame) -> Frame:
    """With the probability of the positive class as ``SCORE``."""
    return frame.computing(SCORE, model.score, _inputs(model, frame), "double")


def prediction(model: Model, probability: Column) -> Column:
    """In the label's own values and type."""
    negative, positive = model.classes.outcomes
    chosen = F.when(probability >= model.threshold, positive).otherwise(negative)
    stored = None if model.classes.is_grouped else _SPARK_TYPES.get(model.label_type)
    return chosen.cast(stored) if stored else chosen


def explained(model: Model, frame: Frame, k: int) -> Frame:
    """With each row's ``k`` strongest ``REASONS``."""
    explain, type_ = (
        partial(Explainer.of(model).reasons, k=k),
        "array<struct<column:string,contribution:double>>",
    )
    return frame.computing(REASONS, explain, _inputs(model, frame), type_)


def require_free(outputs: Iterable[str], names: Iterable[str], remedy: str) -> None:
    taken = {name.lower() for name in names}  # Spark and most formats ignore case
    for name in outputs:
        if name.lower() in taken:
            raise InputError(
                f"The input already has a column {name!r}; {remedy} to name the output."
            )
        taken.add(name.lower())


def _inputs(model: Model, frame: Frame) -> list[str]:
    names = [column.name for column in model.encoding.columns]
    require_columns(names, frame.names, "the model needs it")
    require_kinds(model.encoding.columns, empty_batch(frame, names).schema)
    require_ready_executors(frame.df.sparkSession)
    return names
