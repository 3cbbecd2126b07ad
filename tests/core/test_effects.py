from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.scoring.effects import column_effects, partial_dependence
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.report.columns import in_words
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import blobs, claims


def by_name(model):
    return {effect.name: effect.curves for effect in column_effects(model)}


def fit(table, **options):
    return AdaBoostBalanceClassifier(**options).fit(table.iloc[:, :-1], table.iloc[:, -1]).model_


@pytest.mark.parametrize("seed", range(4))
def test_partial_dependence_is_the_mean_over_every_combination_of_bins(fitted, seed):
    rng, n_features, n_bins, depth = np.random.default_rng(seed), 3, 4, seed + 2
    trees = Ensemble(
        rng.integers(n_features, size=(6, depth), dtype=np.int32),
        rng.integers(2, size=(6, depth, N_BINS), dtype=np.uint8),
        rng.normal(size=(6, 1 << depth)).astype(np.float32),
    )
    shares = np.zeros((n_features, N_BINS))
    shares[:, :n_bins] = rng.dirichlet(np.ones(n_bins), n_features)
    model = replace(fitted.model_, trees=trees, frequencies=shares)
    rows = np.array(list(product(range(n_bins), repeat=n_features)), np.uint8).T.copy()
    chances = np.take_along_axis(shares, rows, axis=1).prod(axis=0)
    log_odds = trees.margins(rows) * model.calibration.slope

    found = partial_dependence(model)

    for feature, bin_ in product(range(n_features), range(n_bins)):
        own = rows[feature] == bin_
        expected = np.average(log_odds[own], weights=chances[own]) - log_odds @ chances
        assert found[feature, bin_] == pytest.approx(expected, abs=1e-4)


def test_the_planted_effects_are_found_and_each_range_holds_its_rows(fitted, table):
    curves = by_name(fitted.model_)
    risk, channel, at = (curves[name][0] for name in ("risk", "channel", "at"))
    assert next(iter(curves)) == "risk"
    assert in_words(risk).startswith("Higher values raise the risk")
    assert channel.steps[0].name == "web"
    assert channel.missing.share == pytest.approx(table["channel"].isna().mean(), abs=1e-3)
    assert at.subject == "its hour"
    assert max(at.steps, key=lambda step: step.log_odds).name[:2] < "05"
    cuts = [float(step.name.split()[0]) for step in risk.steps[1:]]
    shares = np.bincount(np.searchsorted(cuts, table["risk"], "right")) / len(table)
    assert [step.share for step in risk.steps] == pytest.approx(shares, abs=0.004)


def test_a_falling_and_a_bent_effect_are_told_apart_from_a_rising_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["falls", "bends"])
    log_odds = -4 - 1.5 * table["falls"] + table["bends"] ** 2
    curves = by_name(fit(table.assign(y=rng.logistic(size=4000) < log_odds), n_rounds=60))
    assert in_words(curves["falls"][0]).startswith("Higher values lower the risk")
    assert in_words(curves["bends"][0]).startswith("No one direction")


def test_derived_features_are_described_and_hashed_categories_never_named():
    model = fit(claims(8000))
    curves = by_name(model)
    subjects = {name: [curve.subject for curve in own] for name, own in curves.items()}
    assert "the days from opened to at" in subjects["opened"]
    assert "the score of its words" in subjects["note"]
    assert "the rate of positives of its category" in subjects["shop"]
    names = {step.name.split()[0] for own in curves["clerk"] + curves["note"] for step in own.steps}
    assert names <= {"lowest", "low", "middle", "high", "highest"}
    for curve in (curve for own in curves.values() for curve in own):
        assert sum(step.share for step in curve.all_steps) == pytest.approx(1, abs=0.01)


def test_each_slot_of_an_array_is_a_column():
    X, y = blobs(500, 3)
    model = AdaBoostBalanceClassifier(n_rounds=10, increasing=["features[1]"]).fit(X, y).model_
    effects = column_effects(model)
    assert sorted(effect.name[-3:] for effect in effects) == ["[0]", "[1]", "[2]"]
    assert [effect.importance for effect in effects] == sorted(model.importances)[::-1]
    named = replace(model, vector_col="features", input_columns=["a", "b", "c"])
    constraints = {effect.name: effect.constraint for effect in column_effects(named)}
    assert constraints == {"a": None, "b": "increasing", "c": None}
