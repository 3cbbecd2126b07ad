"""The figures that training prints must be those that fresh rows bear out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from oss_spark import InputError
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import payments
from simulations import GOALS, LOG_ODDS, check_goals, simulate

START = pd.Timestamp("2024-01-01")


def uninformative(kind, rng):
    """Columns that say nothing about a fresh row's label, the labels, and each row's group."""
    n_rows = 60_000 if kind == "many rows" else 3000
    X = pd.DataFrame(rng.normal(size=(n_rows, 400 if kind == "wide noise" else 4))).add_prefix("x")
    y, groups = rng.random(n_rows) < 120 / n_rows, np.arange(n_rows)
    if kind == "levels":
        X["level"] = rng.integers(n_rows // 10, size=n_rows).astype(str)
        X["common level"] = rng.integers(100, size=n_rows).astype(str)
    if kind == "codes and prose":
        X[["a", "b", "c"]] = rng.integers([40, 300, 2000], size=(n_rows, 3))
        X["note"] = [" ".join(map(str, row)) for row in rng.integers(300, size=(n_rows, 5))]
    if kind == "times":
        X["born"] = START - pd.to_timedelta(rng.integers(30_000, size=n_rows), "D")
    if kind == "bursts":  # a device lives for 12 rows, and all of them share a label
        groups = np.arange(n_rows) // 12
        X["device"], y = groups.astype(str), (rng.permutation(n_rows // 12) < 24)[groups]
    copies = {
        "copied positives": np.where(y, 33, 1),
        "all copied": 40,
        "unevenly copied": rng.integers(1, 60, n_rows),
    }.get(kind, 1)
    rows = np.arange(n_rows).repeat(copies)
    return X.iloc[rows], y[rows], groups[rows]


def held_out_auc(kind, way, seed):
    X, y, groups = uninformative(kind, np.random.default_rng(seed))
    options = {}
    if "time" in way:
        X = X.assign(at=START + pd.to_timedelta(groups * (200 / groups.max()), "D").round("s"))
        options = {"time_col": "at", "label_delay": "3d"} if way == "named time" else {}
    if way == "given rows":
        X, options = X.assign(check=groups % 3 == 0), {"validation_col": "check"}
    model = Classifier(**options).fit(X, y, groups=groups if "groups" in way else None)
    assert ("forward" in model.summary_["validation"]) == ("time" in way)
    return model.summary_["held_out"]["roc_auc"]


KINDS = ["wide noise", "many rows", "levels", "codes and prose", "times", "bursts"]
KINDS += ["copied positives", "all copied", "unevenly copied"]
WAYS = ["folds", "groups", "time", "named time", "time and groups", "given rows"]


@pytest.mark.parametrize("kind", KINDS)
def test_uninformative_columns_show_chance_under_every_way_of_validating(kind):
    # Random folds rightly say that a device's other rows tell its label. A note covers that case.
    ways = [way for way in WAYS if (kind, way) != ("bursts", "folds")]
    seeds = range(30 if kind == "bursts" else 6)  # only six positive devices are held out
    found = np.array([[held_out_auc(kind, way, seed) for seed in seeds] for way in ways])
    # One figure has a standard error of about 0.055 where 30 positives are held out.
    assert found.mean(axis=1).max() < 0.57, dict(zip(ways, found.mean(axis=1), strict=True))
    assert 0.45 < found.mean() < 0.53


def test_wide_noise_with_few_positives_is_at_chance():
    tables = (np.random.default_rng(seed).normal(size=(1500, 1000)) for seed in range(12))
    models = (Classifier().fit(X, np.arange(1500) < 60) for X in tables)
    assert np.mean([model.summary_["held_out"]["roc_auc"] for model in models]) < 0.535


def devices(seed):
    rng, device = np.random.default_rng(seed), np.arange(6000).repeat(15)
    y = (rng.random(6000) < 0.005)[device] | (rng.random(len(device)) < 0.01)
    names = [f"{seed}-{number}" for number in device]
    return pd.DataFrame({"x": rng.normal(size=len(y)) + 1.5 * y, "device": names}), y, device


def test_by_groups_the_figure_is_that_of_new_groups():
    (X, y, groups), (fresh, truth, _) = devices(0), devices(1)
    model = Classifier().fit(X, y, groups=groups)
    low, high = model.summary_["held_out"]["intervals"]["average_precision"]
    assert low < average_precision_score(truth, model.predict_proba(fresh)[:, 1]) < high
    assert model.summary_["notes"] == []


def test_a_model_that_rests_on_many_levels_says_so():
    X, y, _ = devices(0)
    (note,) = Classifier().fit(X, y).summary_["notes"]
    assert "'device'" in note
    assert "--group-col" in note


@pytest.mark.parametrize("rates", [(0.002, 0.9), (0, 1)])
@pytest.mark.parametrize("n_rows", [1000, 200_000])
def test_rows_that_will_recur_are_judged_as_they_will_score(rates, n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(n_rows) < 0.02})
    y = rng.random(n_rows) < np.take(rates, X["flag"])
    model = Classifier().fit(X, y)
    real = average_precision_score(y, model.predict_proba(X)[:, 1])
    assert model.summary_["held_out"]["average_precision"] == pytest.approx(real, abs=0.1)


def log_with_bursts(n_days, seed=0):
    """Each shop has a bad stretch of time, which says nothing about its future."""
    rng = np.random.default_rng(seed)
    when, shop = np.sort(rng.random(40_000)), rng.integers(40, size=40_000)
    X = pd.DataFrame({"shop": shop.astype(str), "x": rng.normal(size=40_000)})
    X["at"] = START + pd.to_timedelta(when * n_days, "D").round("s")
    is_bad = (when * 10).astype(int) == shop % 10
    return X, rng.random(40_000) < np.where(is_bad, 0.3, 0.005) * np.exp(X["x"] / 2)


@pytest.mark.parametrize(
    ("name", "n_days"),
    [("at", 200), ("at", 4000), ("opened", 200)],
    ids=["plain", "long", "odd name"],
)
def test_a_log_is_validated_forward_by_default(name, n_days):
    X, y = log_with_bursts(n_days)
    X = X.rename(columns={"at": name}).assign(joined=X["at"] - pd.to_timedelta(X.index % 999, "D"))
    model = Classifier().fit(X[:30_000], y[:30_000])
    found, times = model.summary_["held_out"], model.summary_["validation_times"]
    real = average_precision_score(y[30_000:], model.predict_proba(X[30_000:])[:, 1])
    assert (times["column"], times["last"]) == (name, f"{X[name][29_999]:%Y-%m-%d}")
    assert name in model.summary_["importances"]
    assert found["average_precision"] < real + 0.03
    assert found["positives"] == pytest.approx(y[:30_000].sum() / 4, abs=1)
    by_folds = Classifier(random_folds=True).fit(X[:30_000], y[:30_000]).summary_
    assert by_folds["held_out"]["average_precision"] > 2 * real


def test_the_time_counts_even_if_it_is_no_feature_or_is_now_and_then_missing():
    X, y = log_with_bursts(200)
    X["at"] = X["at"].dt.date.mask(X.index % 500 == 7)
    summary = Classifier(features=["shop", "x"]).fit(X, y).summary_
    assert "forward in time by 'at'" in summary["validation"]
    with pytest.raises(InputError, match="'at' has missing values"):
        Classifier(time_col="at").fit(X, y)


@pytest.mark.parametrize(
    ("name", "n_days"), [("date_of_birth", 25_000), ("d", 25_000), ("account_opened", 700)]
)
def test_a_date_that_describes_a_row_is_no_time_of_an_event(name, n_days):
    rng = np.random.default_rng(0)
    days = rng.integers(n_days, size=20_000)
    X = pd.DataFrame({name: START - pd.to_timedelta(days, "D"), "age": days // 30})
    X["x"] = rng.normal(size=20_000)
    y = rng.random(20_000) < 0.1 * np.exp(X["x"] - 8 * days / n_days)
    summary = Classifier().fit(X, y).summary_
    assert summary["validation"] == "by folds of rows"
    assert repr(name) in summary["notes"][0]


def test_the_delay_keeps_the_last_rows_before_validation_out_of_its_training():
    """A shop is bad for good from some day on, so the freshest labels are worth the most."""
    X, _ = log_with_bursts(100)
    days = (X["at"] - START).dt.days
    y = np.where(days < 60, X.index % 40 == 0, X["shop"] == "2")
    prompt, delayed = (
        Classifier(label_delay=delay, features=["shop"]).fit(X, y) for delay in ("0s", "20d")
    )
    assert prompt.summary_["held_out"]["average_precision"] > 0.9
    assert delayed.summary_["held_out"]["average_precision"] < 0.1
    assert average_precision_score(y[days >= 60], delayed.predict_proba(X[days >= 60])[:, 1]) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_col": "at", "validation_col": "abroad"}, "time_col and validation_col each decide"),
        ({"label_delay": "7d", "random_folds": True}, "label_delay and random_folds each decide"),
        ({"label_delay": "7d", "time_col": "age"}, "numbers of no known unit"),
        ({"label_delay": "365d"}, "leaves no rows"),
        ({"label_delay": "a week"}, "must look like 7d"),
    ],
)
def test_ways_to_validate_that_cannot_work_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        Classifier(**options).fit(table, table["fraud"])


def test_a_delay_needs_a_time(table):
    with pytest.raises(InputError, match="needs the time"):
        Classifier(label_delay="1d").fit(table.drop(columns="at"), table["fraud"])


def test_an_unknown_label_among_the_validation_rows_is_refused(table):
    labels = table["fraud"].mask(table.index == table["abroad"].argmax(), 7)
    with pytest.raises(InputError, match="holds 7 in the validation rows"):
        Classifier(validation_col="abroad").fit(table.drop(columns="fraud"), labels)


@pytest.mark.parametrize(("n_rows", "n_seeds"), [(1000, 15), (10_000, 6), (100_000, 2), (10**6, 1)])
def test_goals_are_met_on_fresh_rows(n_rows, n_seeds):
    kinds = ["linear", "weak"] if n_rows == 10**6 else LOG_ODDS
    found = pd.concat([check_goals(kind, n_rows, range(n_seeds)) for kind in kinds])
    assert set(found["goal"]) > set(GOALS)
    assert found["within interval"].mean() >= 0.87
    assert found["met or noted"].mean() >= 0.95


def test_a_goal_that_rests_on_a_few_rows_says_so():
    X, y, _ = simulate("wide", 5000, seed=1)
    (note,) = Classifier(goal="precision=0.9").fit(X, y).summary_["notes"]
    assert "cannot support the goal precision=0.9" in note


def test_top_flags_a_share_of_the_rows_whatever_they_weigh():
    (X, y, _), (fresh, *_) = (simulate("linear", 100_000, seed) for seed in (0, 1))
    model = Classifier(goal="top=0.01").fit(X, y, sample_weight=np.where(y, 5.0, 1))
    assert model.predict(fresh).mean() == pytest.approx(0.01, rel=0.12)


@pytest.mark.parametrize("labels", [(False, True), ("ok", "fraud")])
def test_weights_that_undo_down_sampling_keep_the_class_and_its_rate(labels):
    X, y, chances = simulate("linear", 100_000, seed=0)
    kept = y | (np.arange(len(y)) % 50 == 0)
    model = Classifier(goal="recall=0.8").fit(
        X[kept], np.take(labels, y[kept]), sample_weight=np.where(y[kept], 1, 50)
    )
    assert y[kept].mean() > 0.5
    assert model.summary_["positive"] == [labels[1]]
    assert model.model_.probability(X).mean() == pytest.approx(chances.mean(), rel=0.15)


@pytest.mark.parametrize("weight", [1e-4, 1000])
def test_probabilities_follow_the_weighted_rate(table, weight):
    fresh = payments(30_000, seed=1)
    model = Classifier().fit(table, table["fraud"], np.where(table["fraud"], weight, 1))
    weights = np.where(fresh["fraud"], weight, 1)
    odds = model.predict_proba(fresh).T @ weights
    assert model.summary_["positive"] == [1]
    assert odds[1] / odds[0] == pytest.approx(weight * fresh["fraud"].mean() / 0.94, rel=0.3)
