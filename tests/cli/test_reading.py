"""Each way of saving a table must give the clean table, or one message that names the cause."""

import csv
import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.linalg import SparseVector

import oss_spark
from oss_spark import InputError
from oss_spark.cli.arguments import parse
from oss_spark.cli.inputs import needs_for_learning
from oss_spark.engines.spark import session
from oss_spark.engines.spark.launching import Request
from oss_spark.io.reading import Source
from oss_spark.sklearn import AdaBoostBalanceClassifier

N = 40
CLEAN = pd.DataFrame({
    "amount": [np.nan if i == 3 else i * 130.25 for i in range(N)],
    "note": [None if i == 5 else ["café", 'say "hi"', "a,b;c", "it's"][i % 4] for i in range(N)],
    "day": pd.date_range("2024-01-05", periods=N),
    "n": range(-5, N - 5),
    "y": ["yes" if i % 8 == 0 else "no" for i in range(N)],
})  # fmt: skip
TEXT = CLEAN.to_csv(index=False)


def saved(table=CLEAN, **options):
    return table.to_csv(index=False, **options)


@pytest.fixture
def read(cli):
    def read(content, *flags, name="in.csv", label="y", reason=None):
        """``reason`` is what the input is expected to need Spark for."""
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        _, options = parse(["train", name, "--label", label, "--model", "m", *flags])
        with (
            session.available(Request(master=cli.master, reason=reason)),
            Source.find(options).read(needs_for_learning(options)) as rows,
        ):
            if rows.engine == "spark":
                return rows.named().toPandas()
            table = pa.Table.from_batches(rows.batches(), rows.schema).to_pandas()
        times = table.select_dtypes("datetimetz")
        return table.assign(**{name: times[name].dt.tz_localize(None) for name in times})

    return read


def assert_clean(table):
    pd.testing.assert_frame_equal(
        table.sort_values(table.columns[3], ignore_index=True).set_axis(CLEAN.columns, axis=1),
        CLEAN,
        check_dtype=False,
    )


SAME = {
    "semicolons, decimal commas, a BOM and CRLF": "\ufeff"
    + saved(sep=";", decimal=",", lineterminator="\r\n", date_format="%d.%m.%Y"),
    "tabs and question marks": saved(sep="\t", na_rep="?", date_format="%m/%d/%y"),
    "all quoted, with NA": "\ufeff"
    + saved(quoting=csv.QUOTE_ALL, na_rep="NA", date_format="%d %b %Y"),
    "titles and empty rows": "Report, March\nMade today,,,,\n\n"
    + TEXT.replace("no\n", "no\n\n,,,,\n", 2),
    "a sep line and a trailing delimiter": "sep=|\n" + saved(sep="|").replace("\n", "|\n"),
    "stray spaces and case": TEXT.replace("yes\n", " Yes \n", 2)
    .replace(",no\n", ",NO\n", 3)
    .replace("amount,", " amount ,"),
    "money": saved(
        CLEAN.assign(amount=CLEAN["amount"].map("${:,.2f}".format, "ignore")),
        date_format="%Y-%m-%dT01:00+01:00",
    ),
    "spaces before quotes": saved(quoting=csv.QUOTE_NONNUMERIC).replace('","', '", "'),
    "backslash escapes": saved(escapechar="\\", doublequote=False, quoting=csv.QUOTE_NONNUMERIC),
    "a header in capitals": TEXT.replace(",y\n", ",Y\n"),
    "two files joined": TEXT[: TEXT.index("1302.5")]
    + TEXT.splitlines(True)[0]
    + TEXT[TEXT.index("1302.5") :],
}


@pytest.mark.parametrize("way", SAME)
def test_csv_as_people_save_it(read, way):
    assert_clean(read(SAME[way]))


def test_other_containers(read):
    assert_clean(read(gzip.compress(saved(sep="\t").encode()), name="in [1].tsv.gz"))
    assert_clean(read(saved(header=False), label="_c4"))
    assert_clean(read(TEXT.encode("cp1252"), "--encoding", "windows-1252"))
    assert_clean(read(saved(sep="\t").encode("utf-16"), "--encoding", "utf-16"))
    assert_clean(
        read(CLEAN.to_json(orient="records", lines=True, date_format="iso"), name="in.jsonl")[
            CLEAN.columns
        ]
    )


@pytest.mark.parametrize("n_before", [0, 3000], ids=["early", "late"])
def test_quoted_line_breaks(read, n_before):
    table = pd.concat([CLEAN[:1]] * n_before + [CLEAN.replace("it's", "two\nlines")])
    assert_clean(read(saved(table))[n_before:].replace("two\nlines", "it's"))


LONG = TEXT + TEXT.partition("\n")[2] * 800
FAULTS = {
    "a stray word far down": (
        LONG + "1.5,a,2024-01-01,twelve,no\n",
        r"'n' holds numbers, but line 32,042 of \S+ has 'twelve'",
    ),
    "a short row": (
        LONG + "1.5,a,no\n" + "1.5,a,2024-01-01,1,no\n",
        r"Line 32,042 of \S+ has 3 fields",
    ),
    "a long row": (TEXT + "1.5,a,b,2024-01-01,1,no\n", r"Line 42 of \S+ has 6 fields"),
    "an open quote": (TEXT.replace(",no\n", ',"no\n', 1), r"Line \d+ of"),
    "an open quote near the end": (
        TEXT + '1,a,2024-01-01,1,"no\n2,a,2024-01-01,1,no\n3,a,2024-01-01,1,no\n',
        r"Line 42 of",
    ),
    "a bad date": (TEXT.replace("2024-01-09", "2024-02-31"), r"'day' holds times, but line 6"),
    "bad bytes far down": (LONG.encode() + b"1,caf\xe9,2024-01-01,1,no\n", "--encoding"),
    "another encoding": (TEXT.encode("utf-16"), "--encoding"),
    "open dates": (saved(CLEAN[:7], date_format="%d/%m/%Y"), "--date-order"),
    "open decimals": ('x,y\n"1,234",a\n"2,500",b\n', "--decimal"),
    "no header": (saved(header=False), "_c0 to _c4"),
    "a name twice": (TEXT.replace("note", "n"), "two columns named 'n'"),
    "spaces": ("a  b  y\n1  2  x\n3  4  z\n", "separated by spaces"),
    "arff": ("% about\n@relation r\n@attribute y {a,b}\n@data\n1,a\n", "ARFF"),
    "broken JSON": (
        '{"n": 1, "y": "a"}\n{"n": 2, "y": "b",}\n',
        r"line 2 of \S+ is not valid JSON",
    ),
    "a stray word in JSON": (
        '{"n": 1, "y": "a"}\n' * 30 + '{"n": "one", "y": "b"}',
        r"'n' holds numbers, but line 31",
    ),
    "a workbook": (b"PK\x03\x04....", "workbook"),
    "nothing": ("", "is empty"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_place(read, fault):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=message):
        read(content, reason="mixed types" if fault == "a stray word in JSON" else None)


def test_options_settle_what_is_open(read):
    content = 'x,day,size,n,y\n"1,234",01/02/2024,1,1,a\n"2,500",03/04/2024,2,2,b\n"3,000",03/04/2024,XL,none,b\n'
    table = read(
        content,
        "--decimal",
        "comma",
        "--date-order",
        "day-first",
        "--text",
        "size",
        "--missing",
        "none",
    )
    assert table.iloc[0].tolist() == [1.234, pd.Timestamp("2024-02-01"), "1", 1, "a"]


def test_files_with_other_headers_are_not_mixed(read):
    Path("a.csv").write_text("p,q,y\nu,v,a\n")
    Path("b.csv").write_text("q,p,y\nv,u,b\n")
    with pytest.raises(InputError, match=r"b\.csv has another header"):
        read(None, name="*.csv")


def test_a_partition_folder_hides_the_files_column_of_its_name(read):
    for shop, in_file in [("007", "01/02/2024"), ("12", "03/04/2024")]:
        Path(f"in/shop={shop}").mkdir(parents=True)
        Path(f"in/shop={shop}/0.csv").write_text(saved(CLEAN.assign(shop=in_file).iloc[:, ::-1]))
    found = read(None, name="in")
    assert list(found) == [*CLEAN.columns[::-1], "shop"]
    assert found["shop"].value_counts().to_dict() == {"007": N, "12": N}
    assert_clean(found[found["shop"] == "007"][CLEAN.columns])


def test_a_column_that_turns_out_to_be_text_keeps_the_spelling_of_its_first_numbers(read):
    Path("in").mkdir()
    Path("in/0.csv").write_text(saved(CLEAN.assign(code="1.50")))
    Path("in/1.csv").write_text(saved(CLEAN.assign(code="A7")))
    assert read(None, name="in")["code"].value_counts().to_dict() == {"1.50": N, "A7": N}


def test_partitioned_folders_orc_libsvm_and_tables(read, spark):
    df = spark.createDataFrame(
        [(i, i % 2, "ab"[i % 5 == 0]) for i in range(20)], "x long, part int, y string"
    )
    for format_ in ("parquet", "orc", "csv"):
        df.write.partitionBy("part").save(str(Path(format_).resolve()), format_, header=True)
        assert sorted(read(None, "--where", "part = 1", name=format_)["x"]) == list(range(1, 20, 2))
    df.createOrReplaceTempView("events")
    assert len(read(None, "--format", "table", name="events", reason="a table")) == 20
    sparse = read("+1 2:0.5\r\n-1 \r\n-1 1:1 3:2", name="svm", label="label")
    vectors = (
        SparseVector(own["size"], own["indices"], own["values"]) if isinstance(own, dict) else own
        for own in sparse["features"]
    )
    assert sorted(vector.toArray().tolist() for vector in vectors) == [
        [0, 0, 0],
        [0, 0.5, 0],
        [1, 0, 2],
    ]


def test_odd_column_names_work_from_end_to_end(cli, table):
    names = {"amount": "a.b [€]", "age": "`x` y", "risk": "É", "channel": "é", "fraud": "is fraud?"}
    rows = table[:600].rename(columns=names)
    rows.to_parquet("in.parquet")
    cli("train", "in.parquet", "--label", "is fraud?", "--model", "m", "--n-rounds", "5")
    cli("predict", "in.parquet", "--model", "m", "--output", "out")
    assert (pd.read_parquet("out")["probability"] == oss_spark.load("m").probability(rows)).all()


def test_scoring_reads_by_the_models_types_and_passes_text_through(cli):
    rows = pd.DataFrame(
        {"code": ["007", "7", "x", "NA"] * 50, "n": np.arange(200) % 3, "memo": "m"}
    )
    AdaBoostBalanceClassifier().fit(rows, rows["code"] == "007").save("m")
    lines = [
        "code,n,memo,id,at",
        "007,1,,012345678901234567890,2024-01-01T10:00+09:00",
        "7,2.50,,1,2024-01-01T11:00+09:00",
    ]
    Path("in.csv").write_text("\n".join(lines))
    cli("predict", "in.csv", "--model", "m", "--output", "out.csv")
    out = Path("out.csv").read_text().splitlines()
    assert [re.sub(r",[^,]+,(\w+)$", r",\1", line) for line in out] == [
        f"{lines[0]},prediction",
        f"{lines[1]},true",
        f"{lines[2]},false",
    ]
    cli("predict", "in.csv", "--model", "m", "--output", "out")
    assert pd.read_parquet("out").iloc[0, :5].tolist() == [
        "007",
        1.0,
        None,
        *lines[1].split(",")[3:],
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("bank-additional.csv --label y", (4119, 451)),
        ("eighthr.data --label _c73", (2534, 160)),
        ("hypothyroid.data --label _c0", (3163, 151)),
        ("mammography.csv --label _c6 --positive 1", (11183, 260)),
        ("w1a --label label", (2477, 72)),
        ("winequality-white.csv --label quality --positive 3 4", (4898, 183)),
        ("pc1.arff --label defects", "ARFF"),
        ("yeast.data --label _c9 --positive ME2", "spaces"),
    ],
)
def test_files_as_they_circulate(cli, data, arguments, expected):
    name, *flags = arguments.split()
    command = "train", data / "raw" / name, "--model", "m", *flags
    if isinstance(expected, str):
        assert expected in cli.refusal(*command)
    else:
        found = cli(*command)
        assert (found["rows"], found["positives"]) == expected
        assert found["held_out"]["roc_auc"] > 0.75


def test_a_wide_table(cli):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 1200)).round(2)).add_prefix("x")
    rows.assign(y=rows["x7"] > 1).to_csv("in.csv", index=False)
    found = cli("train", "in.csv", "--label", "y", "--model", "m", "--n-rounds", "10")
    assert (len(found["importances"]), next(iter(found["importances"]))) == (1200, "x7")


def test_parquet_as_pandas_saves_it(cli, table):
    rows = table[::5].assign(
        local=table["at"].dt.tz_localize(None) - pd.Timedelta("20000 days 1us")
    )
    rows.sample(frac=1, random_state=0).to_parquet("in.parquet")  # with its index, and nanoseconds
    found = cli("train", "in.parquet", "--label", "fraud", "--model", "m", "--n-rounds", "5")
    assert (set(found["importances"]), found["notes"]) == (set(rows) - {"fraud"}, [])
    cli("predict", "in.parquet", "--model", "m", "--output", "out")
    out = pd.read_parquet("out").sort_values("__index_level_0__")
    assert (out[["at", "local"]].to_numpy() == rows[["at", "local"]].to_numpy()).all()
    assert (out["probability"] == oss_spark.load("m").probability(rows)).all()


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CLEAN.to_parquet()[:-50], "--label y", "cannot be read"),
        (b"1 2:1\n0 3:1 1:1\n", "--label label", "LIBSVM"),
        (TEXT.encode(), "--label y --where note>1", "--where"),
    ],
    ids=["cut Parquet", "LIBSVM out of order", "a filter that fails on a row"],
)
def test_what_spark_trips_over_gets_a_message(cli, spark, content, arguments, message):
    if message == "--where" and spark.conf.get("spark.sql.ansi.enabled") == "false":
        pytest.skip("without ANSI mode, as on Spark 3.5, a bad cast gives null")
    Path("in").write_bytes(content)
    assert message in cli.refusal("train", "in", "--model", "m", *arguments.split())


def test_a_number_may_mean_missing_and_one_padded_number_is_still_a_number(read):
    content = "x,n,code,y\n-999,05,007,a\n" + "".join(f"{i}.5,{i},{i:03},b\n" for i in range(200))
    first = read(content, "--missing", "-999").iloc[0]
    assert (np.isnan(first["x"]), first["n"], first["code"]) == (True, 5, "007")
