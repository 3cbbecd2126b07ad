"""What the samplers must keep of a table, by brute force."""

import numpy as np
import pyarrow as pa

import reference
from oss_spark.core.table.columns import describe
from oss_spark.core.table.hashing import row_keys


def expected_rows(table, y, method, rule):
    """As a sorted list of values, since any of a row's copies may be the one kept."""
    batch = pa.RecordBatch.from_pandas(table, preserve_index=False)
    keys = row_keys(batch, describe(batch), y.astype(bool), 0)
    order = [row for row in keys.argsort(kind="stable") if not y[row]]
    return as_values(table, y, reference.select(reference.distances(table), y, order, method, rule))


def as_values(table, y, rows):
    return sorted(map(str, table.assign(y=y).iloc[np.array(rows)].to_numpy().tolist()))
