"""Keep the merged vote of many partitions as quick to score as that of a few.

A few members stay as they are. Further trees then learn, by least squares on the profile's
sample, how the vote of all the members differs from theirs.
"""

from collections.abc import Sequence

import numpy as np

from oss_spark.core.binning import transposed
from oss_spark.core.ensemble import Ensemble, find_leaves
from oss_spark.core.growing import grow_tree
from oss_spark.core.jit import Array

MOST_MEMBERS = 8
_N_KEPT, _RATE, _SMOOTHING = 5, 0.3, 10.0


def merge_votes(
    members: Sequence[Ensemble], bins: Array, is_category: Array, seed: int
) -> Ensemble:
    """Close to the members' mean, with about the trees of seven. ``bins`` is (features, rows)."""
    kept = Ensemble.join(members[:: len(members) // _N_KEPT][:_N_KEPT], 1 / _N_KEPT)
    residuals = Ensemble.join(members, 1 / len(members)).margins(bins) - kept.margins(bins)
    fixes = Ensemble.blank(2 * len(kept) // _N_KEPT, kept.features.shape[1])
    by_row, rng, n_leaves = transposed(bins), np.random.default_rng(seed), fixes.votes.shape[1]
    rows, ones = np.arange(len(by_row), dtype=np.uint32), np.ones(len(by_row))
    candidates, leaves = np.arange(len(bins), dtype=np.int32), np.empty(len(rows), np.uint8)
    luck = np.ones(64 * len(bins) + 8, np.float32)
    for features, sides, votes in zip(fixes.features, fixes.sides, fixes.votes, strict=True):
        grow_tree(
            by_row,
            ones,
            rows,
            residuals,
            ones,
            candidates,
            is_category,
            rng.random(len(bins)),
            luck,
            _SMOOTHING,
            features,
            sides,
        )
        find_leaves(bins, features, sides, leaves)
        sums, sizes = (np.bincount(leaves, amounts, n_leaves) for amounts in (residuals, ones))
        votes[:] = _RATE * sums / (sizes + _SMOOTHING)
        residuals -= votes[leaves]
    return Ensemble.join([kept, fixes])
