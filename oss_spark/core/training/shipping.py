"""The executors' side of the job: functions from Arrow batches to Arrow batches.

They live apart from `ml` so that a worker imports neither pyspark.ml nor pandas. What they pickle
passes only between the processes of one job, and is never saved.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.training.binner import Binner, Receipt
from oss_spark.core.training.plan import Plan
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.task import TaskConfig, run_task

PACKED = "id int, item binary"
_BLOCK_BYTES = 2**23  # of bins gathered before they are routed: few, large blocks shuffle fastest

Batches = Iterator[pa.RecordBatch]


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
        flat = array.flatten()
        values = np.frombuffer(flat.buffers()[1] or b"", flat.type.to_pandas_dtype())[flat.offset :]
        by_column = values[: len(flat)].reshape(-1, len(bundle)).T
        is_null = np.asarray(flat.is_null()).reshape(-1, len(bundle)).T if flat.null_count else None
        whole = pa.array(by_column.ravel(), mask=None if is_null is None else is_null.ravel())
        columns |= {name: whole.slice(i * len(array), len(array)) for i, name in enumerate(bundle)}
    return pa.RecordBatch.from_arrays([columns[name] for name in names], list(names))


def summarise_partition(function: Callable[[Batches], object], batches: Batches) -> Batches:
    yield pack(function(batches))


def merge_partition(merge: Callable[[Any, Any], Any], batches: Batches) -> Batches:
    items = (item for _, item in unpack(batches))
    for first in items:
        yield pack(reduce(merge, items, first))


def route_rows(binner: Binner, plan: Plan, batches: Batches) -> Batches:
    """Every task gets a part of every block, with the receipt for the whole block."""

    def flush() -> Batches:
        parts, receipts = zip(*block, strict=True)
        block.clear()
        rows = Rows.stack(parts).distinct()  # so that a much repeated row makes no straggler
        receipt = reduce(add, receipts)
        for task in range(plan.n_partitions):
            yield pack((plan.route(rows, task), receipt), task)

    block: list[tuple[Rows, Receipt]] = []
    for batch in batches:
        block.append(binner.rows(batch))
        if sum(part.bins.nbytes + part.keys.nbytes for part, _ in block) >= _BLOCK_BYTES:
            yield from flush()
    if block:
        yield from flush()


def run_tasks(config: TaskConfig, batches: Batches) -> Batches:
    parts, receipts = defaultdict(list), defaultdict(list)
    for task, (rows, receipt) in unpack(batches):
        parts[task].append(rows)
        receipts[task].append(receipt)
    for task in receipts:
        yield pack(
            (task, run_task(config, task, iter(parts.pop(task))), reduce(add, receipts[task]))
        )
