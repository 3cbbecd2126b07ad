"""The speed benchmark's parts that run on Spark, in local[*]. Every job starts from Parquet."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from imblearn import over_sampling, under_sampling
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from scipy import sparse
from xgboost.spark import SparkXGBClassifier

from oss_spark import ml
from oss_spark.core.table.tables import sparse_vectors
from oss_spark.engines.spark.launching import prepare_environment
from speed_laptop import python, saved_as
from tables import folds, read
from timing import OURS, against_fastest, race

Rows = Iterator[dict[str, Any]]
PEER = "xgboost.spark"
SHORT_ROUNDS = 130
CORES = len(os.sched_getaffinity(0))
SAMPLERS = {
    "SMOTE": over_sampling.SMOTE(random_state=0),
    "RandomOverSampler": over_sampling.RandomOverSampler(random_state=0),
    "RandomUnderSampler": under_sampling.RandomUnderSampler(random_state=0),
}
SELECTIONS = {
    "OneSidedSelection": under_sampling.OneSidedSelection(n_jobs=-1, random_state=0),
    "TomekLinks": under_sampling.TomekLinks(n_jobs=-1),
}
# The script leaves out text and times, which would cost it further passes.
XGBOOST_SCRIPT = f"""
import sys
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from xgboost.spark import SparkXGBClassifier
path, model = sys.argv[1:]
read = SparkSession.builder.getOrCreate().read
df = read.csv(path, header=True, inferSchema=True) if path.endswith("csv") else read.parquet(path)
numbers = [name for name, kind in df.dtypes if kind not in ("string", "timestamp") and name != "label"]
rows = VectorAssembler(inputCols=numbers, outputCol="features", handleInvalid="keep").transform(df)
SparkXGBClassifier(num_workers={CORES}).fit(rows).write().overwrite().save(model)
"""


def spark(data: Path, names: list[str]) -> Rows:
    return _in_one_session(_fit_and_score, data, names)


def samplers(data: Path, names: list[str]) -> Rows:
    return _in_one_session(partial(_resample, SAMPLERS), data, names)


def selections(data: Path, names: list[str]) -> Rows:
    return _in_one_session(partial(_resample, SELECTIONS), data, names)


def _in_one_session(measure: Callable[..., Rows], data: Path, names: list[str]) -> Rows:
    with TemporaryDirectory() as folder:
        prepare_environment(Path(folder))
        settings = {
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.driver.maxResultSize": "0",  # the samplers' peer collects all rows
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            for place, name in enumerate(["20000x30", *names]):  # the first only warms the JVM
                forms = _in_each_form(session, data, name, f"{folder}/{place}")
                rows = list(measure(forms, most_runs=3 if place else 1))
                yield from ({"table": name} | row for row in rows if place)


class Form(NamedTuple):
    """Training and test rows as we get them, and as the peer does."""

    name: str
    ours: list[DataFrame]
    theirs: list[DataFrame]


def _in_each_form(session: SparkSession, data: Path, name: str, stem: str) -> Iterator[Form]:
    X, y, X_test, y_test = next(folds(*read(data, name)))
    parts = [(X, y), (X_test, y_test)]

    def saved(form: str, tables: list[Any]) -> list[DataFrame]:
        for place, table in enumerate(tables):
            pq.write_table(pa.table(table), f"{stem}-{form}-{place}", row_group_size=50_000)
        return [session.read.parquet(f"{stem}-{form}-{place}") for place in range(2)]

    def stored(frames: list[DataFrame]) -> list[DataFrame]:
        for place, df in enumerate(frames):
            df.select("features", "label").write.parquet(f"{stem}-vectors-{place}")
        # Without a filter, xgboost.spark cannot score a vector from Parquet on Spark 4.3.
        return [session.read.parquet(f"{stem}-vectors-{n}").where("label >= 0") for n in range(2)]

    if sparse.issparse(X):
        tables = [{"features": _as_struct(X), "label": y} for X, y in parts]
        schema = StructType().add("features", VectorUDT()).add("label", "long")
        as_vectors = (df.mapInArrow(lambda own: own, schema) for df in saved("entries", tables))
        vectors = stored(list(as_vectors))
        yield Form("stored sparse vector", vectors, vectors)
        return
    plain = coded = saved("plain", [X.assign(label=y) for X, y in parts])
    if texts := list(X.select_dtypes("category")):  # the peer needs them as codes
        codes = [X.assign(**{own: X[own].cat.codes for own in texts}, label=y) for X, y in parts]
        coded = saved("coded", codes)
    assembler = VectorAssembler(inputCols=list(X), outputCol="features", handleInvalid="keep")
    assembled = list(map(assembler.transform, coded))
    yield Form("plain columns", plain, assembled)  # on a CPU, the peer takes only a vector
    yield Form("assembled vector", assembled, assembled)
    vectors = stored(assembled)
    yield Form("stored vector", vectors, vectors)


def _as_struct(X: Any) -> pa.Array:
    lists = (pa.ListArray.from_arrays(X.indptr, own) for own in (X.indices, X.data.astype(float)))
    return sparse_vectors(X.shape[1], *lists)


def _resample(peers: dict[str, Any], forms: Iterator[Form], most_runs: int) -> Rows:
    """Spark has no samplers of its own. A user would collect the rows, resample and send them back."""
    train, _ = next(forms).ours

    def through_the_driver(sampler: Any) -> None:
        rows = train.toPandas()
        X, y = sampler.fit_resample(rows.drop(columns="label"), rows["label"])
        _drain(train.sparkSession.createDataFrame(X.assign(label=y)))

    for name, peer in peers.items():
        ways = {
            OURS: lambda name=name: getattr(ml, name)().resample(train).unpersist(True),
            "imbalanced-learn": partial(through_the_driver, peer),
        }
        yield {"sampler": name} | against_fastest(race(ways, 10, most_runs))[1]


def _fit_and_score(forms: Iterator[Form], most_runs: int) -> Rows:
    judge = ml.RareEventEvaluator().evaluate
    for form in forms:
        estimators = {
            OURS: ml.AdaBoostBalanceClassifier(),
            PEER: SparkXGBClassifier(num_workers=CORES),
        }
        tables = {OURS: form.ours, PEER: form.theirs}
        fits = {who: partial(own.fit, tables[who][0]) for who, own in estimators.items()}
        timings = race(fits, budget=20, most_runs=most_runs)
        models = {who: timing.result for who, timing in timings.items()}
        # Our default model ranks far better and has more trees. This one is nearer to the peer's.
        models["short"] = ml.AdaBoostBalanceClassifier(n_rounds=SHORT_ROUNDS).fit(form.ours[0])
        tables["short"] = form.ours
        quality = {who: judge(own.transform(tables[who][1])) for who, own in models.items()}
        scoring = {
            who: partial(_drain, own.transform(tables[who][0]).select("probability"))
            for who, own in models.items()
        }
        scores = race(scoring, budget=5, most_runs=most_runs)
        for work, ours, both in [
            ("fit", OURS, timings),
            ("score", OURS, scores),
            (f"score, {SHORT_ROUNDS} rounds", "short", scores),
        ]:
            row = against_fastest({OURS: both[ours], PEER: both[PEER]})[1]
            yield {"form": form.name, "work": work} | row | {
                "our AP": quality[ours], "peer AP": quality[PEER],
            }  # fmt: skip


def commands(data: Path, names: list[str]) -> Rows:
    """Whole commands, start-up included. A name ends in its format."""
    for name in names:
        with TemporaryDirectory() as folder:
            prepare_environment(Path(folder))
            path, model = saved_as(data, name, folder), f"{folder}/model"
            flags = "--label", "label", "--model", model, "--overwrite", "--master", "local[*]"
            ways = {
                OURS: python("-m", "oss_spark", "train", path, *flags),
                PEER: python("-c", XGBOOST_SCRIPT, path, f"{folder}/theirs"),
            }
            timings = race(ways, budget=25, most_runs=2)
            yield {"table": name, "command": "train"} | against_fastest(timings)[1]


def _drain(df: DataFrame) -> None:
    df.write.format("noop").mode("overwrite").save()
