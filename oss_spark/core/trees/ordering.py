"""Monotone constraints: put one tree's leaf values in the order that its features' directions ask for.

A sum of monotone trees is monotone, and stays so when leaf values are scaled, clipped or rounded.
"""

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.trees.ensemble import Splits


@kernel
def put_in_order(splits: Splits, directions: Array, weights: Array, values: Array) -> None:
    """Overwrite ``values``, by pooling adjacent violators. ``weights`` are by leaf, and above 0.

    The two leaves that are most out of order share their weighted mean, and so on until none are.
    With one constrained feature that is isotonic regression, and with several it is close to it.
    """
    lows, highs = _adjacent_leaves(splits, directions)
    pools = np.empty(len(values), np.int64)
    for leaf in range(len(values)):
        pools[leaf] = leaf
    while True:
        low = high = 0
        worst = 0.0
        for pair in range(len(lows)):
            excess = values[lows[pair]] - values[highs[pair]]
            if excess > worst:
                low, high, worst = pools[lows[pair]], pools[highs[pair]], excess
        if not worst:
            return
        total = weight = 0.0
        for leaf in range(len(values)):
            if pools[leaf] == low or pools[leaf] == high:
                pools[leaf] = low
                total += weights[leaf] * values[leaf]
                weight += weights[leaf]
        for leaf in range(len(values)):
            if pools[leaf] == low:
                values[leaf] = total / weight


@helper
def _adjacent_leaves(splits: Splits, directions: Array) -> tuple[Array, Array]:
    """Pairs of leaves that one step up a constrained feature leads between: the lower, and the higher.

    A feature may split at several depths. Only the combinations of sides that its bins reach are
    compared, and missing values take no part.
    """
    features, sides = splits
    n_leaves = 1 << len(features)
    # Each split is one threshold, and so one step, which joins at most half of the leaves to others.
    lows = np.empty(len(features) * n_leaves // 2, np.uint8)
    highs = np.empty(len(lows), np.uint8)
    n_pairs = 0
    for first in range(len(features)):
        direction = directions[features[first]]
        own_bits = 0
        for depth in range(len(features)):
            own_bits |= (features[depth] == features[first]) << depth
        if not direction or own_bits & ((1 << first) - 1):  # free, or met at an earlier depth
            continue
        before = 0
        for bin_ in range(MISSING + 1, N_BINS):
            after = 0
            for depth in range(len(features)):
                after |= (np.int64(sides[depth, bin_]) << depth) & own_bits
            if bin_ > MISSING + 1 and after != before:
                low, high = (before, after) if direction > 0 else (after, before)
                for others in range(n_leaves):
                    if not others & own_bits:
                        lows[n_pairs], highs[n_pairs] = others | low, others | high
                        n_pairs += 1
            before = after
    return lows[:n_pairs], highs[:n_pairs]
