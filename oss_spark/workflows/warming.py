"""Compile the kernels ahead of need, for an archive or an image, by using them on a made-up log."""

import numpy as np

from oss_spark.core.table.tables import Table
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.options import TrainOptions
from oss_spark.workflows.training import train


def warm_training() -> None:
    """The log has a column for each kind of feature, and both ways to validate are used."""
    rows = np.arange(4000)
    rng = np.random.default_rng(0)
    shops = rng.integers(500, size=len(rows))
    is_suspect = rng.random(len(rows)) < 0.05
    table = Table.of({
        "at": rows.astype("datetime64[h]").astype("datetime64[us]"),
        "card": rows % 40,
        "amount": rng.random(len(rows)),
        "shop": shops,
        "town": (rows % 200).astype(str),
        "note": [f"row {row} is {flag}" for row, flag in enumerate(is_suspect)],
        "y": is_suspect | (shops % 7 == 0),
    })  # fmt: skip
    for options in (TrainOptions(random_folds=True), TrainOptions(entity=["card"])):
        options.n_partitions, options.n_rounds = 1, 10
        model = train(LocalDataset.of(table, n_jobs=1), "y", options)
        if not model.history:
            model.reasons(table)
