"""One value is one value, whatever form it comes in, and columns are never swapped."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_info, threadpool_limits

from oss_spark import InputError
from oss_spark.core.table.values import tidy_text, tidy_texts
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from oss_spark.sklearn import CondensedNearestNeighbour, OneSidedSelection
from samples import blobs


def clean(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({
        "n": rng.integers(20, size=n_rows).astype(float),
        "code": rng.integers(8, size=n_rows).astype(str).astype(object),
        "card": (10**15 + rng.integers(300, size=n_rows)).astype(str).astype(object),
        "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(2000, size=n_rows), "h"),
    })  # fmt: skip
    risk = X["n"] / 5 + X["code"].astype(int) % 3 + X["card"].astype(int) % 2 + X["at"].dt.hour / 9
    return X.mask(rng.random(X.shape) < 0.1), risk + rng.normal(size=n_rows) > 7


@pytest.fixture(scope="module")
def model():
    return Classifier(n_rounds=30).fit(*clean(8000, 0))


def spelled(missing, form="{}"):
    return lambda values: values.map(form.format, "ignore").astype(object).fillna(missing)


def numeric(dtype):
    return lambda values: pd.to_numeric(values).astype(dtype)


EVERY_KIND = [
    lambda values: values,
    lambda values: values.astype("category"),
    lambda values: values.astype(object).where(values.notna(), pd.NA),
    lambda values: values.convert_dtypes(dtype_backend="pyarrow"),
    *(spelled(word) for word in ("", "NA", "null", "?")),
    spelled(" n/a ", " {}\t"),
]
WHOLE_NUMBERS = [
    *map(numeric, ["Int64", "float64", ">f8", pd.SparseDtype(float)]),
    lambda values: numeric("Int64")(values).astype("category"),
    lambda values: numeric(float)(values).astype("category"),
    lambda values: numeric(float)(values).map("{:.1f}".format),
    lambda values: values.map(lambda own: Decimal(int(own)), "ignore"),
    lambda values: values.astype(object).where(
        values.index % 2 == 0, numeric("Int64")(values).astype(object)
    ),
]
FORMS = {
    "n": [*EVERY_KIND, *WHOLE_NUMBERS, lambda values: pd.to_timedelta(values, "s")],
    "code": EVERY_KIND + WHOLE_NUMBERS,
    "card": EVERY_KIND + WHOLE_NUMBERS,
    "at": [
        *EVERY_KIND,
        lambda values: values.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda values: values.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda values: (values - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
}
CONTAINERS = [
    lambda table: table,
    lambda table: table.to_dict("records"),
    lambda table: table.to_dict("list"),
    lambda table: np.array([list(own) for _, own in table.items()], object).T,
]


@settings(max_examples=300)
@given(
    st.fixed_dictionaries({name: st.sampled_from(forms) for name, forms in FORMS.items()}),
    st.sampled_from(CONTAINERS),
    st.sampled_from([None, *FORMS]),
)
def test_every_form_gets_the_same_score(model, forms, container, all_missing):
    X, _ = clean(30, 1)
    if all_missing:
        X[all_missing] = X[all_missing].mask(X.index >= 0)
    table = pd.DataFrame({name: forms[name](X[name]) for name in X})
    expected = model.predict_proba(X)[:, 1]
    assert model.predict_proba(container(table))[:, 1].tolist() == expected.tolist()
    records = table[:5].to_dict("records")
    assert list(map(model.model_.score_record, records)) == pytest.approx(expected[:5], rel=1e-12)


def test_other_libraries_tables_get_the_same_score(model):
    X, _ = clean(100, 1)
    saved = pq.read_table(io.BytesIO(X[X.index % 7 > 0].to_parquet()))  # with its index
    assert (model.predict_proba(saved) == model.predict_proba(X[X.index % 7 > 0])).all()
    assert (model.predict_proba(pl.from_pandas(X)) == model.predict_proba(X)).all()


@given(
    st.lists(
        st.text()
        | st.sampled_from([" NA ", "7.0", "-0.0", "\u0667.0", "True", "İ", "1.10", "e\u0301"])
    )
)
def test_one_text_is_tidied_as_a_column_is(texts):
    assert tidy_texts(pa.array(texts, pa.string())).to_pylist() == list(map(tidy_text, texts))


def test_an_accent_is_the_same_whether_or_not_it_is_composed():
    assert tidy_text("cafe\u0301") == "caf\u00e9"


def test_what_is_masked_is_missing():
    X, y = blobs(500, 3)
    X[y == 1, 0] = np.nan
    masked = np.ma.masked_array(np.nan_to_num(X).astype(">f8"), np.isnan(X))
    expected = Classifier().fit(X, y).predict_proba(X)
    assert (Classifier().fit(masked, y).predict_proba(masked) == expected).all()


@pytest.mark.parametrize(
    "form",
    [
        lambda x: pd.cut(x, 8),
        lambda x: pd.arrays.IntervalArray(pd.cut(x, 8)),
        lambda x: pd.to_timedelta(x, "D"),
        lambda x: [2**70 + round(own * 2) for own in x],
    ],
    ids=["bands", "intervals", "durations", "long integers"],
)
def test_pandas_own_types_are_learned_from(form):
    X, y = blobs(3000, 1)
    table = pd.DataFrame({"x": form(X[:, 0])})
    model = Classifier().fit(table, y)
    assert average_precision_score(y, model.predict_proba(table)[:, 1]) > 0.35
    record = table.to_dict("records")[0]
    assert model.model_.score_record(record) == pytest.approx(model.predict_proba(table)[0, 1])


def test_a_value_that_does_not_fit_is_named(model):
    X, _ = clean(5, 1)
    for change in [{"n": "many"}, {"n": datetime(2024, 1, 1)}, {"at": 3}, {"at": "soon"}]:
        with pytest.raises(InputError, match=repr(*change)):
            model.predict_proba(X.assign(**change))


@pytest.mark.parametrize("features", [None, ["c", "b", "a"], ["c", "a"]])
def test_an_array_has_the_fitted_tables_columns(features, tmp_path):
    X, y = blobs(1000, 3)
    table = pd.DataFrame(X * [1, 10, 100], columns=list("abc"))
    table.insert(1, "row_id", np.arange(1000))
    fitted = Classifier(features=features).fit(table, y)
    fitted.save(tmp_path / "m")
    loaded = Classifier.load(tmp_path / "m")
    assert vars(loaded).keys() == vars(fitted).keys()
    assert (loaded.feature_importances_ == fitted.feature_importances_).all()
    for model in (fitted, loaded, loaded.model_):
        assert (model.predict_proba(table.to_numpy()) == fitted.predict_proba(table)).all()
    if features:
        with pytest.raises(InputError, match="fitted on 'a', 'row_id'"):
            fitted.predict_proba(table[features].to_numpy())


def test_labels_with_another_index_get_a_warning():
    X, y = clean(500, 0)
    with pytest.warns(UserWarning, match="different indexes"):
        Classifier().fit(X.sort_values("n"), y)


def test_ids_are_what_names_a_row_and_predicts_nothing():
    rng, n_rows = np.random.default_rng(0), 400_000
    merchants, y = rng.integers(3, 80_000, n_rows), rng.random(n_rows) < 0.001
    merchants[y] = rng.integers(3, size=y.sum())
    counter = np.arange(n_rows)
    counter[:4] = 9
    X = pd.DataFrame({
        "merchant": merchants.astype(str),
        "customer_id": rng.integers(80_000, size=n_rows) * 10**6,
        "counter": counter,
        "ref": counter.astype(str),
        "order_id": rng.integers(10**15, size=n_rows),
        "serial_no": rng.integers(10**15, size=n_rows) + y * 5 * 10**14,
    })  # fmt: skip
    with pytest.warns(UserWarning, match="Left out as row ids: 'counter', 'ref', 'order_id'\\."):
        assert Classifier(n_rounds=20).fit(X, y).summary_["held_out"]["average_precision"] > 0.9


def test_a_selection_says_when_it_did_too_little_or_too_much():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="removed only .* give a ratio"):
        OneSidedSelection().fit(rng.normal(size=(20_000, 20)), rng.random(20_000) < 0.02)
    X, y = blobs(1000, 2)
    with pytest.warns(UserWarning, match="now the rarer class"):
        CondensedNearestNeighbour().fit(X + 50 * y[:, None], y)


def test_messages_name_keywords():
    with pytest.raises(InputError, match=r"of interest with positive\.$"):
        Classifier().fit(blobs(30, 2)[0], np.arange(30) % 3)


def test_a_sampler_serves_imbalanced_learns_ensembles():
    X, y = blobs(400, 2)
    with warnings.catch_warnings(action="ignore"):
        bagging = BalancedBaggingClassifier(sampler=OneSidedSelection(), n_estimators=2).fit(X, y)
    assert bagging.predict_proba(X).shape == (400, 2)


def test_fits_side_by_side_leave_blas_as_it_was():
    Classifier().fit(*blobs(500, 3))  # loads the libraries
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threadpool_info()
        list(pool.map(lambda n_rows: Classifier().fit(*blobs(n_rows, 3)), [500, 20_000, 500]))
        assert threadpool_info() == before
