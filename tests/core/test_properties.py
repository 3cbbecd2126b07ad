"""Any table ends in finite scores or one clear error. CI also runs these with bounds checks on."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from oss_spark import InputError
from oss_spark.sklearn import AdaBoostBalanceClassifier, OneSidedSelection

VALUES = {
    pa.float64(): st.floats(),
    pa.float32(): st.floats(width=32),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint8(): st.integers(0, 255),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=3),
    pa.date32(): st.dates(date(1, 1, 2)),
    pa.timestamp("us"): st.datetimes(datetime(1, 1, 2)),
    pa.decimal128(12, 3): st.integers(-(10**11), 10**11).map(lambda n: Decimal(n) / 1000),
    pa.list_(pa.float64()): st.lists(st.floats(), min_size=2, max_size=2),
}
OPTIONS = st.fixed_dictionaries(
    {"n_rounds": st.integers(1, 12)},
    optional={
        "preset": st.just("paper"),
        "n_partitions": st.integers(1, 20),
        "max_depth": st.integers(1, 8),
        "algorithm": st.sampled_from(["discrete", "gentle"]),
        "oversampling": st.sampled_from(["smote", "none"]),
        "selection": st.sampled_from(["oss", "tomek", "cnn"]),
        "condense": st.just("sequential"),
        "block_rows": st.sampled_from([0, 1, 16]),
        "scale": st.booleans(),
    },
)


@st.composite
def labelled_tables(draw):
    n_rows, rng = (
        draw(st.sampled_from([60, 300, 7, 2, 1, 0])),
        np.random.default_rng(draw(st.integers(0, 99))),
    )
    columns = {}
    for place, stored in enumerate(
        draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    ):
        pool = pa.array(draw(st.lists(st.none() | VALUES[stored], min_size=1, max_size=12)), stored)
        columns[f"c{place}"] = pool.take(rng.integers(len(pool), size=n_rows))
    return pa.table(columns), np.arange(n_rows) % draw(st.sampled_from([2, 5, 1000])) == 0


def is_unusable(table, y):
    lists = [column for column in table.columns if pa.types.is_list(column.type)]
    return len(set(y)) < 2 or any(column.null_count == len(column) for column in lists)


@settings(max_examples=250)
@given(labelled_tables(), st.just({}) | OPTIONS)
def test_training_ends_in_finite_scores(labelled, options):
    table, y = labelled
    try:
        model = AdaBoostBalanceClassifier(**options).fit(table, y).model_
    except InputError:
        assert is_unusable(table, y)
        return
    chances = model.probability(table)
    assert ((chances > 0) & (chances < 1)).all()
    one_by_one = [model.score_record(record) for record in table[:20].to_pylist()]
    assert np.allclose(one_by_one, chances[:20], rtol=1e-12, atol=0)


@settings(max_examples=150)
@given(labelled_tables(), st.sampled_from([0, 8]), st.sampled_from(["batch", "sequential"]))
def test_selection_keeps_the_whole_minority(labelled, block_rows, condense):
    table, y = labelled
    try:
        kept = (
            OneSidedSelection(block_rows=block_rows, condense=condense)
            .fit(table, y)
            .sample_indices_
        )
    except InputError:
        assert is_unusable(table, y)
        return
    assert np.isin(np.flatnonzero(y if 2 * y.sum() <= len(y) else ~y), kept).all()
