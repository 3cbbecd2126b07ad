"""Choose an exact number of rows at random, and the same rows in any layout.

Each row has a *ticket*, a hash of its features and of its place among its copies. The lowest win.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from operator import add

import numpy as np
import pyarrow as pa

from oss_spark.core.features.input_schema import InputSchema
from oss_spark.core.jit import Array
from oss_spark.core.resampling.sampling import REGION_VALUES, number_copies, tickets
from oss_spark.core.table.hashing import find_distinct, minority_of, row_keys
from oss_spark.engines.dataset import Batch, Batches, Dataset, Grouping

# These columns hold no null, which Spark 3.5 would hand over as a float.
KEY = "\x1fkey"  # the row hash, with the class
SERIAL = "\x1fserial"  # the row's place among its copies
_MAY_STAY = "\x1fmay stay"
_N_TICKETS = 2**63


def by_copies(rows: Dataset, inputs: InputSchema, n_rows: int) -> Grouping:
    """Groups that fit a task, and keep identical rows together whatever their labels."""
    n_values = n_rows * (len(rows.names) + sum(column.width for column in inputs.columns)) // 2
    n_groups = rows.parallelism + n_values // REGION_VALUES

    def by_hash(batch: Batch) -> Array:
        keys = row_keys(batch, inputs.columns, np.zeros(len(batch), bool), seed=0)
        return (keys >> np.uint64(32)).astype(np.int64) % n_groups

    return Grouping(by_hash, inputs.names, n_groups)


def with_tickets(
    rows: Dataset, inputs: InputSchema, n_rows: int, tiebreak_columns: list[str], max_ticket: int
) -> AbstractContextManager[Dataset]:
    """Labelled ``rows`` with ``KEY`` and ``SERIAL``, less the majority's above ``max_ticket``."""

    def number(group: Batch) -> list[Array]:
        keys = inputs.keys(inputs.labelled(group))
        serials = number_copies(group, find_distinct(keys)[1], tiebreak_columns)
        may_stay = minority_of(keys) | (tickets(keys, serials) <= max_ticket)
        return [keys.view(np.int64), serials, may_stay]

    outputs = pa.schema({KEY: pa.int64(), SERIAL: pa.int64(), _MAY_STAY: pa.bool_()})
    return rows.map_groups(by_copies(rows, inputs, n_rows), number, outputs, where=_MAY_STAY)


def range_of_last_ticket(n_winners: int, n_entrants: int) -> tuple[int, int]:
    """Tickets are uniform, so the n-th lowest lies near n / ``n_entrants`` of their range.

    These bounds are nine standard deviations to either side, and fail less than once in 1e15.
    """
    slack = 9 * round(n_winners**0.5) + 50
    low, high = ((n_winners + side * slack) * _N_TICKETS // n_entrants for side in (-1, 1))
    return max(low, 0), min(high, _N_TICKETS - 1)


def last_winning_ticket(
    rows: Dataset, takes_part: Callable[[Batch], Array], n_winners: int, n_entrants: int
) -> int:
    """The highest of the ``n_winners`` lowest tickets, found in one pass with no sort."""
    if not n_winners:
        return -1
    look = partial(_tickets_within, *range_of_last_ticket(n_winners, n_entrants), takes_part)
    counts, within = zip(*rows.fold(look, add, is_small=True), strict=True)
    return int(np.sort(np.concatenate(within))[n_winners - sum(counts) - 1])


def keys_of(batch: Batch) -> Array:
    return np.asarray(batch.column(KEY)).view(np.uint64).copy()


def tickets_of(batch: Batch) -> Array:
    return tickets(keys_of(batch), np.asarray(batch.column(SERIAL)))


def _tickets_within(
    low: int, high: int, takes_part: Callable[[Batch], Array], batches: Batches
) -> list[tuple[int, Array]]:
    """How many tickets lie below the range, and those in it."""
    n_below, within = 0, [np.empty(0, np.int64)]
    for batch in batches:
        drawn = tickets_of(batch)[takes_part(batch)]
        n_below += int(np.count_nonzero(drawn < low))
        within.append(drawn[(drawn >= low) & (drawn <= high)])
    return [(n_below, np.concatenate(within))]
