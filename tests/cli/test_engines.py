"""Threads and Spark must give the same model, scores, figures and rows."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from oss_spark.engines.local import store, writing
from oss_spark.errors import NeedsSpark
from oss_spark.io import local_files, where
from oss_spark.io.listing import Listing
from oss_spark.io.text import on_threads, splitting
from samples import payments


@pytest.fixture
def rows(engines, monkeypatch):
    """The limits are small, so that threads see many batches, spill them, and write many parts."""
    for module in (on_threads, splitting):
        monkeypatch.setattr(module, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(local_files, "_BATCH_ROWS", 700)
    monkeypatch.setattr(store, "MAX_BYTES_IN_MEMORY", 30_000)
    monkeypatch.setattr(writing, "PART_BYTES", 40_000)
    table = payments(2000)
    table = pd.concat([table, table[:40], table[:10]], ignore_index=True)
    table = table.assign(ref=[f"r{i}" for i in table.index], w=1 + table.index % 3)
    table["fraud"] = table["fraud"].astype("Int64").mask(table.index % 97 == 5)
    table.to_parquet("rows.parquet", coerce_timestamps="us")
    table.to_csv("rows.csv", index=False)
    table.to_json("rows.jsonl", orient="records", lines=True, date_format="iso")
    return table


def on_both(engines, *arguments):
    """Both results, which must be equal. "{}" stands for the engine in a path."""
    threads, spark = (
        {
            key: value
            for key, value in cli(*(str(own).format(engine) for own in arguments)).items()
            if key not in ("engine", "model", "output", "versions")
        }
        for engine, cli in engines.items()
    )
    assert threads == spark
    return threads


def assert_same_rows(read=pd.read_parquet, name="out-{}"):
    threads, spark = (
        table.sort_values(list(table.columns), key=lambda own: own.astype(str), ignore_index=True)
        for table in (read(name.format("threads")), read(name.format("spark")))
    )
    pd.testing.assert_frame_equal(threads, spark)
    return threads


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv", "rows.jsonl"])
def test_models_scores_and_figures(engines, rows, name):
    on_both(engines, "train", name, "--label", "fraud", "--weight-col", "w", "--model", "m-{}")
    model = "--model", "m-threads"
    found = on_both(engines, "predict", name, *model, "--output", "out-{}", "--explain", "2")
    assert found["rows"] == len(assert_same_rows()) == len(rows)
    assert pd.read_parquet("out-threads")["ref"].tolist() == rows["ref"].tolist()
    on_both(engines, "evaluate", name, *model, "--by", "abroad", "--score-col", "risk")


@pytest.mark.parametrize(
    "method",
    [
        "oss --ratio 0.5",
        "tomek --annotate",
        "cnn --condense sequential",
        "oss --block-rows 50",
        "smote",
        "random-over --ratio 0.3",
        "random-under",
    ],
)
def test_resampled_rows(engines, rows, method):
    arguments = "--label", "fraud", "--exclude", "ref", "w", "--method", *method.split()
    found = on_both(engines, "resample", "rows.parquet", "--output", "out-{}", *arguments)
    n_rows = found["majority_after"] + found["minority_after"]
    assert len(assert_same_rows()) == (len(rows) if "annotate" in method else n_rows)


def test_new_rows_of_a_csv_have_all_their_values(engines, rows):
    arguments = "--label", "fraud", "--method", "smote", "--output", "out-{}.csv"
    on_both(engines, "resample", "rows.csv", *arguments)
    new = assert_same_rows(pd.read_csv, "out-{}.csv").query("synthetic")
    assert new[["age", "risk", "at", "fraud"]].notna().all(axis=None)


def test_partitions_get_the_same_folders(engines, rows, saved):
    odd = ["a/b", "x=1", "50%", "é f", None, "q:'"]
    rows[:6].assign(part=odd, day=date(2024, 1, 2), n=2.0, flag=True).to_parquet("odd.parquet")
    arguments = "--output", "out-{}", "--partition-by", "part", "day", "n", "flag", "at"
    on_both(engines, "predict", "odd.parquet", "--model", saved, *arguments)
    threads, spark = (
        {file.parent.relative_to(root) for file in Path(root).rglob("*.parquet")}
        for root in ("out-threads", "out-spark")
    )
    assert threads == spark
    assert on_both(engines, "evaluate", "out-spark", "--model", saved, "--by", "part")["rows"] == 5


def test_a_vector_stays_a_vector_for_spark(engines, spark):
    vectors = [(Vectors.sparse(3, {1: i / 7}), int(i > 50)) for i in range(60)]
    spark.createDataFrame(vectors, ["features", "y"]).write.parquet(str(Path("in").resolve()))
    engines["threads"]("train", "in", "--label", "y", "--model", "m")
    engines["threads"]("predict", "in", "--model", "m", "--output", "out")
    found = spark.read.parquet(str(Path("out").resolve())).collect()
    assert [(row.features, row.y) for row in found] == vectors


ODD_VALUES = pa.table({
    "n": [0, -1, 2, 2**62, None, 3],
    "x": [0.1, -0.0, float("nan"), float("inf"), None, 2.0],
    "f": pa.array([0.1, 0.5, float("nan"), -1, None, 2], pa.float32()),
    "s": ["a", "B", "é", "", None, "a\nb%"],
    "b": [True, False, True, False, None, True],
    "d": [date(2024, 1, day) for day in range(1, 6)] + [None],
    "t": [datetime(2024, 1, 2, hour, tzinfo=UTC) for hour in range(5)] + [None],
    "a b": pa.array([Decimal(1)] * 6),
    "id": range(6),
})  # fmt: skip


def random_condition(rng, depth=2):
    if depth and rng.random() < 0.6:
        form = rng.choice(["{} and {}", "{} OR {}", "not {}", "({} or {})", "not ({} and {})"])
        return form.format(*(random_condition(rng, depth - 1) for _ in range(2)))
    numbers, days = (
        ["0", "-1", "2", "0.1", "2.0", "-0.0", ".5"],
        ["'2024-01-02'", "date '2024-01-03'"],
    )
    constants = {"n": numbers, "x": numbers, "`f`": numbers, "b": ["true", "false"], "d": days}
    constants |= {"s": ["'a'", '"B"', "''", "'é'"], "t": [*days, "'2024-01-02 02:00'"]}
    column = rng.choice(list(constants))
    forms = ["{0} {op} {1}", "{1} {op} {0}", "{0} is {no} null"]
    forms += ["{0} {no} between {1} and {2}", "b", "s {no} like 'a%'", "s like '_'"]
    forms += ["{0} {no} in ({1}, {2})"] * (column != "t")
    operator = rng.choice(["=", "==", "!=", "<>", "<", "<=", ">", ">="])
    values = rng.choice(constants[column], 2)
    return rng.choice(forms).format(column, *values, op=operator, no=rng.choice(["", "not"]))


def test_a_translated_filter_keeps_the_rows_that_spark_keeps(spark, tmp_path):
    pq.write_table(ODD_VALUES, tmp_path / "in")
    rng = np.random.default_rng(0)
    conditions = [own for _ in range(400) if "''" not in (own := random_condition(rng))]
    df = spark.read.parquet(str(tmp_path / "in")).orderBy("id")
    expected = np.array(df.select(*(F.expr(own).eqNullSafe(True) for own in conditions)).collect())
    local = local_files.read_parquet(Listing.of([tmp_path / "in"], "in"))
    for condition, is_kept in zip(conditions, expected.T, strict=True):
        kept = pa.Table.from_batches(where.filtered(local, condition).batches())["id"]
        assert kept.to_pylist() == np.flatnonzero(is_kept).tolist(), condition


@pytest.mark.parametrize(
    "condition",
    ["s > 1", "n = '2'", "year(d) = 2024", "n + 1 > 2", "n = x", "`a b` = 1", "d < '2024-01-02 10:00'",
     "n = null", "x > 1e400", "f = 16777217", "t > '2024-01-02 10:00+01:00'", r"s = 'a\nb'", "n <=> 1",
     "t in ('2024-01-02')"],
)  # fmt: skip
def test_a_filter_that_might_differ_is_left_to_spark(condition, tmp_path):
    pq.write_table(ODD_VALUES, tmp_path / "in")
    local = local_files.read_parquet(Listing.of([tmp_path / "in"], "in"))
    with pytest.raises(NeedsSpark):
        where.filtered(local, condition)


def test_a_command_moves_to_spark_for_such_a_filter(engines, rows, saved):
    arguments = "evaluate", "rows.parquet", "--model", saved, "--where", "month(at) = 2"
    found = engines["threads"](*arguments, engine="spark")
    assert found["rows"] == rows["fraud"][rows["at"].dt.month == 2].count()


def test_commands_on_local_files_need_neither_java_nor_pyspark(rows):
    program = """
import sys
from oss_spark.cli.main import main
for arguments in [
    "train rows.csv --label fraud --model m --report r.html --where age>20",
    "predict rows.jsonl --model m --output out.csv --explain 2",
    "evaluate rows.parquet --model m --by channel",
    "resample rows.parquet --label fraud --output clean",
    "promote rows.csv --model m --registry models --as-of 2024-06-01",
]:
    assert main(arguments.split()) == 0
assert "pyspark" not in sys.modules
"""
    environment = {"PATH": "", "HOME": os.environ["HOME"]}
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert printed.count("threads") == 5


def test_hundreds_of_text_columns_come_back_as_they_were(engines):
    cells = np.random.default_rng(0).choice(["0.50", "1.25", "", "-3"], (60, 300))
    wide = pd.DataFrame(cells).add_prefix("x").assign(y=["yes"] * 12 + ["no"] * 48)
    wide.to_csv("wide.csv", index=False)
    engines["threads"]("train", "wide.csv", "--label", "y", "--model", "m")
    for name, cli in engines.items():
        cli("predict", "wide.csv", "--model", "m", "--output", f"{name}.csv")
    threads, spark = (pd.read_csv(f"{name}.csv", dtype=str, na_filter=False) for name in engines)
    pd.testing.assert_frame_equal(spark[wide.columns], wide)
    assert spark["probability"].map(float).equals(threads["probability"].map(float))


def test_boolean_weights_and_decimal_labels(cli, table):
    def trained(name, rows):
        rows.to_parquet(f"{name}.parquet")
        arguments = "--label", "fraud", "--weight-col", "w", "--model", name, "--n-rounds", 5
        return cli("train", f"{name}.parquet", *arguments)["held_out"]

    rows = table[["risk", "fraud"]].assign(w=np.arange(len(table)) % 5 > 0)
    expected = trained("plain", rows.astype({"w": float}))
    assert trained("typed", rows.assign(fraud=rows["fraud"].map(Decimal))) == expected
    unlabelled = pd.DataFrame({"risk": [0.0], "fraud": [np.nan], "w": [np.nan]})
    assert trained("gap", pd.concat([rows.astype({"w": float}), unlabelled])) == expected


def test_spark_says_that_it_will_cut_nanoseconds(engines, table, saved, caplog):
    table[:5].assign(seen=pd.Timestamp(1)).to_parquet("in.parquet")
    engines["spark"]("predict", "in.parquet", "--model", saved, "--output", "out")
    told = [record.getMessage() for record in caplog.records if record.name.startswith("oss_spark")]
    assert "'seen' to the microsecond" in told[told.index("Scoring") - 1]
