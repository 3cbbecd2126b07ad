"""Slow twins of the kernels behind rates and prose."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oss_spark.core import tuning
from oss_spark.core.features import words
from oss_spark.core.training import choosing, rates, word_weights
from oss_spark.core.training.inner_folds import InnerFolds
from oss_spark.core.training.plan import Scheme
from oss_spark.core.training.rows import Rows

SCHEMES = {
    "folds": Scheme(False, False, False),
    "groups": Scheme(True, False, False),
    "time": Scheme(False, True, False),
}


def dealt(way, n_rows=300):
    rng = np.random.default_rng(0)
    keys = rng.integers(2**64, size=n_rows, dtype=np.uint64)
    rows = Rows.of(np.zeros((n_rows, 1), np.uint8), keys, rng.random(n_rows) + 0.5)
    rows.clusters = rng.integers(50, size=n_rows, dtype=np.uint16)
    rows.eras = rng.integers(tuning.N_INNER_FOLDS, size=n_rows, dtype=np.uint8)
    return rows, InnerFolds.deal(rows, n_rows - 50, SCHEMES[way])


@pytest.mark.parametrize("way", SCHEMES)
def test_a_row_is_never_served_by_its_own_kind_or_by_held_out_rows(way):
    rows, inner = dealt(way)
    serves = inner.sees[inner.folds][
        :, inner.folds
    ]  # [a, b]: whether a's label reaches b's feature
    assert not serves.diagonal().any()
    assert not serves[250:].any()
    assert serves[:250, 250:].all()
    assert inner.sees[-1, -1] == (way != "time")
    training = serves[:250, :250]
    if way == "groups":
        assert not training[rows.clusters[:250, None] == rows.clusters[:250]].any()
    if way == "time":
        assert np.array_equal(training, rows.eras[:250, None] < rows.eras[:250])


@pytest.mark.parametrize("way", SCHEMES)
def test_sums_by_category_equal_masked_sums(way):
    _, inner = dealt(way)
    places = np.random.default_rng(1).integers(20, size=300)
    by_row, by_category = rates._sum_by_category(places, 20, inner)
    for label in (0, 1):
        weights = inner.weights * (inner.is_minority == label)
        seen = inner.sees[inner.folds]
        expected = [
            weights[(places == p) & seen[:, f]].sum()
            for p, f in zip(places, inner.folds, strict=True)
        ]
        assert by_row[label] == pytest.approx(expected, rel=1e-5)
        assert by_category[label] == pytest.approx(
            np.bincount(places, weights * seen[:, -1]), rel=1e-5
        )


def test_products_equal_a_loop_over_pairs():
    rng = np.random.default_rng(0)
    places, residuals, folds = rng.integers(9, size=80), rng.normal(size=80), np.arange(80) // 20
    is_pair = (places[:, None] == places) & (folds[:, None] < folds)
    products = np.outer(residuals, residuals)[is_pair]
    found = choosing._products(places, 9, residuals, np.arange(0, 81, 20))
    assert found == pytest.approx((products.sum(), (products**2).sum()))


def plain_tokens(text):
    found = [word.encode() for word in re.findall(r"[a-z0-9'\x80-\U0010ffff]+", text.lower())]
    runs = [("run", word[i : i + 4]) for word in found for i in range(len(word) - 3)]
    return [*found, *pairwise(found), *runs]


@given(st.lists(st.none() | st.text("abAB1'é ,\n", max_size=14), min_size=1, max_size=3))
def test_tokens_are_words_pairs_and_runs(texts):
    starts, hashes = words.tokenise(pa.array(["skipped", *texts], pa.large_string())[1:])
    expected = [plain_tokens(text or "") for text in texts]
    assert np.diff(starts).tolist() == list(map(len, expected))
    by_token = Counter(token for own in expected for token in own)
    assert sorted(Counter(hashes.tolist()).values()) == sorted(by_token.values())


def test_word_weights_equal_plain_adagrad():
    _, inner = dealt("folds", 90)
    rng = np.random.default_rng(0)
    tokens = words.Tokens(np.arange(0, 361, 4), rng.integers(30, size=360, dtype=np.uint32))
    by_row = tokens.hashes.reshape(90, 4)
    scores, last = word_weights._fit(tokens, inner, np.arange(90), -1.0)
    for fit in range(inner.sees.shape[1]):
        weights, sums, squares = np.zeros((3, 30))
        for row in np.flatnonzero(inner.sees[inner.folds, fit]):
            error = inner.is_minority[row] - 1 / (1 + np.exp(1 - weights[by_row[row]].sum() / 2))
            gradient = error * inner.weights[row] / 2
            for token in by_row[row]:
                sums[token] += gradient
                squares[token] += gradient**2
            shrunk = np.sign(sums) * np.maximum(abs(sums) - tuning.WORDS_L1, 0)
            weights = tuning.WORDS_STEP * shrunk / np.sqrt(squares + tuning.WORDS_DAMPING)
        own = inner.folds == fit
        assert scores[own] == pytest.approx(weights[by_row[own]].sum(axis=1) / 2, abs=1e-4)
    assert last[:30] == pytest.approx(weights, abs=1e-4)
    units = word_weights.merge_words((0,), [last]).weights
    assert words._score(tokens, units) == pytest.approx(weights[by_row].sum(axis=1) / 2, abs=2e-3)
