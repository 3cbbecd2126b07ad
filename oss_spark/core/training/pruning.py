"""Keep the merged vote of many partitions as quick to score as that of a few.

A few members stay as they are. Further trees then learn, by least squares on the profile's
sample, how the vote of all the members differs from theirs.
"""

from collections.abc import Sequence

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.trees.ensemble import Ensemble, find_leaves
from oss_spark.core.trees.growing import grow_tree
from oss_spark.core.trees.views import MOST_CELLS, Layout

MOST_MEMBERS = 8
_N_KEPT, _RATE, _SMOOTHING = 5, 0.3, 10.0


def merge_votes(members: Sequence[Ensemble], bins: Array, layout: Layout, seed: int) -> Ensemble:
    """Close to the members' mean, with about the trees of seven. ``bins`` is (features, rows)."""
    kept = Ensemble.join(members[:: len(members) // _N_KEPT][:_N_KEPT], 1 / _N_KEPT)
    residuals = Ensemble.join(members, 1 / len(members)).margins(bins) - kept.margins(bins)
    fixes = Ensemble.blank(2 * len(kept) // _N_KEPT, kept.features.shape[1])
    rng, n_leaves = np.random.default_rng(seed), fixes.votes.shape[1]
    rows, ones = np.arange(bins.shape[1], dtype=np.uint32), np.ones(bins.shape[1])
    candidates, leaves = np.arange(len(bins), dtype=np.int32), np.empty(len(rows), np.uint8)
    luck = np.ones(MOST_CELLS * len(bins) + 8, np.float32)
    for features, sides, votes in zip(fixes.features, fixes.sides, fixes.votes, strict=True):
        grow_tree(
            layout, bins, ones, rows, residuals.astype(np.float32), ones.astype(np.float32),
            _SMOOTHING, candidates, rng.random(len(bins)), luck, features, sides, np.empty(len(features)),
        )  # fmt: skip
        find_leaves(bins, features, sides, leaves)
        sums, sizes = (np.bincount(leaves, amounts, n_leaves) for amounts in (residuals, ones))
        votes[:] = _RATE * sums / (sizes + _SMOOTHING)
        residuals -= votes[leaves]
    return Ensemble.join([kept, fixes])
