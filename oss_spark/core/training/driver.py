"""The driver's two steps, the same on Spark and on threads: prepare the map, and reduce it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from oss_spark.core.features.binning import transposed
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.intake import Intake, Survey, first_pass
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import shortage
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.goals import Decision, parse_goal
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import category_mask
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.table.labels import Classes
from oss_spark.core.training.binner import Binner
from oss_spark.core.training.decoding import Decoder
from oss_spark.core.training.plan import Plan
from oss_spark.core.training.pruning import MOST_MEMBERS, merge_votes
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import settle
from oss_spark.core.training.signals import bin_shares, giveaways, importances
from oss_spark.core.training.task import Brief, Member
from oss_spark.core.training.thinning import Thinning
from oss_spark.core.training.trend import as_trees
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.views import Layout
from oss_spark.errors import InputChanged, listing
from oss_spark.options import TrainOptions

_IDLE_MB, _BYTES_PER_ROW = 250, 120  # a Python worker with its libraries; a row apart from its bins


@dataclass(frozen=True, eq=False)
class Training:
    classes: Classes
    binner: Binner
    brief: Brief
    shares: Array  # (class, feature, bin)
    probe: tuple[Array, Array]  # the bins of some rows of each class
    checksum: Array
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        intake: Intake,
        classes: Classes,
        scan: Callable[[Intake], Survey],
        options: TrainOptions,
    ) -> "Training":
        """``scan`` passes over the table."""
        parse_goal(options.goal or "f1")  # a typo must not cost a pass
        sizes = classes.n_majority, classes.n_minority
        intake, survey, notes = first_pass(intake, classes, scan, options)
        sample = survey.profile.sample()
        n_distinct = min(sample.count_distinct_majority(survey.profile.size), classes.n_majority)
        encoding = Encoding.learn(intake.columns, sample, survey.levels)
        is_category = category_mask(encoding.columns)
        settings = settle(options, sizes, n_distinct, is_category)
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
        plan = Plan.make(sizes, n_distinct, len(bins), survey.profile.cells, intake.roles, settings)
        decoder = None
        if settings.selection != "none" or settings.oversampling == "smote" or settings.trend_share:
            decoder = Decoder.learn(encoding, bins, sample, sizes, settings.scale)
        majority, minority = (np.flatnonzero(minority_of(sample.keys) == c) for c in (False, True))
        probe = bins.take(majority, axis=1), bins.take(minority, axis=1)
        thinning = None
        if plan.kept_share < 1:
            rows = Rows.of(
                transposed(bins),
                sample.keys,
                np.ones(len(sample.keys)),
                np.zeros(len(sample.keys), np.uint16),
            )
            thinning = Thinning.learn(rows, layout, plan.kept_share, plan.crowded, settings)
        binner = Binner(intake, encoding, survey.first_late_moment(), thinning)
        return cls(
            classes,
            binner,
            Brief(settings, plan, decoder, layout),
            shares,
            probe,
            survey.checksum,
            notes,
        )

    def outline(self) -> dict[str, Any]:
        """What ``--dry-run`` shows."""
        classes, plan, columns = self.classes, self.brief.plan, self.binner.intake.columns
        majority, minority = plan.task_rows(classes.n_majority, classes.n_minority)
        n_bytes = (majority + minority) * (_BYTES_PER_ROW + 4 * self.shares.shape[1])
        return {
            "rows": classes.n_positive + classes.n_negative,
            "positives": classes.n_positive,
            "positive": classes.positive,
            "features": {column.name: column.kind for column in columns},
            "imbalance_ratio": classes.n_majority / classes.n_minority,
            "n_partitions": plan.n_partitions,
            "task": {
                "majority_rows": majority,
                "minority_rows": minority,
                "memory_mb": _IDLE_MB + (n_bytes >> 20),
            },
            "notes": self.notes,
        }

    def reduce(self, members: Sequence[Member], receipt: Array, source: dict[str, Any]) -> Model:
        """Merge the votes, calibrate them and choose the threshold. Members come in task order."""
        if (receipt[:-1] != self.checksum).any():
            raise InputChanged
        classes, encoding, plan = self.classes, self.binner.encoding, self.brief.plan
        voters = [member.trees for member in members if len(member.trees)]
        settings, n_voters = self.brief.settings, len(voters)
        notes = list(self.notes)
        if n_voters < len(members):
            notes.append(
                f"{len(members) - n_voters} of {len(members)} partitions have no vote: they lacked "
                "one class, or no tree did better than chance."
            )
        sign = 1 if classes.positive_is_minority else -1
        trend = as_trees(
            np.sum([member.trend for member in members], axis=0), self.brief.settings.max_depth
        )
        # Dividing by the number of voters keeps the scale on which the held-out rows were scored.
        if n_voters > MOST_MEMBERS and settings.preset is None:
            bins = np.concatenate(self.probe, axis=1)
            pruned = merge_votes(voters, bins, self.brief.layout, settings.seed)
            trees = Ensemble.join([pruned, Ensemble.join([trend], 1 / n_voters)], sign)
        else:
            trees = Ensemble.join([*voters, trend], sign / max(n_voters, 1))
        margins = Tally.merge([member.held_out for member in members]).scaled(
            1 / plan.times_held_out
        )
        if sign < 0:
            margins = Tally.of(-margins.scores, margins.negatives, margins.positives)
        n_rows = classes.n_positive + classes.n_negative
        n_scored = sum(int(member.account["held_out_rows"]) for member in members)
        calibration = Calibration.fit(margins, min(n_scored, n_rows), classes.n_positive / n_rows)
        partitions = [member.account | {"trees": len(member.trees)} for member in members]
        totals = ("removed_by_cnn", "removed_by_tomek", "added_by_oversampling")
        training = source | {
            "imbalance_ratio": classes.n_majority / classes.n_minority,
            "n_partitions": len(members),
            "shed_as_easy": int(receipt[-1]),
            **{name: sum(int(part[name]) for part in partitions) for name in totals},
            "validation": self._validation(),
            "weight_col": self.binner.intake.roles.get("weight_col"),
            "settings": asdict(self.brief.settings),
            "partitions": partitions,
            "notes": notes,
        }
        held_out = Tally.of(calibration(margins.scores), margins.positives, margins.negatives)
        calibration = calibration.for_mean_of(
            [voter.margins(self.probe[0][:, :1024].copy()) for voter in voters]
        )
        frequencies = np.average(self.shares, 0, [classes.n_majority, classes.n_minority])
        model = Model(
            encoding, trees, calibration, classes, Decision("sign", 0.5), held_out,
            frequencies.round(5), importances(trees, self.probe), training,
        )  # fmt: skip
        return model.with_goal(self.brief.settings.goal)

    def _validation(self) -> str:
        roles, ways = self.binner.intake.roles, []
        if "validation_col" in roles:
            ways.append("on the rows given for validation")
        if "time_col" in roles:
            ways.append(f"forward in time by {roles['time_col']!r}")
        if "group_col" in roles:
            ways.append(f"by groups of {roles['group_col']!r}")
        return " and ".join(ways) or ("by folds of rows" if self.brief.plan.fold_arc else "none")
