from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oss_spark import InputError
from oss_spark.core.resampling.wrong_labels import ErrorRates
from oss_spark.core.scoring.metrics import Tally
from oss_spark.sklearn import SMOTE, OneSidedSelection, TomekLinks
from samples import blobs, grid


@pytest.mark.parametrize(("n_missed", "n_false"), [(30, 30), (40, 3), (3, 100)])
def test_doubt_finds_wrong_labels_in_both_directions(n_missed, n_false):
    X, y = blobs(4000, 4)
    X += 1.5 * y[:, None]
    planted = np.r_[np.flatnonzero(y)[:n_missed], np.flatnonzero(y == 0)[:n_false]]
    y[planted] ^= 1
    doubt = TomekLinks(annotate=True).fit(X, y).doubt_
    is_found = np.isin(planted, np.argsort(-doubt)[: 2 * len(planted)])
    assert is_found.mean() > 0.85
    assert min(is_found[:n_missed].mean(), is_found[n_missed:].mean()) > 0.6


def test_no_copy_of_a_row_vouches_for_its_label():
    """The labels are random, so only a model that had seen a copy could tell them."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 5)), rng.integers(2, size=150)
    doubt = TomekLinks(annotate=True).fit(X.repeat(20, axis=0), y.repeat(20)).doubt_
    assert (doubt.reshape(150, 20) == doubt[::20, None]).all()
    assert np.median(doubt) > 0.05  # even odds give 0.09


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(6, 150))
def test_annotation_keeps_and_counts_every_row_in_any_order(seed, n_rows):
    table, y = grid(n_rows, seed)
    table = table.rename(columns={"a": "kind", "b": "doubt"})
    y = pd.Series(y, dtype="Int64").mask(table.index == 1)
    sampler = OneSidedSelection(annotate=True)
    pd.testing.assert_frame_equal(sampler.fit_resample(table, y)[0], table)
    summary, removing = sampler.summary_, OneSidedSelection().fit(table, y).summary_
    assert Counter(summary["kinds"]) + Counter([None]) == Counter(sampler.kinds_)
    assert summary["kinds"]["redundant"] == removing["removed_by_cnn"]
    assert summary["kinds"]["borderline or noisy"] == removing["removed_by_tomek"]
    assert (summary["removed_by_cnn"], summary["removed_by_tomek"]) == (0, 0)
    assert summary["majority_after"] == summary["majority_before"]
    notes = " ".join(summary["notes"])
    assert not any(word in notes for word in ("removed", "Left out", "are left"))
    is_rated = (sampler.doubt_ >= 0) & (sampler.doubt_ <= 1)
    assert (is_rated == (y.notna() & ("null in every row" not in notes))).all()
    backwards = OneSidedSelection(annotate=True).fit(table[::-1], y[::-1])
    np.testing.assert_array_equal(backwards.doubt_[::-1], sampler.doubt_)


def test_grouped_classes_may_have_a_value_that_is_in_one_fold_only():
    X, y = blobs(600, 2)
    names = np.array(["fine", "stolen"], object)[y]
    names[y.argmax()] = "forged"
    grouped = TomekLinks(annotate=True, positive=["stolen", "forged"]).fit(X, names)
    assert grouped.doubt_.tolist() == TomekLinks(annotate=True).fit(X, y).doubt_.tolist()


def test_a_class_too_small_to_learn_from_gets_a_note():
    with pytest.warns(UserWarning, match="needs 5 rows of each class"):
        sampler = TomekLinks(annotate=True).fit(*blobs(200, 2, share=0.02))
    assert np.isnan(sampler.doubt_).all()
    assert sum(sampler.summary_["kinds"].values()) == 200


def test_only_a_selection_annotates():
    with pytest.raises(InputError, match="oss, tomek or cnn"):
        SMOTE(annotate=True).fit(*blobs(200, 2))


def test_error_rates_come_from_the_clearest_rows():
    positives, negatives = np.array([9.0, 200, 790]), np.array([9990.0, 800, 9])
    rates = ErrorRates.estimate(Tally(np.array([0.001, 0.2, 0.99]), *[positives, negatives] * 3))
    assert rates == ErrorRates(missed=9.5 / 800, false=9.5 / 10_000)
    assert ErrorRates.estimate(Tally.empty()) == ErrorRates(0.1, 0.1)
    chances, is_positive = np.array([0.0, 1, 0, 1]), np.array([True, True, False, False])
    assert rates.doubt(chances, is_positive).tolist() == [1, 0, 0, 1]
