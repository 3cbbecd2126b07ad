"""The driver's two steps, the same on Spark and on threads: prepare the map, and reduce it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.input_schema import InputSchema, Profile
from oss_spark.core.features.timeline import Timeline
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import shortage
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.goals import Decision, parse_goal
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import category_mask
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.table.labels import Classes
from oss_spark.core.training.binner import Binner, Receipt
from oss_spark.core.training.decoding import Decoder
from oss_spark.core.training.event_time import find_event_time
from oss_spark.core.training.forward import Forward
from oss_spark.core.training.merged_scale import mix_rows, on_merged_scale, pool_held_out
from oss_spark.core.training.plan import Plan, Scheme
from oss_spark.core.training.pruning import MOST_MEMBERS, merge_votes
from oss_spark.core.training.repeats import Recurrence
from oss_spark.core.training.settings import Settings, settle
from oss_spark.core.training.signals import bin_shares, giveaways, importances, new_levels_note
from oss_spark.core.training.task import TaskConfig, TaskResult
from oss_spark.core.training.thinning import Thinning
from oss_spark.core.training.trend import as_trees
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.views import Layout
from oss_spark.errors import InputChanged, InputError, listing
from oss_spark.options import TrainOptions, parse_duration

_IDLE_MB, _BYTES_PER_ROW = 250, 120  # a Python worker with its libraries; a row apart from its bins


@dataclass(frozen=True, eq=False)
class Training:
    classes: Classes
    binner: Binner
    config: TaskConfig
    layout: Layout  # from all labels, so no task may use it
    shares: Array  # (class, feature, bin)
    probe: tuple[Array, Array]  # the bins of some rows of each class
    probe_counts: tuple[Array, Array]  # the copies of each
    checksum: Array
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        inputs: InputSchema,
        classes: Classes,
        profile: Profile,
        options: TrainOptions,
    ) -> "Training":
        sizes = classes.n_majority, classes.n_minority
        notes = list(profile.notes)
        sample = profile.collector.sample()
        n_distinct = min(sample.count_distinct_majority(), classes.n_majority)
        encoding = Encoding.learn(inputs.columns, sample, profile.levels)
        is_category = category_mask(encoding.columns)
        settings = settle(options, sizes, n_distinct, is_category)
        forward = _forward(profile.timeline, encoding, settings, options, sum(sizes))
        if profile.timeline and not forward:
            notes.append(
                f"Not taken for the time of the event: {listing(inputs.times)}. If one is, name it "
                "with time_col, since random folds flatter a log."
            )
        bins = encoding.bin(sample.rows)
        shares = bin_shares(bins, minority_of(sample.keys), sample.counts)
        layout = Layout.of(shares, is_category)
        if found := giveaways(encoding.columns, layout.separations):
            notes.append(
                f"One column alone nearly gives the label away: {listing(found)}. "
                "Exclude it unless it is known before the event."
            )
        if settings.oversampling == "smote":
            notes += shortage(classes.n_minority)
        recurrence = Recurrence.judge(sample, shares[0], is_category, sum(sizes))
        scheme = Scheme(
            by_group="group_col" in inputs.roles,
            is_forward=forward is not None,
            has_given_rows="validation_col" in inputs.roles,
        )
        cells = profile.collector.cells
        plan = Plan.make(sizes, n_distinct, len(bins), cells, recurrence, scheme, settings)
        decoder = None
        if settings.selection != "none" or settings.oversampling == "smote" or settings.trend_share:
            decoder = Decoder.learn(encoding, bins, sample, sizes, settings.scale)
        majority, minority = (np.flatnonzero(minority_of(sample.keys) == c) for c in (False, True))
        probe = bins.take(majority, axis=1), bins.take(minority, axis=1)
        thinning = None
        if plan.kept_share < 1:
            thinning = Thinning.learn(
                bins, sample.keys, is_category, plan.kept_share, plan.crowded, settings
            )
        return cls(
            classes,
            Binner(inputs, encoding, forward, thinning),
            TaskConfig(settings, plan, decoder, is_category, encoding.ordered_bins(), sample.size),
            layout,
            shares,
            probe,
            (sample.counts[majority], sample.counts[minority]),
            profile.checksum,
            notes,
        )

    def outline(self) -> dict[str, Any]:
        """What ``--dry-run`` shows."""
        classes, plan, columns = self.classes, self.config.plan, self.binner.inputs.columns
        majority, minority = plan.task_rows(classes.n_majority, classes.n_minority)
        n_bytes = (majority + minority) * (_BYTES_PER_ROW + 4 * self.shares.shape[1])
        return {
            "rows": classes.n_positive + classes.n_negative,
            "positives": classes.n_positive,
            "positive": classes.positive,
            "features": {column.name: column.kind for column in columns},
            "imbalance_ratio": classes.n_majority / classes.n_minority,
            "n_partitions": plan.n_partitions,
            "validation": self._validation(),
            "task": {
                "majority_rows": majority,
                "minority_rows": minority,
                "memory_mb": _IDLE_MB + (n_bytes >> 20),
            },
            "notes": self.notes,
        }

    def reduce(
        self, members: Sequence[TaskResult], receipt: Receipt, source: dict[str, Any]
    ) -> Model:
        """Merge the votes, calibrate them and choose the threshold. Members come in task order."""
        if (receipt.checksum != self.checksum).any():
            raise InputChanged
        classes, encoding = self.classes, self.binner.encoding
        voters = [member.trees for member in members if len(member.trees)]
        settings, n_voters = self.config.settings, len(voters)
        notes = list(self.notes)
        if n_voters < len(members):
            notes.append(
                f"{len(members) - n_voters} of {len(members)} partitions have no vote: they lacked "
                "one class, or no tree did better than chance."
            )
        sign = 1 if classes.positive_is_minority else -1
        trend = as_trees(
            np.sum([member.trend for member in members], axis=0), self.config.settings.max_depth
        )
        # Dividing by the number of voters keeps the scale on which the held-out rows were scored.
        if n_voters > MOST_MEMBERS and settings.preset is None:
            bins = np.concatenate(self.probe, axis=1)
            pruned = merge_votes(voters, bins, self.layout, settings.seed)
            trees = Ensemble.join([pruned, Ensemble.join([trend], 1 / n_voters)], sign)
        else:
            trees = Ensemble.join([*voters, trend], sign / max(n_voters, 1))
        margins = self._held_out(members, receipt, Ensemble.join([trees], sign))
        if sign < 0:
            margins = margins.with_classes_swapped().rescored(-margins.scores)
        base_rate = classes.n_positive / (classes.n_positive + classes.n_negative)
        calibration = Calibration.fit(
            margins, margins.base_rate if margins.has_both_classes else base_rate
        )
        shares, forward = importances(trees, self.probe), self.binner.forward
        if "group_col" not in self.binner.inputs.roles:
            notes += new_levels_note(encoding, shares)
        partitions = [member.account | {"trees": len(member.trees)} for member in members]
        totals = ("removed_by_cnn", "removed_by_tomek", "added_by_oversampling")
        training = source | {
            "imbalance_ratio": classes.n_majority / classes.n_minority,
            "n_partitions": len(members),
            "shed_as_easy": receipt.n_shed,
            **{name: sum(int(part[name]) for part in partitions) for name in totals},
            "validation": self._validation(),
            "validation_times": forward.describe() if forward else None,
            "weight_col": self.binner.inputs.roles.get("weight_col"),
            "settings": asdict(self.config.settings),
            "partitions": partitions,
            "notes": notes,
        }
        held_out = margins.rescored(calibration(margins.scores))
        frequencies = np.average(self.shares, 0, [classes.n_majority, classes.n_minority])
        model = Model(
            encoding, trees, calibration, classes, Decision("sign", 0.5), held_out,
            frequencies.round(5), shares, training,
        )  # fmt: skip
        return model.with_goal(self.config.settings.goal)

    def _held_out(self, members: Sequence[TaskResult], receipt: Receipt, merged: Ensemble) -> Tally:
        """The held-out margins, with the minority as positives, as ``merged`` would give them."""
        sizes = np.array([self.classes.n_majority, self.classes.n_minority])
        n_eligible = receipt.n_late if self.config.plan.late_arc else sizes
        tally = pool_held_out([member.held_out for member in members], n_eligible)
        judged = [member.judged for member in members if len(member.judged)]
        if not (judged and tally.has_both_classes):
            return tally
        bins, weights = mix_rows(self.probe, self.probe_counts, sizes, self.config.settings.seed)
        by_task = [vote.margins(bins) for vote in judged]
        # Trained again on the latest rows, the model is to the future as the first was to them.
        final = np.mean(by_task, axis=0) if self.binner.forward else merged.margins(bins)
        return on_merged_scale(tally, by_task, final, weights)

    def _validation(self) -> str:
        roles, forward, ways = self.binner.inputs.roles, self.binner.forward, []
        if "validation_col" in roles:
            ways.append("on the rows given for validation")
        if forward:
            way = "forward in time by {column!r} (trained from {first} to before {trains_before}, "
            ways.append(
                (way + "judged from {validates_from} to {last})").format(**forward.describe())
            )
        if "group_col" in roles:
            ways.append(f"by groups of {roles['group_col']!r}")
        return " and ".join(ways) or ("by folds of rows" if self.config.plan.fold_arc else "none")


def require_sense(options: TrainOptions) -> None:
    """A mistake in the options must not cost a pass over the table."""
    parse_goal(options.goal or "f1")
    parse_duration(options.label_delay or "0s")
    options.require_one_way_to_validate()


def _forward(
    timeline: Timeline | None,
    encoding: Encoding,
    settings: Settings,
    options: TrainOptions,
    n_rows: int,
) -> Forward | None:
    column, delay = options.time_col, options.label_delay
    if timeline and column and timeline.n_missing[column]:
        raise InputError(
            f"The time column {column!r} has missing values; fill them or drop those rows."
        )
    if timeline and not column:
        column = find_event_time(timeline, encoding, settings, n_rows, must_exist=bool(delay))
    if timeline and column:
        return Forward.plan(timeline, column, delay)
    if delay:
        raise InputError(
            "label_delay needs the time of each row's event, and no column of dates or timestamps "
            "seems to hold it; name one with time_col."
        )
    return None
