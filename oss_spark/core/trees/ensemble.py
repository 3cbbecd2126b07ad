"""Symmetric trees as flat arrays, their merged vote, and the kernels that score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array, helper, index, kernel

# Rows that stay in cache while every tree votes. At a power of two, trees would evict each other.
_TILE = 8192 + 64
_MOST_RUNS = 24  # from this many, it is quicker to look each row's side up
# Votes add up as whole multiples of this, so a sum is the same in any order.
_UNIT = 2.0**-20


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A row's leaf has bit ``level`` set when ``sides[tree, level, its bin of the feature]`` is."""

    features: Array  # int32, (trees, depth)
    sides: Array  # uint8 0 or 1, (trees, depth, bins)
    votes: Array  # float32, (trees, 2 ** depth): log-odds of the minority

    @classmethod
    def blank(cls, n_trees: int, depth: int) -> "Ensemble":
        return cls(
            np.zeros((n_trees, depth), np.int32),
            np.zeros((n_trees, depth, N_BINS), np.uint8),
            np.zeros((n_trees, 1 << depth), np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["Ensemble"], factor: float = 1.0) -> "Ensemble":
        """All the trees in one sum, with every vote times ``factor``."""
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.sides for part in parts]),
            np.rint(np.concatenate([part.votes for part in parts]) * (factor / _UNIT)) * _UNIT,
        )

    def __len__(self) -> int:
        return len(self.votes)

    def __getitem__(self, trees: slice) -> "Ensemble":
        return Ensemble(self.features[trees], self.sides[trees], self.votes[trees])

    @cached_property
    def _runs(self) -> Array:
        return _find_runs(self.sides)

    @cached_property
    def _units(self) -> Array:
        return np.rint(self.votes.clip(-200, 200) / _UNIT).astype(np.int32)

    def margins(self, bins: Array) -> Array:
        """The sum of the votes for each row of ``bins`` (features, rows)."""
        return _sum_votes(bins, self.features, self.sides, self._runs, self._units)

    def margin(self, bins: Array) -> float:
        """The same for a single row."""
        return _sum_votes_of_one(bins, self.features, self.sides, self._units)


@kernel
def find_leaves(bins: Array, features: Array, sides: Array, leaves: Array) -> None:
    """Overwrite ``leaves`` with each row's leaf in one tree. ``bins`` is (features, rows)."""
    runs = _find_runs(sides.reshape((1, *sides.shape)))[0]
    for start in range(0, len(leaves), 2 * _TILE):
        _route(bins, start, features, sides, runs, leaves[start : start + 2 * _TILE])


@kernel
def _find_runs(sides: Array) -> Array:
    """For each split, how many runs of bins go right; then the first bin and length of each.

    A run is one subtraction and one comparison of bytes, which the processor does for many rows
    at once. Every split of a number is one run around the bins, whichever way missing values go.
    """
    runs = np.empty((sides.shape[0], sides.shape[1], 2 * _MOST_RUNS), np.uint8)
    turns = np.empty(N_BINS + 1, np.uint8)
    for tree in range(sides.shape[0]):
        for level in range(sides.shape[1]):
            side, own = sides[tree, level], runs[tree, level]
            n_turns, last = index(0), side[-1]
            for bin_ in range(N_BINS):
                turns[n_turns] = bin_
                n_turns, last = n_turns + (side[bin_] ^ last), side[bin_]
            turns[n_turns] = turns[0]
            own[0] = min(np.int64(n_turns) // 2, _MOST_RUNS) if n_turns or not last else _MOST_RUNS
            for place in range(0, 2 * own[0] if own[0] < _MOST_RUNS else 0, 2):
                own[place + 2] = turns[place + last]
                own[place + 3] = turns[place + last + 1] - turns[place + last]
    return runs


@helper
def _route(
    bins: Array, start: int, features: Array, sides: Array, runs: Array, leaves: Array
) -> None:
    for row in range(len(leaves)):
        leaves[row] = 0
    for level in range(len(features)):
        column, bit = bins[features[level], start:], np.uint8(1 << level)
        if runs[level, 0] < _MOST_RUNS:
            for place in range(2, 2 + 2 * runs[level, 0], 2):
                first, length = runs[level, place], runs[level, place + 1]
                for row in range(len(leaves)):
                    leaves[row] |= bit if np.uint8(column[row] - first) < length else np.uint8(0)
        else:
            side = sides[level]
            for row in range(len(leaves)):
                leaves[row] |= side[column[row]] << level


@kernel
def _sum_votes(bins: Array, features: Array, sides: Array, runs: Array, votes: Array) -> Array:
    margins = np.zeros(bins.shape[1])
    leaves, group = np.zeros((8, _TILE), np.uint8), np.zeros((8, N_BINS), np.int32)
    for start in range(0, len(margins), _TILE):
        sums = margins[start : start + _TILE]
        for first in range(0, len(votes), 8):  # eight trees share each pass over the sums
            for place in range(8):
                tree = first + place
                if tree < len(votes):
                    _route(
                        bins,
                        start,
                        features[tree],
                        sides[tree],
                        runs[tree],
                        leaves[place, : len(sums)],
                    )
                for leaf in range(votes.shape[1]):
                    group[place, leaf] = votes[tree, leaf] if tree < len(votes) else 0
            by_tree, by_leaf = leaves.ravel(), group.ravel()
            for row in range(len(sums)):
                total = np.int32(0)
                for place in range(8):
                    total = np.int32(
                        total + by_leaf[index(place * N_BINS) + by_tree[index(place * _TILE + row)]]
                    )
                sums[row] += total * _UNIT
    return margins


@kernel
def _sum_votes_of_one(bins: Array, features: Array, sides: Array, votes: Array) -> float:
    total = 0
    for tree in range(len(votes)):
        leaf = 0
        for level in range(features.shape[1]):
            leaf |= sides[tree, level, bins[index(features[tree, level])]] << level
        total += votes[tree, index(leaf)]
    return total * _UNIT
