"""Compile or load the kernels of a default fit ahead of need, by fitting a tiny table."""

import numpy as np
import pyarrow as pa

from oss_spark.core.table.tables import Table
from oss_spark.core.training.local import train
from oss_spark.options import TrainOptions


def warm_up() -> None:
    numbers = np.arange(200)
    table = Table.of({"number": numbers / 7, "text": (numbers % 3).astype(str)})
    options = TrainOptions(n_partitions=1, n_rounds=1, selection="oss", block_rows=50)
    train(table, pa.array(numbers % 5 == 0), None, options, 1).probability(table)
