"""The map: one task selects, balances and boosts its own rows, and needs nothing from the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, N_BINS, transposed
from oss_spark.core.features.category_order import order_bins
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.slabs import Cloud
from oss_spark.core.neighbours.smote import Parents
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.table.hashing import CLASS_BIT, rows_by_class
from oss_spark.core.training.boosting import Booster
from oss_spark.core.training.cleaning import clean
from oss_spark.core.training.dequantising import Dequantiser
from oss_spark.core.training.held_out import stop_early, tally_of, with_new_categories_pooled
from oss_spark.core.training.learned import Learned, TaskTables
from oss_spark.core.training.linear_term import as_trees, fit_linear_term
from oss_spark.core.training.plan import Plan, TaskRows
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.training.sparse import Sparsity
from oss_spark.core.trees.coarse_bins import BinLayout, bin_shares
from oss_spark.core.trees.ensemble import Ensemble

Account = dict[str, int | str]  # a task's entry in the summary's "partitions"

_TINY_SHARE = 1e-9
_SMOTE_CHUNK_VALUES = 2**18  # held as float64 at a time


@dataclass(frozen=True, eq=False)
class TaskConfig:
    """What every task is told."""

    settings: Settings
    plan: Plan
    learned: Learned
    is_category: Array  # by feature, the learned ones included
    directions: Array  # the same: see BinLayout
    is_ordered_bin: Array  # bool, (features, bins): the bins that stand for a range or a category
    sample_size: int  # rows of each class that are enough to see how the features are spread
    optional_dequantiser: Dequantiser | None  # it is learned only if the settings need values
    sparsity: Sparsity | None

    @property
    def dequantiser(self) -> Dequantiser:
        assert self.optional_dequantiser, "Settings.needs_values must cover this step"
        return self.optional_dequantiser

    @property
    def is_narrow(self) -> bool:
        """Whether the table is narrow enough for the linear term."""
        own = self.optional_dequantiser
        return own is not None and len(own.ranges) <= tuning.LINEAR_MAX_FEATURES


@dataclass(frozen=True, eq=False)
class TaskResult:
    """What one task hands back."""

    trees: Ensemble
    linear_term: Array  # (plain features, bins); the reduce turns the tasks' sum into trees
    validated: Ensemble  # both together, as they were when they scored the held-out rows
    held_out: Tally  # of those margins, with the minority as positives
    account: Account
    tables: TaskTables | None  # of the learned features, if it could train
    sample: Rows | None  # some of its rows, if they have learned features


def run_task(config: TaskConfig, task: int, parts: Iterable[Rows]) -> TaskResult:
    """``parts`` hold the rows routed to the task, in any order."""
    rng = np.random.default_rng([config.settings.seed, task])
    rows = config.plan.divide(Rows.stack(list(parts)).distinct(), task)
    result = _train(rows, config, rng)
    return result if rows.retrain is None else _retrain(result, rows.retrain, config, rng)


def _train_on_few_features(
    given: TaskRows, sparsity: Sparsity, config: TaskConfig, rng: np.random.Generator
) -> TaskResult:
    """Unpack some features of a sparse table. The result names them by their places in the whole."""
    chosen, every = sparsity.choose_features(given.train), np.arange(len(sparsity.usual))
    used = np.append(chosen, len(every) + np.arange(config.learned.n_features)).astype(np.int32)
    narrow = replace(
        config,
        is_category=config.is_category[used],
        directions=config.directions[used],
        is_ordered_bin=config.is_ordered_bin[used],
        sparsity=None,
    )
    train, held_out = (sparsity.unpacked(own, chosen) for own in (given.train, given.held_out))
    result = _train(given._replace(train=train, held_out=held_out), narrow, rng)
    if sample := result.sample:
        parts = sparsity.unpacked(sample, every).bins, sample.bins[:, len(chosen) :]
        sample = replace(sample, bins=np.hstack(parts))
    trees, validated = (
        replace(own, features=used[own.features]) for own in (result.trees, result.validated)
    )
    return replace(result, trees=trees, validated=validated, sample=sample)


def _train(given: TaskRows, config: TaskConfig, rng: np.random.Generator) -> TaskResult:
    settings, scheme = config.settings, config.plan.scheme
    linear_term = np.zeros((0, N_BINS))
    account = _opening_account(given)
    if not all(given.train.by_class(given.train.counts)):
        no_trees = Ensemble.blank(0, settings.max_depth)
        return TaskResult(no_trees, linear_term, no_trees, Tally.empty(), account, None, None)
    if config.sparsity:
        return _train_on_few_features(given, config.sparsity, config, rng)

    rows, held_out, tables = config.learned.cross_fit(given.train, given.held_out, scheme)
    sample = _first_of_each_class(rows, config.sample_size)
    shares, layout = _lay_out_bins(sample, config)
    held_out_bins = with_new_categories_pooled(held_out, rows, config.is_category)
    if settings.linear_weight and config.is_narrow:
        fitted = fit_linear_term(rows, config.dequantiser, config.directions)
        linear_term = settings.linear_weight * fitted

    for_refit = rows  # selection shapes the splits, and then all rows set the leaf values
    if settings.selection != "none":
        rows, removed = clean(rows, shares, config.is_category, layout.separations, settings)
        account |= {"selection": settings.selection, **removed}
    if settings.oversampling == "smote":  # weights make up for what it does not add
        n_majority, n_minority = rows.by_class(rows.counts)
        n_new = min(max(round(n_majority - n_minority), 0), len(rows))
        for_refit = rows = _with_smote_rows(rows, n_new, config, rng)
        account["added_by_oversampling"] = n_new

    stages = _balanced_booster(rows, layout, settings).grow(rng)
    trees, margins = stop_early(stages, held_out, held_out_bins, settings)
    del stages, rows  # each may hold a copy of the bins, and the refit makes more
    linear_trees = as_trees(linear_term, settings.max_depth)
    validated = Ensemble.join([trees, linear_trees])
    tally = Tally.empty()
    if len(held_out):
        tally = tally_of(held_out, given.n_events, margins + linear_trees.margins(held_out_bins))
    if len(held_out) and not scheme.has_late_rows:  # now that the fold is scored, it can teach too
        with_fold = Rows.stack([for_refit, held_out]).majority_first()
        trees = _balanced_booster(with_fold, layout, settings).refit(trees)
    own_sample = sample if config.learned.n_features else None
    return TaskResult(trees, linear_term, validated, tally, account, tables, own_sample)


def _retrain(
    first: TaskResult, rows: Rows, config: TaskConfig, rng: np.random.Generator
) -> TaskResult:
    """Train anew with the latest rows too, for as many rounds. The first figures stand."""
    settings = config.settings
    if len(first.trees):
        settings = replace(settings, n_rounds=len(first.trees), stops_early=False)
    all_train = TaskRows(rows, held_out=rows.take(slice(0)), n_events=np.empty(0), retrain=None)
    second = _train(all_train, replace(config, settings=settings), rng)
    account = second.account | {"held_out_rows": first.account["held_out_rows"]}
    return replace(second, validated=first.validated, held_out=first.held_out, account=account)


def _opening_account(rows: TaskRows) -> Account:
    n_majority, n_minority = rows.train.by_class(rows.train.counts)
    return {
        "majority_rows": round(n_majority),
        "minority_rows": round(n_minority),
        "held_out_rows": round(rows.held_out.counts.sum()),
        "selection": "none",
        "removed_by_cnn": 0,
        "removed_by_tomek": 0,
        "added_by_oversampling": 0,
    }


def _first_of_each_class(rows: Rows, n_rows: int) -> Rows:
    """Rows come in the order of their hashes, so these are a random sample."""
    return rows.take(np.concatenate([own[:n_rows] for own in rows_by_class(rows.keys)]))


def _lay_out_bins(sample: Rows, config: TaskConfig) -> tuple[Array, BinLayout]:
    """The bins' shares, and their layout. It depends on labels, so it comes from the task's own rows."""
    bins = transposed(sample.bins)
    orders = order_bins(bins, config.is_category, config.is_ordered_bin.sum(axis=1))
    shares = bin_shares(bins, sample.is_minority, sample.represented)
    # A bin that these rows happen to lack still belongs between its neighbours.
    filled = shares + _TINY_SHARE * config.is_ordered_bin
    return shares, BinLayout.of(filled, config.is_category, orders).constrained(config.directions)


def _balanced_booster(rows: Rows, layout: BinLayout, settings: Settings) -> Booster:
    majority_weight, minority_weight = rows.by_class(rows.weights)
    minority_factor = 1.0 if settings.oversampling == "none" else majority_weight / minority_weight
    return Booster(rows, minority_factor, layout, settings)


def _with_smote_rows(rows: Rows, n_new: int, config: TaskConfig, rng: np.random.Generator) -> Rows:
    """A new row's categories and derived features are those of its nearer parent."""
    dequantiser = config.dequantiser
    values = partial(dequantiser.values, rows.bins, rows.keys)
    cloud = Cloud(dequantiser.metric, rows.keys, rows.counts, values)
    block_rows = config.settings.block_rows and tuning.SMOTE_BLOCK_ROWS
    parents = Parents.find(cloud, np.flatnonzero(rows.is_minority), block_rows)
    n_chunks = 1 + n_new * rows.bins.shape[1] // _SMOTE_CHUNK_VALUES
    parts = [rows]
    for serials in np.array_split(np.arange(n_new), n_chunks):
        recipe = parents.recipe(serials, n_new, rng)
        between = rows.bins[recipe.nearer]
        between[:, : len(dequantiser.ranges)] = dequantiser.bins_of_numbers(
            recipe.between(cloud.values)
        )
        is_missing = (rows.bins[recipe.bases] == MISSING) | (rows.bins[recipe.partners] == MISSING)
        bins = np.where(is_missing | config.is_category, rows.bins[recipe.nearer], between)
        weights = rows.weights[recipe.bases] / rows.counts[recipe.bases]
        parts.append(Rows.of(bins, np.full(len(serials), CLASS_BIT), weights))
    return Rows.stack(parts)
