"""Points from bins, for the neighbour searches inside a task.

Tasks receive one byte a feature. A row's hash places it somewhere among the values that its bin
holds, so that rows do not tie merely because they share a bin. A bin of one value is exact.
"""

from dataclasses import dataclass

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS, SearchTable, transposed
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.sample import Sample
from oss_spark.core.jit import Array, frozen, kernel
from oss_spark.core.neighbours.distance import Metric, stacked
from oss_spark.core.table.hashing import ONE, scramble
from oss_spark.core.training.rows import PERIOD_SHIFT

_BELOW_PERIOD = (ONE << PERIOD_SHIFT) - ONE


@dataclass(frozen=True, eq=False)
class Decoder:
    metric: Metric
    search_table: SearchTable
    ranges: Array  # (features, bins, 2): the middle and half the width of a bin's values

    @classmethod
    def learn(
        cls,
        encoding: Encoding,
        bins: Array,
        sample: Sample,
        class_sizes: tuple[int, int],
        scale: bool,
    ) -> "Decoder":
        """``bins`` are the sample's."""
        values = stacked(sample.rows, encoding.columns)
        metric = Metric.learn(encoding.columns, values, sample, class_sizes, scale)
        ranges = _measure_bins(bins, metric.values(values))
        ranges[:, MISSING, 0] = metric.medians
        ranges[metric.is_category] = np.column_stack([np.arange(N_BINS), np.zeros(N_BINS)])
        return cls(metric, encoding.search_table, ranges)

    def values(self, bins: Array, keys: Array, rows: Array) -> Array:
        multipliers = scramble(np.arange(bins.shape[1], dtype=np.uint64)) | ONE
        return _decode(bins, keys, rows, self.ranges, multipliers)

    def bins(self, values: Array) -> Array:
        """The inverse of ``values``, except that it cannot tell which numbers were missing."""
        bins = np.empty(values.shape[::-1], np.uint8)
        self.search_table.bin(frozen(values, np.float64), slice(None), bins)
        bins[self.metric.is_category] = values[:, self.metric.is_category].T
        return transposed(bins)


@kernel
def _measure_bins(bins: Array, values: Array) -> Array:
    ranges = np.zeros((len(bins), N_BINS, 2))
    for feature in range(len(bins)):
        lows, highs = np.full(N_BINS, np.inf), np.full(N_BINS, -np.inf)
        sums, counts = np.zeros(N_BINS), np.zeros(N_BINS)
        for row, bin_ in enumerate(bins[feature]):
            value = values[row, feature]
            lows[bin_], highs[bin_] = min(lows[bin_], value), max(highs[bin_], value)
            sums[bin_] += value
            counts[bin_] += 1
        for bin_ in range(N_BINS):
            if counts[bin_]:  # centred on the mean, so that one outlier does not stretch a bin
                mean = min(max(sums[bin_] / counts[bin_], lows[bin_]), highs[bin_])
                ranges[feature, bin_, 0] = mean
                ranges[feature, bin_, 1] = min(mean - lows[bin_], highs[bin_] - mean)
    return ranges


@kernel
def _decode(bins: Array, keys: Array, rows: Array, ranges: Array, multipliers: Array) -> Array:
    values = np.empty((len(rows), bins.shape[1]))
    for i, row in enumerate(rows):
        word, row_bins = (keys[row] | ONE) & _BELOW_PERIOD, bins[row]  # the same for identical rows
        for feature in range(len(row_bins)):
            offset = np.int64(word * multipliers[feature]) * 2.0**-63  # in [-1, 1)
            bin_ = row_bins[feature]
            values[i, feature] = ranges[feature, bin_, 0] + offset * ranges[feature, bin_, 1]
    return values
