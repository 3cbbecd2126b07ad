"""Which column, if any, holds the time of each row's event.

Random folds flatter a log, since they put the same day, card and burst on both sides. But a birth
date or an opening date only describes a row, and the rows that are latest by it are not the future.
"""

import re

import numpy as np

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.sample import Sample
from oss_spark.core.features.timeline import Timeline, read_moments
from oss_spark.core.jit import Array
from oss_spark.core.scoring.intervals import Z_95
from oss_spark.core.table.columns import category_mask
from oss_spark.core.table.hashing import minority_of, positions
from oss_spark.core.training.forward import MICROSECONDS_PER_DAY, first_late_moment
from oss_spark.core.training.pilot import train_pilot
from oss_spark.core.training.settings import Settings

MAX_MISSING_SHARE = 0.01  # a time that is often missing is not that of the event
MAX_DAYS_OF_PLAIN_LOG = 3 * 366  # dates that span longer may describe people or accounts
MAX_RANK_CORRELATION = 0.9  # beyond it a feature restates the date, as an age does a birth date
MIN_FLATTERY = 0.01  # in ROC AUC
_BIRTH = re.compile(r"birth|born|(^|[^a-z])dob($|[^a-z])", re.I)
_LIFETIME = re.compile(
    r"open|sign.?up|join|regist|enrol|since|hire|install|found|manufact|built|issue|expir|"
    r"(account|customer|member|user|card|policy|contract).*(creat|start)",
    re.I,
)


def find_event_time(
    timeline: Timeline, encoding: Encoding, settings: Settings, n_rows: int, must_exist: bool
) -> str | None:
    """A column that looks like a log's time is taken for one. A doubtful one must prove it."""
    sample = timeline.sample.sample()
    is_minority = minority_of(sample.keys)
    candidates = {
        name: read_moments(sample.rows, name)
        for name, n_missing in timeline.n_missing.items()
        if n_missing <= MAX_MISSING_SHARE * n_rows and not _BIRTH.search(name)
    }
    features = {column.name for column in encoding.columns}
    # An event is the latest of a row's times, unless the user kept that one from the model.
    names = sorted(
        (name for name in candidates if first_late_moment(candidates[name], is_minority)),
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
    is_short = last - first <= MAX_DAYS_OF_PLAIN_LOG * MICROSECONDS_PER_DAY
    return bool(is_short and not _LIFETIME.search(name))


def _folds_flatter(sample: Sample, moments: Array, encoding: Encoding, settings: Settings) -> bool:
    """Whether the latest rows rank clearly better by random folds than by the earlier rows alone."""
    is_minority = minority_of(sample.keys)
    is_late = moments >= first_late_moment(moments, is_minority)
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
    return gap > MIN_FLATTERY + Z_95 * error


def _restates(bins: Array, moments: Array) -> Array:
    """By feature: whether it rises or falls with the time."""
    ranks = moments.argsort(kind="stable").argsort() - (len(moments) - 1) / 2
    centred = bins - bins.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=1) * np.linalg.norm(ranks)
    return abs(centred @ ranks) > MAX_RANK_CORRELATION * sizes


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
