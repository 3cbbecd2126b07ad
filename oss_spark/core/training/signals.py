"""What each column says about the label, judged on the sample's bins."""

from collections.abc import Sequence

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.jit import Array, kernel
from oss_spark.core.table.columns import Column
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.errors import listing

_GIVEAWAY = 0.97  # the share of one class that a single split finds, less that of the other
_MANY_LEVELS = 100
_MUCH_OF_THE_MODEL = 0.2  # of the importances


@kernel
def bin_shares(bins: Array, is_minority: Array, counts: Array) -> Array:
    """(class, feature, bin): the share of the class's rows that fall in the bin."""
    shares, totals = np.zeros((2, len(bins), N_BINS)), np.zeros(2)
    for row in range(len(counts)):
        totals[np.uint8(is_minority[row])] += counts[row]
    by_row = np.empty(len(counts))
    for row in range(len(counts)):
        by_row[row] = counts[row] / totals[np.uint8(is_minority[row])]
    for feature in range(len(bins)):
        for row in range(len(counts)):
            shares[np.uint8(is_minority[row]), feature, bins[feature, row]] += by_row[row]
    return shares


def giveaways(columns: Sequence[Column], separations: Array) -> list[str]:
    """Columns in which one split nearly separates the classes."""
    names = [name for column in columns for name in column.feature_names]
    return [names[feature] for feature in np.flatnonzero(separations >= _GIVEAWAY)]


def new_levels_note(encoding: Encoding, importances: Array) -> list[str]:
    leading = [
        column.name
        for column, span in encoding.spans
        if len(encoding.levels.get(column.name, [])) >= _MANY_LEVELS
        and importances[span].sum() >= _MUCH_OF_THE_MODEL
    ]
    if not leading:
        return []
    return [
        f"Much of the model rests on the many levels of {listing(leading)}, and the figures count "
        "on levels that it has seen. To judge it on new ones, name the column with --group-col "
        "(group_col in Python)."
    ]


def importances(trees: Ensemble, probe: tuple[Array, Array]) -> Array:
    """Each feature's share of how far the features move the score of a row of either class.

    Unlike the gains of splits, moves that only fit noise cancel out from tree to tree.
    """
    bins = np.concatenate([of_class[:, :128] for of_class in probe], axis=1)
    moves = abs(_moves(bins, trees.features, trees.sides, trees.votes)).sum(
        axis=1, dtype=np.float64
    )
    shares: Array = moves / (moves.sum() or 1)
    return shares


@kernel
def _moves(bins: Array, features: Array, sides: Array, votes: Array) -> Array:
    """(features, rows): a row's votes, less those it would get if the feature went the usual way."""
    moves, n_rows = np.zeros(bins.shape, np.float32), bins.shape[1]
    leaves, rights = np.empty(n_rows, np.uint8), np.empty(features.shape[1], np.float32)
    for tree in range(len(votes)):
        leaves[:] = 0
        for level, feature in enumerate(features[tree]):
            n_right = 0
            for row in range(n_rows):
                side = sides[tree, level, bins[feature, row]]
                leaves[row] |= side << level
                n_right += side
            rights[level] = n_right / n_rows
        for level, feature in enumerate(features[tree]):
            for row, leaf in enumerate(leaves):
                other_way = abs(np.float32(leaf >> level & 1) - rights[level])
                moves[feature, row] += other_way * (
                    votes[tree, leaf] - votes[tree, np.uint8(leaf ^ 1 << level)]
                )
    return moves
