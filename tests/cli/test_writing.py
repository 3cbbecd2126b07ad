import shutil
from pathlib import Path

import pandas as pd
import pytest

import oss_spark
from oss_spark import InputError
from oss_spark.io.publishing import publishing


@pytest.fixture
def predict(cli, table, saved):
    table[:60].assign(day=[1, 2, 3] * 20).to_parquet("in.parquet")
    return "predict", "in.parquet", "--model", saved


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("s.csv", pd.read_csv),
        ("s.tsv.gz", pd.read_table),
        ("s.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_a_name_with_an_ending_gives_one_file(cli, predict, fitted, table, name, reader):
    cli(*predict, "--output", name, "--explain", "1")
    assert reader(name)["probability"].to_numpy() == pytest.approx(
        fitted.predict_proba(table[:60])[:, 1]
    )
    assert pd.to_datetime(reader(name)["at"]).tolist() == table["at"][:60].tolist()


def test_text_stays_text_in_a_spreadsheet(cli, predict, table):
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-2.5", " spaced ", 'a"b\nc']
    table[:7].assign(**{"=note": cells}).to_parquet("in.parquet")
    cli(*predict, "--output", "s.csv")
    assert pd.read_csv("s.csv")["'=note"].tolist() == [f"'{cell}" for cell in cells[:4]] + cells[4:]


def test_only_the_partitions_written_are_replaced(cli, predict):
    arguments = *predict, "--output", "out", "--partition-by", "day"
    cli(*arguments, "--where", "day < 3")
    assert "day=2 already exists" in cli.refusal(*arguments, "--where", "day > 1")
    assert not Path("out/day=3").exists()
    cli(*arguments, "--where", "day > 1", "--overwrite", "--goal", "threshold=1e-9")
    assert (
        pd.read_parquet("out").groupby("day", observed=True)["prediction"].sum() == 20
    ).tolist() == [False, True, True]
    assert "other than one earlier output" in cli.refusal(
        *predict, "--output", "out", "--overwrite"
    )


def test_a_catalog_table(cli, predict, spark):
    cli.engine = "spark"  # even if it is not asked for
    for name in ("scores", "parted", "theirs"):
        spark.sql(f"DROP TABLE IF EXISTS {name}")
    arguments = *predict, "--output", "scores", "--output-format", "table"
    cli(*arguments, "--where", "day = 1")
    assert "already exists" in cli.refusal(*arguments)
    cli(*arguments, "--overwrite")
    assert spark.table("scores").count() == 60
    parted = *predict, "--output", "parted", "--output-format", "table", "--partition-by", "day"
    cli(*parted, "--where", "day < 3")
    cli(*parted, "--where", "day > 1", "--overwrite")
    assert spark.table("parted").count() == 60
    spark.range(1).write.saveAsTable("theirs")
    assert "not written by oss_spark" in cli.refusal(
        *predict, "--output", "theirs", "--output-format", "table", "--overwrite"
    )
    assert {table.name for table in spark.catalog.listTables() if not table.isTemporary} == {
        "scores",
        "parted",
        "theirs",
    }


def test_overwrite_replaces_nothing_but_our_own(cli, predict, saved):
    shutil.copytree(saved, "annotated")
    for theirs in ("notes.csv", "annotated/notes.txt"):
        Path(theirs).write_text("mine")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    for target, message in [
        ("notes.csv", "other than"),
        ("annotated", "other than"),
        (".", "overlaps"),
        ("in.parquet", "overlaps"),
        (saved, "overlaps"),
    ]:
        assert message in cli.refusal(*predict, "--output", target, "--overwrite")
    assert "already exists" in cli.refusal(
        "train", "in.parquet", "--label", "fraud", "--model", saved
    )
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before


def test_a_file_edited_since_is_no_longer_ours(tmp_path):
    for content in ("first", "second"):
        with publishing(tmp_path / "s.csv", overwrite=True) as staged:
            staged.write_text(content)
    (tmp_path / "s.csv").write_text("edited")
    with (
        pytest.raises(InputError, match="other than"),
        publishing(tmp_path / "s.csv", overwrite=True),
    ):
        pass


def test_everything_works_on_another_file_system(engines, mounted, table, fitted):
    cli = engines["threads"]
    cli.engine = "spark"  # even though it is not asked for
    table.to_csv(mounted / "in.csv", index=False)
    root = "viewfs://test/mount"
    for _ in range(2):
        cli(
            "train",
            f"{root}/*.csv",
            "--label",
            "fraud",
            "--model",
            f"{root}/m",
            "--report",
            f"{root}/r.html",
            "--overwrite",
        )
    table.to_parquet(mounted / "in.parquet")
    cli("predict", f"{root}/in.parquet", "--model", f"{root}/m", "--output", f"{root}/out/s.csv")
    assert (oss_spark.load(mounted / "m").predict_proba(table) == fitted.predict_proba(table)).all()
    assert pd.read_csv(mounted / "out/s.csv")["probability"].to_numpy() == pytest.approx(
        fitted.predict_proba(table)[:, 1]
    )
    assert (mounted / "r.html").read_text().endswith("</html>\n")
