"""Oblivious trees as flat arrays, and the kernels that score them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array, helper, index, kernel

# Rows that stay in cache while every tree scores them. At a power of two, trees would evict each other.
_TILE = 8192 + 64
_TREES_PER_PASS = 8  # over a tile's margins
_TOO_MANY_RUNS = 24  # from this many, it is quicker to look each row's side up
# Leaf values add up as whole multiples of this, so a sum is the same in any order.
_UNIT = 2.0**-20
_MAX_LEAF_VALUE = 200  # in units, one pass's values then fit an int32
MAX_LEAVES = 256  # a row's leaf is one byte


class Splits(NamedTuple):
    """One tree's splits, by depth; or several trees', by tree and then depth.

    Bit ``depth`` of a row's leaf is ``sides[depth, the row's bin of features[depth]]``.
    """

    features: Array  # int32
    sides: Array  # uint8, for each bin: 0 for left, 1 for right


class _Runs(NamedTuple):
    """For each split, the runs of consecutive bins that go right. A run may wrap from 255 to 0.

    Testing a run is one subtraction and one comparison of bytes, which the processor does for many
    rows at once. Every split of a number is one run, whichever way missing values go.
    """

    counts: Array  # _TOO_MANY_RUNS where they are not listed
    firsts: Array  # by run: its first bin
    lengths: Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees of one depth. A row's *margin* is the sum of its leaves' values, in log-odds."""

    features: Array  # int32, (trees, depth)
    sides: Array  # uint8, (trees, depth, bins): see Splits
    leaf_values: Array  # float32, (trees, 2 ** depth)

    @classmethod
    def blank(cls, n_trees: int, depth: int) -> "Ensemble":
        return cls(
            np.zeros((n_trees, depth), np.int32),
            np.zeros((n_trees, depth, N_BINS), np.uint8),
            np.zeros((n_trees, 1 << depth), np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["Ensemble"], factor: float = 1.0) -> "Ensemble":
        """All the trees in one sum, with every leaf value times ``factor``."""
        leaf_values = np.concatenate([part.leaf_values for part in parts])
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.sides for part in parts]),
            np.rint(leaf_values * (factor / _UNIT)) * _UNIT,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Trees travel between processes with a bit, and not a byte, for each side."""
        return _unpacked, (self.features, np.packbits(self.sides, axis=-1), self.leaf_values)

    def __len__(self) -> int:
        return len(self.leaf_values)

    def __getitem__(self, trees: slice) -> "Ensemble":
        return Ensemble(self.features[trees], self.sides[trees], self.leaf_values[trees])

    @property
    def depth(self) -> int:
        return self.features.shape[1]

    @property
    def splits(self) -> Splits:
        return Splits(self.features, self.sides)

    def splits_of(self, tree: int) -> Splits:
        return Splits(self.features[tree], self.sides[tree])

    def among(self, features: Array) -> "Ensemble":
        """The same trees, for bins of only these ``features``, which ascend."""
        return replace(self, features=features.searchsorted(self.features).astype(np.int32))

    def margins(self, bins: Array) -> Array:
        """The margin of each row of ``bins``, which is (features, rows)."""
        return _sum_leaves(bins, self.splits, self._runs, self._leaf_units)

    def margin(self, bins: Array) -> float:
        """The same for a single row."""
        return _sum_leaves_of_one(bins, self.features, self.sides, self._leaf_units)

    @cached_property
    def _runs(self) -> _Runs:
        by_split = _find_runs(self.sides.reshape(-1, N_BINS))
        return _Runs(*(part.reshape(self.features.shape + part.shape[1:]) for part in by_split))

    @cached_property
    def _leaf_units(self) -> Array:
        clipped = self.leaf_values.clip(-_MAX_LEAF_VALUE, _MAX_LEAF_VALUE)
        return np.rint(clipped / _UNIT).astype(np.int32)


def _unpacked(features: Array, packed_sides: Array, leaf_values: Array) -> Ensemble:
    return Ensemble(features, np.unpackbits(packed_sides, axis=-1), leaf_values)


@kernel
def find_leaves(bins: Array, splits: Splits, leaves: Array) -> None:
    """Overwrite ``leaves`` with each row's leaf in one tree. ``bins`` is (features, rows)."""
    runs = _find_runs(splits.sides)
    for start in range(0, len(leaves), 2 * _TILE):
        _route(bins, start, splits, runs, leaves[start : start + 2 * _TILE])


@kernel
def _find_runs(sides: Array) -> _Runs:
    """``sides`` is (splits, bins)."""
    counts = np.empty(len(sides), np.uint8)
    firsts = np.empty((len(sides), _TOO_MANY_RUNS), np.uint8)
    lengths = np.empty((len(sides), _TOO_MANY_RUNS), np.uint8)
    turns = np.empty(N_BINS + 1, np.uint8)  # the bins whose side differs from the one before
    for split in range(len(sides)):
        side = sides[split]
        n_turns = index(0)
        previous = side[-1]
        for bin_ in range(N_BINS):
            turns[n_turns] = bin_
            n_turns += side[bin_] ^ previous
            previous = side[bin_]
        turns[n_turns] = turns[0]
        n_runs = np.int64(n_turns) // 2
        is_all_right = n_runs == 0 and side[-1] == 1  # a length of 256 does not fit a byte
        if is_all_right or n_runs >= _TOO_MANY_RUNS:
            counts[split] = _TOO_MANY_RUNS
            continue
        counts[split] = n_runs
        for run in range(n_runs):
            turn = 2 * run + side[-1]  # if the last bin goes right, the first turn is to the left
            firsts[split, run] = turns[turn]
            lengths[split, run] = turns[turn + 1] - turns[turn]
    return _Runs(counts, firsts, lengths)


@helper
def _route(bins: Array, start: int, splits: Splits, runs: _Runs, leaves: Array) -> None:
    """Overwrite ``leaves`` with those of the rows from ``start`` on, in one tree."""
    for row in range(len(leaves)):
        leaves[row] = 0
    for depth in range(len(splits.features)):
        column = bins[splits.features[depth], start:]
        if runs.counts[depth] < _TOO_MANY_RUNS:
            bit = np.uint8(1 << depth)
            for run in range(runs.counts[depth]):
                first, length = runs.firsts[depth, run], runs.lengths[depth, run]
                for row in range(len(leaves)):
                    leaves[row] |= bit if np.uint8(column[row] - first) < length else np.uint8(0)
        else:
            side = splits.sides[depth]
            for row in range(len(leaves)):
                leaves[row] |= side[column[row]] << depth


@kernel
def _sum_leaves(bins: Array, splits: Splits, runs: _Runs, leaf_units: Array) -> Array:
    n_trees, n_leaves = leaf_units.shape
    margins = np.zeros(bins.shape[1])
    leaves = np.zeros((_TREES_PER_PASS, _TILE), np.uint8)
    units = np.zeros((_TREES_PER_PASS, MAX_LEAVES), np.int32)
    for start in range(0, len(margins), _TILE):
        tile = margins[start : start + _TILE]
        for first in range(0, n_trees, _TREES_PER_PASS):
            for slot in range(_TREES_PER_PASS):
                tree = first + slot
                if tree < n_trees:
                    own_splits = Splits(splits.features[tree], splits.sides[tree])
                    own_runs = _Runs(runs.counts[tree], runs.firsts[tree], runs.lengths[tree])
                    _route(bins, start, own_splits, own_runs, leaves[slot, : len(tile)])
                for leaf in range(n_leaves):
                    units[slot, leaf] = leaf_units[tree, leaf] if tree < n_trees else 0
            flat_leaves, flat_units = leaves.ravel(), units.ravel()
            for row in range(len(tile)):
                total = np.int32(0)
                for slot in range(_TREES_PER_PASS):
                    reached = flat_leaves[index(slot * _TILE + row)]
                    total = np.int32(total + flat_units[index(slot * MAX_LEAVES) + reached])
                tile[row] += total * _UNIT
    return margins


@kernel
def _sum_leaves_of_one(bins: Array, features: Array, sides: Array, leaf_units: Array) -> float:
    total = 0
    for tree in range(len(leaf_units)):
        leaf = 0
        for depth in range(features.shape[1]):
            leaf |= sides[tree, depth, bins[index(features[tree, depth])]] << depth
        total += leaf_units[tree, index(leaf)]
    return total * _UNIT
