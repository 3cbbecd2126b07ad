"""The map: one task cleans, balances and boosts its own rows, and needs nothing from the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS, transposed
from oss_spark.core.features.likeness import order_bins
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.neighbours.smote import Parents, interpolate
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.table.hashing import ONE
from oss_spark.core.training.boosting import Booster
from oss_spark.core.training.decoding import Decoder
from oss_spark.core.training.holding_out import tally_of, while_it_helps, with_new_levels_pooled
from oss_spark.core.training.plan import Plan, Split
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.training.signals import bin_shares
from oss_spark.core.training.trend import MAX_FEATURES, as_trees, fit_trend
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.views import Layout

Account = dict[str, int | str]

_TRACE = 1e-9
MOST_LINKED = 0.01  # of the majority: more Tomek links mean overlapping classes, not noise


@dataclass(frozen=True, eq=False)
class TaskConfig:
    """What every task is told."""

    settings: Settings
    plan: Plan
    decoder: Decoder | None  # for the steps that need values, not bins
    is_category: Array  # by feature
    ordered_bins: Array  # as the encoding gives them
    sample_size: int  # rows of each class that are enough to see how the features are spread


@dataclass(frozen=True, eq=False)
class TaskResult:
    """What one task hands back."""

    trees: Ensemble
    trend: Array  # (features, bins): a vote that the reduce turns into trees
    judged: Ensemble  # the whole vote as it was when it scored the held-out rows
    held_out: Tally  # of those margins, with the minority as positives
    account: Account


def run_task(config: TaskConfig, task: int, parts: Iterable[Rows]) -> TaskResult:
    """``parts`` hold the rows routed to the task, in any order."""
    rng = np.random.default_rng([config.settings.seed, task])
    split = config.plan.split(Rows.stack(list(parts)).distinct(), task)
    member = _learn(split, config, rng)
    if split.final is None:
        return member
    n_rounds = len(member.trees) or config.settings.n_rounds
    settings = replace(config.settings, n_rounds=n_rounds, stops_early=False)
    everything = Split(split.final, split.held_out.take(slice(0)), np.empty(0), None)
    refitted = _learn(everything, replace(config, settings=settings), rng)
    scored: Account = {"held_out_rows": member.account["held_out_rows"]}
    return replace(
        member, trees=refitted.trees, trend=refitted.trend, account=refitted.account | scored
    )


def _learn(split: Split, config: TaskConfig, rng: np.random.Generator) -> TaskResult:
    rows, held_out = split.training, split.held_out
    settings, trend = config.settings, np.zeros((rows.bins.shape[1], N_BINS))
    n_majority, n_minority = rows.by_class(rows.counts)
    account: Account = {
        "majority_rows": round(n_majority),
        "minority_rows": round(n_minority),
        "held_out_rows": round(held_out.counts.sum()),
        "selection": "none",
        "removed_by_cnn": 0,
        "removed_by_tomek": 0,
        "added_by_oversampling": 0,
    }
    if not (n_majority and n_minority):
        no_trees = Ensemble.blank(0, settings.max_depth)
        return TaskResult(no_trees, trend, no_trees, Tally.empty(), account)

    layout, decoder = _lay_out(rows, config), config.decoder
    bins = with_new_levels_pooled(held_out, rows, config.is_category)
    if decoder and settings.trend_share and len(trend) <= MAX_FEATURES:
        trend = settings.trend_share * fit_trend(rows, decoder)
    if decoder and settings.selection != "none":
        rows, removed = _clean(rows, decoder, settings)
        account |= removed
    if settings.oversampling != "none":
        n_majority, n_minority = rows.by_class(rows.counts)
        n_new = account["added_by_oversampling"] = max(round(n_majority - n_minority), 0)
        if decoder and settings.oversampling == "smote":
            rows = _add_synthetic(rows, min(n_new, len(rows)), decoder, settings.block_rows, rng)
    stages = _balanced(rows, layout, settings).grow(rng)
    trees, margins = while_it_helps(stages, held_out, bins, settings)
    line = as_trees(trend, settings.max_depth)
    judged, tally = Ensemble.join([trees, line]), Tally.empty()
    if len(held_out):
        tally = tally_of(held_out, split.n_events, margins + line.margins(bins))
    if len(held_out) and not config.plan.late_arc:  # now that the fold is scored, it can teach too
        both = Rows.stack([rows, held_out])
        trees = _balanced(both.scaled(np.ones(len(both))), layout, settings).revote(trees)
    return TaskResult(trees, trend, judged, tally, account)


def _lay_out(rows: Rows, config: TaskConfig) -> Layout:
    """It depends on labels, so it comes from the task's own training rows."""
    is_minority = rows.is_minority
    some = [
        np.flatnonzero(of_class)[: config.sample_size] for of_class in (~is_minority, is_minority)
    ]
    sample = rows.take(np.concatenate(some))
    bins = transposed(sample.bins)
    orders = order_bins(bins, config.is_category, config.ordered_bins.sum(axis=1))
    shares = bin_shares(bins, sample.is_minority, sample.represented)
    # A bin that these rows happen to lack still belongs between its neighbours.
    return Layout.of(shares + _TRACE * config.ordered_bins, config.is_category, orders)


def _balanced(rows: Rows, layout: Layout, settings: Settings) -> Booster:
    majority_weight, minority_weight = rows.by_class(rows.weights)
    copies = 1.0 if settings.oversampling == "none" else majority_weight / minority_weight
    return Booster(rows, copies, layout, settings)


def _cloud(rows: Rows, decoder: Decoder) -> Cloud:
    return Cloud(
        decoder.metric, rows.keys, rows.counts, partial(decoder.values, rows.bins, rows.keys)
    )


def _clean(rows: Rows, decoder: Decoder, settings: Settings) -> tuple[Rows, Account]:
    method = "oss" if settings.selection == "auto" else settings.selection
    condensed, is_linked = select_in_blocks(
        _cloud(rows, decoder), settings.block_rows, method, settings.condense
    )
    linked, remaining = condensed[is_linked].sum(), rows.by_class(condensed)[0]
    if linked == remaining or (settings.selection == "auto" and linked > MOST_LINKED * remaining):
        is_linked[:] = False
        method = "cnn" if method == "oss" else "none"
    account: Account = {
        "selection": method,
        "removed_by_cnn": round((rows.counts - condensed).sum()),
        "removed_by_tomek": round(condensed[is_linked].sum()),
    }
    return rows.scaled(np.where(is_linked, 0.0, condensed / rows.counts)), account


def _add_synthetic(
    rows: Rows, n_new: int, decoder: Decoder, block_rows: int, rng: np.random.Generator
) -> Rows:
    cloud, minority = _cloud(rows, decoder), np.flatnonzero(rows.is_minority)
    parents = Parents.find(cloud, minority, 8 * block_rows)
    parts = [rows]
    for part in np.array_split(np.arange(n_new), 1 + n_new * rows.bins.shape[1] // 2**18):
        bases, partners, gaps = parents.recipe(part, n_new, rng)
        values = interpolate(
            cloud.values(bases), cloud.values(partners), gaps, decoder.metric.is_category
        )
        base_bins, partner_bins = rows.bins[bases], rows.bins[partners]
        nearer = np.where(gaps[:, None] < 0.5, base_bins, partner_bins)
        is_missing = (base_bins == MISSING) | (partner_bins == MISSING)
        bins = np.where(is_missing, nearer, decoder.bins(values))
        weights = rows.weights[bases] / rows.counts[bases]
        parts.append(Rows.of(bins, np.full(len(part), ONE), weights))
    return Rows.stack(parts)
