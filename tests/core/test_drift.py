"""Drift stops a broken feed, and lets fresh rows of the same kind pass."""

import numpy as np
import pandas as pd
import pytest

from applicants import applicants
from oss_spark.core import tuning
from oss_spark.core.scoring.drift import Seen, describe, measure
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier

TRAINING, FRESH = applicants(20_000), applicants(20_000, seed=1)


@pytest.fixture(scope="module")
def lender():
    return Classifier(n_rounds=30).fit(TRAINING, TRAINING["default"])


def plain_psi(before, now):
    """Between the categories of ``before``, or its tenths."""
    if before.dtype.kind in "if":
        edges = np.nanquantile(before, np.arange(1, 10) / 10)
        before, now = (own.dropna().map(edges.searchsorted) for own in (before, now))
    before, now = (own.value_counts(normalize=True) for own in (before, now))
    return ((now - before) * np.log(now / before)).sum()


def entry_of(entries, column):
    return next(entry for entry in entries if entry["column"] == column)


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_a_quarter_of_new_nulls_is_major(lender, n_rows):
    rows = FRESH[:n_rows]
    found = lender.drift(rows.assign(utilisation=rows["utilisation"].mask(rows.index % 4 == 0)))[0]
    assert 0.8 < found["drift"] < 1
    assert found["psi"] == pytest.approx(0.249 * np.log(0.25 / 0.001) + 0.25 * np.log(1 / 0.75))
    assert describe(found).startswith("the nulls of 'utilisation' changed from 0.00% to 25.00%")
    assert describe(found).endswith(f"(drift {found['drift']:.2f}, PSI 1.45)")


@pytest.mark.parametrize(("shift", "is_major"), [(0.03, False), (0.06, False), (0.09, True)])
def test_a_shifted_number_is_major_past_an_index_of_a_quarter(lender, shift, is_major):
    shifted = (FRESH["utilisation"] - shift * 1.6).clip(lower=0)
    found = entry_of(lender.drift(FRESH.assign(utilisation=shifted)), "utilisation")
    expected = plain_psi(TRAINING["utilisation"], shifted)
    assert found["psi"] == pytest.approx(expected, rel=0.15)
    assert (found["drift"] > 0.3, expected > 0.25) == (is_major, is_major)


def test_the_index_of_text_is_between_its_categories(lender):
    moved = FRESH["region"].mask(FRESH.index % 3 == 0, "west")
    found = entry_of(lender.drift(FRESH.assign(region=moved)), "region")
    assert found["psi"] == pytest.approx(plain_psi(TRAINING["region"], moved), rel=0.1)
    unseen = entry_of(lender.drift(FRESH.assign(region="abroad")), "region")
    assert (unseen["what"], unseen["drift"] > 0.99) == ("rare or unseen levels", True)


@pytest.mark.parametrize("n_rows", [1, 20, 100, 1000, 20_000])
def test_fresh_rows_raise_no_alarm(lender, n_rows):
    model = lender.model_
    bins = model.encoding.bin(model.as_inputs(FRESH).batch(slice(None)))
    is_alert = model.score_bins(bins) >= model.threshold
    for start in range(0, len(FRESH), n_rows)[:100]:
        rows = slice(start, start + n_rows)
        for entry in measure(model, Seen.of(bins[:, rows], is_alert[rows])):
            assert 0 <= entry["drift"] < (0.1 if entry["column"] and n_rows > 1 else 0.3)
            assert 0 <= entry["psi"] < np.inf


def test_a_few_rows_that_fill_the_table_raise_no_alarm():
    """The profile's sample of distinct rows lacks about half of them."""
    training, fresh = (
        pd.concat([rows, TRAINING.iloc[np.arange(36_000) % 6]]) for rows in (TRAINING, FRESH)
    )
    fitted = Classifier(n_rounds=10).fit(training, training["default"])
    assert max(entry["psi"] for entry in fitted.drift(fresh) if entry["column"]) < 0.01


def test_the_smaller_sample_of_a_wide_table_raises_no_alarm(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_SAMPLE_VALUES", 1)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.random(80_000), "shop": rng.integers(2000, size=80_000).astype(str)}
    )
    fitted = Classifier(n_rounds=5).fit(rows[:40_000], rows["x"][:40_000] < 0.05)
    assert entry_of(fitted.drift(rows[40_000:]), "shop")["drift"] < 0.1
