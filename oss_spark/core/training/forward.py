"""Validation forward in time: train on the earlier rows, and judge on the latest.

Random folds flatter a log, since they put the same day, card and burst on both sides. But a birth
date or an opening date only describes a row, and the rows that are latest by it are not the future.
So the column that holds the time of the event is chosen with care.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.sample import Sample
from oss_spark.core.features.timeline import Timeline, read_moments
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import category_mask, kind_of
from oss_spark.core.table.hashing import minority_of, positions
from oss_spark.core.training.boosting import train_pilot
from oss_spark.core.training.rows import Period
from oss_spark.core.training.settings import Settings
from oss_spark.errors import InputError
from oss_spark.options import TrainOptions, parse_duration

MICROSECONDS_PER_DAY = 86_400e6
_MIN_DAYS_FOR_DATES = 10  # a shorter log is described to the second
_BIRTH = re.compile(r"birth|born|(^|[^a-z])dob($|[^a-z])", re.I)
_LIFETIME = re.compile(
    r"open|sign.?up|join|regist|enrol|since|hire|install|found|manufact|built|issue|expir|"
    r"(account|customer|member|user|card|policy|contract).*(creat|start)",
    re.I,
)


@dataclass(frozen=True, eq=False)
class Forward:
    """All times are numbers, as `read_moments` gives them."""

    column: str
    is_calendar: bool  # or else the column holds plain numbers
    first: float
    trains_before: float
    validates_from: float
    last: float
    stretch_starts: Array  # of the held-out time
    era_starts: Array  # of the whole log: the inner folds of learned features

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
        validates_from = _first_late_moment(moments, is_minority)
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
        return cls(
            column,
            is_calendar,
            first=timeline.earliest[column],
            trains_before=trains_before,
            validates_from=validates_from,
            last=timeline.latest[column],
            stretch_starts=_cuts(moments[moments >= validates_from], tuning.N_STRETCHES),
            era_starts=_cuts(moments[is_minority & ~np.isnan(moments)], tuning.N_INNER_FOLDS),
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

    def eras(self, batch: pa.RecordBatch) -> Array:
        moments = np.nan_to_num(read_moments(batch, self.column), nan=-np.inf)
        return self.era_starts.searchsorted(moments, "right").astype(np.uint8)

    def describe(self) -> dict[str, Any]:
        times = ("first", "trains_before", "validates_from", "last")
        return {"column": self.column} | {name: self._show(getattr(self, name)) for name in times}

    def _show(self, moment: float) -> str:
        if not self.is_calendar:
            return f"{moment:.15g}"
        is_long = self.last - self.first >= _MIN_DAYS_FOR_DATES * MICROSECONDS_PER_DAY
        return str(np.datetime_as_string(np.datetime64(int(moment), "us"), "D" if is_long else "s"))


def choose_forward(
    timeline: Timeline | None,
    encoding: Encoding,
    settings: Settings,
    options: TrainOptions,
    n_rows: int,
) -> Forward | None:
    """By the column that the user named, or else by one that proves to be the event's time."""
    column, delay = options.time_col, options.label_delay
    if timeline and column and timeline.n_missing[column]:
        raise InputError(
            f"The time column {column!r} has missing values; fill them or drop those rows."
        )
    if timeline and not column:
        column = _find_event_time(timeline, encoding, settings, n_rows, must_exist=bool(delay))
    if timeline and column:
        return Forward.plan(timeline, column, delay)
    if delay:
        raise InputError(
            "label_delay needs the time of each row's event, and no column of dates or timestamps "
            "seems to hold it; name one with time_col."
        )
    return None


def event_column(forward: Forward | None, encoding: Encoding, sample: Sample) -> str | None:
    """A log has a time of the event, even if the user validates it another way."""
    if forward:
        return forward.column
    times = (column.name for column in encoding.columns if column.kind == "time")
    moments = {name: read_moments(sample.rows, name) for name in times if not _BIRTH.search(name)}
    complete = [
        name for name in moments if np.isnan(moments[name]).mean() <= tuning.MAX_MISSING_TIMES
    ]
    logs = [name for name in complete if _looks_like_a_log(name, moments[name])]
    return max(logs, key=lambda name: np.nanmean(moments[name]), default=None)


def _cuts(moments: Array, n_parts: int) -> Array:
    return np.quantile(moments, np.arange(1, n_parts) / n_parts, method="lower")


def _first_late_moment(moments: Array, is_minority: Array) -> float | None:
    """Where the latest quarter of the minority starts. None if a side of it would lack a class."""
    of_minority = moments[is_minority & ~np.isnan(moments)]
    after_first = of_minority[of_minority > of_minority.min(initial=np.inf)]
    if not len(after_first):
        return None
    start = max(np.quantile(of_minority, 1 - tuning.LATE_SHARE, method="lower"), after_first.min())
    sides = is_minority[moments < start], is_minority[moments >= start]
    return float(start) if all(map(_has_both_classes, sides)) else None


def _has_both_classes(is_minority: Array) -> bool:
    return bool(is_minority.any() and not is_minority.all())


def _find_event_time(
    timeline: Timeline, encoding: Encoding, settings: Settings, n_rows: int, must_exist: bool
) -> str | None:
    """A column that looks like a log's time is taken for one. A doubtful one must prove it."""
    sample = timeline.sample.sample()
    is_minority = minority_of(sample.keys)
    candidates = {
        name: read_moments(sample.rows, name)
        for name, n_missing in timeline.n_missing.items()
        if n_missing <= tuning.MAX_MISSING_TIMES * n_rows and not _BIRTH.search(name)
    }
    features = {column.name for column in encoding.columns}
    # An event is the latest of a row's times, unless the user kept that one from the model.
    names = sorted(
        (name for name in candidates if _first_late_moment(candidates[name], is_minority)),
        key=lambda name: (name not in features, -np.nanmean(candidates[name]), name),
    )
    for name in names:
        if _looks_like_a_log(name, candidates[name]):
            return name
    for name in names:
        if _folds_flatter(sample, candidates[name], encoding, settings):
            return name
    return names[0] if names and must_exist else None


def _looks_like_a_log(name: str, moments: Array) -> bool:
    first, last = np.nanquantile(moments, [0.01, 0.99])
    is_short = last - first <= tuning.MAX_DAYS_OF_PLAIN_LOG * MICROSECONDS_PER_DAY
    return bool(is_short and not _LIFETIME.search(name))


def _folds_flatter(sample: Sample, moments: Array, encoding: Encoding, settings: Settings) -> bool:
    """Whether the latest rows rank clearly better by random folds than by the earlier rows alone."""
    is_minority = minority_of(sample.keys)
    is_late = moments >= _first_late_moment(moments, is_minority)
    bins = encoding.bin(sample.rows)
    bins[_restates(bins, moments)] = 0
    is_category = category_mask(encoding.columns)

    def margins_of_late_rows(trains: Array) -> Array:
        own = bins.compress(trains, axis=1)
        pilot = train_pilot(own, sample.keys[trains], is_category, settings)
        return pilot.margins(bins.compress(is_late, axis=1))

    # Four folds train on three quarters of the rows, as the model of the earlier rows does.
    folds = (positions(sample.keys) * 4).astype(np.int64) % 4
    if any(len(set(is_minority[folds != fold])) < 2 for fold in range(4)):
        return False
    by_fold = [margins_of_late_rows(folds != fold) for fold in range(4)]
    by_folds = np.choose(folds[is_late], by_fold)
    forward = margins_of_late_rows(~is_late)
    gap, error = _difference_in_auc(by_folds, forward, is_minority[is_late])
    return gap > tuning.MIN_FLATTERY + tuning.FLATTERY_STANDARD_ERRORS * error


def _restates(bins: Array, moments: Array) -> Array:
    """By feature: whether it rises or falls with the time."""
    ranks = moments.argsort(kind="stable").argsort() - (len(moments) - 1) / 2
    centred = bins - bins.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=1) * np.linalg.norm(ranks)
    return abs(centred @ ranks) > tuning.MAX_RANK_CORRELATION * sizes


def _difference_in_auc(first: Array, second: Array, is_positive: Array) -> tuple[float, float]:
    """Of two scores of the same rows, with its standard error (DeLong's)."""

    def shares_outranked(scores: Array, of_class: Array) -> Array:
        own, others = scores[of_class], np.sort(scores[~of_class])
        return (others.searchsorted(own) + others.searchsorted(own, "right")) / 2 / len(others)

    by_positive, by_negative = (
        shares_outranked(first, of_class) - shares_outranked(second, of_class)
        for of_class in (is_positive, ~is_positive)
    )
    variance = by_positive.var() / len(by_positive) + by_negative.var() / len(by_negative)
    return float(by_positive.mean()), float(np.sqrt(variance))
