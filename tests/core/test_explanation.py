from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

import reference
from oss_spark.core.scoring.explanation import Explainer


def test_contributions_add_up_to_the_log_odds(fitted, table):
    explainer, batch = Explainer.of(fitted.model_), pa.RecordBatch.from_pandas(table[:200])
    chances = fitted.model_.score(batch)
    for k in (1, 99):
        reasons = explainer.reasons(batch, k).to_pylist()
        totals = [sum(entry["contribution"] for entry in row) for row in reasons]
        assert totals == pytest.approx(np.log(chances / (1 - chances)), abs=1e-4)
    assert reasons[chances.argmax()][0]["column"] == "risk"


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
    assert Explainer.of(model).credits[0, leaf] == pytest.approx(expected, abs=1e-6)


def test_each_column_gets_the_credits_of_its_splits(fitted, table):
    model, batch = fitted.model_, pa.RecordBatch.from_pandas(table[:20])
    explainer, bins = Explainer.of(model), model.encoding.bin(batch).T
    by_feature = np.zeros(bins.shape)
    for tree, credits in enumerate(explainer.credits):
        features, sides = model.trees.splits_of(tree)
        for row, leaf in enumerate(reference.leaves(features, sides, bins)):
            np.add.at(by_feature[row], features, credits[leaf])
    expected = [by_feature[:, span].sum(axis=1) for _, span in model.encoding.spans]
    assert explainer.contributions(batch) == pytest.approx(np.transpose(expected))
