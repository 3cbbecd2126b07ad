"""Score rows, explain their scores, and measure their drift from the training rows."""

from collections.abc import Iterable
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.scoring.amounts import AMOUNT_ROLE, read_amounts, require_amounts
from oss_spark.core.scoring.drift import Seen, measure
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.reasons import REASON
from oss_spark.core.table.columns import require_kinds
from oss_spark.engines.dataset import Batch, Batches, Dataset, Total
from oss_spark.errors import InputError, require_columns

D = TypeVar("D", bound=Dataset)

# The names of the new columns, which no user's column has.
SCORE, PREDICTION, REASONS = "\x1fscore", "\x1fprediction", "\x1freasons"
AMOUNT = "\x1famount"


def score(rows: D, model: Model) -> D:
    """With the probability of the positive class as ``SCORE``."""
    outputs = pa.schema({SCORE: pa.float64()})
    return rows.map_batches(
        lambda batch: [model.score(_columns(model, batch))], _features(rows, model), outputs
    )


def with_amounts(rows: D, model: Model) -> D:
    """With what a miss would cost as ``AMOUNT``, if the goal takes that from a column."""
    if not (name := model.decision.amount_col) or AMOUNT in rows.names:
        return rows
    require_columns([name], rows.names, AMOUNT_ROLE)
    require_amounts(name, rows.schema.field(name).type)
    outputs = pa.schema({AMOUNT: pa.float64()})
    return rows.map_batches(lambda batch: [read_amounts(name, batch.column(0))], [name], outputs)


def amounts_of(batch: Batch) -> Array | None:
    return np.asarray(batch.column(AMOUNT)) if AMOUNT in batch.schema.names else None


def count_without_amount(rows: Dataset) -> int:
    if AMOUNT not in rows.names:
        return 0
    amounts = rows.select([AMOUNT])
    return amounts.fold(lambda batches: sum(map(_without_amount, batches)), add, is_small=True)


def predict(rows: Dataset, model: Model) -> tuple[Dataset, Total, Total]:
    """With ``SCORE`` and ``PREDICTION``.

    As they are computed, one total gathers what was `Seen`, and the other the rows with no amount.
    """
    rows, outcomes = with_amounts(rows, model), outcomes_of(model)
    seen, n_without_amount = rows.total(Seen()), rows.total(0)

    def compute(batch: Batch) -> list[Any]:
        scores, is_alert, own = _score_and_count(model, batch)
        seen.add(own)
        n_without_amount.add(_without_amount(batch))
        return [scores, outcomes.take(is_alert.view("uint8"))]

    outputs = pa.schema({SCORE: pa.float64(), PREDICTION: outcomes.type})
    return rows.map_batches(compute, _deciding(rows, model), outputs), seen, n_without_amount


def explain(rows: D, model: Model, k: int) -> D:
    """With each row's ``k`` leading ``REASONS``."""
    rows, outputs = with_amounts(rows, model), pa.schema({REASONS: pa.list_(REASON)})
    return rows.map_batches(
        lambda batch: [model.explain(_columns(model, batch), k, amounts_of(batch))],
        _deciding(rows, model),
        outputs,
    )


def drift(rows: Dataset, model: Model) -> list[dict[str, Any]]:
    """For each column, and for the alert rate: how far it is from training, the farthest first."""
    rows = with_amounts(rows, model)
    return measure(model, rows.select(_deciding(rows, model)).fold(partial(_count, model), add))


def require_free(outputs: Iterable[str], names: Iterable[str], remedy: str) -> None:
    taken = {name.lower() for name in names}  # Spark and most formats ignore case
    for name in outputs:
        if name.lower() in taken:
            raise InputError(
                f"The input already has a column {name!r}; {remedy} to name the output."
            )
        taken.add(name.lower())


def _features(rows: Dataset, model: Model) -> list[str]:
    if model.inputs.is_given_as_vector(rows.names):
        return [str(model.vector_col)]
    require_kinds(model.encoding.columns, rows.schema)
    return model.encoding.names


def _without_amount(batch: Batch) -> int:
    return int(np.count_nonzero(amounts_of(batch) == 0))


def _deciding(rows: Dataset, model: Model) -> list[str]:
    return _features(rows, model) + ([AMOUNT] if model.decision.amount_col else [])


def _columns(model: Model, batch: Batch) -> Batch:
    return (
        model.inputs.slots_of(batch)
        if model.inputs.is_given_as_vector(batch.schema.names)
        else batch
    )


def outcomes_of(model: Model) -> pa.Array:
    """What to predict for a negative and a positive row, in the label's own type."""
    outcomes, stored = pa.array(model.classes.outcomes), model.label_type
    return (
        outcomes.cast(stored) if stored.startswith("int") and outcomes.type == "int64" else outcomes
    )


def _score_and_count(model: Model, batch: Batch) -> tuple[Array, Array, Seen]:
    bins = model.encoding.bin(_columns(model, batch))
    scores = model.score_bins(bins)
    is_alert = model.decision.flags(scores, amounts_of(batch))
    return scores, is_alert, Seen.of(bins, is_alert)


def _count(model: Model, batches: Batches) -> Seen:
    return sum((_score_and_count(model, batch)[2] for batch in batches), Seen())
