"""The figures that `evaluate` and `promote` give for scores on labelled rows."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from oss_spark.core.scoring.assessment import assess
from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.evaluation import Segment
from oss_spark.ml.frames import Frame


def label_of(model: Model | None, named: str | None = None) -> str:
    if label := named or (model and model.label):
        return str(label)
    raise InputError("There is no model that knows the label's name; pass --label.")


def weights(frame: Frame, model: Model | None, named: str | None = None) -> Column:
    saved = model.weight_col if model else None
    name = named or (saved if saved in frame.names else None)
    return numbers_in(frame, name, "the weights") if name else F.lit(1)


def numbers_in(frame: Frame, name: str, role: str) -> Column:
    require_columns([name], frame.names, role)
    if not isinstance(frame.types[name], NumericType):
        raise InputError(f"Column {name!r} ({role}) must hold numbers; convert it.")
    return frame[name]


def figures(
    segment: Segment, threshold: float | None, tops: Sequence[float] = ()
) -> dict[str, Any]:
    found = assess(segment.tally, threshold, tops)
    exact = {} if found["brier"] is None else {"brier": segment.brier}
    return found | exact
