import imblearn.pipeline
import imblearn.under_sampling
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import reference
from oss_spark import InputError
from oss_spark.core.neighbours import slabs
from oss_spark.core.resampling.sampling import tickets
from oss_spark.core.table.columns import Column
from oss_spark.core.table.hashing import row_keys
from oss_spark.sklearn import (
    SMOTE,
    CondensedNearestNeighbour,
    OneSidedSelection,
    RandomOverSampler,
    RandomUnderSampler,
    TomekLinks,
)
from samples import blobs, grid
from selection_cases import as_values, expected_rows

SAMPLERS = {"oss": OneSidedSelection, "tomek": TomekLinks, "cnn": CondensedNearestNeighbour}


@settings(max_examples=200)
@given(
    st.integers(0, 10**6), st.integers(6, 90), st.sampled_from(list(SAMPLERS)),
    st.sampled_from(["batch", "sequential"]), st.sampled_from([0, 1000]), st.sampled_from([9, 2**18]),
)  # fmt: skip
def test_ties_and_repeats_equal_brute_force(seed, n_rows, method, rule, block_rows, shard_values):
    table, y = grid(n_rows, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "_SLAB_VALUES", shard_values)
        kept = (
            SAMPLERS[method](condense=rule, scale=False, block_rows=block_rows)
            .fit(table, y)
            .sample_indices_
        )
    assert as_values(table, y, kept) == expected_rows(table, y, method, rule)


@pytest.mark.parametrize("n_columns", [2, 30])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_tomek_links_equal_imbalanced_learns(n_columns, offset):
    X, y = blobs(3000, n_columns)
    theirs = imblearn.under_sampling.TomekLinks().fit_resample(X, y)[0]
    assert np.array_equal(X[TomekLinks(scale=False).fit(X + offset, y).sample_indices_], theirs)
    assert len(theirs) < len(X)


def test_columns_are_standardised_and_a_null_is_the_median():
    X, y = blobs(201, 3)
    X *= [1, 1000, 0.001]
    expected = reference.without_links(reference.distances(X, scale=True), y, range(201))
    assert TomekLinks().fit(X, y).sample_indices_.tolist() == expected
    X[np.flatnonzero(y == 0)[:10], 0] = np.nan
    filled = np.where(np.isnan(X), np.nanmedian(X[:, 0]), X)[:, :1]
    with_nulls, with_medians = (
        TomekLinks(scale=False).fit(rows, y).sample_indices_ for rows in (X[:, :1], filled)
    )
    assert with_nulls.tolist() == with_medians.tolist()


@pytest.mark.parametrize(
    ("majority", "minority", "kept"),
    [
        ([0, 5, -9], [5.1, 9], [0, -9]),
        ([1, 7, 9], [1], [7, 9]),
        ([1] * 3300, [1] * 7, [1] * 3293),
        ([1, 1, *range(7, 12)], [1] * 3, [*range(7, 12)]),
        ([0.1, *range(20, 30)], [0] * 6, [0.1, *range(20, 30)]),
    ],
)
def test_small_cases(majority, minority, kept):
    X, y = TomekLinks().fit_resample(
        np.array([majority + minority]).T, [0] * len(majority) + [1] * len(minority)
    )
    assert X[np.array(y) == 0, 0].tolist() == kept


def test_the_same_copy_stays_in_any_order():
    table, y = grid(300, 1)
    table = table.assign(id=np.arange(300), y=y)
    kept = [
        set(CondensedNearestNeighbour(exclude=["id"]).fit_resample(rows, rows["y"])[0]["id"])
        for rows in (table, table[::-1])
    ]
    assert kept[0] == kept[1]


def test_a_ratio_is_reached_or_refused_with_the_counts():
    X, y = blobs(1100, 2, share=1 / 11)
    for ratio, n_majority in [(0.5, 200), (2, 50)]:
        assert np.bincount(
            OneSidedSelection(sampling_strategy=ratio).fit_resample(X, y)[1]
        ).tolist() == [n_majority, 100]
    with pytest.raises(InputError, match="100 minority and 1,000 majority"):
        OneSidedSelection(ratio=0.01).fit(X, y)


def test_condensing_may_leave_the_majority_outnumbered():
    X, y = blobs(1100, 2, share=1 / 11)
    account = OneSidedSelection().fit(X + 100 * y[:, None], y).summary_
    assert (account["removed_by_cnn"], account["majority_after"], account["minority_after"]) == (
        999,
        1,
        100,
    )


def test_blocks_mostly_agree_with_the_exact_result():
    X, y = blobs(20_000, 3)
    exact, blocked = (
        set(range(20_000)) - set(TomekLinks(block_rows=n).fit(X, y).sample_indices_)
        for n in (0, 1000)
    )
    assert 0.8 < len(exact & blocked) / len(exact | blocked) < 1


def test_tables_come_back_in_their_own_types():
    table, y = grid(100, 3)
    kept = TomekLinks().fit(table, y).sample_indices_
    X_out, y_out = TomekLinks().fit_resample(table, pd.Series(y, name="y"))
    pd.testing.assert_frame_equal(X_out, table.iloc[kept])
    assert y_out.name == "y"
    assert (
        TomekLinks().fit_resample(pl.from_pandas(table), y)[0].equals(pl.from_pandas(table)[kept])
    )
    assert TomekLinks().fit_resample(pa.table(table), pa.array(y)) == (
        pa.table(table).take(kept),
        pa.array(y[kept]),
    )


def test_they_work_in_imbalanced_learns_pipeline():
    X, y = blobs(500, 2)
    pipeline = imblearn.pipeline.make_pipeline(
        OneSidedSelection(random_state=3, n_jobs=2), LogisticRegression()
    )
    alone = LogisticRegression().fit(*OneSidedSelection(random_state=3).fit_resample(X, y))
    assert np.array_equal(pipeline.fit(X, y).predict_proba(X), alone.predict_proba(X))


@pytest.mark.parametrize("strategy", ["all", [1]])
def test_the_minority_is_never_a_target(strategy):
    with pytest.raises(InputError, match="majority"):
        TomekLinks(sampling_strategy=strategy).fit(*blobs(50, 2))


def test_an_endless_exact_search_is_refused_at_once():
    with pytest.raises(InputError, match="block_rows=4096"):
        TomekLinks().fit(np.zeros((7_000_000, 1), np.int8), np.arange(7_000_000) % 2 == 0)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix, pl.DataFrame])
def test_the_balancing_samplers_give_back_the_kind_of_table_they_got(form):
    X, y = blobs(500, 3)
    for sampler, n_rows in [
        (SMOTE(), 900),
        (RandomOverSampler(), 900),
        (RandomUnderSampler(), 100),
    ]:
        new_X, new_y = sampler.fit_resample(form(X), y)
        assert (type(new_X), new_X.shape, new_y.sum()) == (type(form(X)), (n_rows, 3), n_rows / 2)
    made = SMOTE().fit_resample(X, y)[0][500:]
    assert ((made >= X[y == 1].min(axis=0)) & (made <= X[y == 1].max(axis=0))).all()
    assert not np.isin(made, X).all()


@pytest.mark.parametrize("factor", [2.0**515, 2.0**-565])
@pytest.mark.parametrize("scale", [True, False])
def test_the_size_of_the_numbers_does_not_matter(factor, scale):
    X, y = blobs(500, 3)
    expected = TomekLinks(scale=scale).fit(X, y).sample_indices_
    assert TomekLinks(scale=scale).fit(X * factor, y).sample_indices_.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("share", "options", "cleaned"),
    [
        (0.5, {"sampling_strategy": [0]}, 0),
        (0.5, {"sampling_strategy": [1]}, 1),
        (0.8, {"positive": [1]}, 0),
    ],
)
def test_only_the_class_that_was_named_is_cleaned(share, options, cleaned):
    X, y = blobs(400, 2, share)
    assert set(np.delete(y, TomekLinks(**options).fit(X, y).sample_indices_)) == {cleaned}


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([1, 40, 900, 4999, 5000]))
def test_the_rows_with_the_lowest_tickets_stay(seed, n_kept):
    """Most rows have copies, and each copy draws a ticket of its own."""
    rng = np.random.default_rng(seed)
    x, y = rng.zipf(1.5, 5100).astype(float), np.arange(5100) < 100
    kept = RandomUnderSampler(ratio=100 / n_kept, seed=seed).fit(x[:, None], y).sample_indices_
    keys = row_keys(pa.record_batch({"x": x[~y]}), [Column("x", "number")], y[~y], seed)
    serials = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    winners = x[~y][tickets(keys, serials).argsort()[:n_kept]]
    assert sorted(x[kept]) == sorted([*x[y], *winners])
