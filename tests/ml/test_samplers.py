from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql.functions import spark_partition_id
from pyspark.sql.types import StructType

from oss_spark import InputError, ml, sklearn
from oss_spark.core.resampling import sampling
from samples import blobs, grid
from selection_cases import as_values, expected_rows

NAMES = {"oss": "OneSidedSelection", "tomek": "TomekLinks", "cnn": "CondensedNearestNeighbour"}


def ids(df):
    return sorted(row.id for row in df.select("id").collect())


@pytest.mark.parametrize(
    ("method", "rule", "n_partitions"),
    [
        ("oss", "batch", 7),
        ("tomek", "batch", 3),
        ("cnn", "batch", 1),
        ("oss", "sequential", 5),
        ("cnn", "sequential", 2),
    ],
)
def test_any_layout_equals_brute_force_and_one_machine(as_frame, method, rule, n_partitions):
    features, y = grid(150, seed=n_partitions)
    table, options = (
        features.assign(id=np.arange(150), label=y),
        {"condense": rule, "scale": False, "exclude": ["id"]},
    )
    kept = ids(
        getattr(ml, NAMES[method])(**options).resample(as_frame(table).repartition(n_partitions))
    )
    assert as_values(features, y, kept) == expected_rows(features, y, method, rule)
    assert (
        kept
        == getattr(sklearn, NAMES[method])(**options)
        .fit(table, table["label"])
        .sample_indices_.tolist()
    )


@pytest.mark.parametrize("options", [{"ratio": 0.5}, {"block_rows": 20}])
def test_blocks_and_ratios_equal_one_machine(as_frame, table, options, monkeypatch):
    monkeypatch.setattr(sampling, "REGION_VALUES", 5000)
    table = table.assign(id=np.arange(len(table)))
    sampler, twin = (
        ml.OneSidedSelection(labelCol="fraud", **options),
        sklearn.OneSidedSelection(**options),
    )
    assert (
        ids(sampler.resample(as_frame(table).repartition(4)))
        == twin.fit(table, table["fraud"]).sample_indices_.tolist()
    )
    assert sampler.summary == twin.summary_


def test_annotation_keeps_every_row(spark):
    rows = [(0, 0.0, 0), (1, 5.0, 0), (2, 5.1, 1), (3, 9.0, 1), (4, 7.0, None), (5, -9.0, 0)]
    df = spark.createDataFrame(rows, "id int, x double, label int")
    annotated = ml.TomekLinks(annotate=True, exclude=["id"]).resample(df)
    assert_df_equality(annotated.drop("kind", "doubt"), df, ignore_row_order=True)
    assert annotated.where("doubt is null").count() == 6  # too few rows to learn from
    assert [row.kind for row in annotated.sort("id").collect()] == [
        "safe",
        "borderline or noisy",
        "safe",
        "safe",
        None,
        "safe",
    ]


@pytest.mark.system
def test_doubt_in_any_layout_equals_one_machines(as_frame, table):
    table = table[:900].assign(id=np.arange(900))
    table["fraud"] = table["fraud"].astype("Int64").mask(table["id"] % 50 == 0)
    sampler = ml.TomekLinks(labelCol="fraud", annotate=True)
    annotated = sampler.resample(as_frame(table).repartition(2))
    twin = sklearn.TomekLinks(annotate=True).fit(table, table["fraud"])
    found = sorted(annotated.select("id", "kind", "doubt").collect())
    annotated.unpersist()
    assert [row.kind for row in found] == twin.kinds_.tolist()
    assert [row.doubt for row in found] == [None if np.isnan(d) else d for d in twin.doubt_]
    assert sampler.summary == twin.summary_


def test_random_samplers_reach_the_ratio_exactly(spark):
    df = spark.createDataFrame([(i % 7, int(i < 100)) for i in range(1100)], "x int, label int")

    def sizes(sampler):
        return dict(sampler.resample(df).groupBy("label").count().collect())

    assert sizes(ml.RandomUnderSampler(ratio=2)) == {0: 50, 1: 100}
    assert sizes(ml.RandomOverSampler(ratio=0.555)) == {0: 1000, 1: 555}
    with pytest.raises(InputError, match="100 minority and 1,000 majority"):
        sizes(ml.SMOTE(ratio=0.01))


def test_smote_makes_only_values_that_each_column_can_hold(spark):
    def row(i):
        vector = Vectors.sparse(5, {1: i + 1.0}) if i % 2 else Vectors.dense([0, i + 1, 0, 0, 0])
        moment = datetime(2024, 1, 1) + timedelta(hours=i)
        typed = (
            i,
            i / 2,
            Decimal(i) / 4,
            date(2024, 1, 1) + timedelta(i),
            moment,
            i % 2 == 0,
            "ab"[i % 2],
        )
        return (f"id{i}", *typed, None if i % 3 else 1.5, [i, 1], "yes" if i < 10 else "no", vector)

    columns = "id string, n short, x float, d decimal(6,2), day date, at timestamp, flag boolean, s string, gap double"
    schema = spark.createDataFrame([], f"{columns}, list array<int>, label string").schema
    df = spark.createDataFrame(
        [row(i) for i in range(60)], StructType([*schema]).add("v", VectorUDT())
    )
    result = ml.SMOTE(exclude=["id"]).resample(df)
    assert result.drop("synthetic").dtypes == df.dtypes
    assert ids(result.where("not synthetic")) == ids(df)
    new = result.where("synthetic").collect()
    assert len(new) == 40
    assert any(made.x % 0.5 for made in new)
    for made in new:
        assert (made.id, made.label) == (None, "yes")
        assert made.gap in (None, 1.5)
        assert made.s in "ab"
        exact = 2 * made.x  # every number lies at the same place between the parents
        assert 0 <= exact <= 9
        assert [made.n, made.list[0], made.day.day - 1] == pytest.approx([exact] * 3, abs=0.501)
        assert [float(made.d) * 4, made.v[1] - 1] == pytest.approx([exact] * 2, abs=0.021)


def test_a_pipeline_resamples_its_training_rows_only(spark, tmp_path):
    X, y = blobs(300, 2)
    df = spark.createDataFrame(
        [(*x, label) for x, label in zip(X.tolist(), y.tolist(), strict=True)], ["a", "b", "label"]
    )
    assembler = VectorAssembler(inputCols=["a", "b"], outputCol="features")
    Pipeline(stages=[assembler, ml.OneSidedSelection(estimator=LogisticRegression())]).save(
        str(tmp_path / "p")
    )
    model = Pipeline.load(str(tmp_path / "p")).fit(df)
    alone = LogisticRegression().fit(ml.OneSidedSelection().resample(assembler.transform(df)))
    assert model.transform(df).count() == 300
    assert model.stages[1].intercept == pytest.approx(alone.intercept, abs=1e-4)


def test_a_small_table_is_not_cut_into_sparks_200_partitions(spark, as_frame):
    features, y = grid(150, seed=0)
    usual = spark.conf.get("spark.sql.shuffle.partitions")
    spark.conf.set("spark.sql.shuffle.partitions", "200")
    try:
        result = ml.RandomUnderSampler().resample(as_frame(features.assign(label=y)))
        assert result.select(spark_partition_id()).distinct().count() <= 2
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", usual)


def test_smotes_new_rows_have_weights_for_a_wrapped_estimator(spark):
    X, y = blobs(200, 2)
    rows = [(Vectors.dense(x), label, 2.0) for x, label in zip(X, y.tolist(), strict=True)]
    df = spark.createDataFrame(rows, ["features", "label", "w"])
    wrapped = ml.SMOTE(estimator=ml.AdaBoostBalanceClassifier(weightCol="w", n_rounds=2))
    assert wrapped.fit(df).summary["rows"] == 360
