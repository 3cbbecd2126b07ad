"""The distance between rows: Euclidean over standardised numbers, plus 1 for each differing category.

A missing number counts as its column's median, and an infinite one as the column's extreme.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.sample import Sample
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.table.columns import Column, category_mask
from oss_spark.core.table.hashing import canonical, minority_of

_LARGEST = 1e300  # differences stay finite
_SAFE_SPREADS = 1e-100, 1e100  # within these, so do the sums of their squares


@dataclass(frozen=True, eq=False)
class Metric:
    columns: Sequence[Column]
    is_category: Array
    medians: Array
    lows: Array
    highs: Array
    deviations: Array
    scales: Array  # what a difference is multiplied by

    @classmethod
    def learn(
        cls,
        columns: Sequence[Column],
        values: Array,
        sample: Sample,
        class_sizes: tuple[int, int],
        scale: bool,
    ) -> "Metric":
        """From the sample's ``stacked`` values. ``class_sizes`` restore the true balance."""
        is_minority = minority_of(sample.keys).astype(np.intp)
        weights = (
            sample.counts
            * (class_sizes / np.bincount(is_minority, sample.counts, 2).clip(1))[is_minority]
        )
        medians, lows, highs, deviations = _summarise(np.ascontiguousarray(values.T), weights)
        widest = deviations[~category_mask(columns)].max(initial=0)
        is_safe = widest < 1 / _LARGEST or _SAFE_SPREADS[0] < widest < _SAFE_SPREADS[1]
        raw = 1.0 if is_safe else 2.0 ** -np.floor(np.log2(widest))
        deviations[deviations < 1 / _LARGEST] = 1.0
        scales = 1 / deviations if scale else np.full_like(deviations, raw)
        return cls(columns, category_mask(columns), medians, lows, highs, deviations, scales)

    @classmethod
    def euclidean(cls, n_features: int) -> "Metric":
        """For finite numbers that need no scaling."""
        zeros, ones = np.zeros(n_features), np.ones(n_features)
        return cls([], zeros.astype(bool), zeros, zeros, ones, ones, ones)

    def values(self, matrix: Array) -> Array:
        """Make ``stacked`` values finite, in place."""
        _fill(matrix, self.is_category, self.medians, self.lows, self.highs)
        return matrix


def stacked(batch: pa.RecordBatch, columns: Sequence[Column]) -> Array:
    """A new matrix of the batch's canonical values, of shape (rows, features)."""
    return np.concatenate([canonical(c, batch.column(c.name)) for c in columns], axis=1)


@kernel
def _summarise(by_feature: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Each feature's weighted median, lowest, highest and deviation, over its finite values."""
    medians, deviations = np.zeros(len(by_feature)), np.zeros(len(by_feature))
    lows, highs = np.zeros(len(by_feature)), np.zeros(len(by_feature))
    values, shares = np.empty(len(weights)), np.empty(len(weights))
    for feature in range(len(by_feature)):
        n = 0
        total = 0.0
        low, high = _LARGEST, -_LARGEST
        for row, value in enumerate(by_feature[feature]):
            if abs(value) <= _LARGEST:
                values[n], shares[n] = value, weights[row]
                n += 1
                total += weights[row]
                low, high = min(low, value), max(high, value)
        if n == 0:
            continue
        mean = variance = 0.0
        unit = 2.0 ** np.floor(np.log2(max(high - low, 1 / _LARGEST)))  # dividing by it is exact
        for i in range(n):
            mean += (values[i] - low) * (shares[i] / total)
        for i in range(n):
            variance += ((values[i] - low - mean) / unit) ** 2 * (shares[i] / total)
        medians[feature] = _weighted_median(values[:n], shares[:n], total / 2)
        lows[feature], highs[feature] = low, high
        deviations[feature] = np.sqrt(variance) * unit
    return medians, lows, highs, deviations


@helper
def _weighted_median(values: Array, weights: Array, half: float) -> float:
    """Quickselect, which overwrites its inputs. Rows come in hash order, so any is a fair pivot."""
    n = len(values)
    while True:
        pivot = values[n // 2]
        below = at = 0.0
        for i in range(n):
            below += weights[i] * (values[i] < pivot)
            at += weights[i] * (values[i] == pivot)
        if below < half <= below + at:
            return float(pivot)
        go_low = below >= half
        n_kept = 0
        if not go_low:
            half -= below + at
        for i in range(n):
            value = values[i]
            values[n_kept], weights[n_kept] = value, weights[i]
            n_kept += value < pivot if go_low else value > pivot
        if n_kept == 0:  # rounding carried the half past the end
            return float(pivot)
        n = n_kept


@kernel
def _fill(matrix: Array, is_category: Array, medians: Array, lows: Array, highs: Array) -> None:
    for row in range(len(matrix)):
        for feature in range(matrix.shape[1]):
            value = matrix[row, feature]
            if not abs(value) <= _LARGEST:
                if value != value:
                    value = -1.0 if is_category[feature] else medians[feature]
                else:
                    value = highs[feature] if value > 0 else lows[feature]
                matrix[row, feature] = value
