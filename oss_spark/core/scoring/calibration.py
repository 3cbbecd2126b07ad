"""From the merged vote to a probability, learned on rows that the voting trees had not seen."""

from dataclasses import dataclass
from math import exp

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally

MAX_LOG_ODDS = 35.0  # beyond this, float64 would round a probability to 1
_MIN_SLOPE = 0.01  # a useless vote gives nearly the base rate, and still keeps its order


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
        positives = tally.positives * (n_rows / weight)
        totals = positives + tally.negatives * (n_rows / weight)
        design = np.column_stack([tally.scores, np.ones(len(totals))])
        stiffness = np.array([1.0, 1e-3])

        def loss(weights: Array) -> float:
            log_odds = design @ weights
            misfit = totals @ np.logaddexp(0, log_odds) - positives @ log_odds
            return float(misfit + stiffness @ (weights - prior) ** 2 / 2)

        weights = np.array([_MIN_SLOPE, prior[1]])
        for _ in range(50):
            chances = sigmoid(design @ weights)
            gradient = design.T @ (totals * chances - positives) + stiffness * (weights - prior)
            hessian = design.T * (totals * chances * (1 - chances)) @ design + np.diag(stiffness)
            step = np.linalg.solve(hessian, gradient)
            if weights[0] <= _MIN_SLOPE and step[0] > 0:
                step = np.array([0.0, gradient[1] / hessian[1, 1]])
            while loss(weights - step) > loss(weights) and abs(step).max() > 1e-6:
                step /= 2
            weights -= step
            weights[0] = max(weights[0], _MIN_SLOPE)
            if abs(step).max() <= 1e-6:
                break
        return cls(*weights.round(6).tolist())

    def __call__(self, margins: Array) -> Array:
        return sigmoid(self.slope * margins + self.intercept)

    def of_one(self, margin: float) -> float:
        log_odds = min(max(self.slope * margin + self.intercept, -MAX_LOG_ODDS), MAX_LOG_ODDS)
        return 1 / (1 + exp(-log_odds))


def sigmoid(log_odds: Array) -> Array:
    chances: Array = 1 / (1 + np.exp(-log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))
    return chances
