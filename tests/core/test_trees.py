from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

import reference
from oss_spark.core.features.binning import SearchTable, find_edges, transposed
from oss_spark.core.jit import frozen
from oss_spark.core.table.hashing import find_distinct
from oss_spark.core.training.boosting import Booster
from oss_spark.core.training.diagnostics import feature_importances
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import settle
from oss_spark.core.trees.coarse_bins import BinLayout, TrainingData, bin_shares
from oss_spark.core.trees.ensemble import Ensemble, find_leaves
from oss_spark.core.trees.gradients import ALGORITHMS, start_gradients, update_gradients
from oss_spark.core.trees.growing import Candidates, grow_tree
from oss_spark.core.trees.sampling import DrawnRows, draw_rows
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
    grow_tree(data, DrawnRows(rows, gradients, hessians), candidates, 0.01, splits)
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
    chosen = replace(settle(options, (500, 50), 500, len(is_category)), **changes)
    rows = Rows.of(bins, y.astype(np.uint64), weights)
    copies = weights[y == 0].sum() / weights[y == 1].sum()
    stages = Booster(rows, copies, layout_of(bins, is_category), chosen).grow(
        np.random.default_rng(0)
    )
    return Ensemble.join(list(stages)), chosen


@pytest.mark.parametrize("algorithm", ["discrete", "gentle", "logistic"])
@pytest.mark.parametrize("caution", [0.0, 0.4, 1.0])
def test_leaf_values_and_gradients_follow_adaboost(algorithm, caution):
    rng = np.random.default_rng(1)
    y = (np.arange(400) >= 340).astype(int)
    bins = (rng.integers(1, 9, size=(400, 3)) + y[:, None]).astype(np.uint8)
    weights = rng.integers(1, 4, 400).astype(float)
    weights /= weights[y == 1].mean()
    trees, chosen = boosted(bins, y, weights, algorithm=algorithm, caution=caution)
    expected = reference.leaf_values(trees, bins, y, weights, algorithm, 0.5, chosen.l2, caution)
    assert len(trees) == 12
    assert trees.leaf_values == pytest.approx(expected, abs=2e-4)


def test_discrete_boosting_stops_at_no_error_and_at_chance():
    xor = np.array([[1, 1], [2, 2], [1, 2], [2, 1]], np.uint8).repeat(10, axis=0)
    y = np.repeat([0, 1], 20)
    stumps, _ = boosted(xor, y, np.ones(40), algorithm="discrete", max_depth=1, rows_per_tree=None)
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


def test_many_trees_and_tiles_score_as_one_tree_at_a_time():
    rng = np.random.default_rng(0)
    trees, bins = random_trees(rng, 19, 4, 5), rng.integers(256, size=(5, 20_000), dtype=np.uint8)
    leaves, expected = np.empty(20_000, np.uint8), np.zeros(20_000)
    for tree in range(len(trees)):
        splits = trees.splits_of(tree)
        find_leaves(bins, splits, leaves)
        sides = [side[bins[feature]] for feature, side in zip(*splits, strict=True)]
        assert np.array_equal(leaves, 2 ** np.arange(4) @ sides)
        expected += trees.leaf_values[tree, leaves]
    assert trees.margins(bins) == pytest.approx(expected, abs=1e-4)


def test_bin_shares_equal_masked_sums():
    rng = np.random.default_rng(0)
    bins = rng.integers(8, size=(3, 200), dtype=np.uint8)
    is_minority, counts = rng.random(200) < 0.2, rng.random(200)
    shares = bin_shares(bins, is_minority, counts)
    for label, feature, bin_ in np.ndindex(2, 3, 9):
        of_class = counts * (is_minority == label)
        expected = of_class[bins[feature] == bin_].sum() / of_class.sum()
        assert shares[label, feature, bin_] == pytest.approx(expected)


@pytest.mark.parametrize("n_seen", [1, 32, 33, 256])
def test_coordinates_follow_the_order_and_fit_the_coarse_bins(n_seen):
    rng = np.random.default_rng(n_seen)
    order = np.append(0, 1 + rng.permutation(255)).astype(np.uint8)
    seen, shares = order[:n_seen], np.zeros(256)
    shares[seen] = rng.dirichlet(np.full(n_seen, 0.5))
    roots = np.sqrt(shares[seen])
    middles = (2 * roots.cumsum() - roots) / roots.sum()
    targets = np.where(middles < 1, np.sqrt(middles), 2 - np.sqrt(2 - middles)) * 14.5 * 256
    steps = np.diff(targets).astype(int).clip(max=256)
    steps[: 1 if n_seen > 32 else None] = 256  # missing values stay apart, as do all of a few bins
    by_rank = np.append(0, steps.cumsum())
    expected = np.full(256, by_rank[shares[seen].cumsum().searchsorted(0.5)])
    expected[seen] = by_rank

    layout = BinLayout.of(np.array([[shares]] * 2), np.zeros(1, bool), order[None])
    assert layout.coordinates[0].tolist() == expected.tolist()
    assert expected.max() + 255 < 32 * 256


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_gradients_follow_their_formulas(algorithm):
    rng = np.random.default_rng(0)
    weights, y = rng.random(7000) + 0.5, (np.arange(7000) >= 4500).astype(int)
    state, scaling = start_gradients(weights, 4500, 1.0, ALGORITHMS.index(algorithm))
    leaves, factors = rng.integers(4, size=7000, dtype=np.uint8), rng.random((2, 4), np.float32)
    scaling = update_gradients(state, leaves, factors, scaling.scale)
    odds = factors[y, leaves].astype(float)
    damping = 1 / (1 + odds) if algorithm == "logistic" else 1
    gradients, hessians = np.divmod(state.packed, 2**32)
    assert gradients == pytest.approx(weights * odds * damping * scaling.scale, abs=0.6)
    assert hessians == pytest.approx(weights * odds * damping**2 * scaling.scale, abs=0.6)
    assert scaling.total_gradient == gradients.sum()


@pytest.mark.parametrize("flattening", [0.0, 0.3, 1.0])
def test_sampled_rows_are_those_at_each_stride_and_stand_for_the_rest(flattening):
    weights = np.random.default_rng(0).lognormal(sigma=2, size=5000)
    state, _ = start_gradients(weights, 4000, 3.0, ALGORITHMS.index("logistic"))
    sizes, hessians = np.divmod(state.packed, 2**32)
    stride = 2.0**21
    sample, _ = njit(lambda state: draw_rows(state, stride, 0.25, flattening))(state)
    running = 0.25 + np.minimum(sizes / stride, 1).cumsum()
    rows = np.flatnonzero(np.diff(running.astype(int), prepend=0))
    factors = np.maximum(stride / sizes[rows], 1)
    assert sample.rows.tolist() == rows.tolist()
    assert sample.gradients == pytest.approx(np.where(rows < 4000, -1, 1) * sizes[rows] * factors)
    own, flat = hessians[rows] * factors, weights[rows] * factors
    flat *= own.sum() / flat.sum()
    assert sample.hessians == pytest.approx(own + flattening * (flat - own), rel=1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_refit_gives_the_same_splits_the_values_of_other_rows(algorithm):
    rng = np.random.default_rng(2)
    y = (np.arange(400) >= 340).astype(int)
    first, second = (rng.integers(1, 9, size=(2, 400, 3)) + y[:, None]).astype(np.uint8)
    trees, chosen = boosted(first, y, np.ones(400), algorithm=algorithm)
    rows = Rows.of(second, y.astype(np.uint64), np.ones(400))
    refitted = Booster(rows, 340 / 60, layout_of(second, np.zeros(3, bool)), chosen).refit(trees)
    expected = reference.leaf_values(
        trees, second, y, np.ones(400), algorithm, 0.5, chosen.l2, True
    )
    assert np.array_equal(refitted.sides, trees.sides)
    assert refitted.leaf_values == pytest.approx(expected, abs=2e-4)


def test_the_booster_refuses_rows_whose_majority_is_not_first():
    bins, y = np.ones((4, 1), np.uint8), np.array([0, 1, 0, 0])
    with pytest.raises(AssertionError, match="must come first"):
        boosted(bins, y, np.ones(4))


def test_importances_equal_the_moves_from_each_splits_mean():
    rng = np.random.default_rng(0)
    trees, bins = random_trees(rng, 6, 3, 4), rng.integers(256, size=(60, 4), dtype=np.uint8)
    moves = np.zeros((4, 60))
    for features, sides, values in zip(trees.features, trees.sides, trees.leaf_values, strict=True):
        leaves = reference.leaves(features, sides, bins)
        for depth, feature in enumerate(features):
            bit = 1 << depth
            right = np.mean(leaves & bit > 0)
            mean = right * values[leaves | bit] + (1 - right) * values[leaves & ~bit]
            moves[feature] += values[leaves] - mean
    found = feature_importances(trees, [transposed(bins[:40]), transposed(bins[40:])])
    assert found == pytest.approx(abs(moves).sum(axis=1) / abs(moves).sum(), abs=1e-6)
