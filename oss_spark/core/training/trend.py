"""A straight-line vote beside the trees.

From few positives, trees learn a smooth slope only as a noisy staircase. A ridge logistic
regression supplies the slope. It joins the ensemble as one-feature trees, so nothing else has
to know about it.
"""

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array
from oss_spark.core.scoring.calibration import sigmoid
from oss_spark.core.training.decoding import Decoder
from oss_spark.core.training.rows import Rows
from oss_spark.core.trees.ensemble import Ensemble

MAX_FEATURES = 300  # the fit is quadratic in them
_MAJORITY_ROWS = 3000
_RIDGE = 20.0
_WIDEST = 4.0  # standard deviations; farther values must not steer the line
_LEVELS = 5  # a staircase of 32 steps follows a line closely enough


def fit_trend(rows: Rows, decoder: Decoder) -> Array:
    """(features, bins): what each bin adds to the log-odds. ``rows`` has the majority first."""
    metric = decoder.metric
    scores = (decoder.ranges[:, :, 0] - metric.medians[:, None]) / metric.deviations[:, None]
    scores = np.where(metric.is_category[:, None], 0.0, scores.clip(-_WIDEST, _WIDEST))
    is_minority = rows.is_minority
    n_majority = len(rows) - np.count_nonzero(is_minority)
    stride = -(-n_majority // _MAJORITY_ROWS)
    chosen = np.append(np.arange(0, n_majority, stride), np.arange(n_majority, len(rows)))
    labels = is_minority[chosen]
    weights = rows.unit_weights[chosen]
    design = np.ones((len(chosen), len(scores) + 1))
    design[:, :-1] = scores.take(rows.bins[chosen] + N_BINS * np.arange(len(scores)))
    ridge = np.append(np.full(len(scores), _RIDGE), 1e-6)
    slopes = np.zeros(len(ridge))
    slopes[-1] = np.log(weights[labels].sum() / weights[~labels].sum())
    for step in range(5):
        chances = sigmoid(design @ slopes)
        # Early curvature is far too low where the line is about to rise, and would overshoot.
        curvatures = np.maximum(chances * (1 - chances), abs(labels - chances) / 4 * (step < 2))
        scaled = design * np.sqrt(weights * curvatures)[:, None]
        gradient = design.T @ (weights * (labels - chances)) - ridge * slopes
        slopes += np.linalg.solve(scaled.T @ scaled + np.diag(ridge), gradient)
    table: Array = scores * slopes[:-1, None].round(4)  # rounded, so that any BLAS agrees
    middle = (design[labels, :-1].mean(axis=0) + design[~labels, :-1].mean(axis=0)) / 2
    return table - (middle * slopes[:-1]).round(4)[:, None]


def as_trees(table: Array, depth: int) -> Ensemble:
    """One tree for each feature that matters, whose levels spell out a step of its staircase."""
    features = np.flatnonzero(np.ptp(table, axis=1))
    table, levels = table[features], np.arange(min(depth, _LEVELS))
    lows, rises = (
        table.min(axis=1, keepdims=True),
        np.ptp(table, axis=1, keepdims=True) / (2 ** len(levels) - 1),
    )
    steps = np.rint((table - lows) / rises).astype(np.uint8)
    trees = Ensemble.blank(len(features), depth)
    trees.features[:] = features[:, None]
    trees.sides[:, levels] = steps[:, None, :] >> levels[:, None] & 1
    trees.votes[:] = lows + rises * np.arange(1 << depth)
    return trees
