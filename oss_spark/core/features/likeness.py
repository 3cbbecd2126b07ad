"""Line a text column's levels up so that like ones are neighbours (optimal scaling).

Levels are alike when their rows are alike in the other columns. Grades, age bands and places then
fall into their natural order, which trees can cut like a number where the label is too rare to
tell each level's effect.
"""

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.jit import Array, kernel

MANY_LEVELS = 12  # with fewer, the label alone sorts them well
_FIRST_LEVEL = 2
_WITNESSES, _SWEEPS = 32, 4
_PRIOR_ROWS = 5.0  # a rare level leans toward the middle


def order_bins(bins: Array, is_category: Array, n_levels: Array) -> Array:
    """(features, bins): each feature's bins, with like levels together. Others keep their order."""
    orders = np.tile(np.arange(N_BINS, dtype=np.uint8), (len(bins), 1))
    wanted = is_category & (n_levels >= MANY_LEVELS)
    if wanted.any():
        positions = _scale_levels(bins, is_category, wanted)[wanted, _FIRST_LEVEL:]
        orders[wanted, _FIRST_LEVEL:] = _FIRST_LEVEL + positions.argsort(axis=1, kind="stable")
    return orders


def _scale_levels(bins: Array, is_category: Array, wanted: Array) -> Array:
    """(features, bins): a position for each level of the ``wanted`` features."""
    positions = np.zeros((len(bins), N_BINS))
    witnesses = np.argsort(is_category & ~wanted, kind="stable")[:_WITNESSES]
    # Numbers stand as their ranks. Levels start in any order, and improve each other in turns.
    scores = bins[witnesses].astype(np.float32)
    scores = np.where(scores == MISSING, scores.mean(axis=1, keepdims=True), scores)
    scores = _standardised(scores).T.copy()
    for sweep in range(_SWEEPS):
        is_last = sweep == _SWEEPS - 1
        for feature in np.flatnonzero(wanted) if is_last else witnesses[wanted[witnesses]]:
            sums = _sum_by_level(bins[feature], scores)
            sums[:, witnesses == feature] = 0
            sizes = np.bincount(bins[feature], minlength=N_BINS)[:, None] + _PRIOR_ROWS
            axis = np.linalg.eigh(sums.T @ (sums / sizes))[1][:, -1]
            # Signed and rounded, so that any BLAS agrees.
            axis = (axis * np.sign(axis[abs(axis).argmax()])).round(3)
            positions[feature] = (sums / sizes * axis).sum(axis=1)
            by_row = _standardised(positions[feature].take(bins[feature]))
            scores[:, witnesses == feature] = by_row[:, None]
    return positions


def _standardised(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (np.sqrt((centred * centred).mean(axis=-1, keepdims=True)) + 1e-9)


@kernel
def _sum_by_level(levels: Array, scores: Array) -> Array:
    sums = np.zeros((N_BINS, scores.shape[1]))
    for row in range(len(levels)):
        for other in range(scores.shape[1]):
            sums[levels[row], other] += scores[row, other]
    return sums
