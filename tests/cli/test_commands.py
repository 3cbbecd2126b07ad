import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import oss_spark
from oss_spark.cli.arguments import flag, parse
from oss_spark.cli.declarations import COMMANDS
from samples import payments

ROOT = Path(__file__).parents[2]


@pytest.fixture
def rows(cli, table):
    table.to_parquet("rows.parquet", coerce_timestamps="us")
    return table


def test_train_gives_scikit_learns_model_and_a_summary(cli, rows, fitted):
    summary = cli.text(
        "train", "rows.parquet", "--label", "fraud", "--model", "m", "--report", "r.html"
    )
    assert (oss_spark.load("m").predict_proba(rows) == fitted.predict_proba(rows)).all()
    words, model = " ".join(summary.split()), fitted.summary_
    in_order = [
        "Average precision",
        "Judged on",
        "Alerts",
        "goal f1",
        "Most important",
        *(f"Note: {note}" for note in model["notes"]),
        "{n_partitions} partitions; imbalance {imbalance_ratio:.1f} to 1".format(**model),
        "{removed_by_cnn:,} redundant".format(**model),
        "Model id",
    ]
    places = [words.index(text) for text in in_order]
    assert (places[0], places) == (0, sorted(places))
    found = cli("inspect", "--model", "m")
    assert (found["input"], found["rows"], found["features"]["at"]) == (
        "rows.parquet",
        3000,
        "time",
    )
    assert "numba" in found["versions"]


def test_a_dry_run_shows_the_plan_and_writes_nothing(cli, rows):
    plan = cli("train", "rows.parquet", "--label", "fraud", "--exclude", "age", "--dry-run")
    assert (plan["n_partitions"], plan["task"]["minority_rows"]) == (4, rows["fraud"].sum())
    assert list(plan["features"]) == ["amount", "risk", "channel", "abroad", "at"]
    assert [path.name for path in Path().iterdir()] == ["rows.parquet"]


def test_a_validation_table_is_what_is_held_out(cli, rows):
    later = payments(900, seed=4)
    later.to_csv("later.csv", index=False)
    found = cli(
        "train", "rows.parquet", "--label", "fraud", "--model", "m", "--validation", "later.csv"
    )
    assert (found["rows"], found["validation"]) == (3000, "on the rows given for validation")
    assert {part["held_out_rows"] for part in found["partitions"]} == {900}


def test_predict_adds_columns_and_changes_none(cli, rows, fitted, saved):
    found = cli(
        "predict",
        "rows.parquet",
        "--model",
        saved,
        "--output",
        "out",
        "--explain",
        "2",
        "--model-id-col",
        "by",
    )
    out = pd.read_parquet("out")
    pd.testing.assert_frame_equal(out[rows.columns], pd.read_parquet("rows.parquet"))
    assert (out["probability"] == fitted.predict_proba(rows)[:, 1]).all()
    assert (out["prediction"] == fitted.predict(rows)).all()
    assert (found["rows"], found["alerts"], found["notes"]) == (3000, out["prediction"].sum(), [])
    assert set(out["by"]) == {cli("inspect", "--model", saved)["id"]}
    log_odds = [sum(entry["contribution"] for entry in reasons) for reasons in out["reasons"]]
    assert 1 / (1 + np.exp(-np.array(log_odds))) == pytest.approx(out["probability"], rel=1e-3)

    assert "already has a column 'probability'" in cli.refusal(
        "predict", "out", "--model", saved, "--output", "again"
    )
    cli(
        "predict",
        "out",
        "--model",
        saved,
        "--output",
        "again",
        "--keep",
        "age",
        "--goal",
        "threshold=1",
    )
    assert pd.read_parquet("again").sum().to_dict().keys() == {"age", "probability", "prediction"}
    assert pd.read_parquet("again")["prediction"].sum() == 0


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"age": lambda rows: rows["age"] * 12}, "distribution of 'age'"),
        ({"amount": np.nan}, "'amount'"),
        ({"channel": lambda rows: rows["channel"].str.upper()}, "'channel'"),
        ({"risk": lambda rows: rows["risk"].clip(upper=0.7)}, "alert rate"),
    ],
)
def test_drift_stops_the_output(cli, saved, change, named):
    payments(3000, seed=1).assign(**change).to_parquet("rows.parquet", coerce_timestamps="us")
    assert named in cli.refusal(
        "predict", "rows.parquet", "--model", saved, "--output", "out", "--max-drift", "0.3"
    )
    assert [path.name for path in Path().iterdir()] == ["rows.parquet"]


@pytest.mark.parametrize("where", ["at < '2024-01-02'", "false"])
def test_a_small_or_empty_batch_is_no_drift(cli, rows, saved, where):
    found = cli(
        "predict",
        "rows.parquet",
        "--model",
        saved,
        "--output",
        "out",
        "--where",
        where,
        "--max-drift",
        "0.1",
    )
    assert found["rows"] == len(pd.read_parquet("out")) < 50


def test_evaluate_equals_scikit_learn(cli, fitted, saved):
    rows = payments(4000, seed=1).assign(
        w=np.arange(4000) % 3 * 5, rival=lambda rows: rows["risk"].round()
    )
    rows.to_parquet("rows.parquet", coerce_timestamps="us")
    arguments = (
        "evaluate",
        "rows.parquet",
        "--model",
        saved,
        "--weight-col",
        "w",
        "--by",
        "at",
        "--score-col",
        "rival",
    )
    found, chances, y, w = (
        cli(*arguments),
        fitted.predict_proba(rows)[:, 1],
        rows["fraud"],
        rows["w"],
    )
    flagged, is_march = fitted.predict(rows), rows["at"].dt.month == 3
    expected = {
        "average_precision": metrics.average_precision_score(y, chances, sample_weight=w),
        "roc_auc": metrics.roc_auc_score(y, chances, sample_weight=w),
        "brier": metrics.brier_score_loss(y, chances, sample_weight=w),
        "precision": metrics.precision_score(y, flagged, sample_weight=w),
        "g_mean": metrics.recall_score(y, flagged, sample_weight=w, average=None).prod() ** 0.5,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"]["false_positives"] == w[(flagged == 1) & (y == 0)].sum()
    assert found["score_col"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(y, rows["rival"], sample_weight=w)
    )
    march = next(part for part in found["segments"] if part["segment"] == "2024-03")
    assert march["average_precision"] == pytest.approx(
        metrics.average_precision_score(y[is_march], chances[is_march], sample_weight=w[is_march])
    )
    low, high = found["intervals"]["average_precision"]
    assert low < found["average_precision"] < high


def test_scores_are_judged_without_a_model(cli, rows):
    printed = cli.text(
        "evaluate",
        "rows.parquet",
        "--score-col",
        "risk",
        "--label",
        "fraud",
        "--top",
        "50",
        "--by",
        "channel",
    )
    assert f"precision {rows.nlargest(50, 'risk')['fraud'].mean():.3f}" in printed
    assert "café" in printed


def test_resample_gives_back_a_csvs_own_text(cli):
    Path("in.csv").write_text(
        "id,x,y\n007,0.50,no\n008,5.0,no\n009,5.10,yes\n010,9,yes\n011,-9,no\n012,-8,no\n"
    )
    found = cli(
        "resample",
        "in.csv",
        "--label",
        "y",
        "--method",
        "tomek",
        "--exclude",
        "id",
        "--output",
        "out.csv",
    )
    assert (found["removed_by_tomek"], found["majority_after"]) == (1, 3)
    assert set(Path("in.csv").read_text().split()) ^ set(Path("out.csv").read_text().split()) == {
        "008,5.0,no"
    }


@pytest.mark.parametrize(
    "cli", ["threads", pytest.param("spark", marks=pytest.mark.system)], indirect=True
)
def test_annotating_counts_kinds_and_calls_no_row_removed(cli, rows):
    printed = cli.text(
        "resample", "rows.parquet", "--label", "fraud", "--annotate", "--output", "out"
    )
    n_borderline = (pd.read_parquet("out")["kind"] == "borderline or noisy").sum()
    assert (f"{n_borderline} borderline" in printed, "Removed" in printed) == (True, False)


def test_a_goal_for_one_run_keeps_the_models_id(cli, rows, saved):
    id_, model = cli("inspect", "--model", saved)["id"], ("--model", saved, "--goal", "top=0.02")
    scored = cli("predict", "rows.parquet", *model, "--output", "out", "--model-id-col", "by")
    runs = [scored, cli("inspect", *model), cli("export", *model, "--output", "m.onnx")]
    assert {run["id"] for run in runs} == set(pd.read_parquet("out")["by"]) == {id_}
    about = onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map
    assert about == {"model_id": id_, "goal": "top=0.02"}
    assert cli("retune", *model, "--output", "other")["id"] != id_


def test_export_and_retune(cli, saved):
    cli("export", "--model", saved, "--output", "m.onnx")
    assert [output.name for output in onnxruntime.InferenceSession("m.onnx").get_outputs()] == [
        "probability",
        "prediction",
    ]
    cli("retune", "--model", saved, "--goal", "cost=1:9", "--output", "cheap")
    assert oss_spark.load("cheap").threshold == 0.1


@pytest.mark.parametrize("stored", [str, int])
@pytest.mark.parametrize("step", [1, 612_345_677], ids=["consecutive", "scattered"])
def test_no_card_number_is_in_any_output(cli, stored, step):
    rng, cards = np.random.default_rng(0), 4929_8817_3645_0193 + step * np.arange(1500)
    rare, common, busy = cards[[200, 700, 1200]]
    others = rng.choice(np.setdiff1d(cards, [rare, common, busy]), 25_000)
    card = np.concatenate([[rare], [common] * 60, [busy] * 5000, others])
    rows = payments(len(card)).assign(card=card.astype(stored))
    rows.loc[:60, "fraud"] = 1
    rows.to_parquet("rows.parquet", coerce_timestamps="us")
    printed = cli.text(
        "train", "rows.parquet", "--label", "fraud", "--model", "m", "--report", "r.html",
        "--where", f"card != '{cards[5]}'",
    )  # fmt: skip
    printed += str(cli("inspect", "--model", "m"))
    cli("export", "--model", "m", "--output", "m.onnx")
    files = [*Path("m").rglob("part-*"), Path("r.html"), Path("m.onnx")]
    written = printed + b"".join(file.read_bytes() for file in files).decode("latin-1")
    assert not {str(number) for number in cards} & set(
        re.findall(r"\d{16}", written.replace(".", ""))
    )
    assert not np.isin(np.floor(np.concatenate(oss_spark.load("m").encoding.edges)), cards).any()


def test_train_says_what_its_figures_rest_on(cli, rows):
    arguments = "train", "rows.parquet", "--label", "fraud", "--overwrite", "--model", "m"
    printed = " ".join(cli.text(*arguments, "--label-delay", "7d").split())
    found = oss_spark.load("m").summary
    start = pd.Timestamp(found["validation_times"]["validates_from"])
    assert start - pd.Timestamp(found["validation_times"]["trains_before"]) == pd.Timedelta("7d")
    assert f"judged from {start:%Y-%m-%d} to 2024-04-29" in printed
    assert "{rows:,} rows, of which {positives:,} positive".format(**found["held_out"]) in printed
    assert re.search(r"precision 0\.\d\d \(95%: 0\.\d\d to 0\.\d\d\); guessing gives 0\.0", printed)
    assert f"Alerts {found['held_out']['alerts']} of these rows" in printed
    assert cli(*arguments, "--random-folds")["held_out"]["rows"] == 3000


def test_weights_change_neither_the_top_nor_the_drift(cli):
    rows = payments(20_000).assign(w=lambda rows: 1 + 9 * rows["fraud"])
    rows.to_parquet("rows.parquet", coerce_timestamps="us")
    cli("train", "rows.parquet", "--label", "fraud", "--model", "m", "--weight-col", "w")
    cli("predict", "rows.parquet", "--model", "m", "--output", "out", "--max-drift", "0.15")
    (top,) = cli("evaluate", "rows.parquet", "--model", "m", "--top", "0.05")["top"]
    best = pd.read_parquet("out").nlargest(1000, "probability")
    assert (top["k"], top["precision"]) == (1000, pytest.approx(best["fraud"].mean(), abs=1e-3))


def test_weights_that_undo_down_sampling_name_the_rare_class(cli, table):
    rows = pd.concat([table.query("fraud == 1"), table.query("fraud == 0")[:150]])
    rows.assign(w=np.where(rows["fraud"], 1, 20)).to_parquet("rows.parquet", coerce_timestamps="us")
    found = cli("train", "rows.parquet", "--label", "fraud", "--model", "m", "--weight-col", "w")
    assert found["positive"] == [1]


def test_an_unknown_label_among_the_validation_rows_is_refused(cli, rows):
    rows.assign(fraud=rows["fraud"].mask(rows.index == 7, 2)).to_csv("later.csv", index=False)
    assert "holds 2 in the validation rows" in cli.refusal(
        "train", "rows.parquet", "--label", "fraud", "--model", "m", "--validation", "later.csv"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.parquet --label fraud", "no file at absent.parquet"),
        ("rows.parquet --label Fraud", "did you mean 'fraud'"),
        ("rows.parquet --label fraud --n-round 3", "did you mean '--n-rounds'"),
        ("rows.parquet --label fraud --n-rounds x", "--n-rounds: invalid int"),
        ("rows.parquet --label fraud --goal f", "must look like"),
        ("rows.parquet --label fraud --where fraud=0", "one class only"),
        ("rows.parquet --label fraud --where frod=0", "--where cannot be used"),
        ("rows.parquet --label abroad --where abroad|risk>0.7", "--where cannot be used"),
        ("rows.parquet --label age --where age<20", "Neither class is rare"),
        ("rows.parquet --label channel", "4 classes"),
        ("rows.parquet --label fraud --format nonesuch", "does not know that format"),
        ("rows.parquet --label fraud --label-delay 7", "must look like 7d"),
        ("rows.parquet --label fraud --time-col at --validation-col abroad", "only one of them"),
        ("rows.parquet", "needs --label"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, rows, arguments, message):
    assert message in cli.refusal("train", "--model", "m", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["rows.parquet"]


def test_flags_override_the_config_file(cli):
    Path("c.toml").write_text(
        'input = "a"\nlabel = "y"\nn-rounds = 5\nmax_depth = 2\npositive = 1\nmax_drift = 0.2'
    )
    _, options = parse(["train", "--config", "c.toml", "--model", "m", "--n-rounds", "7"])
    assert (options.input, options.n_rounds, options.max_depth, options.positive) == (
        "a",
        7,
        2,
        [1],
    )
    Path("c.toml").write_text("n_round = 5\nlable = 'y'")
    assert "'n_rounds'? There is no option 'lable'" in cli.refusal("train", "--config", "c.toml")


@pytest.mark.parametrize("name", ["train", "paper"])
def test_the_example_configs_are_valid(name):
    _, options = parse(
        [
            "train",
            "in",
            "--label",
            "y",
            "--model",
            "m",
            "--config",
            str(ROOT / "conf" / f"{name}.toml"),
        ]
    )
    assert options.goal or options.preset


def test_every_option_is_documented():
    page = (ROOT / "docs" / "options.md").read_text()
    generated = subprocess.check_output(
        [sys.executable, ROOT / "scripts" / "option_docs.py"], text=True
    )
    assert page == generated
    assert all(
        f"`{flag(declared)}" in page for kind in COMMANDS.values() for declared in fields(kind)
    )


def test_help_inspect_and_serving_load_no_spark(saved, table):
    program = f"""
import sys, oss_spark
assert not {{"numpy", "pyspark"}} & set(sys.modules)
from oss_spark.cli.main import main
assert main(["inspect", "--model", {str(saved)!r}]) == 0
oss_spark.load({str(saved)!r}).score_record(dict.fromkeys({list(table.columns)}))
assert not {{"pyspark", "sklearn"}} & set(sys.modules)
main(["train", "--help"])
"""
    assert "--n-rounds" in subprocess.check_output(
        [sys.executable, "-c", program], text=True, env={"PATH": ""}
    )
