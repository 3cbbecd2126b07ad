"""Which rows each task trains on and holds out. It follows from the data and the options alone.

Hashes place every row on a circle of length 1. Task k starts at k / M and trains on the arc of
each class that follows. Its fold, which it holds out, is the arc just before its start.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import N_CELLS, ONE, cells_of, minority_of, positions, scramble
from oss_spark.core.training.pruning import MOST_MEMBERS
from oss_spark.core.training.rows import GROUP_STEPS, LATE, Rows
from oss_spark.core.training.settings import Settings

MIN_PARTITIONS = 4
MIN_TASK_ROWS, MIN_TASK_RATIO = 30_000, 4  # of the majority, and its ratio to the minority
# Shedding keeps this many majority rows, this many for each minority row, and this share.
FEWEST_KEPT, KEPT_RATIO, KEPT_SHARE = 40_000, 8, 1 / 6
MAX_TASK_ROWS = 1_000_000  # of each class
MAX_TASK_BYTES = 2**26  # of each class's bins
COMMON_COPIES = 32  # a row with this many copies will recur, so every task and fold gets some
MAX_DEALT_COPIES = 4096  # more copies are dealt in this many equal bundles


class Split(NamedTuple):
    training: Rows
    held_out: Rows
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
    common_copies: int
    crowded: Array  # by hash cell: whether it may hold a common row

    @classmethod
    def make(
        cls,
        sizes: tuple[int, int],
        n_distinct: float,
        n_features: int,
        cells: Array,
        roles: Collection[str],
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
        by_group, has_late = "group_col" in roles, "time_col" in roles or "validation_col" in roles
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
        common = COMMON_COPIES + 2 * sum(sizes) // N_CELLS
        arcs = min(majority, 1), min(minority, 1), fold, min(late, 1)
        return cls(
            n_partitions, kept_share, *arcs, by_group, "time_col" in roles, common, cells >= common
        )

    @property
    def times_held_out(self) -> float:
        """How many tasks score a row that is there to be held out, on average."""
        return self.n_partitions * (self.late_arc or 1) * (self.fold_arc or 1)

    def task_rows(self, n_majority: int, n_minority: int) -> tuple[int, int]:
        """About how many rows of each class a task receives, its fold included."""
        extra = self.fold_arc + self.late_arc
        return round(n_majority * self.kept_share * min(self.majority_arc + extra, 1)), round(
            n_minority * min(self.minority_arc + extra, 1)
        )

    def route(self, rows: Rows, task: int) -> Rows:
        """Those of ``rows`` that the task needs."""
        roles = self._roles(positions(rows.keys), minority_of(rows.keys), rows.tags, task)
        return rows.take(np.flatnonzero(roles.any(axis=0) | self.crowded.take(cells_of(rows.keys))))

    def split(self, rows: Rows, task: int) -> Split:
        """Divide the task's distinct rows."""
        is_minority = rows.is_minority
        shares = self._roles(positions(rows.keys), is_minority, rows.tags, task)
        common = self._common(rows)
        if len(common):  # each copy gets its own position, as if it had its own hash
            n_copies = np.minimum(rows.counts[common], MAX_DEALT_COPIES).astype(np.int64)
            owners, starts = common.repeat(n_copies), n_copies.cumsum() - n_copies
            serials = (np.arange(len(owners)) - starts.repeat(n_copies)).view(np.uint64)
            copies = positions(scramble(rows.keys[owners] + serials + serials))
            roles = self._roles(copies, is_minority[owners], rows.tags[owners], task)
            shares = shares.astype(np.float64)
            shares[:, common] = np.add.reduceat(roles, starts, axis=1, dtype=np.int64) / n_copies
        training, held_out, *final = (rows.scaled(share) for share in shares)
        return Split(training, held_out, final[0] if final else None)

    def _roles(self, places: Array, is_minority: Array, tags: Array, task: int) -> Array:
        """One row of Booleans for each part of a ``Split``."""
        along = self._along(places, task)
        in_arcs = (along <= self.majority_arc) & ~is_minority | (
            along <= self.minority_arc
        ) & is_minority
        fold_along = self._along((tags & ~LATE) / GROUP_STEPS, task) if self.by_group else along
        in_fold = (fold_along >= 1 - self.fold_arc) & (self.fold_arc > 0)
        trains, holds = in_arcs & ~in_fold, in_fold
        if self.late_arc:
            is_late = tags >= LATE
            holds = is_late & (along <= self.late_arc) & (in_fold | (not self.by_group))
            trains &= ~is_late
        return np.array([trains, holds, in_arcs][: 2 + self.refits])

    def _along(self, places: Array, task: int) -> Array:
        along: Array = places - np.float32(task / self.n_partitions)
        along += along < 0
        return along

    def _common(self, rows: Rows) -> Array:
        """Rows whose features are common, counting both classes: they are adjacent in key order."""
        twins = np.flatnonzero(rows.keys[:-1] == rows.keys[1:] ^ ONE)
        totals = rows.counts.copy()
        totals[twins] = totals[twins + 1] = rows.counts[twins] + rows.counts[twins + 1]
        return np.flatnonzero(totals >= self.common_copies)
