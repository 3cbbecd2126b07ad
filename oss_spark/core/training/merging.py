"""The merged vote: the tasks' trees as one ensemble, and the rows by which the driver judges it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import transposed
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import minority_of, rows_by_class
from oss_spark.core.training.distillation import distil
from oss_spark.core.training.linear_term import as_trees
from oss_spark.core.training.sparse import narrowed
from oss_spark.core.training.task import TaskConfig, TaskResult
from oss_spark.core.trees.coarse_bins import BinLayout, bin_shares
from oss_spark.core.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class BinnedSample:
    """A sample as bins, for the driver. It has seen labels that tasks hold out, so none may use it."""

    bins: list[Array]  # by class, majority first: (features, rows)
    counts: list[Array]  # by class: the copies of each row
    shares: Array  # (class, feature, bin)
    layout: BinLayout

    @classmethod
    def of(cls, bins: Array, keys: Array, counts: Array, is_category: Array) -> "BinnedSample":
        by_class = rows_by_class(keys)
        shares = bin_shares(bins, minority_of(keys), counts)
        return cls(
            [bins.take(rows, axis=1) for rows in by_class],
            [counts[rows] for rows in by_class],
            shares,
            BinLayout.of(shares, is_category),
        )


def cross_fitted_sample(results: Sequence[TaskResult], config: TaskConfig) -> BinnedSample | None:
    """A task's rows, if there are learned features: the model's tables know the profile's by heart."""
    rows = next((result.sample for result in results if result.sample), None)
    if rows is None:
        return None
    return BinnedSample.of(transposed(rows.bins), rows.keys, rows.represented, config.is_category)


def merge_trees(
    results: Sequence[TaskResult], config: TaskConfig, sample: BinnedSample
) -> tuple[Ensemble, Ensemble]:
    """The mean of the tasks' boosted trees, and that of their linear terms."""
    settings, n_needed = config.settings, config.plan.n_needed
    by_task = [result.trees for result in results if len(result.trees)]
    linear_terms = [result.linear_term for result in results if len(result.linear_term)]
    linear_term = np.sum(linear_terms, axis=0) if linear_terms else results[0].linear_term
    share = 1 / max(len(by_task), 1)
    linear = Ensemble.join([as_trees(linear_term, settings.max_depth)], share)

    most_tasks = max(tuning.MAX_UNDISTILLED_TASKS, n_needed + tuning.DISTIL_ADDED_TASKS)
    if len(by_task) <= most_tasks or settings.preset:
        return Ensemble.join([result.trees for result in results], share), linear
    n_kept, bins = max(tuning.DISTIL_KEPT_TASKS, n_needed), np.concatenate(sample.bins, axis=1)
    layout = sample.layout.constrained(config.directions)
    if not config.sparsity:
        return distil(by_task, n_kept, bins, layout, settings.seed), linear
    used, by_task = narrowed(by_task)
    layout = BinLayout(*(by_feature[used] for by_feature in layout))
    trees = distil(by_task, n_kept, bins[used], layout, settings.seed)
    return replace(trees, features=used[trees.features]), linear
