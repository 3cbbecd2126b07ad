"""Compile or load kernels ahead of need, by using them on a tiny table."""

import numpy as np
import pyarrow as pa

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.table.columns import Column
from oss_spark.core.trees.ensemble import Ensemble


def warm_scoring() -> None:
    encoding = Encoding([Column("number", "number")], [np.zeros(1)], {}, {})
    Ensemble.blank(1, 1).margins(encoding.bin(pa.record_batch({"number": np.zeros(2)})))
