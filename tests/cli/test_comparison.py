"""A rival's scores, and the report, by way of each interface."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import oss_spark
from oss_spark import InputError
from oss_spark.evaluation import evaluate
from oss_spark.report import write_report
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import blobs, payments


@pytest.fixture(scope="module")
def later():
    rows = payments(2000, seed=1)
    return rows.assign(old=rows["risk"] + np.random.default_rng(0).normal(size=len(rows)))


@pytest.fixture(scope="module")
def expected(fitted, later):
    return fitted.evaluate(later, later["fraud"], by="channel", score_col="old")


def test_the_command_gives_the_difference(cli, later, saved, fitted, expected):
    later.to_parquet("later.parquet", coerce_timestamps="us", row_group_size=700)
    arguments = "evaluate", "later.parquet", "--model", saved, "--score-col", "old"
    difference = cli(*arguments)["score_col"]["difference"]
    own, rival = (
        average_precision_score(later["fraud"], scores)
        for scores in (fitted.predict_proba(later)[:, 1], later["old"])
    )
    low, high = difference["intervals"]["average_precision"]
    assert 0 < low < difference["average_precision"] == pytest.approx(own - rival)
    assert [low, high] == expected["score_col"]["difference"]["intervals"]["average_precision"]
    if cli.engine == "threads":
        assert (
            f"The model is better: its average precision less that of old is {own - rival:.2f}"
            in " ".join(cli.text(*arguments).split())
        )


def test_a_loaded_model_and_spark_write_the_estimators_page(
    later, saved, expected, as_frame, tmp_path
):
    from oss_spark.ml import AdaBoostBalanceModel

    model, asked = oss_spark.load(saved), {"by": "channel", "score_col": "old"}
    results = [
        expected,
        pickle.loads(pickle.dumps(expected)),
        evaluate(model, later, **asked),
        AdaBoostBalanceModel(model).evaluate(as_frame(later), **asked),
    ]
    pages = set()
    for result in results:
        write_report(tmp_path / "r.html", result)
        pages.add((tmp_path / "r.html").read_text())
    assert len(pages) == 1
    assert all(text in next(iter(pages)) for text in ("By channel", "Against the rival, old"))


def test_segments_and_scores_may_be_given_as_values(fitted, later, expected):
    X = later.drop(columns=["fraud", "old"])
    found = fitted.evaluate(X, later["fraud"], by=later["channel"], score_col=later["old"])
    assert found["segments"] == expected["segments"]
    assert found["score_col"]["name"] == "old"
    assert found["score_col"]["difference"] == expected["score_col"]["difference"]
    # Values that share a feature's name must not replace that feature.
    backward = fitted.evaluate(X, later["fraud"], score_col=-later["risk"])
    assert backward["average_precision"] == expected["average_precision"]
    assert "negate them" in backward["notes"][0]
    with pytest.raises(InputError, match="by must have one value for each"):
        fitted.evaluate(X, later["fraud"], by=[1, 2])
    with pytest.raises(InputError, match="did you mean 'risk'"):
        fitted.evaluate(X, later["fraud"], score_col="rsk")


def test_a_model_of_an_array_has_a_report(tmp_path):
    X, y = blobs(500, 3)
    classifier = AdaBoostBalanceClassifier(n_rounds=10).fit(X, y)
    write_report(tmp_path / "r.html", classifier.evaluate(X, y, by=X[:, 0] > 0, score_col=X[:, 1]))
    assert "features[2]" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("folder", sorted(Path(__file__).parents[1].glob("fixtures/*/")))
def test_a_model_of_a_released_format_has_a_report(folder, tmp_path):
    write_report(tmp_path / "r.html", oss_spark.load(folder))
    assert "What each column does" in (tmp_path / "r.html").read_text()


def test_the_page_names_no_person(table, tmp_path):
    rows = table.assign(
        agent=np.where(table["risk"] > 1, "someone@example.org", "4000123412341234")
    )
    rows.loc[rows.index[rows["fraud"] == 1][:15], "agent"] = "a rare name"
    classifier = AdaBoostBalanceClassifier(n_rounds=20).fit(rows[["agent"]], rows["fraud"])
    write_report(tmp_path / "r.html", classifier.model_)
    page = (tmp_path / "r.html").read_text()
    assert "all others" in page
    assert not any(name in page for name in rows["agent"].unique())


def test_a_report_replaces_nothing_else_and_refuses_what_it_cannot_draw(fitted, later, tmp_path):
    (path := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        write_report(path, fitted.model_)
    with pytest.raises(InputError, match="classifier's model_"):
        write_report(tmp_path / "r.html", fitted)
    negatives = later[later["fraud"] == 0]
    result = fitted.evaluate(negatives, negatives["fraud"], score_col="old")
    assert result["score_col"]["difference"] is None
    with pytest.raises(InputError, match="both classes"):
        write_report(tmp_path / "r.html", result)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["mine"]


def test_the_manuals_example_runs(table, fitted, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/report.md").read_text()
    monkeypatch.chdir(tmp_path)
    table.to_parquet("payments.parquet")
    fitted.save("model")
    exec(re.findall(r"```python\n(.+?)```", page, re.S)[0], {})
    assert "held-out rows" in Path("training.html").read_text()
    assert "By channel" in Path("report.html").read_text()


def test_rows_with_no_rival_score_are_counted_under_its_name(cli, table, saved):
    table.assign(old=table["age"][7:]).to_csv("rows.csv", index=False)
    message = cli.refusal("evaluate", "rows.csv", "--model", saved, "--score-col", "old")
    assert "7 rows have no score in 'old'" in message
