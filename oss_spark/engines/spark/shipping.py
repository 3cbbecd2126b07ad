"""The executors' side of a dataset: functions from Arrow batches to Arrow batches.

They live apart so that a worker imports neither pyspark.ml nor pandas. What they pickle
passes only between the processes of one job, and is never saved.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.engines.dataset import Batches, Compute

PACKED = "id int, item binary"
_BATCH_ROWS = 10_000


def pack(item: object, id_: int = 0) -> pa.RecordBatch:
    payload = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    return pa.record_batch({"id": pa.array([id_], pa.int32()), "item": pa.array([payload])})


def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for id_, item in zip(*batch.columns, strict=True):
            yield id_.as_py(), pickle.loads(item.as_buffer())


def unbundle(
    bundles: list[list[str]], names: Sequence[str], arrays: Sequence[pa.Array]
) -> pa.RecordBatch:
    """The columns ``names``, from arrays that hold one column each, or a list of several in a row."""
    columns = {}
    for bundle, array in zip(bundles, arrays, strict=True):
        if len(bundle) == 1:
            columns[bundle[0]] = array
            continue
        whole = _transposed(array.flatten(), len(bundle))
        columns |= {name: whole.slice(i * len(array), len(array)) for i, name in enumerate(bundle)}
    return pa.RecordBatch.from_arrays([columns[name] for name in names], list(names))


def _transposed(flat: pa.Array, width: int) -> pa.Array:
    """Values that lie row after row, laid column after column."""

    def by_column(values: Any) -> Any:
        return values.reshape(-1, width).T.ravel()

    if not pa.types.is_primitive(flat.type):
        return flat.take(by_column(np.arange(len(flat))))
    values = np.frombuffer(flat.buffers()[1] or b"", flat.type.to_pandas_dtype())[flat.offset :]
    is_null = by_column(np.asarray(flat.is_null())) if flat.null_count else None
    return pa.array(by_column(values[: len(flat)]), mask=is_null)


def summarise_partition(function: Callable[[Batches], object], batches: Batches) -> Batches:
    yield pack(function(batches))


def merge_partition(merge: Callable[[Any, Any], Any], batches: Batches) -> Batches:
    items = (item for _, item in unpack(batches))
    for first in items:
        yield pack(reduce(merge, items, first))


def route_partition(
    route: Callable[[Batches], Iterable[tuple[int, Any]]], batches: Batches
) -> Batches:
    for task, item in route(batches):
        yield pack(item, task)


def run_partition(run: Callable[[int, list[Any]], object], batches: Batches) -> Batches:
    items = defaultdict(list)
    for task, item in unpack(batches):
        items[task].append(item)
    for task in list(items):
        yield pack(run(task, items.pop(task)), task)


def compute_group(compute: Compute, outputs: pa.Schema, batches: Batches) -> Batches:
    """A partition is one group. Its last column, the group's number, is dropped."""
    if parts := [batch.remove_column(batch.num_columns - 1) for batch in batches]:
        rows = pa.concat_batches(parts)
        columns = rows.columns + pa.record_batch(list(compute(rows)), schema=outputs).columns
        whole = pa.record_batch(columns, [f"c{place}" for place in range(len(columns))])
        yield from pa.Table.from_batches([whole]).to_batches(_BATCH_ROWS)


def make_batches(make: Callable[[int], pa.RecordBatch], numbers: Batches) -> Batches:
    for batch in numbers:
        yield from map(make, batch.column(0).to_pylist())
