"""Amounts, capacities and review queues by the commands and in Python, against a queue made by pandas."""

import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import oss_spark
from oss_spark import InputError
from oss_spark.core.scoring.goals import Decision, parse_goal
from oss_spark.core.scoring.periods import period_name, period_starts
from oss_spark.core.scoring.queues import NO_PERIOD, PLACE, Capacity, Shortlist, admitted
from oss_spark.onnx import to_onnx
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import card_log, payments

pytestmark = pytest.mark.filterwarnings("ignore:.*(no amount|places|no time)")

ROOT = Path(__file__).parents[2]
# On Spark these take some seconds each, so they run with the system tests.
BOTH_ENGINES = pytest.mark.parametrize(
    "cli", ["threads", pytest.param("spark", marks=pytest.mark.system)], indirect=True
)
GOAL, LOSS = "cost=5:Loss in EUR", "Loss in EUR"
ROWS = payments(2500, seed=3).assign(id=np.arange(2500), **{LOSS: lambda rows: rows["amount"] * 2})
ROWS.loc[::50, LOSS] = -1000


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.model_.with_goal(GOAL)


@pytest.fixture(scope="module")
def gain(fitted):
    return fitted.predict_proba(ROWS)[:, 1] * ROWS[LOSS] - 5


def by_hand(rows, gain, size, unit):
    periods = rows["at"].dt.tz_localize(None).dt.to_period(unit).dt.start_time
    flagged = rows.assign(gain=gain, period=periods)[gain >= 0]
    ordered = flagged.sort_values(["period", "gain"], ascending=[True, False])
    return ordered.groupby("period").head(size)


def savings(queue):
    return (queue[LOSS] * queue["fraud"]).sum() - 5 * len(queue)


@pytest.mark.parametrize(
    ("goal", "column"),
    [("Cost = 2.5:Loss: in EUR", "Loss: in EUR"), ("cost=1:e", "e"), ("cost=1: 2E3", None)],
)
def test_a_column_in_a_goal_keeps_its_spelling(goal, column):
    assert Decision(goal, parse_goal(goal)[1][0]).amount_col == column


@pytest.mark.parametrize("goal", ["cost=0:a", "cost=5:", "cost=1:0", "cost=1:-3", "cost=1:2:3"])
def test_a_slip_in_a_cost_is_no_column(goal):
    with pytest.raises(InputError, match="must look like"):
        parse_goal(goal)


@pytest.mark.parametrize("unit", ["hour", "day", "week", "month", "year"])
def test_periods_are_those_of_pandas(unit):
    times = np.random.default_rng(0).uniform(-1e9, 3e9, 500).round(3)
    periods = pd.to_datetime(times, unit="s").to_period("h" if unit == "hour" else unit[0].upper())
    starts = period_starts(times, unit)
    assert (pd.to_datetime(starts, unit="s") == periods.start_time).all()
    assert pd.Timestamp(period_name(starts[0], unit)) == periods.start_time[0]
    assert np.isnan(period_starts(np.array([np.nan]), unit)).all()


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, NO_PERIOD]),
            st.sampled_from([-2, -1, np.inf]),
            st.integers(-2, 2),
        ),
        max_size=30,
    ),
    st.integers(1, 5),
    st.integers(0, 30),
)
def test_a_row_is_admitted_if_it_fits_with_all_that_are_as_good(rows, size, split):
    places, capacity = np.array(rows, PLACE), Capacity(size, "day")
    shortlist = Shortlist.of(capacity, places[split:]) + Shortlist.of(capacity, places[:split])
    expected = [
        np.inf not in row and sum(own[0] == row[0] and own <= row for own in rows) <= size
        for row in rows
    ]
    assert admitted(places, shortlist.cut_offs).tolist() == expected
    assert shortlist.n_admitted == sum(expected)


def test_every_way_to_decide_uses_the_rows_own_amount(fitted, model, gain, tmp_path):
    expected = (gain >= 0).to_numpy()
    oss_spark.save(model, tmp_path / "m")
    loaded = Classifier.load(tmp_path / "m")
    with pytest.warns(UserWarning, match=f"^{(~(ROWS[LOSS] > 0)).sum()} rows have no amount"):
        assert (loaded.predict(ROWS) == expected).all()
    assert (loaded.predict(ROWS.astype({LOSS: str})) == expected).all()
    assert (loaded.predict_proba(ROWS.drop(columns=LOSS)) == fitted.predict_proba(ROWS)).all()
    assert (loaded.threshold_, "alerts" in loaded.summary_["held_out"]) == (None, False)
    assert f"needs a column {LOSS!r}" in loaded.summary_["notes"][-1]
    assert "alert rate" not in [entry["what"] for entry in loaded.drift(ROWS)]

    leading = np.array([reasons[0]["contribution"] for reasons in model.reasons(ROWS, 1)])
    parts = model.contributions(ROWS)[:, :-1]
    assert leading == pytest.approx(np.where(expected, parts.max(axis=1), parts.min(axis=1)))
    record = ROWS.iloc[1].to_dict()
    assert [model.predict(record | {LOSS: own})[0] for own in (1e9, 1, None, np.inf)] == [
        1,
        0,
        0,
        0,
    ]

    inputs = ROWS.assign(at=(ROWS["at"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    inputs["channel"] = inputs["channel"].fillna("<null>")
    session = onnxruntime.InferenceSession(to_onnx(model))
    names = [own.name for own in session.get_inputs()]
    arrays = {name: inputs[name].to_numpy(object if name == "channel" else float) for name in names}
    assert (session.run(["prediction"], arrays)[0] == expected).all()


def test_an_array_has_its_amounts_where_the_training_table_had(fitted, table):
    model, rows = fitted.model_.with_goal("cost=5:amount"), table.drop(columns="fraud")
    assert model.queue(rows.to_numpy(), "1/day").tolist() == model.queue(rows, "1/day").tolist()


@pytest.mark.parametrize(
    ("size", "unit", "code"),
    [(1, "hour", "h"), (2, "day", "D"), (7, "week", "W"), (9, "month", "M")],
)
def test_a_queue_in_python(model, gain, size, unit, code):
    expected, capacity = by_hand(ROWS, gain, size, code), f"{size}/{unit}"
    assert model.queue(ROWS, capacity).tolist() == expected["id"].tolist()
    assert set(np.flatnonzero(model.predict(ROWS, capacity=capacity))) == set(expected["id"])
    assert model.queue(ROWS, size).tolist() == gain.nlargest(size).index.tolist()


@BOTH_ENGINES
def test_the_commands_write_and_judge_that_queue(cli, saved, gain):
    ROWS.to_csv("rows.csv", index=False)
    expected = by_hand(ROWS, gain, 2, "D")
    given = "rows.csv", "--model", saved, "--goal", GOAL, "--capacity", "2/day"
    found = cli("predict", *given, "--alerts-only", "--explain", "1", "--output", "queue.csv")
    queue = pd.read_csv("queue.csv")
    assert list(queue) == [*ROWS, "probability", "prediction", "reasons"]
    assert queue["id"].tolist() == expected["id"].tolist()
    counts = len(ROWS), len(expected), (gain >= 0).sum() - len(expected)
    assert (found["rows"], found["alerts"], found["over_capacity"]) == counts
    assert f"{(~(ROWS[LOSS] > 0)).sum()} rows have no amount above 0" in found["notes"][0]

    cli("predict", *given, "--output", "all.csv")
    assert pd.read_csv("all.csv")["prediction"].tolist() == ROWS["id"].isin(queue["id"]).tolist()

    figures = cli("evaluate", *given, "--by", "abroad")
    assert (figures["saved"], figures["precision"], figures["alerts"]) == pytest.approx(
        (savings(expected), expected["fraud"].mean(), len(expected))
    )
    assert figures["segments"][1]["saved"] == pytest.approx(savings(expected.query("abroad")))
    by_day = {f"{day:%F}": savings(own) for day, own in expected.groupby("period")}
    assert {own["period"]: own["saved"] for own in figures["periods"] if own["alerts"]} == (
        pytest.approx(by_day)
    )


def test_ties_fall_alike_in_any_order_and_on_any_engine(cli, fitted, saved):
    tied = ROWS.loc[[fitted.predict_proba(ROWS)[:, 1].argmax()] * 60].assign(id=range(60))
    tied[::-1].to_csv("rows.csv", index=False)
    given = "rows.csv", "--model", saved, "--capacity", "7/day"
    cli("predict", *given, "--alerts-only", "--output", "queue.csv")
    expected = fitted.queue(tied.drop(columns="fraud"), "7/day").tolist()
    assert (pd.read_csv("queue.csv")["id"].tolist(), len(expected)) == (expected, 7)
    tied.assign(fraud=tied["id"].isin(expected) * 1).to_csv("rows.csv", index=False)
    assert cli("evaluate", *given)["precision"] == 1


def test_what_cannot_be_queued_is_counted(fitted):
    best = ROWS.loc[[fitted.predict_proba(ROWS)[:, 1].argmax()] * 3]
    with pytest.warns(UserWarning, match="2 places stay empty, because identical rows"):
        assert len(fitted.queue(best, 2)) == 0
    with pytest.warns(UserWarning, match="3 flagged rows have no time"):
        assert len(fitted.queue(best.assign(at=pd.NaT), "5/day")) == 0
    with pytest.warns(UserWarning, match="only 3 of the 50 places"):
        assert len(fitted.queue(best, "50/day")) == 3
    with warnings.catch_warnings(action="error"):
        assert len(fitted.queue(best[:0], "5/day")) == 0


def test_figures_by_period_are_those_of_each_periods_rows(fitted):
    rows = ROWS.assign(at=ROWS["at"].mask(ROWS["id"] < 10))
    found, chances = fitted.evaluate(rows, rows["fraud"]), fitted.predict_proba(rows)[:, 1]
    weeks = rows.assign(p=chances).groupby(rows["at"].dt.tz_localize(None).dt.to_period("W"))
    assert (found["period_unit"], found["rows"]) == ("week", len(rows))
    for figures, (week, own) in zip(found["periods"], weeks, strict=True):
        assert (figures["period"], figures["rows"]) == (f"{week.start_time:%F}", len(own))
        assert figures["alerts"] == (own["p"] >= fitted.threshold_).sum()
        assert figures["average_precision"] == pytest.approx(
            average_precision_score(own["fraud"], own["p"]) if own["fraud"].any() else None
        )


def test_an_unlabelled_row_takes_a_place_and_a_weight_multiplies_money(saved, gain):
    known = ROWS["fraud"].mask(ROWS["id"] % 4 == 0)
    fitted, expected = Classifier.load(saved).set_goal(GOAL), by_hand(ROWS, gain, 1, "D")
    found = fitted.evaluate(ROWS, known, np.full(len(ROWS), 3.0), capacity="1/day")
    assert found["saved"] == pytest.approx(3 * savings(expected[expected["id"] % 4 > 0]))


@BOTH_ENGINES
def test_the_worked_example_gives_the_queue_that_it_describes(cli):
    page, log = (ROOT / "docs/fraud-queue.md").read_text(), card_log(6000)
    today = log[log["at"] >= "2024-04-08"]
    log.to_csv("payments.csv", index=False)
    today.drop(columns="fraud").to_csv("today.csv", index=False)
    _, figures, _ = (cli(*shlex.split(own)) for own in re.findall(r"^oss-spark (.+)", page, re.M))
    names = {}
    exec(re.findall(r"```python\n(.+?)```", page, re.S)[0], names)
    gain = names["model"].probability(today, history=log) * today["amount"] - 5
    expected = by_hand(today, gain, 20, "D")["amount"].tolist()
    assert (
        pd.read_csv("queue.csv")["amount"].tolist() == names["queue"]["amount"].tolist() == expected
    )
    assert figures["saved"] > 0.5 * figures["money"]["at_stake"]


@BOTH_ENGINES
def test_each_partition_is_in_order_and_neither_time_nor_amount_need_be_a_feature(cli):
    rows = ROWS.assign(month=ROWS["at"].dt.month)
    options = {"features": ["risk", "age"], "time_col": "at", "n_rounds": 30}
    fitted = Classifier(goal=GOAL, **options).fit(rows, rows["fraud"])
    fitted.save("m")
    rows.to_csv("rows.csv", index=False)
    given = "rows.csv", "--model", "m", "--capacity", "30/month", "--alerts-only"
    cli("predict", *given, "--partition-by", "month", "--output", "queue")
    gain = fitted.predict_proba(rows)[:, 1] * rows[LOSS] - 5
    assert pd.read_parquet("queue")["id"].tolist() == by_hand(rows, gain, 30, "M")["id"].tolist()


@BOTH_ENGINES
def test_a_rerun_leaves_no_old_alert_in_a_partition_that_now_has_none(cli, table, saved):
    table[:60].assign(day=["mon", "50%/é", None] * 20).to_csv("rows.csv", index=False)
    given = "predict", "rows.csv", "--model", saved, "--output", "queue", "--alerts-only"
    given += "--partition-by", "day"
    cli(*given, "--goal", "threshold=1e-9")
    stricter = *given, "--where", "day != 'mon' or day is null", "--goal", "threshold=0.999999"
    assert "already exists" in cli.refusal(*stricter)
    assert cli(*stricter, "--overwrite")["alerts"] == 0
    assert pd.read_parquet("queue")["day"].tolist() == ["mon"] * 20
    cli(*given, "--goal", "threshold=1e-9", "--overwrite")
    assert ds.dataset("queue").count_rows() == 60


def test_a_config_file_may_give_a_capacity_as_a_number(cli, table, saved):
    table.to_csv("rows.csv", index=False)
    Path("queue.toml").write_text("capacity = 7")
    given = "rows.csv", "--model", saved, "--output", "queue.csv", "--config", "queue.toml"
    assert cli("predict", *given)["alerts"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--goal cost=5:Amount", "did you mean 'amount'"),
        ("--goal cost=5:channel", "'channel' holds values that are not numbers"),
        ("--goal cost=5:at", "'at' holds values that are not numbers"),
        ("--capacity 0/day", "must look like 100/day"),
        ("--capacity 5/shift", "must look like 100/day"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, saved, arguments, message):
    ROWS[:50].to_parquet("rows.parquet", coerce_timestamps="us")
    scoring = "predict", "rows.parquet", "--model", saved, "--output", "out"
    assert message in cli.refusal(*scoring, *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["rows.parquet"]


@pytest.mark.parametrize("options", [{"random_folds": True}, {"time_col": "age"}])
def test_periods_need_the_time_of_the_event(table, options):
    fitted = Classifier(n_rounds=10, **options).fit(table, table["fraud"])
    with pytest.raises(InputError, match=r"train it with time_col .* with capacity=5"):
        fitted.queue(table, "5/day")
    assert len(fitted.queue(table, 5)) == 5
    assert "periods" not in fitted.evaluate(table, table["fraud"])
