"""The executors' side of the job: functions from Arrow batches to Arrow batches.

They live apart from `ml` so that a worker imports neither pyspark.ml nor pandas. What they pickle
passes only between the processes of one job, and is never saved.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import pyarrow as pa

from oss_spark.core.plan import Plan
from oss_spark.core.rows import Rows
from oss_spark.core.task import Brief, run_task
from oss_spark.core.training import Binner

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


def summarise_partition(function: Callable[[Batches], object], batches: Batches) -> Batches:
    yield pack(function(batches))


def merge_partition(merge: Callable[[Any, Any], Any], batches: Batches) -> Batches:
    items = (item for _, item in unpack(batches))
    for first in items:
        yield pack(reduce(merge, items, first))


def route_rows(binner: Binner, plan: Plan, batches: Batches) -> Batches:
    def flush(parts: list[Rows]) -> Batches:
        rows = Rows.stack(parts).distinct()  # so that a much repeated row makes no straggler
        parts.clear()
        for task in range(plan.n_partitions):
            yield pack(plan.route(rows, task), task)

    parts: list[Rows] = []
    for batch in batches:
        parts.append(binner.rows(batch))
        if sum(part.bins.nbytes + part.keys.nbytes for part in parts) >= _BLOCK_BYTES:
            yield from flush(parts)
    if parts:
        yield from flush(parts)


def run_tasks(brief: Brief, batches: Batches) -> Batches:
    by_task = defaultdict(list)
    for task, rows in unpack(batches):
        by_task[task].append(rows)
    for task in list(by_task):
        yield pack((task, run_task(brief, task, iter(by_task.pop(task)))))
