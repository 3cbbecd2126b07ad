"""The driver's two steps, the same on Spark and on threads: prepare the map, and reduce it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.input_schema import InputSchema, Profile
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import shortage
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.goals import Decision, parse_goal
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.labels import Classes
from oss_spark.core.training.binner import Binner, Receipt
from oss_spark.core.training.boosting import Pilot
from oss_spark.core.training.choosing import choose_learned
from oss_spark.core.training.dequantising import Dequantiser
from oss_spark.core.training.diagnostics import (
    feature_importances,
    giveaway_note,
    history_note,
    new_categories_note,
)
from oss_spark.core.training.forward import choose_forward, event_column
from oss_spark.core.training.importance_sampling import ImportanceSampler
from oss_spark.core.training.merging import BinnedSample, cross_fitted_sample, merge_trees
from oss_spark.core.training.plan import Plan, Scheme, TableSize
from oss_spark.core.training.quantile_matching import mix_rows, on_merged_scale, pool_held_out
from oss_spark.core.training.repeats import Recurrence
from oss_spark.core.training.settings import Settings, settle
from oss_spark.core.training.sparse import MIN_TASKS, Sparsity, narrowed
from oss_spark.core.training.task import TaskConfig, TaskResult
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.gradients import MAJORITY
from oss_spark.errors import InputChanged, listing
from oss_spark.options import TrainOptions, parse_duration

_IDLE_MB = 250  # a Python worker with its libraries
_BYTES_PER_ROW = 120  # apart from its bins
_COPIES_OF_BINS = 4  # that a task holds at its peak
_MIN_DISTINCT_SHARE = 0.9  # of the majority's rows, for the sample to give the bins' frequencies
_MAX_COUNTED_FEATURES = 500  # their counts travel with every parcel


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
        n_distinct = min(sample.count_distinct_majority(), classes.n_majority)
        settings = settle(options, sizes, n_distinct, encoding.n_features)
        forward = choose_forward(profile.timeline, encoding, settings, options, sum(sizes))
        scheme = Scheme(
            by_group="group_col" in inputs.roles,
            is_forward=forward is not None,
            has_given_rows="validation_col" in inputs.roles,
        )

        encoding = encoding.with_elapsed_times(sample, event_column(forward, encoding, sample))
        bins, is_category = encoding.bin(sample.rows), encoding.is_category
        binned = BinnedSample.of(bins, sample.keys, sample.counts, is_category)
        pilot = Pilot(bins, sample.keys, is_category, settings)
        directions = inputs.monotone.directions(encoding.columns, encoding.n_features)
        if not classes.positive_is_minority:  # until the reduce, margins are those of the minority
            directions = -directions
        learned = choose_learned(
            encoding, sample, pilot, forward, np.array(sizes), options.entity_columns, directions
        )

        recurrence = Recurrence.judge(sample, binned.shares[MAJORITY], is_category, sum(sizes))
        sparsity = Sparsity.find(binned.shares[MAJORITY], settings)
        size = TableSize(*sizes, n_distinct, row_bytes=len(bins) + learned.row_bytes)
        if sparsity:
            size = TableSize(*sizes, n_distinct, sparsity.row_bytes + learned.row_bytes, MIN_TASKS)
        plan = Plan.make(size, profile.collector.bucket_counts, recurrence, scheme, settings)
        sampler = ImportanceSampler.learn(pilot, plan) if plan.kept_share < 1 else None
        # Where rows repeat, a sample of distinct ones may lack those that fill most of the table.
        repeats = sample.size < n_distinct < _MIN_DISTINCT_SHARE * classes.n_majority
        counts_bins = repeats and len(bins) <= _MAX_COUNTED_FEATURES
        binner = Binner(inputs, encoding, learned, forward, sampler, sparsity, counts_bins)

        dequantiser = None
        if settings.needs_values and not sparsity:
            dequantiser = Dequantiser.learn(encoding, bins, sample, sizes, settings.scale)
        config = TaskConfig(
            settings,
            plan,
            learned,
            is_category=np.pad(is_category, (0, learned.n_features)),
            directions=np.pad(directions, (0, learned.n_features)),
            is_ordered_bin=encoding.is_ordered_bin(n_learned=learned.n_features),
            sample_size=sample.size,
            optional_dequantiser=dequantiser,
            sparsity=sparsity,
        )
        notes = profile.notes + _notes_on_input(binner, binned, settings, classes)
        if forward and forward.is_calendar:
            notes += history_note(encoding, encoding.source(sample.rows), learned.rated, options)
        return cls(classes, binner, config, binned, profile.checksum, notes)

    def outline(self) -> dict[str, Any]:
        """What ``--dry-run`` shows."""
        classes, plan = self.classes, self.config.plan
        majority, minority = plan.task_rows(classes.n_majority, classes.n_minority)
        row_bytes = _BYTES_PER_ROW + _COPIES_OF_BINS * plan.row_bytes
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
        sample = cross_fitted_sample(results, self.config) or self.sample
        tables = [result.tables for result in results if result.tables]
        encoding = self.binner.encoding.extended(self.config.learned.merge(tables))
        boosted, linear = merge_trees(results, self.config, sample)
        trees = Ensemble.join([boosted, linear])
        margins = self._held_out_margins(results, receipt, trees, sample)
        if not classes.positive_is_minority:  # a model's margins are those of the positive class
            trees = Ensemble.join([trees], -1)
            margins = margins.with_classes_swapped().rescored(-margins.scores)
        base_rate = classes.n_positive / (classes.n_positive + classes.n_negative)
        calibration = Calibration.fit(
            margins, margins.base_rate if margins.has_both_classes else base_rate
        )
        importances = encoding.on_plain_features(feature_importances(trees, sample.bins))
        # The profile's sample is the fairer one, so the other gives only the learned features.
        shares = np.hstack([self.sample.shares, sample.shares[:, len(self.sample.bins[0]) :]])
        frequencies = np.average(shares, 0, [classes.n_majority, classes.n_minority])
        if self.binner.counts_bins:
            by_bin = np.asarray(receipt.by_bin)
            frequencies[: len(by_bin)] = by_bin / by_bin[0].sum()
        encoding, kept = encoding.without_unused(trees.features)
        model = Model(
            encoding=encoding,
            trees=trees.among(kept),
            calibration=calibration,
            classes=classes,
            decision=Decision("sign", 0.5),
            held_out=margins.rescored(calibration(margins.scores)),
            frequencies=frequencies[kept].round(5),
            importances=importances,
            label=label,
            label_type=label_type,
            weight_col=self.binner.inputs.roles.get("weight_col"),
            training=self._describe(results, receipt, importances) | {"linear_trees": len(linear)},
        )
        return model.with_goal(self.config.settings.goal)

    def _held_out_margins(
        self,
        results: Sequence[TaskResult],
        receipt: Receipt,
        merged: Ensemble,
        sample: BinnedSample,
    ) -> Tally:
        """With the minority as positives, and as ``merged`` would give them."""
        sizes = np.array([self.classes.n_majority, self.classes.n_minority])
        n_eligible = receipt.n_late if self.config.plan.scheme.has_late_rows else sizes
        tally = pool_held_out([result.held_out for result in results], n_eligible)
        validated = [result.validated for result in results if len(result.validated)]
        if not (validated and tally.has_both_classes):
            return tally
        seed = self.config.settings.seed
        by_class = sample.bins
        if self.config.sparsity:  # mix only the features that some tree splits
            used, (merged, *validated) = narrowed([merged, *validated])
            by_class = [own[used] for own in by_class]
        bins, weights = mix_rows(by_class, sample.counts, sizes, seed)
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
        settings = self.config.settings
        n_capped = sum(len(result.trees) == settings.n_rounds for result in results)
        if n_capped and settings.stops_early:
            notes.append(
                f"{n_capped} of {len(results)} partitions reached the limit of {settings.n_rounds:,} "
                "rounds while still improving; a larger n_rounds may rank better."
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
            "settings": settings.summary() | self.binner.inputs.monotone.describe(),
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
    notes += giveaway_note(binner.encoding, sample.layout.separations)
    if settings.oversampling == "smote":
        notes += shortage(classes.n_minority)
    return notes
