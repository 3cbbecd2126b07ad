"""Which rows each task trains on and holds out. It follows from the data and the options alone.

Hashes place every row on a circle of length 1. Task k starts at k / M and trains on the arc of
each class that follows. Its fold, which it holds out, is the arc just before its start.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import N_CELLS, ONE, cells_of, minority_of, positions, scramble
from oss_spark.core.training.pruning import MOST_MEMBERS
from oss_spark.core.training.repeats import Recurrence
from oss_spark.core.training.rows import N_CLUSTERS, Period, Rows
from oss_spark.core.training.settings import Settings

MIN_PARTITIONS = 4
MIN_TASK_ROWS, MIN_TASK_RATIO = 30_000, 4  # of the majority, and its ratio to the minority
# Shedding keeps this many majority rows, this many for each minority row, and this share.
FEWEST_KEPT, KEPT_RATIO, KEPT_SHARE = 40_000, 8, 1 / 6
MAX_TASK_ROWS = 1_000_000  # of each class
MAX_TASK_BYTES = 2**26  # of each class's bins
MAX_DEALT_COPIES = 4096  # more copies are dealt in this many equal bundles


class Scheme(NamedTuple):
    """How rows are held out. With none of these, it is by random folds."""

    by_group: bool  # a row's group decides its fold
    is_forward: bool  # the latest rows validate, and then the task trains again on all
    has_given_rows: bool  # the user's own rows validate


class Split(NamedTuple):
    training: Rows
    held_out: Rows
    n_events: Array  # by held-out row: how many independent events its copies are
    final: Rows | None  # to train on again, once the latest rows have served for validation


@dataclass(frozen=True, eq=False)
class Plan:
    n_partitions: int
    kept_share: float  # of the majority's distinct rows, once the easy ones are shed
    majority_arc: float
    minority_arc: float
    fold_arc: float
    late_arc: float  # of the late rows, held out in place of a fold; 0 where none is late
    by_group: bool  # whether a row's group decides its fold
    refits: bool
    recurrence: Recurrence
    crowded: Array  # by hash cell: whether it may hold a common row

    @classmethod
    def make(
        cls,
        sizes: tuple[int, int],
        n_distinct: float,
        n_features: int,
        cells: Array,
        recurrence: Recurrence,
        scheme: Scheme,
        settings: Settings,
    ) -> "Plan":
        """``n_distinct`` is about how many different rows the majority has."""
        n_majority, n_minority = sizes
        cap = min(MAX_TASK_ROWS, MAX_TASK_BYTES // n_features)
        budget = (settings.n_partitions or MOST_MEMBERS) * cap
        n_kept = min(max(FEWEST_KEPT, KEPT_RATIO * n_minority, KEPT_SHARE * n_distinct), budget)
        thins = settings.preset is None and (n_distinct > 1.5 * n_kept or n_distinct > budget)
        kept_share = n_kept / n_distinct if thins else 1.0
        n_partitions = settings.n_partitions or min(
            max(MIN_PARTITIONS, ceil(max(n_distinct * kept_share, n_minority) / cap)), MOST_MEMBERS
        )
        n_majority = round(n_majority * kept_share)
        by_group, has_late = scheme.by_group, scheme.is_forward or scheme.has_given_rows
        fold = min(1 / max(n_partitions, MIN_PARTITIONS), cap / n_minority)
        if not by_group and (has_late or settings.preset == "paper"):
            fold = 0.0
        if settings.preset == "paper":  # where R / M < 1, each partition matches the minority
            majority, minority = max(1 / n_partitions, n_minority / n_majority), 1.0
        else:  # partitions overlap where a disjoint one would be small or outnumbered
            wanted = min(cap, max(MIN_TASK_ROWS, MIN_TASK_RATIO * n_minority))
            majority, minority = max(1 / n_partitions, wanted / n_majority), cap / n_minority
        if by_group:  # the fold then falls anywhere on the circle, and thins every arc
            majority /= 1 - fold
        late = max(1 / n_partitions, cap / n_majority) if has_late else 0.0
        # Well above what a cell holds by chance, so that few uncommon rows travel to every task.
        common = recurrence.min_copies + 2 * sum(sizes) // N_CELLS
        arcs = min(majority, 1), min(minority, 1), fold, min(late, 1)
        recurrence = replace(recurrence, min_copies=common)
        crowded = cells >= common
        return cls(
            n_partitions, kept_share, *arcs, by_group, scheme.is_forward, recurrence, crowded
        )

    def task_rows(self, n_majority: int, n_minority: int) -> tuple[int, int]:
        """About how many rows of each class a task receives, its fold included."""
        extra = self.fold_arc + self.late_arc
        return round(n_majority * self.kept_share * min(self.majority_arc + extra, 1)), round(
            n_minority * min(self.minority_arc + extra, 1)
        )

    def route(self, rows: Rows, task: int) -> Rows:
        """Those of ``rows`` that the task needs."""
        roles = self._roles(positions(rows.keys), rows, np.s_[:], task)
        return rows.take(np.flatnonzero(roles.any(axis=0) | self.crowded.take(cells_of(rows.keys))))

    def split(self, rows: Rows, task: int) -> Split:
        """Divide the task's distinct rows."""
        shares = self._roles(positions(rows.keys), rows, np.s_[:], task)
        recurring = self._recurring(rows)
        if len(recurring):  # each copy gets its own position, as if it had its own hash
            n_copies = np.minimum(rows.counts[recurring], MAX_DEALT_COPIES).astype(np.int64)
            owners, starts = recurring.repeat(n_copies), n_copies.cumsum() - n_copies
            serials = (np.arange(len(owners)) - starts.repeat(n_copies)).view(np.uint64)
            copies = positions(scramble(rows.keys[owners] + serials + serials))
            roles = self._roles(copies, rows, owners, task)
            shares = shares.astype(np.float64)
            shares[:, recurring] = np.add.reduceat(roles, starts, axis=1, dtype=np.int64) / n_copies
        training, held_out, *final = (rows.scaled(share) for share in shares)
        n_events = np.where(np.isin(held_out.keys, rows.keys[recurring]), held_out.counts, 1.0)
        return Split(training, held_out, n_events, final[0] if final else None)

    def _roles(self, places: Array, rows: Rows, owners: Array | slice, task: int) -> Array:
        """One row of Booleans for each part of a ``Split``. Each place is that of one of ``owners``."""
        is_minority, periods = minority_of(rows.keys[owners]), rows.periods[owners]
        along = self._along(places, task)
        in_arcs = (along <= self.majority_arc) & ~is_minority | (
            along <= self.minority_arc
        ) & is_minority
        fold_along = (
            self._along(rows.clusters[owners] / N_CLUSTERS, task) if self.by_group else along
        )
        in_fold = (fold_along >= 1 - self.fold_arc) & (self.fold_arc > 0)
        trains, holds = in_arcs & ~in_fold, in_fold
        if self.late_arc:
            is_late = periods == Period.LATE
            holds = is_late & (along <= self.late_arc) & (in_fold | (not self.by_group))
            trains &= periods == Period.EARLY
        return np.array([trains, holds, in_arcs][: 2 + self.refits])

    def _along(self, places: Array, task: int) -> Array:
        along: Array = places - np.float32(task / self.n_partitions)
        along += along < 0
        return along

    def _recurring(self, rows: Rows) -> Array:
        """The rows whose copies are separate events. The verdict is the same for both classes."""
        totals = rows.counts.copy()
        if self.recurrence.needs_majority_copies:
            totals[rows.is_minority] = 0
        # Rows that differ only in class are adjacent in key order.
        twins = np.flatnonzero(rows.keys[:-1] == rows.keys[1:] ^ ONE)
        totals[twins] = totals[twins + 1] = totals[twins] + totals[twins + 1]
        return np.flatnonzero(totals >= self.recurrence.min_copies)
