"""Time, memory, quality and scoring speed as rows grow, on a standalone cluster on loopback.

The driver has a 1 GB heap. Each executor has one core and a 768 MB heap, and the run fails if one
passes 2 GB with its Python. 50 million rows need 7 GB of disk.
"""

import argparse
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

import oss_spark
from oss_spark.core.scoring.model import Model
from standalone import BIN, JOBS, Cluster, cluster, environment
from tables import print_table
from timing import race

N_COLUMNS, CAP_MB = 30, 2048


def million(number: int) -> pa.Table:
    """1% positives, in four of eight overlapping clusters that are the same in every million."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng([1, number])
    centres, mixes = shapes.choice([-1.0, 1.0], (8, 15)), shapes.uniform(-1, 1, (8, 15, 15))
    y = rng.random(10**6) < 0.01
    X, clusters = (
        rng.standard_normal((10**6, N_COLUMNS), np.float32),
        rng.integers(4, size=10**6) + 4 * y,
    )
    for own in range(8):
        X[clusters == own, :15] = X[clusters == own, :15] @ mixes[own] + centres[own]
    return pa.table({f"x{j}": X[:, j] for j in range(N_COLUMNS)} | {"label": y.astype(np.int8)})


def train(running: Cluster, folder: Path, n_millions: int) -> dict[str, Any]:
    rows = folder / f"rows-{n_millions}"
    rows.mkdir(exist_ok=True)
    for number in range(1, n_millions + 1):
        if not (part := folder / f"{number}.parquet").exists():
            pq.write_table(million(number), part, row_group_size=125_000, use_dictionary=False)
        if not (rows / part.name).exists():
            (rows / part.name).hardlink_to(part)
    figures, model = watched_training(running, rows, folder / "model", [])
    test = million(0)
    scoring = race({"all": lambda: model.probability(test)})["all"]
    return (
        {"million rows": n_millions, "workers": len(running.workers)}
        | figures
        | {
            "average precision": average_precision_score(test["label"], scoring.result),
            "seconds to score a million": scoring.seconds,
        }
    )


def watched_training(
    running: Cluster, rows: Path, saved: Path, flags: list[str]
) -> tuple[dict[str, Any], Model]:
    """The time and memory of a whole spark-submit, and its model."""
    command = [
        BIN / "spark-submit", "--master", running.url, "--driver-memory", "1g", "--executor-memory", "768m",
        JOBS / "train.py", rows, "--label", "label", "--model", saved, "--overwrite", "--json", *flags,
    ]  # fmt: skip
    start, driver, executor = time.perf_counter(), 0.0, 0.0
    job = subprocess.Popen(
        command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while job.poll() is None:
        with suppress(psutil.Error):
            driver = max(driver, megabytes(psutil.Process(job.pid)))
            children = [
                child
                for worker in running.workers
                for child in psutil.Process(worker.pid).children()
            ]
            executor = max([executor, *map(megabytes, children)])
        time.sleep(0.25)
    seconds = time.perf_counter() - start
    if job.returncode or executor > CAP_MB:
        raise SystemExit(
            f"The job ended with status {job.returncode}; an executor used {executor:.0f} MB."
        )
    model = oss_spark.load(saved)
    figures = {
        "seconds": seconds,
        "driver MB": driver,
        "executor MB": executor,
        "M": model.summary["n_partitions"],
        "trees": len(model.trees),
    }
    return figures, model


def megabytes(process: psutil.Process) -> float:
    return (
        sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 2**20
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--millions", type=int, nargs="*", default=[2, 20, 50], help="on two workers"
    )
    parser.add_argument("--alone", type=int, nargs="*", default=[20], help="also on one worker")
    parser.add_argument("--pinned", action="store_true", help="hold each worker to one core")
    args, results = parser.parse_args(), []
    with TemporaryDirectory() as folder:
        for n_workers, sizes in [(2, args.millions), (1, args.alone)]:
            with cluster(Path(folder), n_workers, args.pinned) as running:
                results += [train(running, Path(folder), size) for size in sizes]
    print_table(pd.DataFrame(results).set_index("million rows"))


if __name__ == "__main__":
    main()
