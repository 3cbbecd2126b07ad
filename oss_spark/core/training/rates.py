"""Learn each category's rate of positives and its count, in a task, and merge the tasks' tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import N_BINS, signed_bins
from oss_spark.core.features.category_rates import UNSEEN, CategoryRates, joint_hash
from oss_spark.core.features.short_hashes import MAX_HASH_BITS, bits_for, shorten
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.table.hashing import find_distinct
from oss_spark.core.training.inner_folds import InnerFolds

_BINS_PER_DOUBLING = 4  # of a count


class Evidence(NamedTuple):
    """What some rows say about each category, or about each row's category."""

    positives: Array  # the weight of its minority rows
    expected: Array  # what that would be, beside its majority rows, at the whole table's rate
    rows: Array  # about how many it has in the whole table

    def bins(self) -> Array:
        """(2, categories): those of the smoothed log-odds, and of the count."""
        prior = tuning.RATE_PRIOR_POSITIVES
        log_odds = np.log((self.positives + prior) / (self.expected + prior))
        counts = np.rint(np.log2(1 + self.rows) * _BINS_PER_DOUBLING) + UNSEEN[1]
        return np.stack([signed_bins(log_odds), counts.clip(max=N_BINS - 1).astype(np.uint8)])


class TaskRates(NamedTuple):
    hashes: Array  # of MAX_HASH_BITS
    evidence: Evidence


def cross_fit_rates(
    codes: Sequence[Array], inner: InnerFolds, sizes: Array
) -> tuple[Array, TaskRates]:
    """Each row's bins, from rows of other folds, and the task's table.

    ``codes`` has an array for each parent. ``sizes`` are the rows of the table's two classes.
    """
    hashes = shorten(joint_hash(own.astype(np.int64) for own in codes), MAX_HASH_BITS)
    first, places = distinct_hashes(hashes, MAX_HASH_BITS)
    by_row, by_category = _sum_by_category(places, len(first), inner)
    totals = inner.class_weights.clip(min=1e-30)
    bins = _evidence(by_row, totals.take(inner.folds, axis=1), sizes).bins()
    seen = np.flatnonzero(by_category.any(axis=0))
    table = TaskRates(hashes[first[seen]], _evidence(by_category[:, seen], totals[:, -1:], sizes))
    return bins, _most_telling(table)


def merge_rates(parents: tuple[int, ...], by_task: Sequence[TaskRates]) -> CategoryRates:
    """The mean of the tasks' evidence, under hashes that are as short as the categories allow."""
    hashes = np.concatenate([table.hashes for table in by_task])
    evidence = np.concatenate([table.evidence for table in by_task], axis=1) / len(by_task)
    bits = bits_for(len(distinct_hashes(hashes, MAX_HASH_BITS)[0]))
    first, places = distinct_hashes(hashes := shorten(hashes, bits), bits)
    merged = Evidence(*(np.bincount(places, own, len(first)) for own in evidence))
    hashes, merged = _most_telling(TaskRates(hashes[first], merged))
    return CategoryRates(parents, bits, hashes.astype(np.uint32), merged.bins().T.copy())


def distinct_hashes(hashes: Array, bits: int) -> tuple[Array, Array]:
    """As `find_distinct`, which needs keys whose highest bits vary."""
    return find_distinct(hashes.astype(np.uint64) << np.uint64(64 - bits))


def _evidence(sums: Array, totals: Array, sizes: Array) -> Evidence:
    """All three have a row for each class, majority first."""
    shares = sums / totals
    rows = shares[0] * sizes[0] + shares[1] * sizes[1]
    return Evidence(positives=sums[1], expected=shares[0] * totals[1], rows=rows)


def _most_telling(table: TaskRates) -> TaskRates:
    """The others count as unseen, which bounds the size of the model."""
    hashes, evidence = table
    if len(hashes) <= tuning.MAX_CATEGORIES_WITH_RATES:
        return table
    surprise = abs(evidence.positives - evidence.expected)
    kept = np.sort(np.argsort(-surprise, kind="stable")[: tuning.MAX_CATEGORIES_WITH_RATES])
    return TaskRates(hashes[kept], Evidence(*(own[kept] for own in evidence)))


@kernel
def _sum_by_category(places: Array, n_categories: int, inner: InnerFolds) -> tuple[Array, Array]:
    """(class, rows): the weight of each row's category, as its own fit sees it.

    And (class, categories): the weight of each category, as the last fit sees it.
    """
    folds, sees, is_minority, weights, _ = inner
    by_fold = np.zeros((n_categories, 2, len(sees)), np.float32)
    for row, category in enumerate(places):
        by_fold[category, np.uint8(is_minority[row]), folds[row]] += weights[row]
    seen_by = sees.T.astype(np.float32)
    by_row, by_category = np.empty((2, len(places))), np.empty((2, n_categories))
    for label in range(2):
        for row, category in enumerate(places):
            by_row[label, row] = _dot(by_fold[category, label], seen_by[folds[row]])
        for category in range(n_categories):
            by_category[label, category] = _dot(by_fold[category, label], seen_by[-1])
    return by_row, by_category


@helper
def _dot(first: Array, second: Array) -> np.float32:
    total = np.float32(0)
    for fold in range(tuning.N_INNER_FOLDS + 1):
        total += first[fold] * second[fold]
    return total
