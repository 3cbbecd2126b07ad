"""Compile or load kernels ahead of need, by using them on a tiny table."""

import numpy as np
import pyarrow as pa

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.table.columns import Column
from oss_spark.core.table.tables import Table
from oss_spark.core.training.local import train
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.options import TrainOptions


def warm_scoring() -> None:
    encoding = Encoding([Column("number", "number")], [np.zeros(1)], {}, {})
    Ensemble.blank(1, 1).margins(encoding.bin(pa.record_batch({"number": np.zeros(2)})))


def warm_training() -> None:
    numbers = np.arange(260)
    table = Table.of({"number": numbers / 7, "text": (numbers % 13).astype(str)})
    options = TrainOptions(n_partitions=1, n_rounds=1, selection="oss", block_rows=50)
    train(table, pa.array(numbers % 5 == 0), None, options, 1).probability(table)
