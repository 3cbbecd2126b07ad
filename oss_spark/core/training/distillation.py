"""Keep the merged vote of many tasks as quick to score as that of a few.

A few tasks' trees stay as they are. Further trees then learn, by least squares on the profile's
sample, how the vote of all the tasks differs from theirs.
"""

from collections.abc import Sequence

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.trees.coarse_bins import BinLayout, TrainingData
from oss_spark.core.trees.ensemble import Ensemble, find_leaves
from oss_spark.core.trees.growing import Candidates, grow_tree
from oss_spark.core.trees.ordering import put_in_order
from oss_spark.core.trees.sampling import DrawnRows


def distil(
    by_task: Sequence[Ensemble], n_kept: int, bins: Array, layout: BinLayout, seed: int
) -> Ensemble:
    """Close to the tasks' mean on the rows of ``bins``, which is (features, rows)."""
    kept = Ensemble.join(by_task[:: len(by_task) // n_kept][:n_kept], 1 / n_kept)
    residuals = Ensemble.join(by_task, 1 / len(by_task)).margins(bins) - kept.margins(bins)
    added = Ensemble.blank(tuning.DISTIL_ADDED_TASKS * len(kept) // n_kept, kept.depth)

    n_features, n_rows = bins.shape
    data = TrainingData(bins, np.ones(n_rows), layout)
    rows, hessians = np.arange(n_rows, dtype=np.uint32), np.ones(n_rows, np.float32)
    leaves = np.empty(n_rows, np.uint8)
    rng = np.random.default_rng(seed)
    for tree, values in enumerate(added.leaf_values):
        splits = added.splits_of(tree)
        sample = DrawnRows(rows, residuals.astype(np.float32), hessians)
        candidates = Candidates.all_features(offsets=rng.random((n_features,)))
        grow_tree(data, sample, candidates, tuning.DISTIL_L2, splits)
        find_leaves(bins, splits, leaves)
        sums = np.bincount(leaves, residuals, len(values))
        weights = np.bincount(leaves, minlength=len(values)) + tuning.DISTIL_L2
        steps = tuning.DISTIL_LEARNING_RATE * sums / weights
        put_in_order(splits, layout.directions, weights, steps)
        values[:] = steps
        residuals -= values[leaves]
    return Ensemble.join([kept, added])
