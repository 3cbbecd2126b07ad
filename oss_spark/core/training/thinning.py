"""Shed easy majority rows in the map, so that a task's size does not follow the table's.

A small first model, trained on the profile's sample, gives each majority row a chance of staying:
1 where it looks like the minority, and less elsewhere. A row that stays carries the weight of
those it stands for, so every weighted sum is unchanged on average.
"""

from dataclasses import dataclass

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import ONE, cells_of, minority_of, scramble
from oss_spark.core.training.pilot import train_pilot
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.ensemble import Ensemble

_EVEN_PART = 0.15  # of the rows that stay is drawn evenly, which bounds every weight
_TRUST = 0.8  # 0 would sample evenly, and 1 in proportion to the pilot's odds


@dataclass(frozen=True, eq=False)
class Thinning:
    pilot: Ensemble
    share: float  # of the majority's distinct rows that stays
    scale: float
    crowded: Array  # by hash cell: a common row takes no room, and stays

    @classmethod
    def learn(
        cls,
        bins: Array,
        keys: Array,
        is_category: Array,
        share: float,
        crowded: Array,
        settings: Settings,
    ) -> "Thinning":
        """``bins``, (features, rows), and ``keys`` are those of the profile's sample."""
        majority, minority = (np.flatnonzero(minority_of(keys) == c) for c in (False, True))
        rows = np.append(majority[::2], minority)
        pilot = train_pilot(bins.take(rows, axis=1), keys[rows], is_category, settings)
        # Rows that the pilot has not seen tell how many will stay.
        needs = _needs(pilot, bins.take(majority[1::2], axis=1))
        scales = share / needs.mean() * 2 ** (np.arange(-8, 48) / 4)
        kept = np.minimum(np.outer(scales, needs[:1024]) + share * _EVEN_PART, 1).mean(axis=1)
        return cls(pilot, share, float(scales[abs(kept - share).argmin()]), crowded)

    def factors(self, bins: Array, keys: Array) -> Array:
        """What to multiply each row's weight by: 0 to shed it. ``bins`` is (features, rows)."""
        chances = self.scale * _needs(self.pilot, bins) + self.share * _EVEN_PART
        # Whole numbers, so that weights still add up to the same total in any order.
        factors = np.rint(1 / np.minimum(chances, 1))
        factors[minority_of(keys) | self.crowded.take(cells_of(keys))] = 1
        draws = (scramble(keys) >> ONE).view(np.int64) * 2.0**-63
        return factors * (draws * factors < 1)


def _needs(pilot: Ensemble, bins: Array) -> Array:
    """A power of the odds, in coarse steps, so that every processor rounds it alike."""
    margins = pilot.margins(bins).clip(-30, 30) * _TRUST
    return np.exp2(np.rint(margins * 8 / np.log(2)) / 8)
