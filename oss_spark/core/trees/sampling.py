"""What one tree sees: rows drawn by the size of their gradients, and a random subset of features."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array, helper, index
from oss_spark.core.trees.gradients import TILE, GradientState, unpack

_CHANCE_BITS = 24  # chances are added up in fixed point, with this many bits after the point


class DrawnRows(NamedTuple):
    rows: Array  # uint32
    gradients: Array  # float32, signed, and weighted up to stand for the rows left out
    hessians: Array  # float32, weighted likewise


@helper
def draw_rows(
    state: GradientState, stride: float, offset: float, flattening: float
) -> tuple[DrawnRows, float]:
    """One row for each ``stride`` of packed |gradient|, from a random ``offset`` in [0, 1).

    A row's chance is min(1, |gradient| / stride), as in CatBoost's minimal variance sampling, and it
    is weighted by the inverse of that. ``flattening`` moves each hessian that far toward the mean for its
    row's weight: at 1, the tree is fitted to the gradients by least squares. That mean is returned too.
    """
    packed = state.packed
    certain = np.float32(1 << _CHANCE_BITS)
    chance_per_gradient = np.float32(certain / stride)
    running = np.int64(offset * certain)
    rows, chances = np.empty(len(packed) + 1, np.uint32), np.empty(TILE, np.uint32)
    for start in range(0, len(packed), TILE):
        tile = packed[start : start + TILE]
        for i in range(len(tile)):
            size, _ = unpack(tile[i])
            chances[i] = np.int32(min(size * chance_per_gradient, certain))
        for i in range(len(tile)):
            # The next row overwrites this one, unless its chance carries past a whole number.
            rows[index(running >> _CHANCE_BITS)] = start + i
            running += chances[i]
    rows = rows[: running >> _CHANCE_BITS]

    gradients, hessians = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    weights = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        size, hessian = unpack(packed[rows[i]])
        weighted = max(size, np.float32(stride))
        gradients[i] = weighted if rows[i] >= state.n_majority else -weighted
        hessians[i], weights[i] = hessian * weighted / size, weighted / size
    if not flattening:
        return DrawnRows(rows, gradients, hessians), 0.0

    total_hessian = total_weight = 1e-30
    for i in range(len(rows)):
        weights[i] *= state.weights[rows[i]]
        total_hessian += hessians[i]
        total_weight += weights[i]
    mean = total_hessian / total_weight
    for i in range(len(rows)):
        hessians[i] += flattening * (mean * weights[i] - hessians[i])
    return DrawnRows(rows, gradients, hessians), mean


def features_per_tree(n_features: int) -> int:
    by_fraction = tuning.FEATURE_FRACTION * n_features
    wanted = ceil(min(by_fraction, tuning.FEATURES_PER_SQRT_WIDTH * sqrt(n_features)))
    return min(max(tuning.MIN_FEATURES_PER_TREE, wanted), n_features)


class FeatureSampler:
    """Draws each tree's features, with a bias toward those whose splits have gained so far."""

    def __init__(self, separations: Array, size: int, caution: float) -> None:
        self.size = size
        n_biased = len(separations) - caution * tuning.SMALL_UNBIASED_FEATURES
        self._bias = np.clip(
            n_biased / tuning.FEATURES_PER_UNIT_OF_BIAS, 0, tuning.MAX_FEATURE_BIAS
        )
        priors = separations**tuning.PRIOR_GAIN_POWER
        self._gains = tuning.PRIOR_GAIN_TREES * priors / (priors.sum() + 1e-30)

    def draw(self, n_trees: int, rng: np.random.Generator) -> Array:
        """(trees, size), without replacement: the first to finish in a race of exponential waits."""
        n_features = len(self._gains)
        bias_per_gain = self._bias * n_features / (self._gains.sum() + 1e-30)
        waits = rng.exponential(size=(n_trees, n_features)) / (1 + bias_per_gain * self._gains)
        return np.sort(waits.argpartition(self.size - 1)[:, : self.size]).astype(np.int32)

    def record(self, features: Array, gains: Array) -> None:
        """Each tree shares out one unit among its splits. Both arrays are (trees, depth)."""
        gains = np.maximum(gains, 1e-30)
        np.add.at(self._gains, features, gains / gains.sum(axis=1, keepdims=True))
