"""Boost one task's rows.

The default is Newton gradient boosting of the logistic loss, on histograms, with oblivious trees,
L2-regularised leaf values, gradient-based row sampling and feature subsampling. In AdaBoost's terms
that is the confidence-rated kind with bounded weights (Collins, Schapire and Singer 2002). `gentle`
takes the same steps on the exponential loss, and `discrete` is Freund and Schapire's AdaBoost.

On a small table, `Settings.caution` blends in three things: splits by least squares, noise in their
gains, and leaves that shrink toward their parents.

Margins start at 0, and the classes are balanced through the starting gradients instead. So a margin
is the log-odds at balanced classes, and calibration restores the true ratio.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import transposed
from oss_spark.core.jit import Array, kernel
from oss_spark.core.table.hashing import minority_of, rows_by_class
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.coarse_bins import (
    MAX_COARSE_BINS_PER_FEATURE,
    N_COARSE_BINS,
    BinLayout,
    TrainingData,
    bin_shares,
)
from oss_spark.core.trees.ensemble import Ensemble, Splits, find_leaves
from oss_spark.core.trees.gradients import (
    ALGORITHMS,
    DISCRETE,
    GradientState,
    Scaling,
    start_gradients,
    update_gradients,
)
from oss_spark.core.trees.growing import Candidates, grow_tree
from oss_spark.core.trees.leaves import (
    LeafRule,
    discrete_choices,
    odds_factors,
    set_leaf_values,
    sum_by_leaf,
)
from oss_spark.core.trees.sampling import FeatureSampler, draw_rows, features_per_tree


class _Draws(NamedTuple):
    """How the trees of one stage sample, with all their randomness."""

    n_rows: float  # about how many each tree draws
    flattening: float  # how far splits are chosen by least squares
    row_offsets: Array  # by tree
    features: Array  # (trees, candidate features)
    bin_offsets: Array  # the same
    noise: Array  # one pool, which each tree reads from its own start


class _Stage(NamedTuple):
    """A few trees, for a kernel to fill in."""

    splits: Splits
    leaf_values: Array
    gains: Array  # (trees, depth)


class Booster:
    """The rows' gradients, as trees are added one after another. It serves one `grow` or one `refit`.

    ``minority_factor`` balances the classes with nothing copied. Under logistic loss it sets the
    starting odds, like LightGBM's boost_from_average, and the trees' margins leave those out. Under
    the exponential loss of the other algorithms it equals random oversampling.
    """

    def __init__(
        self, rows: Rows, minority_factor: float, layout: BinLayout, settings: Settings
    ) -> None:
        algorithm = ALGORITHMS.index(settings.algorithm)
        self._settings = settings
        self._data = TrainingData(transposed(rows.bins), rows.counts, layout)
        self._state, self._scaling = start_gradients(
            rows.unit_weights, rows.end_of_majority(), minority_factor, algorithm
        )

    def grow(self, rng: np.random.Generator) -> Iterator[Ensemble]:
        """Yield a *stage* of a few trees at a time, so that the caller may stop early."""
        settings, n_features = self._settings, len(self._data.bins)
        sampler = FeatureSampler(
            self._data.layout.separations,
            features_per_tree(n_features) if settings.rows_per_tree else n_features,
            settings.caution,
        )
        per_stage = tuning.ROUNDS_PER_STAGE
        for n_done in range(0, settings.n_rounds, per_stage):
            trees = Ensemble.blank(min(per_stage, settings.n_rounds - n_done), settings.max_depth)
            stage = _Stage(trees.splits, trees.leaf_values, np.zeros(trees.features.shape))
            draws = self._draw(n_done, len(trees), sampler, rng)
            n_useful, has_ended, self._scaling = boost_stage(
                self._state, self._scaling, self._data, self._rule(n_done), draws, stage
            )
            yield trees[:n_useful]
            if has_ended:
                return
            sampler.record(trees.features, stage.gains)

    def refit(self, trees: Ensemble) -> Ensemble:
        """The same splits, with the leaf values that these rows give them."""
        values = np.zeros_like(trees.leaf_values)
        for n_done in range(0, len(trees), tuning.ROUNDS_PER_STAGE):
            stage = slice(n_done, n_done + tuning.ROUNDS_PER_STAGE)
            rule, splits = self._rule(n_done), trees[stage].splits
            self._scaling = _refit(
                self._state, self._scaling, self._data.bins, rule, splits, values[stage]
            )
        return replace(trees, leaf_values=values)

    def _rule(self, n_done: int) -> LeafRule:
        settings = self._settings
        rate, directions = settings.rate_after(n_done), self._data.layout.directions
        return LeafRule(self._state.algorithm, rate, settings.l2, settings.caution, directions)

    def _draw(
        self, n_done: int, n_trees: int, sampler: FeatureSampler, rng: np.random.Generator
    ) -> _Draws:
        wanted, caution = self._settings.rows_after(n_done), self._settings.caution
        offsets = rng.random((n_trees, sampler.size + 1))
        noise = np.ones(MAX_COARSE_BINS_PER_FEATURE * (sampler.size + n_trees), np.float32)
        if caution:
            noise += caution * tuning.MAX_SPLIT_NOISE * rng.random(len(noise), np.float32) ** 2
        return _Draws(
            n_rows=float(min(wanted, len(self._data.counts))) if wanted else np.inf,
            flattening=caution,
            row_offsets=offsets[:, -1].copy(),
            features=sampler.draw(n_trees, rng),
            bin_offsets=offsets[:, :-1].copy(),
            noise=noise,
        )


@kernel
def boost_stage(
    state: GradientState,
    scaling: Scaling,
    data: TrainingData,
    rule: LeafRule,
    draws: _Draws,
    stage: _Stage,
) -> tuple[int, bool, Scaling]:
    """Fill in ``stage``. Returns how many trees are of use, and whether boosting has ended.

    It is one kernel, because threads that return to Python for every tree mostly wait for the GIL.
    """
    leaves = np.empty(len(data.counts), np.uint8)
    for tree in range(len(stage.leaf_values)):
        splits = Splits(stage.splits.features[tree], stage.splits.sides[tree])
        values = stage.leaf_values[tree]

        # Choose the splits on a sample of the rows and features.
        stride = max(scaling.total_gradient / draws.n_rows, 1.0)
        drawn, mean_hessian = draw_rows(state, stride, draws.row_offsets[tree], draws.flattening)
        noise = draws.noise[tree * N_COARSE_BINS :]
        candidates = Candidates(draws.features[tree], draws.bin_offsets[tree], noise)
        # In the sample's units. For least squares it is one row.
        l2 = (1 - draws.flattening) * rule.l2 * scaling.scale + draws.flattening * mean_hessian
        gains = grow_tree(data, drawn, candidates, l2, splits)
        for depth in range(len(gains)):
            stage.gains[tree, depth] = gains[depth]

        # Set the leaf values from all rows.
        find_leaves(data.bins, splits, leaves)
        sums = sum_by_leaf(state, scaling.scale, leaves, len(values))
        set_leaf_values(rule, splits, sums, values)
        if rule.algorithm == DISCRETE:
            _, error = discrete_choices(rule, splits, sums)
            if error >= 0.5:  # no better than chance, so the tree is dropped
                return tree, True, scaling
            if error == 0:
                return tree + 1, True, scaling

        factors, scale = odds_factors(state, scaling.scale, sums, values)
        scaling = update_gradients(state, leaves, factors, scale)
    return len(stage.leaf_values), False, scaling


@kernel
def _refit(
    state: GradientState,
    scaling: Scaling,
    bins: Array,
    rule: LeafRule,
    splits: Splits,
    leaf_values: Array,
) -> Scaling:
    """Overwrite ``leaf_values``, by boosting with splits that are given."""
    leaves = np.empty(bins.shape[1], np.uint8)
    for tree in range(len(leaf_values)):
        own, values = Splits(splits.features[tree], splits.sides[tree]), leaf_values[tree]
        find_leaves(bins, own, leaves)
        sums = sum_by_leaf(state, scaling.scale, leaves, len(values))
        set_leaf_values(rule, own, sums, values)
        factors, scale = odds_factors(state, scaling.scale, sums, values)
        scaling = update_gradients(state, leaves, factors, scale)
    return scaling


@dataclass(frozen=True, eq=False)
class Pilot:
    """A model of the profile's sample, less half of its majority. It is trained when first needed."""

    bins: Array  # (features, rows)
    keys: Array
    is_category: Array
    settings: Settings

    @cached_property
    def trees(self) -> Ensemble:
        majority, minority = rows_by_class(self.keys)
        seen = np.append(majority[::2], minority)
        bins = self.bins.take(seen, axis=1)
        return train_pilot(bins, self.keys[seen], self.is_category, self.settings)

    @property
    def unseen_majority(self) -> Array:
        return self.bins.take(rows_by_class(self.keys)[0][1::2], axis=1)

    def residuals(self, n_trees: int | None = None) -> Array:
        """By row of the sample: its label, less its chance by the first trees, or by all."""
        is_minority = minority_of(self.keys)
        odds = (
            np.exp(self.trees[:n_trees].margins(self.bins))
            * is_minority.sum()
            / (~is_minority).sum()
        )
        return is_minority - odds / (1 + odds)


def train_pilot(bins: Array, keys: Array, is_category: Array, settings: Settings) -> Ensemble:
    """A small, quick model of rows of the profile's sample, for decisions that the driver takes.

    ``bins`` is (features, rows), and holds both classes. They are given equal weight.
    """
    weights, is_minority = np.ones(len(keys)), minority_of(keys)
    layout = BinLayout.of(bin_shares(bins, is_minority, weights), is_category)
    rows = Rows.of(transposed(bins), keys, weights).majority_first()
    minority_factor = np.count_nonzero(~is_minority) / np.count_nonzero(is_minority)
    booster = Booster(rows, minority_factor, layout, replace(settings, **tuning.PILOT_SETTINGS))
    return Ensemble.join(list(booster.grow(np.random.default_rng(settings.seed))))
