"""A linear term beside the trees, for small tables.

From few positives, trees learn a smooth slope only as a noisy staircase. A ridge logistic
regression supplies the slope. It joins the ensemble as one-feature trees, so nothing else has
to know about it.
"""

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.jit import Array
from oss_spark.core.scoring.calibration import RidgeLogistic
from oss_spark.core.training.dequantising import Dequantiser
from oss_spark.core.training.rows import Rows
from oss_spark.core.trees.ensemble import Ensemble

_INTERCEPT_L2 = 1e-6  # only keeps the system solvable
_DECIMALS = 4  # results are rounded, so that any BLAS agrees


def fit_linear_term(rows: Rows, dequantiser: Dequantiser, directions: Array) -> Array:
    """(features, bins): what each bin adds to the margin. Categories and derived features add nothing."""
    metric, limit = dequantiser.metric, tuning.LINEAR_MAX_DEVIATIONS
    by_bin = (dequantiser.ranges["middle"] - metric.medians[:, None]) / metric.deviations[:, None]
    by_bin = np.where(metric.is_category[:, None], 0.0, by_bin.clip(-limit, limit))
    directions = directions[: len(by_bin)].copy()
    # A bin that the sample lacks has no value of its own, and must not break the order.
    in_order = directions != 0, slice(MISSING + 1, None)
    by_bin[in_order] = np.maximum.accumulate(by_bin[in_order], axis=1)

    n_majority = rows.end_of_majority()
    stride = -(-n_majority // tuning.LINEAR_MAJORITY_ROWS)
    chosen = np.append(np.arange(0, n_majority, stride), np.arange(n_majority, len(rows)))
    values = by_bin.take(rows.bins[chosen, : len(by_bin)] + N_BINS * np.arange(len(by_bin)))
    is_minority, weights = rows.is_minority[chosen], rows.unit_weights[chosen]
    slopes = _fit_slopes(values, is_minority, weights)
    while (is_reversed := slopes * directions < 0).any():  # fit again without those features
        values[:, is_reversed] = by_bin[is_reversed] = directions[is_reversed] = 0
        slopes = _fit_slopes(values, is_minority, weights)

    # The term is 0 halfway between the classes, as the trees' margin is.
    halfway = (values[is_minority].mean(axis=0) + values[~is_minority].mean(axis=0)) / 2
    return by_bin * slopes[:, None].round(_DECIMALS) - (halfway * slopes).round(_DECIMALS)[:, None]


def _fit_slopes(values: Array, is_minority: Array, weights: Array) -> Array:
    n_features = values.shape[1]
    problem = RidgeLogistic(
        design=np.column_stack([values, np.ones(len(values))]),
        positives=weights * is_minority,
        totals=weights,
        l2=np.append(np.full(n_features, tuning.LINEAR_L2), _INTERCEPT_L2),
        prior=np.zeros(n_features + 1),
    )
    intercept = np.log(weights[is_minority].sum() / weights[~is_minority].sum())
    coefficients = np.append(np.zeros(n_features), intercept)
    for step in range(tuning.LINEAR_NEWTON_STEPS):
        gradient, hessian = problem.derivatives(coefficients, step < tuning.LINEAR_DAMPED_STEPS)
        coefficients -= np.linalg.solve(hessian, gradient)
    return coefficients[:n_features]


def as_trees(linear_term: Array, depth: int) -> Ensemble:
    """One tree for each feature that matters. Its splits give the bits of a step of a staircase."""
    features = np.flatnonzero(np.ptp(linear_term, axis=1))
    by_bin = linear_term[features]
    bits = np.arange(min(depth, tuning.LINEAR_TREE_DEPTH))
    lows = by_bin.min(axis=1, keepdims=True)
    rises = np.ptp(by_bin, axis=1, keepdims=True) / (2 ** len(bits) - 1)
    steps = np.rint((by_bin - lows) / rises).astype(np.uint8)
    trees = Ensemble.blank(len(features), depth)
    trees.features[:] = features[:, None]
    trees.sides[:, bits] = steps[:, None, :] >> bits[:, None] & 1
    trees.leaf_values[:] = lows + rises * np.arange(1 << depth)
    return trees
