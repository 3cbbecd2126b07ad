"""The difference in average precision between two scores of the same rows, with a 95% interval.

The interval is paired: a row that both scores get right, or both wrong, adds little to it. Its
variance is the sum over the rows of the squared difference between their two influences, as in
DeLong's test of two ROC AUCs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.intervals import influence_on_average_precision
from oss_spark.core.scoring.metrics import Tally, average_precision

_UNIT = 2.0**-32  # in whole multiples of this, squares add up alike in any order


@dataclass(frozen=True, eq=False)
class Influence:
    """How far a unit of a row's weight moves the average precision, by its score and its class."""

    scores: Array  # of the positives; a negative's influence changes only at these
    by_class: Array  # (2, scores + 1): of a negative and a positive; first, below all positives

    @classmethod
    def of(cls, tally: Tally) -> "Influence":
        by_positive, by_negative = influence_on_average_precision(tally)
        steps = np.flatnonzero(tally.positives)
        # Among very many positives, the tally may have rounded the lowest one's score up.
        by_class = np.append(0, by_negative[steps]), by_positive[np.append(steps[0], steps)]
        return cls(tally.scores[steps], np.array(by_class))

    def at(self, scores: Array, is_positive: Array) -> Array:
        return self.by_class[is_positive.astype(np.intp), self.scores.searchsorted(scores, "right")]


class Pairing:
    """Two scores of the same rows. Tasks add up their `squares`, which then give the `difference`."""

    def __init__(self, own: Tally, rival: Tally) -> None:
        self._own, self._rival = Influence.of(own), Influence.of(rival)
        self._gap = average_precision(own) - average_precision(rival)
        # The number of positives, or of equally heavy ones that would tell as much.
        self._n_trials = float(own.positives.sum() ** 2 / own.positive_squares.sum())

    def squares(self, own: Array, rival: Array, weights: Array, is_positive: Array) -> int:
        """These rows' part of the variance, as a whole number."""
        gaps = weights * (self._own.at(own, is_positive) - self._rival.at(rival, is_positive))
        return int(
            np.rint((gaps * self._n_trials) ** 2 / _UNIT).sum()
        )  # a gap is about 1 / n_trials

    def difference(self, squares: int) -> dict[str, Any]:
        """The first score's figure less the second's, in the form that `assess` gives."""
        from scipy.special import stdtrit

        error = (squares * _UNIT) ** 0.5 / self._n_trials
        # Student's t, since the variance rests on the positives, which may be few.
        reach = stdtrit(max(self._n_trials - 1, 1), 0.975) * error
        bounds = np.clip([self._gap - reach, self._gap + reach], -1, 1).tolist()
        return {"average_precision": self._gap, "intervals": {"average_precision": bounds}}
