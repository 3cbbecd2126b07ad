"""Whether identical rows are separate events that will recur, or copies of one event.

Copies must stay in one fold, or a task would be judged on rows that it has learned. Separate events
must be dealt among the folds, or a task would be judged on a kind of row that it has never seen.
The evidence is how the majority's rows repeat, since oversampling copies only the minority's.
"""

from dataclasses import dataclass

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.sample import Sample
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import CLASS_BIT, minority_of


@dataclass(frozen=True)
class Recurrence:
    min_copies: int  # from this many, identical rows are separate events
    needs_majority_copies: bool  # whether only the majority's copies count toward that

    @classmethod
    def judge(
        cls, sample: Sample, majority_shares: Array, is_category: Array, n_rows: int
    ) -> "Recurrence":
        """``majority_shares`` is (features, bins): the share of the majority's rows in each bin."""
        fair = sample.regardless_of_class()
        keys, counts = sample.keys[fair], sample.counts[fair]
        copies = sample.counts[~minority_of(sample.keys)]
        if copies[copies > 1].sum() >= tuning.MIN_REPEATING_SHARE * copies.sum() and (
            _classes_clash(keys) or _repeat_by_chance(majority_shares, is_category, n_rows)
        ):
            return cls(2, needs_majority_copies=False)
        min_copies = round(tuning.COMMON_TIMES_TYPICAL * np.median(copies))
        common = minority_of(keys[counts >= min_copies])
        # The minority's rows may recur only where the majority has as many rows that do.
        n_majority = np.count_nonzero(~common)
        return cls(min_copies, needs_majority_copies=bool(n_majority < max(common.sum(), 1)))


def _classes_clash(keys: Array) -> bool:
    """Copies of one event share its label, so rows that differ only in it are separate events."""
    minority = keys[minority_of(keys)]
    return bool(
        len(minority) and np.isin(minority ^ CLASS_BIT, keys).mean() >= tuning.MIN_CLASHING_SHARE
    )


def _repeat_by_chance(shares: Array, is_category: Array, n_rows: int) -> bool:
    """Whether the columns have so few values that unrelated rows would often be identical."""
    same_bin = (shares**2).sum(axis=1)
    is_measurement = ~is_category & (same_bin < 1 / tuning.MIN_BINS_OF_MEASUREMENT)
    return bool(not is_measurement.any() and n_rows * same_bin.prod() >= 1)
