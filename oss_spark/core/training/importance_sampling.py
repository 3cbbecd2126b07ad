"""Importance sampling of the majority, so that a task's size does not follow the table's.

The pilot, a small model of the profile's sample, gives each majority row a chance of being kept:
1 where it looks like the minority, and less elsewhere. A kept row is weighted by the inverse of its
chance, so every weighted sum is unchanged on average.
"""

from dataclasses import dataclass

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import ONE, buckets_of, minority_of, scramble
from oss_spark.core.training.boosting import Pilot
from oss_spark.core.training.plan import Plan
from oss_spark.core.trees.ensemble import Ensemble

# The scale is the best of these multiples of a first guess, judged on this many rows.
_TRIED_MULTIPLES = 2 ** (np.arange(-8, 48) / 4)
_TRIAL_ROWS = 1024


@dataclass(frozen=True, eq=False)
class ImportanceSampler:
    pilot: Ensemble
    kept_share: float  # of the majority's distinct rows
    chance_per_priority: float
    is_crowded: Array  # by hash bucket: a common row takes no room, and is always kept

    @classmethod
    def learn(cls, pilot: Pilot, plan: Plan) -> "ImportanceSampler":
        # Rows that the pilot has not seen tell how many will be kept.
        priorities, share = _priorities(pilot.trees, pilot.unseen_majority), plan.kept_share
        scales = share / priorities.mean() * _TRIED_MULTIPLES
        kept = _chances(np.outer(scales, priorities[:_TRIAL_ROWS]), share).mean(axis=1)
        return cls(pilot.trees, share, float(scales[abs(kept - share).argmin()]), plan.is_crowded)

    def factors(self, bins: Array, keys: Array) -> Array:
        """What to multiply each row's weight by: 0 to drop it. ``bins`` is (features, rows)."""
        chances = _chances(
            self.chance_per_priority * _priorities(self.pilot, bins), self.kept_share
        )
        # Whole numbers, so that weights still add up to the same total in any order.
        factors = np.rint(1 / chances)
        factors[minority_of(keys) | self.is_crowded.take(buckets_of(keys))] = 1
        uniform = (scramble(keys) >> ONE).view(np.int64) * 2.0**-63
        return factors * (uniform * factors < 1)


def _priorities(pilot: Ensemble, bins: Array) -> Array:
    """A power of the odds, in coarse steps, so that every processor rounds it alike."""
    margins = pilot.margins(bins).clip(-30, 30) * tuning.PILOT_ODDS_POWER
    return np.exp2(np.rint(margins * 8 / np.log(2)) / 8)


def _chances(scaled_priorities: Array, kept_share: float) -> Array:
    return np.minimum(scaled_priorities + kept_share * tuning.UNIFORM_SHARE, 1)
