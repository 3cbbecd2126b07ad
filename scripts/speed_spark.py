"""The speed benchmark's parts that run on Spark, in local[*]. Every job starts from Parquet."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from imblearn import over_sampling, under_sampling
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame, SparkSession
from xgboost.spark import SparkXGBClassifier

from oss_spark import ml
from oss_spark.engines.spark.launching import prepare_environment
from tables import folds, read
from timing import OURS, against_fastest, race

Rows = Iterator[dict[str, Any]]
CORES = len(os.sched_getaffinity(0))
_MOST_FOR_GBT = 5_000_000  # rows; beyond, it takes many minutes
SAMPLERS = {
    "OneSidedSelection": under_sampling.OneSidedSelection(n_jobs=-1, random_state=0),
    "TomekLinks": under_sampling.TomekLinks(n_jobs=-1),
    "CondensedNearestNeighbour": None,  # imbalanced-learn's refits for every row that it keeps
    "SMOTE": over_sampling.SMOTE(random_state=0),
    "RandomOverSampler": over_sampling.RandomOverSampler(random_state=0),
    "RandomUnderSampler": under_sampling.RandomUnderSampler(random_state=0),
}
XGBOOST_SCRIPT = f"""
import sys
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from xgboost.spark import SparkXGBClassifier
df = SparkSession.builder.getOrCreate().read.parquet(sys.argv[1])
rows = VectorAssembler(inputCols=df.columns[:-1], outputCol="features").transform(df)
SparkXGBClassifier(num_workers={CORES}).fit(rows).write().overwrite().save(sys.argv[2])
"""


def spark(data: Path, names: list[str]) -> Rows:
    return _in_one_session(_fit_and_score, data, names)


def samplers(data: Path, names: list[str]) -> Rows:
    return _in_one_session(_resample, data, names)


def _in_one_session(measure: Callable[..., Rows], data: Path, names: list[str]) -> Rows:
    with TemporaryDirectory() as folder:
        prepare_environment(Path(folder))
        quiet = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
        with SparkSession.builder.config(map=quiet).getOrCreate() as session:
            for place, name in enumerate(["20000x30", *names]):  # the first only warms the JVM
                tables = map(session.read.parquet, _saved(data, name, f"{folder}/{place}"))
                rows = list(measure(*tables, most_runs=3 if place else 1))
                yield from ({"table": name} | row for row in rows if place)


def _resample(train: DataFrame, *_: DataFrame, most_runs: int) -> Rows:
    """Spark has no samplers of its own. A user would collect the rows, resample and send them back."""

    def through_the_driver(sampler: Any) -> None:
        rows = train.toPandas()
        X, y = sampler.fit_resample(rows.drop(columns="label"), rows["label"])
        _drain(train.sparkSession.createDataFrame(X.assign(label=y)))

    for name, peer in SAMPLERS.items():
        ways = {OURS: lambda name=name: getattr(ml, name)().resample(train).unpersist()}
        if peer is None:
            yield {"sampler": name, "ours, s": race(ways, 6, most_runs)[OURS].seconds}
        else:
            ways["imbalanced-learn"] = partial(through_the_driver, peer)
            yield {"sampler": name} | against_fastest(race(ways, 6, most_runs))[1]


def _fit_and_score(
    train: DataFrame, test: DataFrame, coded: DataFrame, coded_test: DataFrame, most_runs: int
) -> Rows:
    assembler = VectorAssembler(
        inputCols=coded.columns[:-1], outputCol="features", handleInvalid="keep"
    )
    vectors, judge = assembler.transform(coded), ml.RareEventEvaluator().evaluate
    ways = {
        OURS: partial(ml.AdaBoostBalanceClassifier().fit, train),
        "xgboost.spark": partial(SparkXGBClassifier(num_workers=CORES).fit, vectors),
        "GBTClassifier": partial(GBTClassifier().fit, assembler.transform(coded.fillna(0))),
        "shuffle and hand over": lambda: _drain(
            train.repartition(4).mapInArrow(lambda batches: (b for b in batches if False), "n int")
        ),
    }
    if train.count() > _MOST_FOR_GBT:
        del ways["GBTClassifier"]
    timings = race(ways, budget=12, most_runs=most_runs)
    own, peer = timings[OURS].result, timings["xgboost.spark"].result
    for name in list(ways)[1:]:
        rows = assembler.transform(coded_test.fillna(0) if name == "GBTClassifier" else coded_test)
        quality = judge(timings[name].result.transform(rows)) if timings[name].result else np.nan
        row = against_fastest({key: timings[key] for key in (OURS, name)})[1]
        yield {"work": "fit"} | row | {"our AP": judge(own.transform(test)), "peer AP": quality}
    ours, theirs = own.transform(train), peer.transform(vectors)
    scoring = {
        OURS: partial(_drain, ours.select("probability")),
        "xgboost.spark": partial(_drain, theirs.select("probability")),
    }
    yield {"work": "score"} | against_fastest(race(scoring, budget=6, most_runs=most_runs))[1]
    by_spark = BinaryClassificationEvaluator(metricName="areaUnderPR").evaluate
    judging = {OURS: partial(judge, ours), "xgboost.spark": partial(by_spark, theirs)}
    yield {"work": "score and evaluate"} | against_fastest(
        race(judging, budget=6, most_runs=most_runs)
    )[1]


def commands(data: Path, names: list[str]) -> Rows:
    """Whole commands, start-up included."""
    for name in names:
        with TemporaryDirectory() as folder:
            prepare_environment(Path(folder))
            os.environ.pop("SPARK_DRIVER_MEMORY")
            train, _, coded, _ = _saved(data, name, f"{folder}/table")

            def run(*arguments: str) -> Any:
                return partial(
                    subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
                )

            def ours(command: str, *arguments: str, train: str = train) -> Any:
                on_spark = "--master", "local[*]"
                return run("-m", "oss_spark", command, train, "--overwrite", *on_spark, *arguments)

            model, output = ("--model", f"{folder}/m"), ("--output", f"{folder}/out")
            ways = {
                OURS: ours("train", "--label", "label", *model),
                "xgboost.spark": run("-c", XGBOOST_SCRIPT, coded, f"{folder}/x"),
            }
            yield {"table": name, "command": "train"} | against_fastest(
                race(ways, budget=40, most_runs=2)
            )[1]
            others = {
                "predict": ours("predict", *model, *output),
                "predict --explain 3": ours("predict", *model, *output, "--explain", "3"),
                "evaluate": ours("evaluate", *model),
            } | {
                f"resample --method {method}": ours(
                    "resample", "--label", "label", *output, "--method", method
                )
                for method in ("oss", "smote", "random-under")
            }
            for command, timing in race(others, most_runs=1).items():
                yield {"table": name, "command": command, "ours, s": timing.seconds}


def _saved(data: Path, name: str, stem: str) -> list[str]:
    """The training and test rows; then both with text as codes, which is how the peers need it."""
    X, y, X_test, y_test = next(folds(*read(data, name)))
    tables = [X.assign(label=y), X_test.assign(label=y_test)]
    paths = [f"{stem}-{place}" for place in range(2)]
    texts = list(X.select_dtypes("category"))
    if texts:
        tables += [
            table.assign(**{text: table[text].cat.codes for text in texts}) for table in tables
        ]
        paths += [f"{path}-coded" for path in paths]
    for table, path in zip(tables, paths, strict=True):
        pd.DataFrame(table).to_parquet(path, index=False, row_group_size=50_000)
    return paths if texts else paths * 2


def _drain(df: DataFrame) -> None:
    df.write.format("noop").mode("overwrite").save()
