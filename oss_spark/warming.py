"""Compile or load every kernel ahead of need, by using it on made-up rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from oss_spark.core.history.in_memory import table_with_history
from oss_spark.core.history.recipe import Entity, Recipe
from oss_spark.core.jit import Array
from oss_spark.core.scoring.warming import warm_scoring
from oss_spark.core.table.hashing import scramble
from oss_spark.core.table.labels import Classes
from oss_spark.core.table.tables import Table
from oss_spark.core.training.boosting import train_pilot
from oss_spark.core.training.settings import settle
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.io.text.readings import read_plainly
from oss_spark.options import ResampleOptions, TrainOptions
from oss_spark.workflows.compiling import compile_once
from oss_spark.workflows.resampling import resampled
from oss_spark.workflows.training import train

_N_ROWS = 4000
_QUICK = TrainOptions(n_partitions=1, n_rounds=10)


def warm_up() -> None:
    compile_once()
    warm_boosting()
    warm_the_rest()


def warm_boosting() -> None:
    """It takes about as long as `warm_the_rest`, so `compile_once` runs the two side by side."""
    keys = scramble(np.arange(100, dtype=np.uint64))
    settings = settle(TrainOptions(), (50, 50), n_distinct=50, n_features=1)
    train_pilot(np.ones((1, 100), np.uint8), keys, np.zeros(1, bool), settings)

    labels = {"y": _log()["y"]}
    model = train(_dataset(Table.of(_sparse_matrix()).columns | labels), "y", _QUICK)
    model.reasons(_sparse_matrix())


def warm_the_rest() -> None:
    """What needs no boosting comes first, since another process may still be compiling that."""
    log = _log()
    warm_scoring()
    read_plainly(pa.array(["1"]), [])
    for options in (ResampleOptions(), ResampleOptions(condense="sequential", block_rows=500)):
        with resampled(_dataset(log), "y", "oss", options):
            pass
    classes = Classes([True], [False], 1, 1, 0)
    recipe = Recipe("at", [Entity(["card"], [3600])], [], "y", classes, None, 3600)
    table_with_history(recipe, Table.of(log), None, n_jobs=1)

    model = train(_dataset(log), "y", replace(_QUICK, random_folds=True))
    model.probability(Table.of(log))
    model.score_record({name: values[0] for name, values in log.items()})
    train(_dataset(log), "y", replace(_QUICK, entity=["card"]))


def _log() -> dict[str, Array]:
    """It has a column for each kind of feature."""
    rows, rng = np.arange(_N_ROWS), np.random.default_rng(0)
    shops, is_suspect = rng.integers(500, size=_N_ROWS), rng.random(_N_ROWS) < 0.05
    return {
        "at": rows.astype("datetime64[h]").astype("datetime64[us]"),
        "card": rows % 40,
        "amount": rng.random(_N_ROWS),
        "shop": shops,
        "town": (rows % 200).astype(str),
        "note": np.array([f"row {row} is {flag}" for row, flag in enumerate(is_suspect)]),
        "y": is_suspect | (shops % 7 == 0),
    }


def _sparse_matrix() -> Any:
    return sparse.csr_matrix(np.random.default_rng(0).random((_N_ROWS, 5)).round())


def _dataset(columns: dict[str, Any]) -> LocalDataset:
    return LocalDataset.of(replace(Table.of({"y": columns["y"]}), columns=columns), n_jobs=1)
