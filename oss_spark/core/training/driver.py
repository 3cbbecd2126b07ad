"""The driver's two steps, the same on Spark and on threads: prepare the map, and reduce it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.input_schema import InputSchema, Profile
from oss_spark.core.features.sample import Sample
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import shortage
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.goals import Decision, parse_goal
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import category_mask
from oss_spark.core.table.hashing import minority_of, rows_by_class
from oss_spark.core.table.labels import Classes
from oss_spark.core.training.binner import Binner, Receipt
from oss_spark.core.training.dequantising import Dequantiser
from oss_spark.core.training.diagnostics import (
    feature_importances,
    giveaway_note,
    new_categories_note,
)
from oss_spark.core.training.distillation import distil
from oss_spark.core.training.forward import choose_forward
from oss_spark.core.training.importance_sampling import ImportanceSampler
from oss_spark.core.training.linear_term import as_trees
from oss_spark.core.training.plan import Plan, Scheme, TableSize
from oss_spark.core.training.quantile_matching import mix_rows, on_merged_scale, pool_held_out
from oss_spark.core.training.repeats import Recurrence
from oss_spark.core.training.settings import Settings, settle
from oss_spark.core.training.task import TaskConfig, TaskResult
from oss_spark.core.trees.coarse_bins import BinLayout, bin_shares
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.gradients import MAJORITY
from oss_spark.errors import InputChanged, listing
from oss_spark.options import TrainOptions, parse_duration

_IDLE_MB = 250  # a Python worker with its libraries
_BYTES_PER_ROW = 120  # apart from its bins
_COPIES_OF_BINS = 4  # that a task holds at its peak


@dataclass(frozen=True, eq=False)
class BinnedSample:
    """The profile's sample as bins. It has seen all labels, so no task may use it."""

    bins: list[Array]  # by class, majority first: (features, rows)
    counts: list[Array]  # by class: the copies of each row
    shares: Array  # (class, feature, bin)
    layout: BinLayout

    @classmethod
    def of(cls, sample: Sample, bins: Array, is_category: Array) -> "BinnedSample":
        by_class = rows_by_class(sample.keys)
        shares = bin_shares(bins, minority_of(sample.keys), sample.counts)
        return cls(
            [bins.take(rows, axis=1) for rows in by_class],
            [sample.counts[rows] for rows in by_class],
            shares,
            BinLayout.of(shares, is_category),
        )


@dataclass(frozen=True, eq=False)
class Training:
    classes: Classes
    binner: Binner
    config: TaskConfig
    sample: BinnedSample
    checksum: Array  # of the rows that the profile saw
    notes: list[str]

    @classmethod
    def prepare(
        cls, inputs: InputSchema, classes: Classes, profile: Profile, options: TrainOptions
    ) -> "Training":
        """Learn the bins from the profile's sample, settle the settings and plan the tasks."""
        sizes = classes.n_majority, classes.n_minority
        sample = profile.collector.sample()
        encoding = Encoding.learn(inputs.columns, sample, profile.categories)
        is_category = category_mask(encoding.columns)
        bins = encoding.bin(sample.rows)
        binned = BinnedSample.of(sample, bins, is_category)

        n_distinct = min(sample.count_distinct_majority(), classes.n_majority)
        settings = settle(options, sizes, n_distinct, is_category)
        forward = choose_forward(profile.timeline, encoding, settings, options, sum(sizes))
        scheme = Scheme(
            by_group="group_col" in inputs.roles,
            is_forward=forward is not None,
            has_given_rows="validation_col" in inputs.roles,
        )
        recurrence = Recurrence.judge(sample, binned.shares[MAJORITY], is_category, sum(sizes))
        size = TableSize(*sizes, n_distinct, n_features=len(bins))
        plan = Plan.make(size, profile.collector.bucket_counts, recurrence, scheme, settings)

        sampler, dequantiser = None, None
        if plan.kept_share < 1:
            sampler = ImportanceSampler.learn(bins, sample.keys, is_category, plan, settings)
        if settings.needs_values:
            dequantiser = Dequantiser.learn(encoding, bins, sample, sizes, settings.scale)
        binner = Binner(inputs, encoding, forward, sampler)
        config = TaskConfig(
            settings, plan, is_category, encoding.is_ordered_bin(), sample.size, dequantiser
        )
        notes = profile.notes + _notes_on_input(binner, binned, settings, classes)
        return cls(classes, binner, config, binned, profile.checksum, notes)

    def outline(self) -> dict[str, Any]:
        """What ``--dry-run`` shows."""
        classes, plan = self.classes, self.config.plan
        majority, minority = plan.task_rows(classes.n_majority, classes.n_minority)
        row_bytes = _BYTES_PER_ROW + _COPIES_OF_BINS * len(self.config.is_category)
        return {
            "rows": classes.n_positive + classes.n_negative,
            "positives": classes.n_positive,
            "positive": classes.positive,
            "features": {column.name: column.kind for column in self.binner.inputs.columns},
            "imbalance_ratio": classes.n_majority / classes.n_minority,
            "n_partitions": plan.n_partitions,
            "validation": self._describe_validation(),
            "task": {
                "majority_rows": majority,
                "minority_rows": minority,
                "memory_mb": _IDLE_MB + (majority + minority) * row_bytes // 2**20,
            },
            "notes": self.notes,
        }

    def reduce(
        self, results: Sequence[TaskResult], receipt: Receipt, label: str | None, label_type: str
    ) -> Model:
        """Merge the tasks' trees, calibrate them and choose the threshold. Results come in task order."""
        if (receipt.checksum != self.checksum).any():
            raise InputChanged
        classes = self.classes
        trees = self._merge(results)
        margins = self._held_out_margins(results, receipt, trees)
        if not classes.positive_is_minority:  # a model's margins are those of the positive class
            trees = Ensemble.join([trees], -1)
            margins = margins.with_classes_swapped().rescored(-margins.scores)
        base_rate = classes.n_positive / (classes.n_positive + classes.n_negative)
        calibration = Calibration.fit(
            margins, margins.base_rate if margins.has_both_classes else base_rate
        )
        importances = feature_importances(trees, self.sample.bins)
        frequencies = np.average(self.sample.shares, 0, [classes.n_majority, classes.n_minority])
        model = Model(
            encoding=self.binner.encoding,
            trees=trees,
            calibration=calibration,
            classes=classes,
            decision=Decision("sign", 0.5),
            held_out=margins.rescored(calibration(margins.scores)),
            frequencies=frequencies.round(5),
            importances=importances,
            label=label,
            label_type=label_type,
            weight_col=self.binner.inputs.roles.get("weight_col"),
            training=self._describe(results, receipt, importances),
        )
        return model.with_goal(self.config.settings.goal)

    def _merge(self, results: Sequence[TaskResult]) -> Ensemble:
        """The vote: the mean of the tasks that have trees, which keeps the scale of one task."""
        settings = self.config.settings
        by_task = [result.trees for result in results if len(result.trees)]
        linear_term = np.sum([result.linear_term for result in results], axis=0)
        linear_trees = as_trees(linear_term, settings.max_depth)
        share = 1 / max(len(by_task), 1)
        if len(by_task) <= tuning.MAX_TASKS or settings.preset:
            return Ensemble.join([*by_task, linear_trees], share)
        bins = np.concatenate(self.sample.bins, axis=1)
        distilled = distil(by_task, bins, self.sample.layout, settings.seed)
        return Ensemble.join([distilled, Ensemble.join([linear_trees], share)])

    def _held_out_margins(
        self, results: Sequence[TaskResult], receipt: Receipt, merged: Ensemble
    ) -> Tally:
        """With the minority as positives, and as ``merged`` would give them."""
        sizes = np.array([self.classes.n_majority, self.classes.n_minority])
        n_eligible = receipt.n_late if self.config.plan.scheme.has_late_rows else sizes
        tally = pool_held_out([result.held_out for result in results], n_eligible)
        validated = [result.validated for result in results if len(result.validated)]
        if not (validated and tally.has_both_classes):
            return tally
        seed = self.config.settings.seed
        bins, weights = mix_rows(self.sample.bins, self.sample.counts, sizes, seed)
        by_task = [trees.margins(bins) for trees in validated]
        # Trained again on the latest rows, the model is to the future as the first was to them.
        vote = np.mean(by_task, axis=0) if self.binner.forward else merged.margins(bins)
        return on_merged_scale(tally, by_task, vote, weights)

    def _describe(
        self, results: Sequence[TaskResult], receipt: Receipt, importances: Array
    ) -> dict[str, Any]:
        """The summary's account of the training."""
        notes = list(self.notes)
        if n_empty := sum(not len(result.trees) for result in results):
            notes.append(
                f"{n_empty} of {len(results)} partitions have no vote: they lacked "
                "one class, or no tree did better than chance."
            )
        if not self.config.plan.scheme.by_group:
            notes += new_categories_note(self.binner.encoding, importances)
        accounts = [result.account | {"trees": len(result.trees)} for result in results]
        totalled = ("removed_by_cnn", "removed_by_tomek", "added_by_oversampling")
        return {
            "imbalance_ratio": self.classes.n_majority / self.classes.n_minority,
            "n_partitions": len(results),
            "shed_as_easy": receipt.n_dropped,
            **{name: sum(int(account[name]) for account in accounts) for name in totalled},
            "validation": self._describe_validation(),
            "validation_times": self.binner.forward.describe() if self.binner.forward else None,
            "settings": self.config.settings.summary(),
            "partitions": accounts,
            "notes": notes,
        }

    def _describe_validation(self) -> str:
        roles, forward = self.binner.inputs.roles, self.binner.forward
        ways = []
        if "validation_col" in roles:
            ways.append("on the rows given for validation")
        if forward:
            way = (
                "forward in time by {column!r} (trained from {first} to before {trains_before}, "
                "judged from {validates_from} to {last})"
            )
            ways.append(way.format(**forward.describe()))
        if "group_col" in roles:
            ways.append(f"by groups of {roles['group_col']!r}")
        return " and ".join(ways) or ("by folds of rows" if self.config.plan.arcs.fold else "none")


def require_sense(options: TrainOptions) -> None:
    """A mistake in the options must not cost a pass over the table."""
    parse_goal(options.goal or "f1")
    parse_duration(options.label_delay or "0s")
    options.require_one_way_to_validate()


def _notes_on_input(
    binner: Binner, sample: BinnedSample, settings: Settings, classes: Classes
) -> list[str]:
    notes = []
    if binner.inputs.times and not binner.forward:
        notes.append(
            f"Not taken for the time of the event: {listing(binner.inputs.times)}. If one is, name "
            "it with time_col, since random folds flatter a log."
        )
    notes += giveaway_note(binner.encoding.columns, sample.layout.separations)
    if settings.oversampling == "smote":
        notes += shortage(classes.n_minority)
    return notes
