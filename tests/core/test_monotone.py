"""Columns whose effect must go one way."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import average_precision_score

import reference
from applicants import applicants
from oss_spark import InputError, ml
from oss_spark.core.trees.coarse_bins import BinLayout
from oss_spark.core.trees.ensemble import Splits
from oss_spark.core.trees.ordering import put_in_order
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import blobs, card_log, claims
from test_onnx import run

ROWS = applicants(3000)
X, Y = ROWS.drop(columns="default"), ROWS["default"]
LISTS = {"increasing": ["utilisation", "late_payments"], "decreasing": ["income", "age"]}


def sweep(model, rows, name):
    """Each row, once with a value from each of the column's bins, in order."""
    edges = next(model.encoding.edges[s.start] for c, s in model.encoding.spans if c.name == name)
    values = [-np.inf, *edges, np.inf]
    swept = rows.iloc[np.arange(len(rows)).repeat(len(values))]
    return swept.assign(**{name: values * len(rows)})


def steps(model, rows, name):
    return np.diff(model.probability(sweep(model, rows, name)).reshape(len(rows), -1))


def shuffled(rows, n_rows, seed):
    """Columns are drawn apart, so that rows also reach leaves that training left empty."""
    rng = np.random.default_rng(seed)
    drawn = {name: rows[name].array.take(rng.integers(len(rows), size=n_rows)) for name in rows}
    return pd.DataFrame(drawn)


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate([
            {},  # a small table, so with the linear term and the refit
            {"algorithm": "gentle", "max_depth": 8},
            {"algorithm": "discrete"},
            {"preset": "paper"},
            {"preset": "paper", "algorithm": "logistic"},
            {"max_depth": 1},
            {"oversampling": "smote"},
            {"n_partitions": 12, "n_rounds": 20},  # distilled
            {"positive": [0]},
            {"positive": [0], "n_partitions": 12, "n_rounds": 20, "algorithm": "discrete"},
        ])
    ),
)  # fmt: skip
def test_no_step_over_any_bin_goes_the_wrong_way(seed, options):
    rows = applicants(3000, seed)
    up, down = list(LISTS.values())[:: -1 if "positive" in options else 1]
    fitted = Classifier(increasing=up, decreasing=down, seed=seed, **options)
    model = fitted.fit(rows, rows["default"]).model_
    tried = shuffled(X, 100, seed)
    for name in up + down:
        found = steps(model, tried, name) * (1 if name in up else -1)
        assert found.min() >= 0
        assert found.max() > 0 or name == "age"  # which has no effect


def test_without_them_some_do_and_the_settings_name_neither():
    free = Classifier(increasing=[]).fit(X, Y)
    assert steps(free.model_, X[:50], "income").max() > 0
    assert steps(free.model_, X[:50], "utilisation").min() < 0
    assert not LISTS.keys() & free.summary_["settings"].keys()
    settings = Classifier(decreasing="income", n_rounds=1).fit(X, Y).summary_["settings"]
    assert (settings["decreasing"], "increasing" in settings) == (["income"], False)


def test_the_export_keeps_the_order():
    numbers = X.drop(columns="region").astype(float)
    model = Classifier(**LISTS).fit(numbers, Y).model_
    for name, sign in [("income", -1), ("utilisation", 1)]:
        swept = sweep(model, shuffled(numbers, 32, 0), name)
        chances, _ = run(model, {own: swept[own].to_numpy() for own in swept})
        assert (sign * np.diff(chances.reshape(32, -1))).min() >= 0
        assert chances == pytest.approx(model.probability(swept), abs=1e-9)


@pytest.mark.parametrize("algorithm", ["logistic", "discrete"])
def test_a_column_that_goes_against_its_direction_leaves_room_for_the_others(algorithm):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["strong", "weak"])
    y = 3 * rows["strong"] + 2 * rows["weak"] + rng.normal(size=6000) > 5
    fitted = Classifier(decreasing=["strong"], max_depth=1, algorithm=algorithm).fit(rows, y)
    found = average_precision_score(y, fitted.predict_proba(rows)[:, 1])
    assert found > 0.9 * average_precision_score(y, rows["weak"])


def test_missing_values_are_outside_the_order():
    rng = np.random.default_rng(0)
    x = rng.random(6000)
    is_missing = rng.random(6000) < 0.2
    y = rng.random(6000) < np.where(is_missing, 0.7, 0.2 * x)
    rows = pd.DataFrame({"x": np.where(is_missing, np.nan, x)})
    model = Classifier(increasing=["x"]).fit(rows, y).model_
    found = model.probability(pd.DataFrame({"x": [0.1, 0.9, np.nan]}))
    assert found == pytest.approx([0.02, 0.18, 0.7], abs=0.06)


def test_such_a_column_gets_no_rates_and_is_no_row_id():
    rows = claims(12_000).drop(columns="note").assign(serial=np.arange(12_000))

    def rated(model):
        parents = [parent for own in model.encoding.derived for parent in own.parents]
        return {model.encoding.slots[parent].column.name for parent in parents}

    free = Classifier(n_rounds=20).fit(rows, rows["fraud"]).model_
    assert ("shop" in rated(free), "serial" in free.column_names) == (True, False)
    model = Classifier(increasing=["shop", "serial"], n_rounds=20).fit(rows, rows["fraud"]).model_
    assert ("shop" in rated(model), "serial" in model.column_names) == (False, True)
    assert steps(model, rows[:50], "shop").min() >= 0


def test_such_a_column_is_no_amount_of_history():
    log = card_log(3000)
    options = {"entity": ["card"], "exclude": ["terminal"], "n_rounds": 10}
    assert Classifier(**options).fit(log, log["fraud"]).summary_["history"]["amounts"] == ["amount"]
    fitted = Classifier(increasing=["amount"], **options).fit(log, log["fraud"])
    assert fitted.summary_["history"]["amounts"] == []


def test_a_column_of_an_array_is_named_by_its_place():
    matrix, y = blobs(1000, 3)
    model = Classifier(increasing=["features[1]"]).fit(matrix, y).model_
    swept = matrix[:20].repeat(200, axis=0)
    swept[:, 1] = np.tile(np.linspace(-4, 4, 200), 20)
    found = np.diff(model.probability(swept).reshape(20, 200))
    assert found.min() == 0 < found.max()
    for name in ("x1", "features", "features[3]"):
        with pytest.raises(InputError, match=r"by its place, as in 'features\[0\]'"):
            Classifier(increasing=[name]).fit(matrix, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": ["card"]}, "'card' is a text column"),
        ({"decreasing": ["at"]}, "'at' is a time column"),
        ({"increasing": ["amount"], "decreasing": ["amount"]}, "both increasing and decreasing"),
        ({"increasing": ["amont"]}, "not among the features; did you mean 'amount'"),
        ({"increasing": ["amount"], "exclude": ["amount"]}, "not among the features"),
        ({"increasing": ["amount"], "weight_col": "amount"}, "not among the features"),
        ({"increasing": ["fraud"]}, "not among the features"),
        ({"increasing": ["terminal"], "entity": ["card+terminal"]}, "and an entity"),
    ],
)
def test_what_has_no_order_is_refused(options, message):
    log = card_log(500)
    with pytest.raises(InputError, match=message):
        Classifier(**options).fit(log, log["fraud"])


def test_pyspark_ml_gives_the_same_model(as_frame):
    options = LISTS | {"n_rounds": 20}
    trained = (
        ml.AdaBoostBalanceClassifier(labelCol="default", **options).fit(as_frame(ROWS)).trained
    )
    expected = Classifier(**options).fit(X, Y).model_
    assert np.array_equal(trained.probability(X), expected.probability(X))
    assert trained.training["settings"] == expected.training["settings"]


def random_splits(rng, depth, n_features):
    """Thresholds on six bins. Missing values go either way."""
    sides = (np.arange(256) > rng.integers(7, size=(depth, 1))).astype(np.uint8)
    sides[:, 0] = rng.integers(2, size=depth)
    return Splits(rng.integers(n_features, size=depth, dtype=np.int32), sides)


@pytest.mark.parametrize("seed", range(40))
def test_pooled_leaves_are_in_order_and_keep_their_weighted_means(seed):
    rng, depth = np.random.default_rng(seed), 1 + seed % 8
    splits, directions = random_splits(rng, depth, 3), rng.integers(-1, 2, 3, np.int8)
    given, weights = rng.normal(size=1 << depth), rng.lognormal(0, 4, 1 << depth)
    values = given.copy()
    put_in_order(splits, directions, weights, values)
    grid = values[reference.leaves(*splits, np.array(list(product(range(8), repeat=3))))]
    for feature, direction in enumerate(directions):
        assert (
            direction * np.diff(grid.reshape(8, 8, 8).swapaxes(0, feature)[1:], axis=0)
        ).min() >= 0
    for value in values:
        pool = values == value
        assert value == pytest.approx(np.average(given[pool], weights=weights[pool]))
    again = values.copy()
    put_in_order(splits, directions, weights, again)
    assert np.array_equal(again, values)


@pytest.mark.parametrize("seed", range(10))
def test_along_one_feature_pooling_is_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    splits, direction = random_splits(rng, 6, 1), seed % 2 * 2 - 1
    values, weights = rng.normal(size=64), rng.lognormal(size=64)
    reached = pd.unique(reference.leaves(*splits, np.arange(1, 256)[:, None]))
    expected = values.copy()
    expected[reached] = isotonic_regression(
        values[reached], sample_weight=weights[reached], increasing=direction > 0
    )
    put_in_order(splits, np.array([direction], np.int8), weights, values)
    assert values == pytest.approx(expected)


def test_a_bin_that_no_row_has_stays_between_its_neighbours():
    shares = np.zeros((2, 2, 256))
    shares[:, :, [0, 3, 4, 9, 200]] = 0.2
    free = BinLayout.of(shares, np.zeros(2, bool))
    first, second = free.constrained(np.array([1, 0], np.int8)).coordinates.astype(int)
    assert np.flatnonzero(np.diff(first)).tolist() == [0, 3, 8, 199]
    assert np.diff(first).min() == 0
    assert np.array_equal(second, free.coordinates[1])
