"""Score rows, explain their scores, and measure their drift from the training rows."""

from collections.abc import Iterable
from functools import partial
from operator import add
from typing import Any, TypeVar

import pyarrow as pa

from oss_spark.core.scoring.drift import Seen, measure
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.reasons import REASON
from oss_spark.core.table.columns import require_kinds
from oss_spark.engines.dataset import Batch, Batches, Dataset, Total
from oss_spark.errors import InputError

D = TypeVar("D", bound=Dataset)

# The names of the new columns, which no user's column has.
SCORE, PREDICTION, REASONS = "\x1fscore", "\x1fprediction", "\x1freasons"


def score(rows: D, model: Model) -> D:
    """With the probability of the positive class as ``SCORE``."""
    outputs = pa.schema({SCORE: pa.float64()})
    return rows.map_batches(
        lambda batch: [model.score(_columns(model, batch))], _features(rows, model), outputs
    )


def predict(rows: Dataset, model: Model) -> tuple[Dataset, Total]:
    """With ``SCORE`` and ``PREDICTION``. As they are computed, the total gathers what was `Seen`."""
    outcomes, seen = _outcomes(model), rows.total(Seen())

    def compute(batch: Batch) -> list[Any]:
        scores, own = _score_and_count(model, batch)
        seen.add(own)
        return [scores, outcomes.take((scores >= model.threshold).view("uint8"))]

    outputs = pa.schema({SCORE: pa.float64(), PREDICTION: outcomes.type})
    return rows.map_batches(compute, _features(rows, model), outputs), seen


def explain(rows: D, model: Model, k: int) -> D:
    """With each row's ``k`` leading ``REASONS``."""
    outputs = pa.schema({REASONS: pa.list_(REASON)})
    return rows.map_batches(
        lambda batch: [model.explain(_columns(model, batch), k)],
        _features(rows, model),
        outputs,
    )


def drift(rows: Dataset, model: Model) -> list[dict[str, Any]]:
    """For each column, and for the alert rate: how far it is from training, the farthest first."""
    return measure(model, rows.select(_features(rows, model)).fold(partial(_count, model), add))


def require_free(outputs: Iterable[str], names: Iterable[str], remedy: str) -> None:
    taken = {name.lower() for name in names}  # Spark and most formats ignore case
    for name in outputs:
        if name.lower() in taken:
            raise InputError(
                f"The input already has a column {name!r}; {remedy} to name the output."
            )
        taken.add(name.lower())


def _features(rows: Dataset, model: Model) -> list[str]:
    if model.is_given_as_vector(rows.names):
        return [str(model.vector_col)]
    require_kinds(model.encoding.columns, rows.schema)
    return model.column_names


def _columns(model: Model, batch: Batch) -> Batch:
    return model.slots_of(batch) if model.is_given_as_vector(batch.schema.names) else batch


def _outcomes(model: Model) -> pa.Array:
    """What to predict for a negative and a positive row, in the label's own type."""
    outcomes, stored = pa.array(model.classes.outcomes), model.label_type
    return (
        outcomes.cast(stored) if stored.startswith("int") and outcomes.type == "int64" else outcomes
    )


def _score_and_count(model: Model, batch: Batch) -> tuple[Any, Seen]:
    bins = model.encoding.bin(_columns(model, batch))
    scores = model.score_bins(bins)
    return scores, Seen.of(bins, scores >= model.threshold)


def _count(model: Model, batches: Batches) -> Seen:
    return sum((_score_and_count(model, batch)[1] for batch in batches), Seen())
