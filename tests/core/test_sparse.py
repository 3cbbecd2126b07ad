"""Wide tables that are mostly zeros."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from oss_spark.core.table.columns import Column, numbers, numbers_by_feature
from oss_spark.core.table.tables import Table
from oss_spark.core.training import sparse
from oss_spark.core.training.rows import Rows
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier

TELLING = [7, 300, 599]


@pytest.fixture(autouse=True)
def few_features(monkeypatch):
    """So that a table of 600 columns is wide."""
    monkeypatch.setattr(sparse, "TASK_FEATURES", 64)
    monkeypatch.setattr(sparse, "_COMMONEST_FEATURES", 16)
    monkeypatch.setattr(sparse, "_BLOCK_ROWS", 70)


def wide(n_rows, seed=0):
    """Three rare columns tell by being there, and one that is always there tells by its value."""
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, 600)) < 0.015) * rng.lognormal(size=(n_rows, 600))
    X[:, 100] = rng.normal(size=n_rows)
    return X, X[:, TELLING].any(axis=1) | (X[:, 100] > 1.7)


@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_entries_give_the_bins_back_in_any_order(n_rows):
    rng = np.random.default_rng(n_rows)
    usual = rng.integers(3, size=300, dtype=np.uint8)
    others = rng.integers(256, size=(n_rows, 300), dtype=np.uint8)
    bins = np.where(rng.random((n_rows, 300)) < 0.005, others, usual)
    rows = Rows.of(bins, rng.integers(2**63, size=n_rows, dtype=np.uint64), np.ones(n_rows))
    sparsity, features = sparse.Sparsity(usual, 0), np.sort(rng.permutation(300)[:200])
    packed = sparsity.packed(rows)
    assert packed.bins.size == 0
    found = sparsity.unpacked(Rows.stack([packed, packed]).distinct(), features)
    assert np.array_equal(found.bins, rows.distinct().bins[:, features])


def test_one_feature_of_sparse_vectors_equals_the_dense_column():
    X, column = wide(50)[0], Column("features", "vector", 600)
    X[3, 4] = np.nan
    vectors = Table.of(scipy.sparse.csr_matrix(X)).batch(slice(None)).column(0)[2:]
    found = np.column_stack(list(map(numbers_by_feature(column, vectors), range(600))))
    assert np.array_equal(found, numbers(column, vectors), equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"n_partitions": 12, "n_rounds": 30}])
def test_tasks_find_the_telling_columns_however_the_zeros_are_stored(options):
    (X, y), (fresh, truth) = wide(4000), wide(2000, seed=1)
    fitted = Classifier(**options).fit(scipy.sparse.csr_matrix(X), y)
    found = fitted.predict_proba(fresh)[:, 1]
    assert fitted.summary_["n_partitions"] == options.get("n_partitions", sparse.MIN_TASKS)
    assert average_precision_score(truth, found) > 0.98
    assert set(fitted.feature_importances_.argsort()[-4:]) == {100, *TELLING}
    order = np.random.default_rng(0).permutation(len(y))
    dense = Classifier(n_jobs=1, **options).fit(X[order], y[order])
    assert np.array_equal(dense.predict_proba(fresh)[:, 1], found)


def test_the_choice_of_features_does_not_flatter_the_held_out_figures():
    X, y = wide(4000)
    fitted = Classifier().fit(X, np.random.default_rng(0).permutation(y))
    assert fitted.summary_["held_out"]["roc_auc"] == pytest.approx(0.5, abs=0.05)


def test_rates_and_directions_keep_their_features():
    X, y = wide(8000)
    X[:, 200] = np.random.default_rng(1).integers(1000, size=len(y))
    y = y & (X[:, 200] % 3 == 0) | (X[:, 200] % 23 == 0)
    model = Classifier(decreasing=["features[100]"], n_rounds=40).fit(X[:6000], y[:6000]).model_
    assert [own.parents for own in model.encoding.derived] == [(200,)]
    assert roc_auc_score(y[6000:], found := model.probability(X[6000:])) > 0.85
    X[:, 100] += 1
    assert (model.probability(X[6000:]) <= found).all()


def test_no_dense_column_is_left_out_of_a_table_that_has_many():
    X, _ = wide(3000)
    X[:, :18] = np.random.default_rng(1).normal(size=(3000, 18))
    X[:, 100] = X[:, 100].round()  # the least dense of them
    y = X[:, 100] == 2
    assert Classifier(n_rounds=10).fit(X, y).summary_["n_partitions"] < sparse.MIN_TASKS
