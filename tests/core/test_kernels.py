"""The kernels outside the trees, each against a slow and obvious twin. Inputs span several tiles."""

import struct

import numpy as np
import pyarrow as pa
import pytest

from oss_spark.core.features import category_order
from oss_spark.core.features.binning import MAX_EDGES, SearchTable, find_edges
from oss_spark.core.jit import frozen
from oss_spark.core.neighbours import distance, search
from oss_spark.core.neighbours.blocks import Cuts, order_by_block
from oss_spark.core.neighbours.smote import Recipe
from oss_spark.core.scoring.calibration import RidgeLogistic
from oss_spark.core.table import hashing
from oss_spark.core.table.columns import Column, Entries, starts_and_bytes
from oss_spark.core.training import dequantising

WORD, ODD = 2**64 - 1, 0x9E3779B97F4A7C15


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def split_mix(word):
    word = word + ODD & WORD
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & WORD
    return word ^ word >> 31


def hash_step(state, word):
    state = (state ^ word ^ word >> 32) * ODD & WORD
    return state ^ state >> 29


def row_hash(values, first, state):
    for feature, value in enumerate(values, first + 1):
        if value != 0:
            (word,) = struct.unpack("Q", struct.pack("d", value if value == value else np.nan))
            state = hash_step(state + feature * ODD & WORD, word)
    return state


def sparse_and_dense(rng):
    dense = rng.choice([0, 0, 0, -0.0, np.nan, -np.nan, np.inf, *rng.normal(size=9)], (600, 5))
    rows, positions = np.nonzero(dense)
    starts, values = rows.searchsorted(np.arange(601)), dense[rows, positions]
    entries = Entries(frozen(starts, np.int64), frozen(positions, np.int32), frozen(values, float))
    return entries, frozen(dense, float)


def test_scrambling_is_splitmix64(rng):
    words = np.append(np.uint64(0), rng.integers(2**64, size=99, dtype=np.uint64))
    assert hashing.scramble(words).tolist() == [split_mix(word) for word in words.tolist()]
    assert split_mix(0) == 0xE220A8397B1DCDAF


def test_dense_and_sparse_rows_hash_as_one_value_at_a_time(rng):
    entries, dense = sparse_and_dense(rng)
    of_dense, of_sparse = np.full((2, len(dense)), 7, np.uint64)
    hashing._absorb(dense, 3, of_dense)
    hashing._absorb_entries(*entries, 3, of_sparse)
    assert of_dense.tolist() == of_sparse.tolist() == [row_hash(row, 3, 7) for row in dense]


def test_texts_hash_as_one_byte_at_a_time():
    texts, expected = ["", "a", "café", "ab" * 50], []
    for text in texts:
        state = ODD
        for byte in text.encode():
            state = hash_step(state, byte)
        expected.append(state)
    assert (
        hashing._hash_bytes(*starts_and_bytes(pa.array(texts, pa.large_string()))).tolist()
        == expected
    )


@pytest.mark.parametrize("n_values", [1, 40, MAX_EDGES, 3000])
def test_edges_part_the_values_into_equal_shares_of_both_classes(rng, n_values):
    values = np.sort(rng.normal(size=n_values))
    majority = np.sort([*values, *rng.choice(values, 999), *[values[0]] * 500, np.nan])
    minority = np.sort(rng.choice(values[n_values // 2 :], 200))
    shares = [np.mean(majority == value) + np.mean(minority == value) for value in values]
    shares = np.minimum(shares, 4 / MAX_EDGES)
    wanted = ((shares.cumsum() - shares / 2) / shares.sum() * MAX_EDGES).astype(int)
    wanted = np.arange(n_values) if n_values <= MAX_EDGES else wanted
    found = find_edges(majority, minority).searchsorted(values, "right")
    assert found.tolist() == np.unique(wanted, return_inverse=True)[1].tolist()


def test_sparse_and_dense_values_get_the_bins_of_a_plain_search(rng):
    entries, dense = sparse_and_dense(rng)
    edges = [np.sort(rng.normal(size=size)) for size in (9, 0, 1, 30, 200, MAX_EDGES)]
    expected = [
        own.searchsorted(column, "right") + 1
        for own, column in zip(edges[1:], dense.T, strict=True)
    ]
    for values in (entries, dense):
        bins = np.full(dense.T.shape, 99, np.uint8)
        SearchTable.of(edges).bin(values, slice(1, None), bins)
        assert np.array_equal(bins, np.where(np.isnan(dense.T), 0, expected))


def test_sums_by_category_equal_masked_sums(rng):
    bins, scores = rng.integers(20, size=300, dtype=np.uint8), rng.random((300, 4), np.float32)
    expected = [scores[bins == bin_].sum(axis=0, dtype=float) for bin_ in range(256)]
    assert category_order._sum_by_category(bins, scores) == pytest.approx(np.array(expected))


def test_bin_ranges_and_dequantised_values_follow_their_definitions(rng):
    values = rng.lognormal(size=(200, 3))
    bins = values.clip(max=9).astype(np.uint8)
    ranges = dequantising._measure_bins(bins.T.copy(), values)
    keys, multipliers = (rng.integers(2**64, size=n, dtype=np.uint64) for n in (200, 3))
    rows = rng.permutation(200)[:50]
    found = dequantising._dequantise(bins, keys, rows, ranges, multipliers)
    for i, feature in np.ndindex(found.shape):
        in_bin = values[bins[:, feature] == bins[rows[i], feature], feature]
        half_width = min(in_bin.mean() - in_bin.min(), in_bin.max() - in_bin.mean())
        word = (int(keys[rows[i]]) % 2**46 | 1) * int(multipliers[feature]) & WORD
        jitter = word / 2**63 - 2 * (word >= 2**63)
        assert found[i, feature] == pytest.approx(in_bin.mean() + jitter * half_width)


def test_summaries_are_those_of_the_finite_values_repeated_by_weight(rng):
    values = rng.choice([np.nan, np.inf, -np.inf, *rng.normal(size=40)], (4, 300))
    values[0] = np.nan
    weights = rng.integers(1, 5, 300)
    found = np.transpose(distance._summarise(values, weights.astype(float)))
    assert not found[0].any()
    for own, summary in zip(values[1:], found[1:], strict=True):
        own = np.sort(own.repeat(weights * np.isfinite(own)))
        assert summary == pytest.approx([own[(len(own) - 1) // 2], own[0], own[-1], own.std()])


def metric_of(rng, is_category):
    n = len(is_category)
    columns = [
        Column(str(i), "text" if is_text else "number") for i, is_text in enumerate(is_category)
    ]
    medians, scales = rng.normal(size=n), rng.random(n) + 0.5
    return distance.Metric(
        columns, np.array(is_category), medians, medians - 9, medians + 9, 1 / scales, scales
    )


def test_values_that_are_not_finite_are_filled(rng):
    metric = metric_of(rng, [False, True, False])
    values = rng.choice([np.nan, np.inf, -np.inf, 1.0, 2.0], (50, 3))
    expected = np.select(
        [np.isnan(values), values == np.inf, values == -np.inf],
        [np.where(metric.is_category, -1, metric.medians), metric.highs, metric.lows],
        values,
    )
    assert np.array_equal(metric.values(values), expected)


@pytest.fixture
def clouds(rng):
    """Queries and points in three blocks, with many ties, and their distances by brute force."""
    metric = metric_of(rng, [False, False, True])

    def points(sizes, first_key):
        values = rng.integers(14, size=(sum(sizes), 3)).astype(float)
        keys = np.arange(len(values), dtype=np.uint64) + np.uint64(first_key)
        return search.Points.of(
            metric, values, keys, np.ones(len(keys)), np.repeat([0, 1, 2], sizes)
        )

    queries, others = points([300, 5, 9], 0), points([1200, 0, 30], 1000)
    return queries, others, squared_distances(queries, others)


def squared_distances(a, b):
    gaps = (a.values[:, None] - b.values) * a.metric.scales
    total = np.where(a.metric.is_category, gaps != 0, gaps * gaps).sum(axis=2)
    return np.where(a.blocks[:, None] == b.blocks, total, np.inf)


@pytest.mark.parametrize("k", [1, 5])
def test_nearest_points_equal_brute_force(clouds, k):
    queries, points, d = clouds
    expected = np.argwhere((d <= np.sort(d)[:, k - 1, None]) & np.isfinite(d))
    pairs = search.nearest(queries, points, k)
    assert sorted(np.column_stack([pairs.queries, pairs.points]).tolist()) == expected.tolist()
    assert np.array_equal(pairs.distances, d[pairs.queries, pairs.points])


def test_radii_and_paired_distances_equal_brute_force(clouds, rng):
    queries, points, d = clouds
    radii, partners = (
        rng.choice(np.unique(d)[:4], len(queries)),
        rng.integers(1200, size=len(queries)),
    )
    assert np.array_equal(search.any_within(queries, points, radii), d.min(axis=1) <= radii)
    assert np.array_equal(
        search.distances_to(queries, points, partners)[:300], d[range(300), partners[:300]]
    )


def test_embedded_points_bound_the_true_distances_from_below(clouds):
    queries, points, d = clouds
    a, b = queries.embedded.astype(float), points.embedded.astype(float)
    assert (a[:, -1:] + b[:, -1] - 2 * a[:, :-1] @ b[:, :-1].T <= d).all()


def test_harts_walk_equals_a_plain_loop(clouds, rng):
    points, kept = clouds[0], []
    d, radii = squared_distances(points, points), rng.random(len(points)) * 9
    for row in range(len(points)):
        if not (d[row, kept] <= radii[row]).any():
            kept.append(row)
    assert np.flatnonzero(search.condense_in_order(points, radii)).tolist() == kept


def test_blocks_are_those_of_recursive_even_cuts_along_the_widest_feature(rng):
    metric = metric_of(rng, [False, False, True])
    values = np.column_stack([rng.normal(size=(700, 2)), rng.integers(3, size=700)])

    def blocks_of(rows):
        if len(rows) <= 20 * 1.41:
            return [rows.tolist()]
        firsts = values[rows[:63]]
        gaps = abs(np.diff(firsts, axis=0))
        widest = np.where(metric.is_category, gaps > 0, gaps * metric.scales).sum(axis=0).argmax()
        n_high = (firsts[:, widest] > firsts[:, widest, None]).sum(axis=1)
        is_high = (
            values[rows, widest] > firsts[np.minimum(n_high, len(firsts) - n_high).argmax(), widest]
        )
        return blocks_of(rows[~is_high]) + blocks_of(rows[is_high])

    blocks = Cuts.learn(values, metric, 20).locate(values)
    found = [np.flatnonzero(blocks == block).tolist() for block in np.unique(blocks)]
    assert sorted(found) == sorted(blocks_of(np.arange(700)))
    assert np.array_equal(order_by_block(blocks), blocks.argsort(kind="stable"))


def test_a_smote_row_lies_between_its_parents():
    values = np.array([[0.0, 8.0], [4.0, 0.0]])
    recipe = Recipe(np.array([0, 0]), np.array([1, 1]), np.array([0.25, 0.5]))
    assert recipe.between(values.__getitem__).tolist() == [[1, 6], [2, 4]]
    assert recipe.nearer.tolist() == [0, 1]


def test_logistic_derivatives_equal_finite_differences(rng):
    totals = rng.random(40) + 1
    problem = RidgeLogistic(
        rng.normal(size=(40, 3)), totals * rng.random(40), totals, *rng.random((2, 3))
    )
    point, steps = rng.normal(size=3), 1e-5 * np.eye(3)
    gradient, hessian = problem.derivatives(point)
    for i, step in enumerate(steps):
        ahead, behind = point + step, point - step
        assert gradient[i] == pytest.approx((problem.loss(ahead) - problem.loss(behind)) / 2e-5)
        assert hessian[i] == pytest.approx(
            (problem.derivatives(ahead)[0] - problem.derivatives(behind)[0]) / 2e-5
        )
