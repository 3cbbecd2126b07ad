"""A Hive metastore, Iceberg, Delta and PostgreSQL. CI runs this on Spark 3.5 and on Spark 4."""

import re
from pathlib import Path

import pandas as pd
import pyspark
import pytest

import oss_spark
import servers
from oss_spark.io.tables import metastore

pytestmark = pytest.mark.system
IS_OLD = pyspark.__version__.startswith("3.")
DAYS = ["mon", "it's ${x}: 100%/é", None]


@pytest.fixture(scope="module")
def database():
    with servers.postgres() as running:
        yield running


@pytest.fixture
def predict(engines, table, saved):
    table[:60].assign(day=DAYS * 20).to_parquet("in.parquet", coerce_timestamps="us")
    return "predict", "in.parquet", "--model", saved


class Place:
    """The words for one table, and how a neighbour would read it."""

    def __init__(self, name, kind, read, *options):
        self.output = "--output", name, "--output-format", kind
        self.input = name, "--format", kind
        if options:
            self.output += ("--write-option", *options)
            self.input += ("--read-option", *options)
        self.read = read


@pytest.fixture(params=["hive", "iceberg", "delta", "delta folder", "postgres"])
def place(request, spark, database, tmp_path):
    kind, name = request.param, "Scores_" + re.sub(r"\W", "_", request.node.name)[5:45]
    if kind not in ("hive", "postgres") and not IS_OLD:
        pytest.skip("its jars are for Spark 3.5")
    name += kind.replace(" ", "")
    if kind == "postgres":
        url = database[0]
        yield Place(name, "jdbc", lambda: spark.read.jdbc(url, name), f"url={url}")
    elif kind == "delta folder":
        folder = str(tmp_path / name)
        yield Place(folder, "delta", lambda: spark.read.format("delta").load(folder))
    else:
        name = f"ice.db.{name}" if kind == "iceberg" else name
        spark.conf.set("spark.sql.sources.default", "delta" if kind == "delta" else "parquet")
        yield Place(name, "table", lambda: spark.table(name))
        assert ("Provider", kind.replace("hive", "parquet")) in [
            row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect()
        ]
        spark.conf.unset("spark.sql.sources.default")


def test_a_table_is_replaced_whole_or_not_at_all(engines, predict, place, fitted, table):
    cli, arguments = engines["spark"], (*predict, *place.output, "--explain", 1)
    cli(*arguments, "--where", "day = 'mon'")
    assert "already exists" in cli.refusal(*arguments)
    table[:600].assign(day="x", amount=None).to_parquet("broken.parquet", coerce_timestamps="us")
    broken = "predict", "broken.parquet", *arguments[2:], "--overwrite", "--max-drift", 0.3
    assert "Nothing was published" in cli.refusal(*broken)
    assert place.read().count() == 20
    cli(*arguments, "--overwrite")
    scores = sorted(row[0] for row in place.read().select("probability").collect())
    assert scores == sorted(fitted.predict_proba(table[:60])[:, 1])
    assert cli("evaluate", *place.input, *predict[2:], "--where", "day = 'mon'")["rows"] == 20


def test_a_hive_table_outlives_a_replacement_that_the_metastore_refuses(
    engines, predict, spark, monkeypatch
):
    cli, output = engines["spark"], ("--output", "changing", "--output-format", "table")
    cli(*predict, *output)
    cli(*predict, *output, "--overwrite", "--keep", "age")
    assert spark.table("changing").columns == ["age", "probability", "prediction"]
    monkeypatch.setattr(metastore, "MARK", "spark.sql.reserved")  # Hive's catalog refuses this key
    assert "cannot write" in cli.refusal(*predict, *output, "--overwrite")
    assert spark.table("changing").count() == 60
    assert not [own for own in spark.catalog.listTables() if "trial" in own.name]


def test_only_the_partitions_written_are_replaced(engines, predict, place):
    cli, arguments = engines["spark"], (*predict, *place.output, "--partition-by", "day")
    cli(*arguments, "--where", "day is not null")
    later = *arguments, "--where", "day != 'mon' or day is null", "--goal", "threshold=1e-9"
    assert f"already has day={DAYS[1]};" in cli.refusal(*later)
    cli(*later, "--overwrite")
    cli(*later, "--overwrite")
    counts = place.read().groupBy("day").agg({"prediction": "sum", "*": "count"}).collect()
    found = {row["day"]: (row["count(1)"], row["sum(prediction)"] == 20) for row in counts}
    assert found == dict(zip(DAYS, [(20, False), (20, True), (20, True)], strict=True))


def test_a_partition_that_has_no_alert_any_more_is_emptied(engines, predict, place):
    cli = engines["spark"]
    arguments = *predict, *place.output, "--partition-by", "day", "--alerts-only"
    cli(*arguments, "--goal", "threshold=1e-9")
    stricter = *arguments, "--where", "day != 'mon' or day is null", "--goal", "threshold=0.999999"
    assert "already has day=" in cli.refusal(*stricter)
    assert cli(*stricter, "--overwrite")["alerts"] == 0
    assert [row.day for row in place.read().select("day").collect()] == ["mon"] * 20


def test_hive_keeps_new_alerts_in_the_partition_that_null_and_empty_text_share(
    engines, predict, spark, table, fitted
):
    chances = fitted.predict_proba(table[:60])[:, 1]
    is_alert = chances == chances.max()
    rows = table[:60].assign(day=["" if flagged else None for flagged in is_alert])
    rows.to_parquet("in.parquet", coerce_timestamps="us")
    output = "--output", "shared", "--output-format", "table", "--partition-by", "day"
    for _ in range(2):
        goal = f"threshold={chances.max() * (1 - 1e-9)}"
        engines["spark"](*predict, *output, "--alerts-only", "--overwrite", "--goal", goal)
        assert spark.table("shared").count() == is_alert.sum()


@pytest.mark.parametrize("provider", ["hive", "iceberg", "delta"])
def test_where_reaches_the_tables_partitions(engines, predict, spark, provider, tmp_path):
    if provider != "hive" and not IS_OLD:
        pytest.skip("its jars are for Spark 3.5")
    name = "ice.db.days" if provider == "iceberg" else f"days_{provider}"
    spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    rows = spark.read.parquet(str(tmp_path / "in.parquet")).where("day = 'mon'")
    options = {"fileFormat": "parquet"} if provider == "hive" else {}
    both = rows.union(rows.replace("mon", "tue"))
    both.write.saveAsTable(name, provider, partitionBy="day", **options)
    other = spark.table(name).where("day = 'tue'").selectExpr("input_file_name()").first()[0]
    Path(other.removeprefix("file:")).write_text("damaged")
    evaluate = "evaluate", name, "--format", "table", *predict[2:]
    assert engines["spark"](*evaluate, "--where", "day = 'mon'")["rows"] == 20
    assert "not written by oss_spark" in engines["spark"].refusal(
        *predict, "--output", name, "--output-format", "table", "--overwrite"
    )


def test_where_reaches_the_database_and_its_own_tables_are_spared(
    engines, spark, as_frame, table, database, fitted
):
    cli, (url, log) = engines["spark"], database
    as_frame(table).write.jdbc(url, "payments")
    read = "--format", "jdbc", "--read-option", f"url={url}", "--label", "fraud"
    cli("train", "payments", *read, "--model", "m", "--where", "age > 0")
    assert '"age" > 0' in log.read_text()
    assert (oss_spark.load("m").predict_proba(table) == fitted.predict_proba(table)).all()
    assert "absent" in cli.refusal("train", "absent", *read, "--model", "n")
    table.to_parquet("in.parquet")
    write = "--model", "m", "--output-format", "jdbc", "--write-option", f"url={url}", "--overwrite"
    for name, message in [
        ("payments", "not written by"),
        ("a; drop table payments", "not a plain"),
    ]:
        assert message in cli.refusal("predict", "in.parquet", "--output", name, *write)
    tables = spark.read.jdbc(url, "pg_tables").where("tablename like '%staged%'")
    assert (tables.count(), spark.read.jdbc(url, "payments").count()) == (0, len(table))


@pytest.mark.skipif(not IS_OLD, reason="their jars are for Spark 3.5")
@pytest.mark.parametrize("provider", ["iceberg", "delta"])
def test_a_tables_folder_never_gives_its_deleted_rows(engines, predict, spark, provider, tmp_path):
    name = "ice.db.deleted" if provider == "iceberg" else "deleted"
    spark.read.parquet(str(tmp_path / "in.parquet")).writeTo(name).using(provider).create()
    spark.sql(f"DELETE FROM {name} WHERE day = 'mon'")
    folder = dict(row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect())["Location"]
    cli, rest = engines["spark"], (*predict[2:], "--output", "out")
    one_file = next(Path(folder.removeprefix("file:")).rglob("*.parquet"))
    for path in (folder, one_file):
        assert f"--format {provider}" in cli.refusal("predict", path, *rest)
    assert cli("predict", folder, "--format", provider, *rest)["rows"] == 40


def test_a_hive_table_is_read_by_the_sites_settings(engines, predict, spark, table, tmp_path):
    Path("rows").mkdir()
    rows = table[:60].rename(columns=str.title)
    rows.to_parquet("rows/0.parquet", coerce_timestamps="us")
    columns = "amount double, age bigint, risk double, channel string, abroad boolean, at timestamp"
    spark.sql(f"CREATE EXTERNAL TABLE low ({columns}) STORED AS parquet LOCATION '{tmp_path}/rows'")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    before = spark.sql("SET").collect()
    mornings = "low", "--format", "table", "--where", "hour(at) < 12"
    engines["spark"]("predict", *mornings, *predict[2:], "--output", "out")
    engines["spark"](*predict, "--output", "from a file")
    assert spark.sql("SET").collect() == before
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    expected = rows["Risk"][rows["At"].dt.tz_convert("Asia/Tokyo").dt.hour < 12]
    assert pd.read_parquet("out")["risk"].tolist() == expected.tolist()
