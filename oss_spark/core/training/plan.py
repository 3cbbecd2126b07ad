"""Which rows each task trains on and holds out. It follows from the data and the options alone.

Hashes place every row on a circle of length 1. Task k starts at k / M and trains on the arc of
each class that follows. Its fold, which it holds out, is the arc just before its start.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import (
    CLASS_BIT,
    N_BUCKETS,
    buckets_of,
    minority_of,
    positions,
    scramble,
)
from oss_spark.core.training.repeats import Recurrence
from oss_spark.core.training.rows import N_CLUSTERS, Period, Rows
from oss_spark.core.training.settings import Settings


class Scheme(NamedTuple):
    """How rows are held out. With none of these, it is by random folds."""

    by_group: bool  # a row's group decides its fold
    is_forward: bool  # the latest rows validate, and then the task trains again on all
    has_given_rows: bool  # the user's own rows validate

    @property
    def has_late_rows(self) -> bool:
        return self.is_forward or self.has_given_rows


class TableSize(NamedTuple):
    n_majority: int
    n_minority: int
    n_distinct: float  # about how many different rows the majority has
    row_bytes: int  # what a task holds for each row: its bins, codes and texts
    min_tasks: int = tuning.MIN_TASKS


class Arcs(NamedTuple):
    """The lengths of a task's arcs."""

    majority: float
    minority: float
    fold: float
    late: float  # of the late rows, held out in place of a fold; 0 where none is late


class Roles(NamedTuple):
    """By row: whether it has the role in one task, or what share of its copies do."""

    train: Array
    held_out: Array
    retrain: Array  # once the latest rows have served for validation, if that goes forward


class TaskRows(NamedTuple):
    """Each part has the majority first."""

    train: Rows
    held_out: Rows
    n_events: Array  # by held-out row: how many independent events its copies are
    retrain: Rows | None


@dataclass(frozen=True, eq=False)
class Plan:
    n_partitions: int  # M, the number of tasks
    n_needed: int  # how many it would take to stay within the budget, up to the most by default
    kept_share: float  # of the majority's distinct rows, by importance sampling
    arcs: Arcs
    scheme: Scheme
    recurrence: Recurrence
    is_crowded: Array  # by hash bucket: whether it may hold a common row
    row_bytes: int

    @classmethod
    def make(
        cls,
        size: TableSize,
        bucket_counts: Array,
        recurrence: Recurrence,
        scheme: Scheme,
        settings: Settings,
    ) -> "Plan":
        kept_share = _kept_share(size, settings)
        n_needed = ceil(max(size.n_distinct * kept_share, size.n_minority) / _task_budget(size))
        n_needed = min(n_needed, tuning.MAX_TASKS)
        n_tasks = settings.n_partitions or max(size.min_tasks, n_needed)
        kept = size._replace(n_majority=round(size.n_majority * kept_share))
        arcs = _arcs(kept, n_tasks, scheme, is_paper=settings.preset == "paper")
        # Well above what a bucket holds by chance, so that few uncommon rows travel to every task.
        min_copies = recurrence.min_copies + 2 * (size.n_majority + size.n_minority) // N_BUCKETS
        recurrence = replace(recurrence, min_copies=min_copies)
        is_crowded = bucket_counts >= min_copies
        return cls(
            n_tasks, n_needed, kept_share, arcs, scheme, recurrence, is_crowded, size.row_bytes
        )

    def task_rows(self, n_majority: int, n_minority: int) -> tuple[int, int]:
        """About how many rows of each class a task receives, its fold included."""
        held_out = self.arcs.fold + self.arcs.late
        majority = n_majority * self.kept_share * min(self.arcs.majority + held_out, 1)
        minority = n_minority * min(self.arcs.minority + held_out, 1)
        return round(majority), round(minority)

    def route(self, rows: Rows, task: int) -> Rows:
        """Those of ``rows`` that the task needs."""
        roles = self._roles(positions(rows.keys), rows, slice(None), task)
        is_needed = roles.train | roles.held_out | roles.retrain
        return rows.take(np.flatnonzero(is_needed | self.is_crowded.take(buckets_of(rows.keys))))

    def divide(self, rows: Rows, task: int) -> TaskRows:
        """Divide the task's distinct rows, which are in key order."""
        shares = self._roles(positions(rows.keys), rows, slice(None), task)
        recurring = self._recurring(rows)
        if len(recurring):
            shares = Roles(*(role.astype(np.float64) for role in shares))
            for share, dealt in zip(shares, self._deal_copies(rows, recurring, task), strict=True):
                share[recurring] = dealt
        held_out = rows.scaled(shares.held_out)
        return TaskRows(
            train=rows.scaled(shares.train),
            held_out=held_out,
            n_events=np.where(np.isin(held_out.keys, rows.keys[recurring]), held_out.counts, 1.0),
            retrain=rows.scaled(shares.retrain) if self.scheme.is_forward else None,
        )

    def _deal_copies(self, rows: Rows, recurring: Array, task: int) -> Roles:
        """The shares of the ``recurring`` rows, when each copy has a position of its own."""
        n_copies = np.minimum(rows.counts[recurring], tuning.MAX_DEALT_COPIES).astype(np.int64)
        owners = recurring.repeat(n_copies)
        starts = n_copies.cumsum() - n_copies
        serials = (np.arange(len(owners)) - starts.repeat(n_copies)).view(np.uint64)
        copy_keys = scramble(rows.keys[owners] + serials + serials)
        roles = self._roles(positions(copy_keys), rows, owners, task)
        return Roles(*(np.add.reduceat(role, starts, dtype=np.int64) / n_copies for role in roles))

    def _roles(self, on_circle: Array, rows: Rows, owners: Array | slice, task: int) -> Roles:
        """Each position ``on_circle`` is that of one of ``owners``, among ``rows``."""
        arcs, by_group = self.arcs, self.scheme.by_group
        is_minority = minority_of(rows.keys[owners])
        along = self._along(on_circle, task)
        in_arcs = (along <= arcs.majority) & ~is_minority | (along <= arcs.minority) & is_minority
        fold_along = self._along(rows.clusters[owners] / N_CLUSTERS, task) if by_group else along
        in_fold = (fold_along >= 1 - arcs.fold) & (arcs.fold > 0)
        train, held_out = in_arcs & ~in_fold, in_fold
        if arcs.late:
            periods = rows.periods[owners]
            train &= periods == Period.EARLY
            held_out = (periods == Period.LATE) & (along <= arcs.late) & (in_fold | (not by_group))
        retrain = in_arcs if self.scheme.is_forward else np.zeros_like(in_arcs)
        return Roles(train, held_out, retrain)

    def _along(self, on_circle: Array, task: int) -> Array:
        """How far each position is from the task's start."""
        along: Array = on_circle - np.float32(task / self.n_partitions)
        along += along < 0
        return along

    def _recurring(self, rows: Rows) -> Array:
        """The rows whose copies are separate events. The verdict is the same for both classes."""
        totals = rows.counts.copy()
        if self.recurrence.needs_majority_copies:
            totals[rows.is_minority] = 0
        # Rows that differ only in class are adjacent in key order.
        twins = np.flatnonzero(rows.keys[:-1] == rows.keys[1:] ^ CLASS_BIT)
        totals[twins] = totals[twins + 1] = totals[twins] + totals[twins + 1]
        return np.flatnonzero(totals >= self.recurrence.min_copies)


def _task_budget(size: TableSize) -> int:
    """The most rows of each class that a task should train on."""
    return min(tuning.MAX_TASK_ROWS, tuning.MAX_TASK_BYTES // size.row_bytes)


def _kept_share(size: TableSize, settings: Settings) -> float:
    budget = (settings.n_partitions or tuning.MAX_TASKS) * _task_budget(size)
    wanted = max(
        tuning.MIN_KEPT_ROWS,
        tuning.MIN_KEPT_PER_MINORITY * size.n_minority,
        tuning.MIN_KEPT_SHARE * size.n_distinct,
    )
    n_kept = min(wanted, budget)
    is_large = size.n_distinct > min(tuning.MIN_REDUCTION * n_kept, budget)
    return n_kept / size.n_distinct if is_large and settings.preset is None else 1.0


def _arcs(size: TableSize, n_tasks: int, scheme: Scheme, is_paper: bool) -> Arcs:
    """``size`` counts only the majority rows that importance sampling keeps."""
    budget, disjoint = _task_budget(size), 1 / n_tasks
    fold = min(1 / max(n_tasks, tuning.MIN_TASKS), budget / size.n_minority)
    if not scheme.by_group and (scheme.has_late_rows or is_paper):
        fold = 0.0
    if is_paper:  # where R / M < 1, each task's majority matches the minority
        majority = max(disjoint, size.n_minority / size.n_majority)
        minority = 1.0
    else:  # arcs overlap where a disjoint one would be small or outnumbered
        outnumbering = tuning.MIN_TASK_MAJORITY_PER_MINORITY * size.n_minority
        wanted = min(budget, max(tuning.MIN_TASK_MAJORITY, outnumbering))
        majority = max(disjoint, wanted / size.n_majority)
        minority = budget / size.n_minority
    if scheme.by_group:  # the fold then falls anywhere on the circle, and takes from every arc
        majority /= 1 - fold
    late = max(disjoint, budget / size.n_majority) if scheme.has_late_rows else 0.0
    return Arcs(min(majority, 1), min(minority, 1), fold, min(late, 1))
