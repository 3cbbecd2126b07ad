"""How often the user's plan runs, and that a shorter way to Python changes no result."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F

from oss_spark.engines.spark.plans import is_cheap
from oss_spark.ml import AdaBoostBalanceClassifier


def test_columnar_files_and_caches_are_cheap_and_the_rest_is_not(spark, as_frame, table, tmp_path):
    df = as_frame(table)
    table.to_csv(tmp_path / "rows.csv")
    joined = df.join(df.groupBy("fraud").count(), "fraud")
    cached = joined.where("age > 30").cache()
    cheap = [df, df.where("age > 30").select(F.log("risk")).union(spark.range(3)), cached]
    costly = [
        joined,
        cached.union(joined),
        df.where(F.rand() < 0.5),
        df.select(F.udf(lambda age: age)("age")),
        VectorAssembler(inputCols=["age"], outputCol="v").transform(df),
        spark.read.csv(str(tmp_path / "rows.csv")),
    ]
    found = list(map(is_cheap, cheap + costly))
    cached.unpersist()
    assert found == [True] * len(cheap) + [False] * len(costly)


@pytest.mark.parametrize("features", [["age", "risk", "id"], "vector"])
def test_a_costly_plan_runs_once(as_frame, table, tmp_path, features):
    log = tmp_path / "rows seen"

    def watched(labels: pd.Series) -> pd.Series:
        with log.open("a") as file:
            print(len(labels), file=file)
        return labels

    df = as_frame(table.assign(id=np.arange(len(table)), fraud=table["fraud"].astype(int)))
    assembler = VectorAssembler(inputCols=["age", "risk"], outputCol="vector", handleInvalid="keep")
    estimator = AdaBoostBalanceClassifier(labelCol="fraud", featuresCol=features, n_rounds=5)
    costly = df.withColumn("fraud", F.pandas_udf(watched, "long")("fraud"))
    summary = estimator.fit(assembler.transform(costly)).summary
    assert sum(map(int, log.read_text().split())) == len(table)

    assembler.transform(df).write.parquet(str(tmp_path / "stored"))
    assert summary == estimator.fit(df.sparkSession.read.parquet(str(tmp_path / "stored"))).summary
