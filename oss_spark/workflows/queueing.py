"""Make a review queue of scored rows. The driver sees places in the queue, and never rows."""

from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import PLACE, Capacity, Shortlist, admitted
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.workflows.scoring import AMOUNT, PREDICTION, SCORE, amounts_of, outcomes_of

D = TypeVar("D", bound=Dataset)

PLACES = [f"\x1fqueue {name}" for name in PLACE.names or ()]
IS_ALERT = "\x1fis alert"
_SMALL_QUEUE = 100_000  # rows that one task can sort and explain in a few seconds


def with_places(scored: D, model: Model, capacity: Capacity | None, *ignored: str | None) -> D:
    """With each row's ``PLACES`` in the queue. The columns ``ignored`` break no ties."""
    order = model.queue_order(scored.schema, capacity, ignored)

    def compute(batch: Batch) -> list[Any]:
        ranks = model.decision.ranks(np.asarray(batch.column(SCORE)), amounts_of(batch))
        places = order.places(batch, ranks)
        return [places[name].copy() for name in PLACE.names or ()]

    inputs = [*_deciding(scored), *(column.name for column in order.columns)]
    types = pa.float64(), pa.float64(), pa.int64()
    return scored.map_batches(compute, inputs, pa.schema(zip(PLACES, types, strict=True)))


def shortlist_of(placed: Dataset, capacity: Capacity | None) -> Shortlist | None:
    if capacity is None:
        return None
    return placed.select(PLACES).fold(partial(_shortlist, capacity), add)


def with_alerts(scored: D, model: Model, shortlist: Shortlist | None) -> D:
    """With ``IS_ALERT`` and ``PREDICTION``: by the goal, and by the capacity if there is one."""
    decision, outcomes = model.decision, outcomes_of(model)
    cut_offs = shortlist.cut_offs if shortlist else None

    def compute(batch: Batch) -> list[Any]:
        if cut_offs is None:
            is_alert = decision.flags(np.asarray(batch.column(SCORE)), amounts_of(batch))
        else:
            is_alert = admitted(_places(batch), cut_offs)
        return [is_alert, outcomes.take(is_alert.view("uint8"))]

    outputs = pa.schema({IS_ALERT: pa.bool_(), PREDICTION: outcomes.type})
    return scored.map_batches(compute, PLACES if shortlist else _deciding(scored), outputs)


def only_alerts(rows: D, shortlist: Shortlist | None) -> D:
    """The queue: by period, and then the best first."""
    is_small = shortlist is not None and shortlist.n_admitted <= _SMALL_QUEUE
    return rows.where(IS_ALERT).sorted_by(PLACES, is_small)


def describe(shortlist: Shortlist | None) -> dict[str, Any]:
    """What a result says of a capacity."""
    if shortlist is None:
        return {}
    left_out = shortlist.n_flagged - shortlist.n_timeless - shortlist.n_admitted
    return {"capacity": str(shortlist.capacity), "over_capacity": left_out}


def _deciding(scored: Dataset) -> list[str]:
    return [name for name in (SCORE, AMOUNT) if name in scored.names]


def _places(batch: Batch) -> Array:
    return np.asarray(np.rec.fromarrays([np.asarray(batch.column(name)) for name in PLACES], PLACE))


def _shortlist(capacity: Capacity, batches: Batches) -> Shortlist:
    nothing = Shortlist.of(capacity, np.empty(0, PLACE))
    return sum((Shortlist.of(capacity, _places(batch)) for batch in batches), nothing)
