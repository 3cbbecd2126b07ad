"""Whole commands on local files, start-up included, against a short pandas and LightGBM script."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from timing import OURS, against_fastest, race

# Both scripts take the input, the model and the output. Text becomes categories, and a time its hour.
READ = """
import sys, lightgbm, pandas as pd
path, model, output = sys.argv[1:]
rows = pd.read_csv(path) if path.endswith("csv") else pd.read_parquet(path)
X = rows.drop(columns="label")
if "TransactionDT" in X: X["TransactionDT"] = pd.to_datetime(X["TransactionDT"]).dt.hour
X = X.astype(dict.fromkeys(X.select_dtypes(object), "category"))
"""
TRAIN = (
    READ
    + "lightgbm.LGBMClassifier(verbose=-1, n_jobs=-1).fit(X, rows.label).booster_.save_model(model)"
)
PREDICT = (
    READ
    + """
rows["probability"] = lightgbm.Booster(model_file=model).predict(X)
rows.to_csv(output, index=False) if output.endswith("csv") else rows.to_parquet(output)
"""
)


def laptop(data: Path, names: list[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        with TemporaryDirectory() as folder:
            path, model, theirs = (
                saved_as(data, name, folder),
                f"{folder}/model",
                f"{folder}/model.txt",
            )
            ours = partial(python, "-m", "oss_spark")
            works = {
                "train": (
                    ours("train", path, "--label", "label", "--model", model, "--overwrite"),
                    python("-c", TRAIN, path, theirs, ""),
                )
            }
            for ending in ["parquet", "csv"] if name.endswith("csv") else ["parquet"]:
                works[f"predict to {ending}"] = (
                    ours(
                        "predict",
                        path,
                        "--model",
                        model,
                        "--output",
                        f"{folder}/ours.{ending}",
                        "--overwrite",
                    ),
                    python("-c", PREDICT, path, theirs, f"{folder}/theirs.{ending}"),
                )
            for work, (command, script) in works.items():
                timings = race({OURS: command, "pandas and LightGBM": script}, budget=20)
                yield {"table": name, "command": work} | against_fastest(timings)[1]


def saved_as(data: Path, name: str, folder: str) -> str:
    """The path of a public table, in the format that ``name`` ends in."""
    rows = pd.read_parquet(next(data.rglob(f"{Path(name).stem}.parquet")))
    (rows.to_csv if name.endswith("csv") else rows.to_parquet)(f"{folder}/{name}", index=False)
    return f"{folder}/{name}"


def python(*arguments: str) -> Callable[[], Any]:
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
