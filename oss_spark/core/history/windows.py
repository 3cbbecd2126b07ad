"""One entity's features, from events that are sorted by entity and then by time.

Every window is a run of those rows, so each feature is a difference of two running sums.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oss_spark.core.history.events import (
    ABSENT,
    LABEL,
    MICROSECONDS,
    NEGATIVE,
    NOT_LOGGED,
    POSITIVE,
    TIME,
    amount_columns,
    entity_columns,
)
from oss_spark.core.history.recipe import N_LONG_WINDOWS, Recipe
from oss_spark.core.jit import Array, frozen, helper, kernel

# A row sees no more of its entity's rows than these, the latest. That bounds the memory which a huge
# entity needs. It is part of what a feature means, so a saved model depends on it.
MAX_EARLIER_ROWS = 2**20
_CHUNK_ROWS = 2**15  # that get their features at a time
_HOUR = 3600.0 * MICROSECONDS


class _Events(NamedTuple):
    entities: Array
    times: Array
    amounts: Array  # (amounts, rows)
    labels: Array


class _Rule(NamedTuple):
    """The recipe, for the kernel. Times are in microseconds."""

    windows: Array
    units: Array  # by amount
    is_signed: Array
    uses_labels: bool
    label_delay: int
    log_start: int
    max_earlier_rows: int


class _Totals(NamedTuple):
    """Entry i covers the logged rows before row i."""

    rows: Array
    last_row: Array  # its place, or -1
    labels: Array
    positives: Array
    last_positive: Array
    amounts: Array  # (amounts, rows + 1), which may wrap around: differences are still exact
    with_amount: Array


def features(recipe: Recipe, place: int, log_start: int, rows: pa.RecordBatch) -> Iterator[Array]:
    """Chunks of (rows, features) for the recipe's entity at ``place``."""
    amounts = [np.asarray(rows.column(name)) for name in amount_columns(recipe)]
    events = _Events(
        frozen(rows.column(entity_columns(recipe)[place]), np.int64),
        frozen(rows.column(TIME), np.int64),
        np.array(amounts, np.int64).reshape(len(amounts), len(rows)),
        frozen(rows.column(LABEL), np.int8),
    )
    rule = _Rule(
        np.array(recipe.entities[place].windows) * MICROSECONDS,
        np.array([amount.unit for amount in recipe.amounts], np.float64),
        np.array([amount.is_signed for amount in recipe.amounts], bool),
        recipe.uses_labels,
        round((recipe.label_delay or 0) * MICROSECONDS),
        log_start,
        MAX_EARLIER_ROWS,
    )
    totals, cursors = _add_up(events), np.zeros(2 * len(rule.windows) + 2, np.int64)
    width = len(recipe.names_by_entity[place])
    for start in range(0, len(rows), _CHUNK_ROWS):
        out = np.empty((min(_CHUNK_ROWS, len(rows) - start), width), np.float32)
        _fill(events, totals, rule, start, cursors, out)
        yield out


@kernel
def _add_up(events: _Events) -> _Totals:
    n_amounts, n_rows = events.amounts.shape
    rows, labels = np.zeros(n_rows + 1, np.int32), np.zeros(n_rows + 1, np.int32)
    positives = np.zeros(n_rows + 1, np.int32)
    last_row, last_positive = np.empty(n_rows + 1, np.int32), np.empty(n_rows + 1, np.int32)
    last_row[0] = last_positive[0] = -1
    amounts = np.zeros((n_amounts, n_rows + 1), np.int64)
    with_amount = np.zeros((n_amounts, n_rows + 1), np.int32)
    for row, label in enumerate(events.labels):
        is_logged = label != NOT_LOGGED
        rows[row + 1] = rows[row] + is_logged
        labels[row + 1] = labels[row] + (label >= NEGATIVE)
        positives[row + 1] = positives[row] + (label == POSITIVE)
        last_row[row + 1] = row if is_logged else last_row[row]
        last_positive[row + 1] = row if label == POSITIVE else last_positive[row]
        for amount in range(n_amounts):
            value = events.amounts[amount, row]
            counts = is_logged and value != ABSENT
            amounts[amount, row + 1] = amounts[amount, row] + value * counts
            with_amount[amount, row + 1] = with_amount[amount, row] + counts
    return _Totals(rows, last_row, labels, positives, last_positive, amounts, with_amount)


@kernel
def _fill(
    events: _Events, totals: _Totals, rule: _Rule, first: int, cursors: Array, out: Array
) -> None:
    """Overwrite ``out`` for the rows from ``first`` on, in the order of `Recipe.features_of`.

    A *cursor* is the first of the entity's rows at or after some time. There is one for the start of
    each window and one for their end, and then the same for the labels. They only move forward.
    """
    entities, times, amounts, _ = events
    windows, n_windows = rule.windows, len(rule.windows)
    first_long, delayed = max(n_windows - N_LONG_WINDOWS, 0), n_windows + 1
    after_last = too_old = 0
    for place in range(len(out)):
        row = first + place
        entity, now = entities[row], times[row]
        end = cursors[n_windows]
        while end < row and (entities[end] != entity or times[end] < now):
            end += 1
        cursors[n_windows] = end
        while totals.rows[end] - totals.rows[too_old] > rule.max_earlier_rows:
            too_old += 1
        # Rows of one time come in any order, so the limit cuts off all of them or none.
        is_cut = too_old > 0 and entities[too_old - 1] == entity
        earliest = times[too_old - 1] + 1 if is_cut else ABSENT
        for cursor in range(len(cursors) if rule.uses_labels else delayed):
            window = cursor - delayed * (cursor >= delayed)
            since = now - rule.label_delay * (cursor >= delayed)
            since -= windows[window] if window < n_windows else 0
            since = max(since, earliest)
            at = cursors[cursor]
            while at < row and (entities[at] != entity or times[at] < since):
                at += 1
            cursors[cursor] = at

        column = 0
        for window in range(n_windows):
            count = totals.rows[end] - totals.rows[cursors[window]]
            out[place, column] = count if now - windows[window] >= rule.log_start else np.nan
            column += 1
        last = totals.last_row[end]
        is_recent = last >= cursors[n_windows - 1]
        out[place, column] = (now - times[last]) / _HOUR if is_recent else np.nan
        column += 1

        for amount in range(len(amounts)):
            own = np.nan if amounts[amount, row] == ABSENT else float(amounts[amount, row])
            for window in range(first_long, n_windows):
                start = cursors[window]
                total = totals.amounts[amount, end] - totals.amounts[amount, start]
                mean = total / (totals.with_amount[amount, end] - totals.with_amount[amount, start])
                out[place, column] = mean * rule.units[amount]
                out[place, column + 1] = _compared(
                    own, mean, rule.units[amount], rule.is_signed[amount]
                )
                column += 2
        if not rule.uses_labels:
            continue

        end = cursors[delayed + n_windows]
        for window in range(first_long, n_windows):
            start = cursors[delayed + window]
            positives = totals.positives[end] - totals.positives[start]
            is_whole = now - rule.label_delay - windows[window] >= rule.log_start
            out[place, column] = positives if is_whole else np.nan
            out[place, column + 1] = positives / (totals.labels[end] - totals.labels[start])
            column += 2
        last = totals.last_positive[end]
        out[place, column] = out[place, column + 1] = np.nan
        if last >= cursors[delayed + n_windows - 1]:
            out[place, column] = (now - times[last]) / _HOUR
            # Rows of one time come in any order, so only those of later times count.
            after_last = max(after_last, last + 1)
            while after_last < end and times[after_last] == times[last]:
                after_last += 1
            out[place, column + 1] = totals.labels[end] - totals.labels[after_last]


@helper
def _compared(own: float, mean: float, unit: float, is_signed: bool) -> float:
    if is_signed:
        return (own - mean) * unit
    return 1.0 if own == mean else own / mean
