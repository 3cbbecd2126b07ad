"""No file is skipped, no value is changed, and text is scored as it was read in training."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oss_spark
from oss_spark import InputError
from oss_spark.io.publishing import publishing


def save(table, *names):
    """Each file is larger than the last, and the column ``row`` counts through them all."""
    for number, name in enumerate(names):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        part = table.assign(row=table.index)[10 * number**2 : 10 * (number + 1) ** 2]
        (part.to_csv if name.endswith("csv") else part.to_parquet)(Path("in", name), index=False)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_subfolders_are_read_and_the_order_is_kept(cli, table, saved, ending):
    save(table, f"a.{ending}", f"b/c/d.{ending}", f"e.{ending}")
    cli("predict", "in", "--model", saved, "--output", "out.csv")
    assert pd.read_csv("out.csv")["row"].tolist() == list(range(90))


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_partition_values_come_back_as_they_were(cli, table, saved, ending):
    save(table, f"store=007/n=1/a.{ending}", f"store=7/n=2/a.{ending}")
    cli("predict", "in", "--model", saved, "--output", "out")
    found = pd.read_parquet("out").groupby(["store", "n"]).size().to_dict()
    assert found == {("007", 1): 10, ("7", 2): 30}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["day=1/a.parquet", "late.parquet"], "late.parquet is not in the same partition"),
        (["day=1/a.parquet", "day=1/late/b.parquet"], "b.parquet is not in the same partition"),
        (["a.csv", "_b.csv"], "_b.csv looks like part of the input"),
        (["a.parquet", "_late/b.parquet"], "b.parquet looks like part of the input"),
        (["a.parquet", "b.parquet._COPYING_"], "unfinished"),
        (["a.parquet", "_delta_log/0.json"], "is a delta table"),
        (["data/a.parquet", "metadata/v1.metadata.json"], "is an iceberg table"),
        (["base_0000001/a.parquet", "delete_delta_0000002_0000002/b.parquet"], "transactional"),
    ],
)
def test_a_file_that_would_be_skipped_is_named(engines, table, saved, names, message):
    save(table, *names)
    for cli in engines.values():
        assert message in cli.refusal("predict", "in", "--model", saved, "--output", "out")


def test_a_part_cut_to_nothing_is_named(cli, table, saved):
    save(table, "part-0.parquet")
    for name in ("_SUCCESS", "part-1.parquet"):
        Path("in", name).touch()
    assert "part-1.parquet has 0 bytes" in cli.refusal("evaluate", "in", "--model", saved)


def test_what_only_passes_through_is_not_changed(cli, table, saved):
    given = {
        "phone": ["+14155550100", "+442071838750"],
        "sku": ["12E3", "45E10"],
        "version": ["1.10", "1.1"],
        "long": ["123456789012345678", "1.5"],
    }
    table[:2].assign(price=["12.50", "3.00"], tiny=[1e-5, 0.25], **given).to_csv(
        "in.csv", index=False
    )
    cli("predict", "in.csv", "--model", saved, "--output", "out")
    found = pd.read_parquet("out")[[*given, "price", "tiny"]].to_dict("list")
    assert found == given | {"price": [12.5, 3.0], "tiny": [1e-5, 0.25]}


def test_a_model_reads_text_as_it_did_in_training(cli):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"amount": rng.integers(1000, 5000, 1000), "n": rng.normal(size=1000).round()}
    )
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=1000), "D")
    rows["n"] = rows["n"].mask(rows.index % 9 == 0)
    rows["y"] = (rows["amount"] > 4800) | rows["n"].isna() | (rows["day"].dt.month == 2)
    text = rows.assign(amount=rows["amount"].map("{:,}".format).str.replace(",", "."))
    text = text.assign(
        day=rows["day"].dt.strftime("%d/%m/%Y"), n=rows["n"].fillna(-999).astype(int)
    )
    text.to_csv("all.csv", sep=";", index=False)
    is_open = rows["day"].dt.day <= 12  # the order of day and month was inferred from the others
    text[is_open].to_csv("some.csv", sep=";", index=False)
    cli(
        "train",
        "all.csv",
        "--label",
        "y",
        "--model",
        "m",
        "--decimal",
        "comma",
        "--missing",
        "-999",
    )
    cli("predict", "some.csv", "--model", "m", "--output", "out")
    expected = oss_spark.load("m").probability(rows[is_open])
    assert pd.read_parquet("out")["probability"].tolist() == expected.tolist()


def test_serial_dates_and_durations(cli, table, saved, fitted):
    days = (table["at"] - pd.Timestamp("1899-12-30", tz="UTC")) / pd.Timedelta("1D")
    table.assign(at=days)[:50].to_csv("in.csv", index=False)
    table.assign(at=days, age=pd.to_timedelta(table["age"], "s"))[:50].to_parquet("in.parquet")
    for name in ("in.csv", "in.parquet"):
        cli("predict", name, "--model", saved, "--output", "out", "--overwrite")
        assert (
            pd.read_parquet("out")["probability"] == fitted.predict_proba(table[:50])[:, 1]
        ).all()
    table.assign(at=3).to_csv("in.csv", index=False)
    assert "'at' must hold times" in cli.refusal("evaluate", "in.csv", "--model", saved)


def test_a_nul_is_named_with_its_line(cli):
    Path("in.csv").write_text("x,y\n1,a\n2,b\0\n3,a\n4,a\n")
    assert "Line 3 of" in cli.refusal("train", "in.csv", "--label", "y", "--model", "m")


@pytest.mark.parametrize("changed", ["part-0", ".git/config", "_notes", "sub/.hidden"])
def test_overwrite_spares_a_folder_with_any_change(tmp_path, changed):
    for _ in range(2):
        with publishing(tmp_path / "out", overwrite=True) as staged:
            staged.mkdir()
            (staged / "part-0").write_bytes(bytes(200_000))
    (tmp_path / "out" / changed).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / changed).write_bytes(bytes(199_999) + b"!")
    with pytest.raises(InputError, match="other than"), publishing(tmp_path / "out", True):
        pass


def test_overwrite_spares_a_model(engines, table, saved, fitted):
    cli = engines["threads"]
    table.to_parquet("in.parquet")
    fitted.save("m")
    assert "is a model" in cli.refusal(
        "predict", "in.parquet", "--model", saved, "--output", "m", "--overwrite"
    )
    Path("m/.git").mkdir()
    assert "other than" in cli.refusal(
        "train", "in.parquet", "--label", "fraud", "--model", "m", "--overwrite"
    )


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_partitions_that_where_rules_out_are_never_opened(cli, table, saved, ending):
    for shop in ("007", "a b"):
        for day in (1, 2, 3):
            file = Path(f"in/day=2024-01-0{day}/shop={shop}/0.{ending}")
            file.parent.mkdir(parents=True)
            getattr(table[:10], f"to_{ending}")(file, index=False)
            if day == 1:
                file.write_bytes(b"PAR1, but damaged\0")
    where = "(day > '2024-01-01' and shop = '007') and (age > 40 or day = '2024-01-03')"
    arguments = "predict", "in", "--format", ending, "--model", saved, "--output", "out.csv"
    cli(*arguments, "--where", where)
    scored = pd.read_csv("out.csv", dtype=str)
    n_older = (table["age"][:10] > 40).sum()
    assert scored["day"].tolist() == ["2024-01-02"] * n_older + ["2024-01-03"] * 10
    assert set(scored["shop"]) == {"007"}


def test_the_year_one_passes_through(cli, table, saved):
    table[:3].assign(born=date(1, 1, 1)).to_parquet("in.parquet")
    cli("predict", "in.parquet", "--model", saved, "--output", "out")
    assert pd.read_parquet("out")["born"].tolist() == [date(1, 1, 1)] * 3
