"""What single columns say on their own, from the sample's bins."""

import numpy as np

from oss_spark.core.binning import N_BINS
from oss_spark.core.columns import category_mask
from oss_spark.core.encoding import Encoding
from oss_spark.core.jit import Array, kernel

_GIVEAWAY = 0.97  # the share of one class that a single split finds, less that of the other


@kernel
def bin_shares(bins: Array, is_minority: Array, counts: Array) -> Array:
    """(class, feature, bin): the share of the class's rows that fall in the bin."""
    shares, totals = np.zeros((2, len(bins), N_BINS)), np.zeros(2)
    for row in range(len(counts)):
        totals[np.uint8(is_minority[row])] += counts[row]
    for feature in range(len(bins)):
        for row in range(len(counts)):
            label = np.uint8(is_minority[row])
            shares[label, feature, bins[feature, row]] += counts[row] / totals[label]
    return shares


def giveaways(encoding: Encoding, shares: Array) -> list[str]:
    """Columns in which one split nearly separates the classes."""
    gaps = shares[1] - shares[0]
    below = gaps[:, 1:].cumsum(axis=1)
    by_threshold = np.maximum(abs(below), abs(below + gaps[:, :1])).max(axis=1)
    by_subset = gaps.clip(min=0).sum(axis=1)
    separation = np.where(category_mask(encoding.columns), by_subset, by_threshold)
    names = [name for column in encoding.columns for name in column.feature_names]
    return [names[feature] for feature in np.flatnonzero(separation >= _GIVEAWAY)]
