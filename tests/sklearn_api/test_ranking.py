"""Signal that the defaults must find, and a floor under their mean on a set of made-up tables."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score

import oss_spark
from hard_tables import poker_hands
from oss_spark.core import tuning
from oss_spark.core.features.category_rates import CategoryRates
from oss_spark.core.scoring.model_file import model_id
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import START, blobs, claims


def chance(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def made(kind, n_rows=24_000):
    """A table, and each row's true chance."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_rows)})
    if kind == "birth date":
        age = rng.uniform(20, 90, n_rows)
        X["born"] = START - pd.to_timedelta((age * 365.25).astype(int), "D")
        return X, chance((age - 80) / 2 - 4)
    if kind in ("gap", "hour"):
        X["at"] = START + pd.to_timedelta(np.sort(rng.random(n_rows)) * 180, "D").round("s")
        waited = rng.integers(400, size=n_rows)
        X["opened"] = X["at"] - pd.to_timedelta(waited, "D")
        return X, chance(1 - waited / 8 if kind == "gap" else 4.0 * (X["at"].dt.hour == 3) - 4)
    if kind in ("codes", "slot"):
        X["shop"] = rng.integers(1500, size=n_rows)
        chances = chance(5.0 * (rng.random(1500) < 0.05)[X["shop"]] - 4.5)
        return X if kind == "codes" else X.to_numpy(), chances
    if kind == "pair":
        a, b = rng.integers(40, size=(2, n_rows))
        X = X.assign(a=a, b=b.astype(str))
        return X, chance(5.0 * (rng.random((40, 40)) < 0.05)[a, b] - 4.5)
    words = rng.integers(2000, size=(n_rows, 12))
    X["note"] = [" ".join(f"W{word}x" for word in row) for row in words]
    return X, chance(5.0 * (words < 10).any(axis=1) - 4.5)


def on_last_quarter(X, y, **options):
    n_rows = len(y) * 3 // 4
    model = Classifier(**options).fit(X[:n_rows], y[:n_rows])
    return model, average_precision_score(y[n_rows:], model.predict_proba(X[n_rows:])[:, 1])


@pytest.mark.parametrize("kind", ["birth date", "gap", "hour", "codes", "slot", "pair", "prose"])
def test_the_ranking_is_near_the_truths(kind):
    X, chances = made(kind)
    y = np.random.default_rng(1).random(len(X)) < np.asarray(chances)
    model, found = on_last_quarter(X, y, **{"time_col": "at"} if kind == "hour" else {})
    assert found > 0.85 * average_precision_score(y[18_000:], chances[18_000:])
    assert model.summary_["held_out"]["average_precision"] < found + 0.08


def test_the_mean_ranking_holds():
    """Over seeds, the mean is 0.465 give or take 0.006. Raise the floor as the defaults get better."""
    tables = [poker_hands(40_000), blobs(2000, 10), blobs(30_000, 8, share=0.01)]
    tables += [(own.drop(columns="fraud"), own["fraud"]) for own in [claims(16_000)]]
    for seed, (n_rows, n_clusters) in enumerate([(1500, 2), (8000, 4), (60_000, 12)]):
        shape = {"n_informative": 10, "n_clusters_per_class": n_clusters, "weights": [0.95]}
        tables.append(make_classification(n_rows, 20, **shape, random_state=seed))
    found = [on_last_quarter(X, np.asarray(y))[1] for X, y in tables]
    assert np.mean(found) > 0.452, found


@pytest.mark.parametrize(
    "sizes", [[(2999, 300), (3000, 300)], [(5999, 300), (6000, 300)], [(5000, 999), (5000, 1000)]]
)
def test_one_more_row_changes_little(sizes):
    shape = {"n_informative": 10, "n_clusters_per_class": 4, "weights": [0.9]}
    X, y = make_classification(40_000, 20, **shape, random_state=0)
    classes = np.flatnonzero(y[:15_000] == 0), np.flatnonzero(y[:15_000])
    chosen = [
        np.concatenate([own[:n] for own, n in zip(classes, size, strict=True)]) for size in sizes
    ]
    few, more = (Classifier().fit(X[rows], y[rows]) for rows in chosen)
    for name in ("caution", "trend_share", "smoothing", "learning_rate", "max_depth"):
        assert few.summary_["settings"][name] == pytest.approx(
            more.summary_["settings"][name], 0.01
        )
    scores = [
        average_precision_score(y[15_000:], m.predict_proba(X[15_000:])[:, 1]) for m in (few, more)
    ]
    assert abs(np.diff(scores)) < 0.02


def test_boosting_lasts_as_long_as_it_gains_and_says_when_it_is_cut_short(monkeypatch):
    (X, y), noise = poker_hands(40_000), np.arange(40_000) % 30 == 0
    assert Classifier().fit(X, noise).summary_["trees"] < 4 * 100
    assert Classifier().fit(X, y).summary_["trees"] > 4 * 300
    monkeypatch.setattr(tuning, "MAX_ROUNDS", 100)
    with pytest.warns(UserWarning, match="limit of 100 rounds"):
        Classifier().fit(X, y)


def test_n_rounds_is_exact_and_changes_nothing_else():
    X, y = blobs(2000, 5)
    free = Classifier(n_partitions=1).fit(X, y)
    fixed = Classifier(n_partitions=1, n_rounds=free.summary_["trees"]).fit(X, y)
    assert np.array_equal(free.predict_proba(X), fixed.predict_proba(X))
    assert Classifier(n_rounds=7).fit(X, y).summary_["trees"] == 4 * 7


def test_a_cycle_counts_only_where_the_rows_cover_it_twice():
    def cycles(n_days):
        X = pd.DataFrame({"at": START + pd.to_timedelta(np.arange(2000) * n_days / 2000, "D")})
        edges = Classifier(n_rounds=1).fit(X, np.arange(2000) % 9 == 0).model_.encoding.edges
        return [len(own) > 0 for own in edges]

    # The month, the day of the month, the weekday and the hour.
    assert cycles(1.5) == [False, False, False, False]
    assert cycles(10) == [False, False, False, True]
    assert cycles(180) == [False, True, True, True]
    assert cycles(730) == [True, True, True, True]


@pytest.mark.parametrize("n_columns", [1, 3, 300])
def test_every_task_selects_and_reports_no_row_that_it_only_weighed(n_columns):
    X, y = blobs(3000, n_columns)
    summary = Classifier(n_rounds=1).fit(X.round() if n_columns == 1 else X, y).summary_
    assert [part["selection"] for part in summary["partitions"]] == ["oss"] * 4
    assert all(
        0 < part["removed_by_tomek"] <= part["minority_rows"] for part in summary["partitions"]
    )
    assert summary["added_by_oversampling"] == 0


@pytest.fixture(scope="module")
def rich():
    rows = claims(12_000)
    with warnings.catch_warnings(action="ignore"):
        return rows, Classifier().fit(rows, rows["fraud"]).model_


def test_derived_features_are_the_same_in_any_order_form_and_file(rich, tmp_path):
    rows, model = rich
    kinds = {type(derived).__name__ for derived in model.encoding.derived}
    assert kinds == {"Elapsed", "CategoryRates", "WordScore"}
    again = Classifier(n_jobs=1).fit(rows[::-1], rows["fraud"][::-1]).model_
    oss_spark.save(model, tmp_path / "m")
    loaded, new = oss_spark.load(tmp_path / "m"), claims(300, seed=1)
    assert model_id(again) == model_id(model) == model_id(loaded)
    expected = model.probability(new)
    assert np.array_equal(
        loaded.probability(new.astype({"shop": str, "clerk": "category"})), expected
    )
    for records in (new.to_dict("records"), pa.table(new).to_pylist()):
        assert list(map(loaded.score_record, records)) == pytest.approx(expected, rel=1e-12)
    saved = b"".join(file.read_bytes() for file in (tmp_path / "m").rglob("part-*"))
    assert not any(word in saved for word in (b"whiplash", b"clerk-1"))


def test_derived_features_are_credited_to_their_columns(rich):
    rows, model = rich
    contributions, chances = model.contributions(rows[:500]), model.probability(rows[:500])
    assert contributions.sum(axis=1) == pytest.approx(np.log(chances / (1 - chances)), abs=1e-4)
    of_note = contributions[:, model.column_names.index("note")]
    assert of_note[rows["note"][:500].str.contains("whiplash", na=False)].mean() > 2
    assert sum(model.summary["importances"].values()) == pytest.approx(1)
    assert min(model.summary["importances"][name] for name in ("note", "shop", "opened")) > 0.05


def test_prose_that_tells_nothing_is_left_out():
    X, _ = made("prose", 6000)
    model = Classifier().fit(X, X["x"] > 1.5).model_
    assert model.encoding.derived == []


def test_a_table_of_rates_is_bounded_and_keeps_the_telling_categories(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_CATEGORIES_WITH_RATES", 200)
    X, chances = made("codes")
    y = np.random.default_rng(1).random(len(X)) < chances
    model, found = on_last_quarter(X, y)
    (rates,) = model.model_.encoding.derived
    assert isinstance(rates, CategoryRates)
    assert len(rates.hashes) == 200
    assert found > 0.85 * average_precision_score(y[18_000:], chances[18_000:])
