from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
from oss_spark.core.features.binning import SearchTable, find_edges, transposed
from oss_spark.core.jit import frozen
from oss_spark.core.table.hashing import find_distinct
from oss_spark.core.training.boosting import Booster
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import settle
from oss_spark.core.trees.coarse_bins import BinLayout, TrainingData, bin_shares
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.growing import Candidates, grow_tree
from oss_spark.core.trees.sampling import RowSample
from oss_spark.options import TrainOptions


def random_trees(rng, n_trees, depth, n_features):
    trees = Ensemble.blank(n_trees, depth)
    trees.features[:] = rng.integers(n_features, size=trees.features.shape)
    cuts = np.arange(256) > rng.integers(256, size=(n_trees, depth, 1))
    subsets = rng.random(trees.sides.shape) < 0.5
    trees.sides[:] = np.where(rng.random((n_trees, depth, 1)) < 0.5, cuts, subsets)
    few_runs = (rng.random((n_trees, depth, 32)) < rng.random((n_trees, depth, 1))).repeat(
        8, axis=2
    )
    trees.sides[::3] = few_runs[::3]
    trees.sides[..., 0] = rng.integers(2, size=(n_trees, depth))
    trees.sides[1:3, 0] = np.arange(n_trees)[1:3, None] % 2  # all right, and all left
    trees.leaf_values[:] = rng.normal(size=trees.leaf_values.shape)
    return trees


@pytest.mark.parametrize(("n_rows", "depth"), [(1, 1), (33, 8), (8300, 2)])
def test_scores_equal_a_walk_down_each_tree(n_rows, depth):
    rng = np.random.default_rng(n_rows)
    trees, bins = (
        random_trees(rng, 7, depth, 5),
        rng.integers(256, size=(n_rows, 5), dtype=np.uint8),
    )
    expected = reference.margins(trees, bins)
    assert trees.margins(transposed(bins)) == pytest.approx(expected, abs=1e-5)
    assert trees.margin(bins[0]) == trees.margins(transposed(bins))[0]


def test_the_merge_is_one_sum_of_all_trees():
    rng = np.random.default_rng(0)
    by_task = [random_trees(rng, n_trees, 3, 4) for n_trees in (1, 5, 2)]
    bins = rng.integers(256, size=(50, 4), dtype=np.uint8)
    expected = sum(reference.margins(trees, bins) for trees in by_task) / 3
    assert Ensemble.join(by_task, 1 / 3).margins(transposed(bins)) == pytest.approx(
        expected, abs=1e-5
    )


def layout_of(bins, is_category):
    classes = np.arange(len(bins)) % 2 == 0
    return BinLayout.of(bin_shares(transposed(bins), classes, np.ones(len(bins))), is_category)


@pytest.mark.parametrize("n_features", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize("has_categories", [False, True])
def test_each_depth_takes_the_best_split(n_features, has_categories):
    rng, is_category = np.random.default_rng(n_features), np.full(n_features, has_categories)
    # Categories are ordered once for a tree, which is exact only at its root.
    depth = 1 if has_categories else 5
    bins = (rng.random((300, n_features)) * rng.integers(2, 8, n_features)).astype(np.uint8)
    gradients, hessians = np.float32([rng.normal(size=300), rng.random(300) + 0.5])
    tree, rows = Ensemble.blank(1, depth), np.arange(300, dtype=np.uint32)
    features, sides = splits = tree.splits_of(0)
    # Infinite counts leave no gain to chance.
    data = TrainingData(transposed(bins), np.full(300, np.inf), layout_of(bins, is_category))
    candidates = Candidates.all_features(rng.random(n_features))
    grow_tree(data, RowSample(rows, gradients, hessians), candidates, 0.01, splits)
    for n_above in range(depth):
        before, after = (
            reference.leaves(features[:n], sides[:n], bins) for n in (n_above, n_above + 1)
        )
        best = reference.best_split_score(bins, before, gradients, hessians, 0.01, is_category)
        assert reference.tree_score(after, gradients, hessians, 0.01) == pytest.approx(
            best, rel=1e-3
        )


def boosted(bins, y, weights, **changes):
    options, is_category = (
        TrainOptions(n_rounds=12, max_depth=3, learning_rate=0.5),
        np.zeros(bins.shape[1], bool),
    )
    chosen = replace(settle(options, (500, 50), 500, is_category), **changes)
    rows = Rows.of(bins, y.astype(np.uint64), weights)
    copies = weights[y == 0].sum() / weights[y == 1].sum()
    stages = Booster(rows, copies, layout_of(bins, is_category), chosen).grow(
        np.random.default_rng(0)
    )
    return Ensemble.join(list(stages)), chosen


@pytest.mark.parametrize("algorithm", ["discrete", "gentle", "logistic"])
@pytest.mark.parametrize("is_small_table", [False, True])
def test_leaf_values_and_gradients_follow_adaboost(algorithm, is_small_table):
    rng = np.random.default_rng(1)
    y = (np.arange(400) >= 340).astype(int)
    bins = (rng.integers(1, 9, size=(400, 3)) + y[:, None]).astype(np.uint8)
    weights = rng.integers(1, 4, 400).astype(float)
    weights /= weights[y == 1].mean()
    trees, chosen = boosted(bins, y, weights, algorithm=algorithm, is_small_table=is_small_table)
    expected = reference.leaf_values(
        trees, bins, y, weights, algorithm, 0.5, chosen.l2, is_small_table
    )
    assert len(trees) == 12
    assert trees.leaf_values == pytest.approx(expected, abs=2e-4)


def test_discrete_boosting_stops_at_no_error_and_at_chance():
    xor = np.array([[1, 1], [2, 2], [1, 2], [2, 1]], np.uint8).repeat(10, axis=0)
    y = np.repeat([0, 1], 20)
    stumps, _ = boosted(xor, y, np.ones(40), algorithm="discrete", max_depth=1, sample_rows=None)
    perfect, _ = boosted(
        np.column_stack([xor, y + 1]).astype(np.uint8), y, np.ones(40), algorithm="discrete"
    )
    assert (len(stumps), len(perfect)) == (0, 1)
    assert np.isfinite(perfect.leaf_values).all()


@settings(max_examples=300)
@given(st.lists(st.floats(), max_size=20), st.floats(-1e12, 1e12), st.integers(-320, 300))
def test_bins_equal_a_plain_search(odd, centre, exponent):
    spread = np.random.default_rng(0).lognormal(size=2000).round(2) * 10.0**exponent
    values = np.array([*odd, *(centre + spread), np.inf, -np.inf, np.nan, 0.0, -0.0])
    edges = find_edges(np.sort(values[:1000]), np.sort(values[1000:]))
    values = np.concatenate([values, edges, np.nextafter(edges, 0)])
    bins = np.empty((1, len(values)), np.uint8)
    SearchTable.of([edges]).bin(frozen(values[:, None], np.float64), slice(None), bins)
    assert (
        bins[0].tolist()
        == np.where(np.isnan(values), 0, edges.searchsorted(values, "right") + 1).tolist()
    )


@pytest.mark.parametrize("n_rows", [0, 1, 1000])
def test_distinct_keys_equal_numpys(n_rows):
    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(2**64, size=300, dtype=np.uint64), n_rows)
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    assert [part.tolist() for part in find_distinct(keys)] == [first.tolist(), places.tolist()]


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (300, 7), (7, 300), (129, 129)])
def test_a_transpose_equals_numpys(shape):
    bins = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(transposed(bins), bins.T)
