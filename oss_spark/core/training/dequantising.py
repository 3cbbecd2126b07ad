"""Values from bins, for the steps of a task that need them: SMOTE and the linear term.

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
from oss_spark.core.table.hashing import CLASS_BIT, ONE, PERIOD_SHIFT, scramble

_BELOW_PERIOD = (ONE << PERIOD_SHIFT) - ONE
# One record, so that both are in one cache line. A category's value is the number of its bin.
BIN_RANGE = np.dtype([("middle", np.float64), ("half_width", np.float64)])


@dataclass(frozen=True, eq=False)
class Dequantiser:
    metric: Metric
    search_table: SearchTable
    ranges: Array  # BIN_RANGE, (features, bins)

    @classmethod
    def learn(
        cls,
        encoding: Encoding,
        bins: Array,
        sample: Sample,
        class_sizes: tuple[int, int],
        scale: bool,
    ) -> "Dequantiser":
        """``bins`` are the sample's. Only the plain features get values."""
        values = stacked(sample.rows, encoding.columns)
        metric = Metric.learn(encoding.columns, values, sample, class_sizes, scale)
        ranges = _measure_bins(bins[: len(encoding.edges)], metric.values(values))
        ranges["middle"][:, MISSING] = metric.medians
        ranges["middle"][metric.is_category] = np.arange(N_BINS)
        ranges["half_width"][metric.is_category] = 0
        return cls(metric, encoding.search_table, ranges)

    def values(self, bins: Array, keys: Array, rows: Array) -> Array:
        return dequantise(bins, keys, self.ranges, rows)

    def bins_of_numbers(self, values: Array) -> Array:
        """The inverse of ``values``, for numbers that are not missing."""
        bins = np.empty(values.shape[::-1], np.uint8)
        self.search_table.bin(frozen(values, np.float64), slice(None), bins)
        return transposed(bins)


def dequantise(bins: Array, keys: Array, ranges: Array, rows: Array) -> Array:
    """The values of the given ``rows`` of ``bins``, which is (rows, features), as far as ``ranges`` goes."""
    multipliers = scramble(np.arange(len(ranges), dtype=np.uint64)) | ONE
    return _dequantise(bins, keys, rows, ranges, multipliers)


@kernel
def _measure_bins(bins: Array, values: Array) -> Array:
    ranges = np.zeros((len(bins), N_BINS), BIN_RANGE)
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
                ranges[feature, bin_]["middle"] = mean
                ranges[feature, bin_]["half_width"] = min(mean - lows[bin_], highs[bin_] - mean)
    return ranges


@kernel
def _dequantise(bins: Array, keys: Array, rows: Array, ranges: Array, multipliers: Array) -> Array:
    values = np.empty((len(rows), len(ranges)))
    for i, row in enumerate(rows):
        # The same for identical rows, whatever their class, period or cluster.
        seed = (keys[row] | CLASS_BIT) & _BELOW_PERIOD
        row_bins = bins[row]
        for feature in range(len(ranges)):
            jitter = np.int64(seed * multipliers[feature]) * 2.0**-63  # in [-1, 1)
            own = ranges[feature, row_bins[feature]]
            values[i, feature] = own["middle"] + jitter * own["half_width"]
    return values
