"""How often the user's plan runs, and that a shorter way to Python changes no result."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.feature import Normalizer, Tokenizer, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from oss_spark.core.scoring.model_file import model_id
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.engines.spark.plans import is_assembled, is_cheap, is_huge
from oss_spark.ml import AdaBoostBalanceClassifier, RandomOverSampler


def test_columnar_files_and_caches_are_cheap_and_the_rest_is_not(spark, as_frame, table, tmp_path):
    df = as_frame(table)
    table.to_csv(tmp_path / "rows.csv")
    joined = df.join(df.groupBy("fraud").count(), "fraud")
    cached = joined.where("age > 30").cache()
    cheap = [df, df.where("age > 30").select(F.log("risk")).union(spark.range(3)), cached]
    cheap.append(VectorAssembler(inputCols=["age", "risk"], outputCol="v").transform(df))
    costly = [
        joined,
        cached.union(joined),
        df.where(F.rand() < 0.5),
        df.where(F.col("at") < F.current_timestamp()),
        df.withColumns({f"age {n}": F.col("age") + n for n in range(30)} | {"luck": F.rand()}),
        df.select(F.udf(lambda age: age)("age")),
        Tokenizer(inputCol="channel", outputCol="words").transform(df),
        spark.read.csv(str(tmp_path / "rows.csv")),
    ]
    found = list(map(is_cheap, cheap + costly))
    cached.unpersist()
    assert found == [True] * len(cheap) + [False] * len(costly)


def test_a_table_is_huge_from_ten_gib(spark, as_frame, table, tmp_path):
    df = as_frame(table)
    with (tmp_path / "huge.parquet").open("wb") as file:
        file.truncate(11 * 2**30)  # a hole, which takes no room
    huge = spark.read.schema(df.schema).parquet(str(tmp_path / "huge.parquet"))
    unknown = spark.createDataFrame([(1,)], "x int")
    assert list(map(is_huge, [huge.select("age"), df, unknown])) == [True, False, False]

    joined = df.join(df, "age").join(df, "age").select("age")
    for plan, expected in [(huge.select("age"), True), (joined, False)]:
        with SparkDataset(plan)._cached_as_batches() as cached:
            assert cached._is_huge == expected


def test_a_join_keeps_the_number_of_partitions_that_it_is_given(spark):
    rows = SparkDataset(spark.range(100))
    other = spark.range(100).select("id", F.array(F.col("id") * 2))
    joined = rows._joined(other, ["id"], ["twice"], n_partitions=3).named()
    found = joined.select("*", F.spark_partition_id()).collect()
    assert sorted(row[:2] for row in found) == [(n, 2 * n) for n in range(100)]
    assert {row[2] for row in found} == {0, 1, 2}


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": ["vector"]},
        {"featuresCol": "vector"},
        {"exclude": ["vector"], "entity": ["age"]},
    ],
)
def test_a_costly_plan_runs_once(as_frame, table, tmp_path, options):
    log = tmp_path / "rows seen"

    def watched(labels: pd.Series) -> pd.Series:
        with log.open("a") as file:
            print(len(labels), file=file)
        return labels

    df = as_frame(table.assign(id=np.arange(len(table)), fraud=table["fraud"].astype(int)))
    assembler = VectorAssembler(inputCols=["age", "risk"], outputCol="vector", handleInvalid="keep")
    estimator = AdaBoostBalanceClassifier(labelCol="fraud", n_rounds=5, **options)
    costly = df.withColumn("fraud", F.pandas_udf(watched, "long")("fraud"))
    summary = estimator.fit(assembler.transform(costly)).summary
    assert sum(map(int, log.read_text().split())) == len(table)

    assembler.transform(df).write.parquet(str(tmp_path / "stored"))
    assert summary == estimator.fit(df.sparkSession.read.parquet(str(tmp_path / "stored"))).summary


def test_only_an_assembler_whose_inputs_are_unchanged_is_bypassed(as_frame, table):
    wide = {f"x{n}": table["risk"] + n for n in range(30)}
    df, names = as_frame(table.assign(**wide)), ["age", *wide]
    assembled = VectorAssembler(inputCols=names, outputCol="v", handleInvalid="keep").transform(df)
    described = assembled.schema["v"].metadata
    scaled = Normalizer(inputCol="v", outputCol="unit").transform(assembled)
    unchanged = [assembled, assembled.where("age > 30"), assembled.drop("channel").repartition(3)]
    changed = [
        assembled.drop("x29"),
        assembled.withColumn("x29", F.col("x29") * 2),
        assembled.drop("x29").withColumnRenamed("amount", "x29"),
        assembled.toDF(*({"x28": "x29", "x29": "x28"}.get(n, n) for n in assembled.columns)),
        scaled.withColumn("v", F.col("unit").alias("v", metadata=described)),
        assembled.union(assembled.withColumn("x29", F.lit(0.0))),
        assembled.withColumn("x29", F.lit(0.0)).union(assembled),
        assembled.join(df.select("age").distinct(), "age", "full"),
    ]
    assert [is_assembled(own, "v", names) for own in unchanged] == [True] * len(unchanged)
    assert [is_assembled(own, "v", names) for own in changed] == [False] * len(changed)


def test_an_assemblers_inputs_give_the_model_that_its_vector_gives(as_frame, table):
    names = ["amount", "age", "risk", "abroad"]
    df = as_frame(table.assign(risk=table["risk"].where(table["age"] > 25)))
    assembled = VectorAssembler(inputCols=names, outputCol="features", handleInvalid="keep")
    assembled = assembled.transform(df)
    assembled = assembled.select("*", "channel")  # as a join may leave a name twice
    assert is_assembled(assembled, "features", names)
    fit = AdaBoostBalanceClassifier(labelCol="fraud", n_rounds=5).fit
    assert model_id(fit(assembled).trained) == model_id(fit(assembled.drop(*names)).trained)


def test_a_vector_that_has_been_through_python_still_equals_itself(spark):
    vectors = [Vectors.dense([1, 2]), Vectors.sparse(2, {1: 3.0}), None]
    rows = [(vector, 1.0, 1) for vector in vectors] + [(vectors[0], 1.0 * n, 0) for n in range(9)]
    df = spark.createDataFrame(rows, ["v", "x", "label"])
    result = RandomOverSampler().resample(df)
    assert (result.count(), result.drop("synthetic").distinct().count()) == (18, 12)
    result.unpersist()


def test_long_ids_beside_a_null_reach_python_exactly(spark):
    rows = SparkDataset(spark.createDataFrame([(2**53 + 1,), (None,)], "id long").coalesce(1))
    spelled = rows.map_batches(
        lambda batch: [batch["id"].cast(pa.string())], ["id"], pa.schema({"text": pa.string()})
    )
    assert [row.text for row in spelled.named().collect()] == [str(2**53 + 1), None]


def test_the_first_elements_of_a_longer_array_reach_python_alone(spark):
    df = spark.range(8).select(F.sequence("id", F.col("id") + 299).alias("all"))
    rows = SparkDataset(df)
    rows.names = [f"n{place}" for place in range(300)]
    rows._sql = {name: f"c0[{place}]" for place, name in enumerate(rows.names)}
    found = rows.fold(
        lambda batches: [n for b in batches for n in b["n255"].to_pylist()], list.__add__
    )
    assert sorted(found) == list(range(255, 263))
