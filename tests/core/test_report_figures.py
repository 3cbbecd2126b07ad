"""What the page is drawn from, on awkward tallies and models. The browser's tests see the rest."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from oss_spark.core.scoring.metrics import Tally
from oss_spark.evaluation import evaluate
from oss_spark.report import write_report
from oss_spark.report.chooser import chooser_data
from oss_spark.report.subject import Subject
from oss_spark.sklearn import AdaBoostBalanceClassifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def with_rows(model, scores, y, weights):
    amounts = [amount * of_class for amount in (weights, 1.0, weights**2) for of_class in (y, ~y)]
    return replace(model, held_out=Tally.of(scores, *amounts))


def assert_draws(about, path):
    write_report(path, about)
    body = path.read_text().partition("<body>")[2].rpartition("<script>")[0]
    assert "<figure" in body
    assert re.findall(r".{20}\b(?:nan|inf|infinity|none)\b(?! is marked)", body, re.I) == []


@pytest.mark.parametrize("seed", range(3))
def test_the_few_thresholds_hold_the_cheapest_for_any_costs(fitted, seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.beta(0.5, 4, 20_000), rng.uniform(0.5, 2, 20_000)
    y = rng.random(len(scores)) < scores
    model = with_rows(fitted.model_, scores, y, weights)
    data = chooser_data(Subject.of(model, {}))
    assert len(data["thresholds"]) < 800
    assert data["alerts"] == [(scores >= own).sum() for own in data["thresholds"]]
    hits, alarms = (np.append(own, 0) for own in model.held_out.flagged())
    for miss in np.geomspace(0.01, 1000, 40):
        best = min(np.array(data["alarms"]) - miss * np.array(data["hits"]))
        assert best == pytest.approx(min(alarms - miss * hits), rel=1e-7, abs=1e-4)


@pytest.mark.parametrize(
    "scores", [[0.3, 0.3], [1e-15, 1e-14], [1 - 1e-14, 1 - 1e-15], [1e-15, 1 - 1e-15], [0.9, 0.1]]
)
@pytest.mark.parametrize("weight", [1e-9, 1, 1e9])
def test_two_rows_are_enough_for_a_page(fitted, scores, weight, tmp_path):
    y, weights = np.array([False, True]), np.array([weight, 1.0])
    assert_draws(with_rows(fitted.model_, np.array(scores), y, weights), tmp_path / "r.html")


def test_empty_constant_and_endless_columns_have_a_page(table, tmp_path):
    rows = table.assign(
        empty=np.nan,
        no_text=pd.Series([None] * len(table), dtype="string"),
        constant=1,
        unique=table.index.astype(str),
        endless=table["risk"].mask(table["risk"] > 1, np.inf).mask(table["risk"] < -1, -np.inf),
        born=pd.Timestamp("1950-01-01") + pd.to_timedelta(table["age"] * 300, "D"),
    )
    options = {"n_rounds": 20, "positive": [0], "time_col": "at"}
    model = AdaBoostBalanceClassifier(**options).fit(rows, rows["fraud"]).model_
    result = evaluate(model, rows, by="no_text", score_col="endless", weight_col="age")
    assert_draws(result, tmp_path / "r.html")
    assert "by weight" in (tmp_path / "r.html").read_text()
