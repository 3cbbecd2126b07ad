"""From the merged vote to a probability, learned on rows that the trees had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally

_FIXED = 1e9  # a penalty that holds a coefficient where it is
MAX_LOG_ODDS = 35.0  # beyond this, float64 would round a probability to 1
_MAX_STEPS = 50
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class RidgeLogistic:
    """The objective of a weighted logistic regression with an L2 penalty, for Newton's method."""

    design: Array  # (rows, coefficients)
    positives: Array  # by row: its weight in the positive class
    totals: Array  # and in both classes
    l2: Array  # by coefficient
    prior: Array  # by coefficient: what the penalty pulls it toward

    def loss(self, coefficients: Array) -> float:
        log_odds = self.design @ coefficients
        misfit = self.totals @ np.logaddexp(0, log_odds) - self.positives @ log_odds
        return float(misfit + self.l2 @ (coefficients - self.prior) ** 2 / 2)

    def derivatives(self, coefficients: Array, is_damped: bool = False) -> tuple[Array, Array]:
        """The gradient and the hessian. Damping raises the hessians of rows that are far off."""
        chances = sigmoid(self.design @ coefficients)
        gradients = self.totals * chances - self.positives
        hessians = self.totals * chances * (1 - chances)
        if is_damped:
            hessians = np.maximum(hessians, abs(gradients) / 4)
        scaled = self.design * np.sqrt(hessians)[:, None]
        gradient = self.design.T @ gradients + self.l2 * (coefficients - self.prior)
        return gradient, scaled.T @ scaled + np.diag(self.l2)


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float

    @classmethod
    def fit(cls, tally: Tally, base_rate: float) -> "Calibration":
        """Platt scaling, with weak priors that decide only when there is next to no data."""
        prior = np.array([1.0, np.log(base_rate / (1 - base_rate))])
        if not tally.has_both_classes:
            return cls(*prior.tolist())
        # The priors are in units of rows, and the evidence is in the rows of the lighter class.
        weight, n_rows = min(
            (tally.positives.sum(), tally.positive_rows.sum()),
            (tally.negatives.sum(), tally.negative_rows.sum()),
        )
        design = np.column_stack([tally.scores, np.ones(len(tally.scores))])

        def solve(positives: Array, negatives: Array, l2: Sequence[float], centre: Array) -> Array:
            positives, totals = (
                own * (n_rows / weight) for own in (positives, positives + negatives)
            )
            return _minimise(RidgeLogistic(design, positives, totals, np.array(l2), centre))

        positives, negatives = _smoothed(tally)
        fitted = solve(positives, negatives, tuning.CALIBRATION_L2, prior)
        if (positives != tally.positives).any() or (negatives != tally.negatives).any():
            # That settles the slope. The real rows set the intercept, and with it the mean.
            l2 = _FIXED, tuning.CALIBRATION_L2[1]
            fitted = solve(tally.positives, tally.negatives, l2, np.array([fitted[0], prior[1]]))
        return cls(*fitted.round(6).tolist())

    def __call__(self, margins: Array) -> Array:
        return sigmoid(self.slope * margins + self.intercept)

    def of_one(self, margin: float) -> float:
        log_odds = min(max(self.slope * margin + self.intercept, -MAX_LOG_ODDS), MAX_LOG_ODDS)
        return 1 / (1 + exp(-log_odds))


def _smoothed(tally: Tally) -> tuple[Array, Array]:
    """The positives and negatives, with a few rows of the heavier class spread as the lighter is.

    Where one class weighs far more, its few most extreme rows would otherwise decide the slope. The
    rows moved follow the log of the ratio of the weights, and so are none without weights.
    """
    n_positive, n_negative = tally.positive_rows.sum(), tally.negative_rows.sum()
    positive, negative = tally.positives.sum() / n_positive, tally.negatives.sum() / n_negative
    n_moved = tuning.SMOOTHED_ROWS_PER_LOG_RATIO * np.log(negative / positive)
    return (
        _blended(tally.positives, tally.negative_rows, -n_moved / n_positive),
        _blended(tally.negatives, tally.positive_rows, n_moved / n_negative),
    )


def _blended(weights: Array, others: Array, share: float) -> Array:
    """The same total, with up to this share of it spread as ``others`` are."""
    share = min(max(share, 0.0), 0.5)
    return (1 - share) * weights + share * weights.sum() * others / others.sum()


def _minimise(problem: RidgeLogistic) -> Array:
    """The best slope and intercept, by Newton steps that are halved until the loss falls."""
    slope, intercept = 0, 1  # their indices
    min_slope = tuning.MIN_CALIBRATION_SLOPE
    line = np.array([min_slope, problem.prior[intercept]])
    for _ in range(_MAX_STEPS):
        gradient, hessian = problem.derivatives(line)
        step = np.linalg.solve(hessian, gradient)
        if line[slope] <= min_slope and step[slope] > 0:  # at the bound, only the intercept moves
            step = np.array([0.0, gradient[intercept] / hessian[intercept, intercept]])
        while problem.loss(line - step) > problem.loss(line) and abs(step).max() > _TOLERANCE:
            step /= 2
        line -= step
        line[slope] = max(line[slope], min_slope)
        if abs(step).max() <= _TOLERANCE:
            break
    return line


def sigmoid(log_odds: Array) -> Array:
    chances: Array = 1 / (1 + np.exp(-log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))
    return chances
