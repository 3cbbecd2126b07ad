"""What the summary says about the columns: their importances, and notes on doubtful ones."""

import re
from collections.abc import Sequence

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.sources import BatchSource
from oss_spark.core.jit import Array, kernel
from oss_spark.core.trees.ensemble import Ensemble, Splits
from oss_spark.errors import listing
from oss_spark.options import TrainOptions

_CHANCE_REPEATS = 3  # that the hashes of different ids may show in a sample
_ENTITY_NAME = re.compile(
    r"(card|customer|client|account|user|member|patient|device|machine|terminal|merchant|"
    r"(^|[\W_])id|(?-i:I[dD]))[\W_]?(id|no|number|\d)?$",
    re.I,
)


def giveaway_note(encoding: Encoding, separations: Array) -> list[str]:
    """On features in which one split nearly separates the classes."""
    names = [name for column in encoding.columns for name in column.feature_names]
    found = [
        " - ".join(encoding.slots[parent].column.name for parent in encoding.parents[feature])
        if feature >= len(names)
        else names[feature]
        for feature in np.flatnonzero(separations >= tuning.MIN_GIVEAWAY_SEPARATION)
    ]
    if not found:
        return []
    return [
        f"One column alone nearly gives the label away: {listing(found)}. "
        "Exclude it unless it is known before the event."
    ]


def new_categories_note(encoding: Encoding, importances: Array) -> list[str]:
    leading = [
        column.name
        for column, span in encoding.spans
        if len(encoding.categories.get(column.name, [])) >= tuning.MIN_CATEGORIES_FOR_NOTE
        and importances[span].sum() >= tuning.MIN_IMPORTANCE_FOR_NOTE
    ]
    if not leading:
        return []
    return [
        f"Much of the model rests on the many categories of {listing(leading)}, and the figures count "
        "on categories that it has seen. To judge it on new ones, name the column with --group-col."
    ]


def history_note(
    encoding: Encoding, sample: BatchSource, rated: list[tuple[int, ...]], options: TrainOptions
) -> list[str]:
    """For a log: what history would add. ``rated`` lists the parents of the rates."""
    if options.entity and not options.label_delay:
        return [
            "History uses no label. With --label-delay, it would also know each entity's rate of "
            "positives, and the time since its last."
        ]
    entities = []
    for column, span in encoding.spans:
        if column.kind in ("vector", "time"):
            continue
        is_named_so = _ENTITY_NAME.search(column.name) and _has_many_repeated(
            sample.codes(span.start)
        )
        if is_named_so or (span.start,) in rated:
            entities.append(column.name)
    if options.entity or not entities:
        return []
    return [
        f"Rows share values of {listing(entities)}. If those are cards, devices or the like, name "
        "them with --entity to learn from each one's earlier rows."
    ]


def _has_many_repeated(codes: Array) -> bool:
    return tuning.MIN_CATEGORIES_OF_ENTITY <= len(np.unique(codes)) < len(codes) - _CHANCE_REPEATS


def feature_importances(trees: Ensemble, bins_by_class: Sequence[Array]) -> Array:
    """Each feature's share of how far the features move the margin of a row of either class.

    Unlike the gains of splits, moves that only fit noise cancel out from tree to tree.
    """
    bins = np.concatenate([own[:, : tuning.IMPORTANCE_ROWS] for own in bins_by_class], axis=1)
    moves = abs(_moves(np.ascontiguousarray(bins), trees.splits, trees.leaf_values)).sum(
        axis=1, dtype=np.float64
    )
    return moves / (moves.sum() or 1)


@kernel
def _moves(bins: Array, splits: Splits, leaf_values: Array) -> Array:
    """(features, rows): a row's leaf values, less their mean if a split sent it the way of any row."""
    features, sides = splits
    n_rows = bins.shape[1]
    moves = np.zeros(bins.shape, np.float32)
    leaves = np.empty(n_rows, np.uint8)
    right_shares = np.empty(features.shape[1], np.float32)
    for tree in range(len(leaf_values)):
        leaves[:] = 0
        for depth, feature in enumerate(features[tree]):
            n_right = 0
            for row in range(n_rows):
                side = sides[tree, depth, bins[feature, row]]
                leaves[row] |= side << depth
                n_right += side
            right_shares[depth] = n_right / n_rows
        for depth, feature in enumerate(features[tree]):
            for row, leaf in enumerate(leaves):
                other_leaf = np.uint8(leaf ^ 1 << depth)
                other_share = abs(np.float32(leaf >> depth & 1) - right_shares[depth])
                gap = leaf_values[tree, leaf] - leaf_values[tree, other_leaf]
                moves[feature, row] += other_share * gap
    return moves
