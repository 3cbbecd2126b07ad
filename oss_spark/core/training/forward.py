"""Validation forward in time: train on the earlier rows, and judge on the latest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.timeline import Timeline, read_moments
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import kind_of
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.training.rows import Period
from oss_spark.errors import InputError
from oss_spark.options import parse_duration

LATE_SHARE = 0.25  # of the minority's rows are held out
N_STRETCHES = 20  # of the held-out time. How the figures vary among them widens the intervals.
MICROSECONDS_PER_DAY = 86_400e6
_MIN_DAYS_FOR_DATES = 10  # a shorter log is described to the second


@dataclass(frozen=True, eq=False)
class Forward:
    """All times are numbers, as `read_moments` gives them."""

    column: str
    is_calendar: bool  # or else the column holds plain numbers
    first: float
    trains_before: float
    validates_from: float
    last: float
    stretch_starts: Array

    @classmethod
    def plan(cls, timeline: Timeline, column: str, label_delay: str | None) -> "Forward":
        sample = timeline.sample.sample()
        moments, is_minority = read_moments(sample.rows, column), minority_of(sample.keys)
        is_calendar = kind_of(column, sample.rows.column(column).type) != "number"
        if label_delay and not is_calendar:
            raise InputError(
                f"label_delay needs dates or timestamps, but {column!r} holds numbers of no known "
                "unit; convert it."
            )
        validates_from = first_late_moment(moments, is_minority)
        if validates_from is None:
            raise InputError(
                f"No time in {column!r} has rows of both classes before it and after it, so there "
                "are no later rows to validate on; name another time column, or ask for random_folds."
            )
        trains_before = validates_from - 1e6 * parse_duration(label_delay or "0s")
        if not _has_both_classes(is_minority[moments < trains_before]):
            raise InputError(
                f"label_delay {label_delay} leaves no rows of both classes to train on before the "
                "validation rows; give a longer log, or a shorter delay."
            )
        late = moments[moments >= validates_from]
        shares = np.arange(1, N_STRETCHES) / N_STRETCHES
        return cls(
            column,
            is_calendar,
            first=timeline.earliest[column],
            trains_before=trains_before,
            validates_from=validates_from,
            last=timeline.latest[column],
            stretch_starts=np.quantile(late, shares, method="lower"),
        )

    def place(self, batch: pa.RecordBatch) -> tuple[Array, Array]:
        """Each row's period, and its stretch of the held-out time. A row with no time is early."""
        moments = read_moments(batch, self.column)
        periods = np.full(len(moments), Period.EARLY, np.uint8)
        periods[moments >= self.trains_before] = Period.DELAY
        late = np.flatnonzero(moments >= self.validates_from)
        periods[late] = Period.LATE
        stretches = np.zeros(len(moments), np.uint16)
        stretches[late] = self.stretch_starts.searchsorted(moments[late], "right")
        return periods, stretches

    def describe(self) -> dict[str, Any]:
        times = ("first", "trains_before", "validates_from", "last")
        return {"column": self.column} | {name: self._show(getattr(self, name)) for name in times}

    def _show(self, moment: float) -> str:
        if not self.is_calendar:
            return f"{moment:.15g}"
        is_long = self.last - self.first >= _MIN_DAYS_FOR_DATES * MICROSECONDS_PER_DAY
        return str(np.datetime_as_string(np.datetime64(int(moment), "us"), "D" if is_long else "s"))


def first_late_moment(moments: Array, is_minority: Array) -> float | None:
    """Where the latest quarter of the minority starts. None if a side of it would lack a class."""
    of_minority = moments[is_minority & ~np.isnan(moments)]
    after_first = of_minority[of_minority > of_minority.min(initial=np.inf)]
    if not len(after_first):
        return None
    start = max(np.quantile(of_minority, 1 - LATE_SHARE, method="lower"), after_first.min())
    sides = is_minority[moments < start], is_minority[moments >= start]
    return float(start) if all(map(_has_both_classes, sides)) else None


def _has_both_classes(is_minority: Array) -> bool:
    return bool(is_minority.any() and not is_minority.all())
