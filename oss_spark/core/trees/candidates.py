"""Which features each tree may split: a random few, in favour of those that have paid off."""

from math import ceil, sqrt

import numpy as np

from oss_spark.core.jit import Array

_FEWEST, _SHARE, _PER_ROOT = 4, 0.5, 2.5
_MOST_FAVOUR, _CAREFUL_VARIETY = 16, 100
_HEAD_START = 3.0  # how many trees' worth of merit comes from what each feature says alone


class Candidates:
    def __init__(self, separations: Array, takes_all: bool, is_careful: bool) -> None:
        n_features, leads = len(separations), separations**4
        some = max(_FEWEST, ceil(min(_SHARE * n_features, _PER_ROOT * sqrt(n_features))))
        self.size = n_features if takes_all else min(some, n_features)
        # Among few features, variety is worth more than favour; the more so from few rows.
        self._favour = np.clip((n_features - _CAREFUL_VARIETY * is_careful) / 8, 0, _MOST_FAVOUR)
        self._merits = _HEAD_START * leads / (leads.sum() + 1e-30)

    def choose(self, n_trees: int, rng: np.random.Generator) -> Array:
        """(trees, size): drawn without replacement."""
        n_features, merits = len(self._merits), self._merits
        favour = self._favour * n_features / (merits.sum() + 1e-30)
        waits = rng.exponential(size=(n_trees, n_features)) / (1 + favour * merits)
        return np.sort(waits.argpartition(self.size - 1)[:, : self.size]).astype(np.int32)

    def credit(self, features: Array, gains: Array) -> None:
        """Each tree shares out one unit of merit among its levels."""
        gains = np.maximum(gains, 1e-30)
        np.add.at(self._merits, features, gains / gains.sum(axis=1, keepdims=True))
