"""What history adds to the ranking, and its speed beside the same features by SQL's window functions.

python scripts/bench_history.py --data DIR [quality] [threads] [spark] [record]
python scripts/bench_history.py scale [--millions 50]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

from bench_scale import watched_training
from hard_tables import HARD, read_hard
from oss_spark.core.history.recipe import N_LONG_WINDOWS, Recipe
from oss_spark.core.scoring.model import Model
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.engines.spark.launching import prepare_environment
from oss_spark.sklearn import AdaBoostBalanceClassifier
from oss_spark.workflows.history import Log, history_for_scoring
from standalone import cluster
from tables import print_table
from timing import OURS, against_fastest, race

Rows = Iterator[dict[str, Any]]
PAYMENTS = {"entity": ["customer", "terminal"], "label_delay": "7d"}
LOGS: dict[str, dict[str, Any]] = {
    "ieee-fraud": {"entity": ["card1", "card1+addr1", "DeviceInfo"], "label_delay": "7d"},
    "appointment-no-shows": {"entity": ["PatientId"], "label_delay": "1s"},
    "device-failure": {"entity": ["device"], "label_delay": "1s"},
}


def read_log(data: Path, name: str) -> pd.DataFrame:
    X, y = read_hard(data, name)
    return X.assign(label=y).reset_index(drop=True)


def cases(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.Series, pd.Series, dict[str, Any]]]:
    """Each log, with the rows to train on and the rows to judge on."""
    log = read_log(data, "handbook-payments")
    at, day = log["at"], log["at"].dt.floor("D")
    yield "handbook-payments, September", log, at < "2018-08-25", at >= "2018-09-01", PAYMENTS
    # The Handbook leaves out a customer whose fraud is known by then.
    first_fraud = day[(log["label"] == 1) & (at >= "2018-07-25")].groupby(log["customer"]).min()
    is_known = log["customer"].map(first_fraud) <= day - pd.Timedelta("8D")
    judged = day.between("2018-08-08", "2018-08-14") & ~is_known
    yield "handbook-payments, the Handbook's split", log, at < "2018-08-01", judged, PAYMENTS
    for name, options in LOGS.items():
        log = read_log(data, name)
        at, n_early = log[HARD[name].time], len(log) * 3 // 4
        is_ripe = at <= at[n_early] - pd.Timedelta(options["label_delay"])
        yield name, log, is_ripe & (log.index < n_early), log.index >= n_early, options


def quality(data: Path) -> Rows:
    for name, log, trains, judged, options in cases(data):
        row = {"table": name}
        for way, own in {
            "raw columns": options | {"entity": None},
            "with history": options,
        }.items():
            model = AdaBoostBalanceClassifier(**own).fit(log[trains], log["label"][trains])
            chances = model.predict_proba(log)[judged, 1]
            row[way] = average_precision_score(log["label"][judged], chances)
        yield row | {"printed": model.summary_["held_out"]["average_precision"]}


def as_sql(recipe: Recipe) -> str:
    """The same features, of a table `log` whose column t is in whole seconds.

    SQL has no simple way to count the labels since the last positive, so it is spared that one.
    """
    found, delay = [], int(recipe.label_delay or 0)
    for entity in recipe.entities:

        def over(window: int, delay: int = 0, name: str = entity.name) -> str:
            frame = f"range between {delay + window} preceding and {delay + 1} preceding"
            return f"over (partition by {name} order by t {frame})"

        longest = entity.windows[-1]
        found += [f"count(*) {over(window)}" for window in entity.windows]
        found += [f"(t - max(t) {over(longest)}) / 3600"]
        for window in entity.windows[-N_LONG_WINDOWS:]:
            for amount in recipe.amounts:
                mean = f"avg({amount.column}) {over(window)}"
                found += [mean, f"{amount.column} / nullif({mean}, 0)"]
            found += [f"{total}(label) {over(window, delay)}" for total in ("sum", "avg")]
        found += [f"(t - max(case when label = 1 then t end) {over(longest, delay)}) / 3600"]
    return f"select *, {', '.join(f'{own} as f{n}' for n, own in enumerate(found))} from log"


def payments(data: Path) -> tuple[pd.DataFrame, Model]:
    log = read_log(data, "handbook-payments")
    early = log[log["at"] < "2018-08-25"]
    model = AdaBoostBalanceClassifier(**PAYMENTS).fit(early, early["label"]).model_
    return log.assign(t=log["at"].astype("datetime64[s]").astype(np.int64)), model


def threads(data: Path) -> Rows:
    frame, model = payments(data)
    log, query = pa.table(frame), as_sql(model.history)
    connection = duckdb.connect()
    connection.register("log", log)
    ways = {OURS: lambda: model.as_inputs(log), "DuckDB": lambda: pa.table(connection.sql(query))}
    yield {"table": "handbook-payments"} | against_fastest(race(ways, budget=20, most_runs=3))[1]


def spark(data: Path) -> Rows:
    from pyspark.sql import DataFrame, SparkSession

    def run(df: DataFrame) -> None:
        df.write.format("noop").mode("overwrite").save()

    frame, model = payments(data)
    with TemporaryDirectory() as folder:
        prepare_environment(Path(folder))
        pq.write_table(pa.table(frame), f"{folder}/log.parquet", row_group_size=2**17)
        quiet = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
        with SparkSession.builder.config(map=quiet).getOrCreate() as session:
            log = session.read.parquet(f"{folder}/log.parquet")
            log.createOrReplaceTempView("log")
            ways = {
                OURS: lambda: run(history_for_scoring(SparkDataset(log), model, Log())[0].named()),
                "Spark SQL": lambda: run(session.sql(as_sql(model.history))),
            }
            yield {"table": "handbook-payments"} | against_fastest(race(ways, 50, most_runs=5))[1]


def record(data: Path) -> Rows:
    log, model = payments(data)
    last = log.iloc[-1].to_dict()
    rows = pd.concat([log[log[name] == last[name]][-51:-1] for name in PAYMENTS["entity"]])
    for form, given in {
        "pandas": rows,
        "Arrow": pa.table(rows),
        "dicts": rows.to_dict("records"),
    }.items():
        timing = race({OURS: lambda own=given: [model.score_record(last, own) for _ in range(500)]})
        yield {"table": f"100 earlier rows as {form}", "ms": timing[OURS].seconds * 2}


def scale(n_millions: int) -> Rows:
    """Half a year of a million cards, of which one has a third of the rows."""
    usual = np.random.default_rng(0).lognormal(3, 1, 10**6)
    with TemporaryDirectory() as folder:
        (rows := Path(folder, "log")).mkdir()
        for number in range(n_millions):
            rng = np.random.default_rng(number)
            cards = rng.integers(10**6, size=10**6) * (rng.random(10**6) > 1 / 3)
            seconds = (number + np.sort(rng.random(10**6))) / n_millions * 182 * 86_400
            y = rng.random(10**6) < 0.005
            part = {
                "at": pa.array(seconds.astype(np.int64) + 1_700_000_000, pa.timestamp("s", "UTC")),
                "card": cards,
                "amount": usual[cards] * rng.lognormal(1.5 * y, 0.3),
                "label": y.astype(np.int8),
            }
            pq.write_table(pa.table(part), rows / f"{number}.parquet", row_group_size=250_000)
        with cluster(Path(folder), 2, False) as running:
            flags = ["--entity", "card", "--label-delay", "7d"]
            figures, model = watched_training(running, rows, Path(folder, "model"), flags)
    printed = model.summary["held_out"]["average_precision"]
    yield {"table": f"{n_millions} million events"} | figures | {"printed": printed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["quality", "threads", "spark", "record"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--millions", type=int, default=50)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the first rows of a log have a short past
    parts = {"quality": quality, "threads": threads, "spark": spark, "record": record}
    for part in args.parts:
        found = scale(args.millions) if part == "scale" else parts[part](args.data)
        print_table(pd.DataFrame(found).set_index("table"))


if __name__ == "__main__":
    main()
