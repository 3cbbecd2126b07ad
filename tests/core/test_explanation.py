from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import reference
from oss_spark.core.scoring import model as model_module
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import blobs


def test_contributions_add_up_to_the_log_odds(fitted, table):
    chances = fitted.model_.probability(table[:200])
    for k in (1, 99):
        reasons = fitted.model_.reasons(table[:200], k)
        totals = [sum(entry["contribution"] for entry in row) for row in reasons]
        assert totals == pytest.approx(np.log(chances / (1 - chances)), abs=1e-4)
    assert reasons[chances.argmax()][0]["column"] == "risk"


def test_reasons_have_values_and_sentences_and_lead_with_those_for_the_prediction(fitted, table):
    model, rows = fitted.model_, table[:400]
    contributions, is_alert = model.contributions(rows)[:, :-1], model.predict(rows) == 1
    leading = [row[0]["contribution"] for row in model.reasons(rows, 2)]
    assert (
        leading == np.where(is_alert, contributions.max(axis=1), contributions.min(axis=1)).tolist()
    )
    record = rows.iloc[0].to_dict() | {"risk": 2.5, "channel": " web ", "amount": None, "age": 41.0}
    *named, rest = model.reasons(record, 99)
    by_column = {entry["column"]: entry for entry in named}
    assert named[0]["sentence"] == "risk is 2.5, which raises the risk"
    assert [by_column[name]["value"] for name in ("channel", "age", "amount")] == [
        "web",
        "41",
        None,
    ]
    assert by_column["amount"]["sentence"].startswith("amount is missing")
    assert by_column["at"]["value"] == f"{record['at']:%Y-%m-%d %H:%M:%S}"
    assert (rest["column"], rest["value"], rest["sentence"]) == (None, None, None)


def test_credits_equal_shapley_values_by_definition(fitted):
    model, leaf = fitted.model_, 0b101101
    features, sides, values = (
        model.trees.features[0],
        model.trees.sides[0],
        model.trees.leaf_values[0],
    )
    rights, depth = (model.frequencies[features] * sides).sum(axis=1), len(features)
    bits = np.arange(len(values))[:, None] >> np.arange(depth) & 1

    def expected_value(known):
        right = np.where(np.isin(np.arange(depth), known), bits[leaf], rights)
        return np.where(bits, right, 1 - right).prod(axis=1) @ values

    orders, credits = list(permutations(range(depth))), np.zeros(depth)
    for order in orders:
        for n_known, split in enumerate(order):
            credits[split] += expected_value(order[: n_known + 1]) - expected_value(order[:n_known])
    expected = credits / len(orders) * model.calibration.slope
    assert model._explainer.credits[0, leaf] == pytest.approx(expected, abs=1e-6)


def test_each_column_gets_the_credits_of_its_splits(fitted, table):
    model, batch = fitted.model_, pa.RecordBatch.from_pandas(table[:20])
    explainer, bins = model._explainer, model.encoding.bin(batch).T
    by_feature = np.zeros(bins.shape)
    for tree, credits in enumerate(explainer.credits):
        features, sides = model.trees.splits_of(tree)
        for row, leaf in enumerate(reference.leaves(features, sides, bins)):
            np.add.at(by_feature[row], features, credits[leaf])
    expected = [by_feature[:, span].sum(axis=1) for _, span in model.encoding.spans]
    assert model.contributions(table[:20])[:, :-1] == pytest.approx(np.transpose(expected))


def test_an_array_has_the_reasons_of_the_same_columns_by_name(monkeypatch):
    monkeypatch.setattr(model_module, "_EXPLAINED_VALUES", 50)
    X, y = blobs(300, 3)
    frame = pd.DataFrame(X, columns=[f"features[{slot}]" for slot in range(3)])
    of_array, of_frame = (AdaBoostBalanceClassifier().fit(own, y).model_ for own in (X, frame))
    assert of_array.column_names == list(frame)
    assert np.array_equal(of_array.contributions(X), of_frame.contributions(frame))
    assert of_array.reasons(X, 2) == of_frame.reasons(frame, 2)
