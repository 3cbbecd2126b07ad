"""The category order: line a text column's categories up so that like ones are neighbours (optimal scaling).

Categories are alike when their rows are alike in the other columns. Grades, age bands and places then
fall into their natural order, which trees can cut like a number where the label is too rare to
tell each category's effect.
"""

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.features.encoding import POOLED
from oss_spark.core.jit import Array, kernel

_FIRST = POOLED + 1  # the first bin of a single category


def order_bins(bins: Array, is_category: Array, n_categories: Array) -> Array:
    """(features, bins): each feature's bins, with like categories together. Others keep their order."""
    orders = np.tile(np.arange(N_BINS, dtype=np.uint8), (len(bins), 1))
    wanted = is_category & (n_categories >= tuning.MIN_CATEGORIES_TO_ORDER)
    if wanted.any():
        positions = _scale_categories(bins, is_category, wanted)[wanted, _FIRST:]
        orders[wanted, _FIRST:] = _FIRST + positions.argsort(axis=1, kind="stable")
    return orders


def _scale_categories(bins: Array, is_category: Array, wanted: Array) -> Array:
    """(features, bins): a position for each category of the ``wanted`` features."""
    positions = np.zeros((len(bins), N_BINS))
    references = np.argsort(is_category & ~wanted, kind="stable")[: tuning.ORDER_REFERENCE_FEATURES]
    # Numbers stand as their ranks. Categories start in any order, and improve each other in turns.
    scores = bins[references].astype(np.float32)
    scores = np.where(scores == MISSING, scores.mean(axis=1, keepdims=True), scores)
    scores = _standardised(scores).T.copy()
    for sweep in range(tuning.ORDER_SWEEPS):
        is_last = sweep == tuning.ORDER_SWEEPS - 1
        for feature in np.flatnonzero(wanted) if is_last else references[wanted[references]]:
            sums = _sum_by_category(bins[feature], scores)
            sums[:, references == feature] = 0
            sizes = np.bincount(bins[feature], minlength=N_BINS)[:, None] + tuning.ORDER_PRIOR_ROWS
            axis = np.linalg.eigh(sums.T @ (sums / sizes))[1][:, -1]
            # Signed and rounded, so that any BLAS agrees.
            axis = (axis * np.sign(axis[abs(axis).argmax()])).round(3)
            positions[feature] = (sums / sizes * axis).sum(axis=1)
            by_row = _standardised(positions[feature].take(bins[feature]))
            scores[:, references == feature] = by_row[:, None]
    return positions


def _standardised(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (np.sqrt((centred * centred).mean(axis=-1, keepdims=True)) + 1e-9)


@kernel
def _sum_by_category(categories: Array, scores: Array) -> Array:
    sums = np.zeros((N_BINS, scores.shape[1]))
    for row in range(len(categories)):
        for other in range(scores.shape[1]):
            sums[categories[row], other] += scores[row, other]
    return sums
