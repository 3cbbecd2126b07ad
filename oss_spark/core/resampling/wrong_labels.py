"""One ranking of both classes' rows by how likely their labels are to be wrong.

The chance of the other label will not do: where positives are rare, nearly every one of them is
more likely to have been negative, and they would crowd out the positives that were missed. By
Bayes' rule, the odds of the other label are weighed by how often labels are wrong in that direction.
"""

from dataclasses import dataclass

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally

# A class's error rate is measured on the rows that look most like it: this share of its size.
CLEAREST_SHARE = 0.3
# Beyond this rate, the other labels among those rows are put down to classes that overlap.
MAX_ERROR_RATE = 0.1


@dataclass(frozen=True)
class ErrorRates:
    missed: float  # the share of true positives that are labelled negative
    false: float  # the share of true negatives that are labelled positive

    @classmethod
    def estimate(cls, held_out: Tally) -> "ErrorRates":
        positives, negatives = held_out.positives, held_out.negatives  # by ascending score
        return cls(_error_rate(positives[::-1], negatives[::-1]), _error_rate(negatives, positives))

    def doubt(self, chances: Array, is_positive: Array) -> Array:
        """From 0 to 1, given each row's chance of a positive label and the label that it has."""
        wrong = np.where(is_positive, self.false * (1 - chances), self.missed * chances)
        return wrong / (wrong + np.where(is_positive, chances, 1 - chances))


def _error_rate(own: Array, other: Array) -> float:
    """From both labels' counts by score, starting with the scores most typical of ``own``."""
    n_rows = (own + other).cumsum()
    n_scores = n_rows.searchsorted(CLEAREST_SHARE * own.sum()) + 1
    # Half a row of each label keeps the rate above zero.
    rate = (other[:n_scores].sum() + 0.5) / ((own + other)[:n_scores].sum() + 1)
    return min(float(rate), MAX_ERROR_RATE)
