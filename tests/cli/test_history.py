"""A model with entities, through every interface and on both engines."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import oss_spark
from oss_spark import InputError, ml
from oss_spark.evaluation import evaluate
from oss_spark.onnx import to_onnx
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import card_log

LOG = card_log(12_000)
EARLY, LATE = (LOG[is_part] for is_part in (LOG["at"] < "2024-03-21", LOG["at"] >= "2024-03-21"))
OPTIONS = {"entity": ["card", "terminal"], "label_delay": "2d"}
FLAGS = "--label", "fraud", "--entity", "card", "terminal", "--label-delay", "2d"


@pytest.fixture(scope="module")
def model():
    return Classifier(**OPTIONS).fit(EARLY, EARLY["fraud"]).model_


@pytest.fixture(scope="module")
def expected(model):
    with warnings.catch_warnings(action="error"):
        return model.probability(LATE, history=EARLY)


def test_history_finds_what_the_rows_alone_cannot_and_the_notes_lead_to_it(model, expected):
    raw = Classifier().fit(EARLY, EARLY["fraud"])
    numbered = EARLY.assign(order_id=EARLY.index * 9 + 10**6 * EARLY["fraud"])
    assert (
        "order_id" not in Classifier(n_rounds=1).fit(numbered, EARLY["fraud"]).summary_["notes"][-1]
    )
    found = average_precision_score(LATE["fraud"], expected)
    assert found > 0.8 > 0.6 > average_precision_score(LATE["fraud"], raw.predict_proba(LATE)[:, 1])
    assert model.summary["held_out"]["average_precision"] < found + 0.08
    assert "--entity" in raw.summary_["notes"][0]
    unlabelled = Classifier(entity=["card+terminal", "card"]).fit(EARLY, EARLY["fraud"])
    assert "--label-delay" in unlabelled.summary_["notes"][0]
    assert unlabelled.predict(LATE.drop(columns="fraud"), history=EARLY.drop(columns="fraud")).any()


def test_the_log_may_come_whole_in_parts_or_in_other_forms(model, expected, tmp_path):
    oss_spark.save(model, tmp_path / "m")
    loaded, shuffled = oss_spark.load(tmp_path / "m"), LOG.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="of 12,000 rows lack some of the 32 days"):
        whole = pd.Series(loaded.probability(shuffled), shuffled.index)
    assert np.array_equal(whole[LATE.index], expected)
    assert np.array_equal(loaded.probability(LATE, history=LOG.astype({"terminal": str})), expected)
    assert b"card-0" not in b"".join(file.read_bytes() for file in (tmp_path / "m").rglob("part-*"))


def test_one_record_scores_from_its_entities_rows_and_says_why(model, expected):
    for place in (0, int(np.argmax(expected * (LATE["amount"] > 100))), len(LATE) - 1):
        record = LATE.iloc[place].drop("fraud").to_dict()
        own = LOG[(LOG["card"] == record["card"]) | (LOG["terminal"] == record["terminal"])]
        for rows in (own, own.to_dict("records")):
            assert model.score_record(record, history=rows) == pytest.approx(
                expected[place], rel=1e-12
            )
    before = record["at"] - pd.to_timedelta([1, 2, 3], "D")
    rows = pd.DataFrame(record | {"at": before, "amount": [40, 50, 60], "fraud": 0})
    leading = model.reasons(record | {"amount": 300}, 1, history=rows)[0]["sentence"]
    assert leading == "amount is 6 times this card's 30-day mean, which raises the risk"
    assert 0 < model.score_record(record, history=[]) < 1


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda model: model.probability(LATE), "No row has the 32 days"),
        (lambda model: model.probability(LOG.drop(columns="fraud")), "has none in 'fraud'"),
        (lambda model: model.probability(LOG.assign(fraud=None)), "has none in 'fraud'"),
        (lambda model: model.probability(LATE, history=EARLY[:100]), "No row has"),
        (lambda model: model.probability(LOG.drop(columns="card")), "no column 'card'"),
        (lambda model: model.score_record(LATE.iloc[0].to_dict()), "history="),
        (lambda model: model.probability(LATE.assign(at=None), history=EARLY), "'at' is missing"),
        (
            lambda model: model.score_record(LATE.iloc[0].to_dict() | {"at": None}, []),
            "'at' is missing",
        ),
        (to_onnx, "score_record"),
        (
            lambda _: Classifier(entity="card").fit(LOG.drop(columns="at"), LOG["fraud"]),
            "needs the time",
        ),
        (lambda _: Classifier(entity="card+shop").fit(LOG, LOG["fraud"]), "no column 'shop'"),
    ],
)
def test_what_would_score_worse_is_refused(model, use, message):
    with pytest.raises(InputError, match=message):
        use(model)


def test_a_full_past_is_no_drift_and_lost_ids_are():
    fitted = Classifier(**OPTIONS).fit(EARLY, EARLY["fraud"])
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert max(own["drift"] for own in fitted.drift(LATE, history=EARLY) if own["column"]) < 0.1
    broken = fitted.drift(LATE.assign(card=None), history=EARLY)[0]
    assert (broken["column"].startswith("card: "), broken["drift"] > 0.9) == (True, True)


def test_rows_whose_labels_should_be_known_by_now_are_counted(model):
    with pytest.warns(UserWarning, match="with their labels"):
        model.probability(LATE.drop(columns="fraud"), history=EARLY)


def test_an_evaluation_in_python_notes_the_rows_with_a_short_past(model):
    with pytest.warns(UserWarning, match="rows lack some"):
        assert "rows lack some" in evaluate(model, LOG)["notes"][-1]


def test_the_commands_give_the_same_model_and_scores(cli, model, expected):
    LOG.to_csv("log.csv", index=False)
    cli("train", "log.csv", *FLAGS, "--where", "at < '2024-03-21'", "--model", "m")
    assert np.array_equal(oss_spark.load("m").probability(LATE, history=EARLY), expected)

    LATE[::-1].to_parquet("late.parquet", index=False, coerce_timestamps="us")
    EARLY.to_parquet("early.parquet", coerce_timestamps="us")
    scoring = "predict", "late.parquet", "--model", "m", "--output", "out.csv"
    assert "--history" in cli.refusal(*scoring)
    cli(*scoring, "--history", "early.parquet")
    out = pd.read_csv("out.csv", float_precision="round_trip")
    assert list(out) == [*LOG, "probability", "prediction"]
    assert np.array_equal(out["probability"], expected[::-1])

    where = "at >= '2024-03-21' and amount > 20"
    figures = cli("evaluate", "log.csv", "--model", "m", "--where", where)
    is_kept = LATE["amount"] > 20
    real = average_precision_score(LATE["fraud"][is_kept], expected[is_kept])
    assert (figures["average_precision"], figures["notes"]) == (pytest.approx(real, abs=1e-3), [])


def test_pyspark_ml_gives_the_same_scores_and_refuses_a_stream(spark, as_frame, model, tmp_path):
    late = pd.concat([LATE[:300], LATE[:5]]).assign(
        card=lambda rows: rows["card"].mask(rows.index % 9 == 0)
    )
    fitted, rows = ml.AdaBoostBalanceModel(model).withHistory(as_frame(EARLY)), as_frame(late)
    scored = fitted.transform(rows)
    assert scored.columns == [*LOG, "rawPrediction", "probability", "prediction"]
    found = [row["probability"][1] for row in scored.collect()]
    assert found == model.probability(late, history=EARLY).tolist()
    with pytest.raises(InputError, match="foreachBatch"):
        fitted.transform(spark.readStream.schema(rows.schema).parquet(str(tmp_path)))
