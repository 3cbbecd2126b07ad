"""The executors' side of the samplers. Batches hold distinct rows, with their keys and counts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.selection import condense_in_batch
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.resampling.sampling import Sampling, tickets
from oss_spark.core.training.shipping import Batches

KEY, COPIES, SERIAL, REGION = "\x1fkey", "\x1fcopies", "\x1fserial", "\x1fregion"
VERDICTS = "key long, condensed long, linked boolean"


def keys_of(sampling: Sampling, batch: pa.RecordBatch) -> Array:
    return sampling.inputs.keys(batch).view(np.int64)


def regions_of(sampling: Sampling, batch: pa.RecordBatch) -> Array:
    return sampling.regions.locate(sampling.values(batch)).astype(np.int64)


def tickets_of(batch: pa.RecordBatch) -> Array:
    return tickets(_keys(batch), np.asarray(batch.column(SERIAL)))


def is_among(keys: Array, batch: pa.RecordBatch) -> Array:
    return np.isin(_keys(batch), keys)


def cloud_of(sampling: Sampling, batch: pa.RecordBatch) -> Cloud:
    counts = np.asarray(batch.column(COPIES)).astype(np.float64)
    return Cloud(
        sampling.metric, _keys(batch), counts, partial(sampling.values(batch).take, axis=0)
    )


def points_of(sampling: Sampling, batch: pa.RecordBatch) -> Points:
    return cloud_of(sampling, batch).points(np.arange(batch.num_rows))


def in_key_order(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    batch = pa.concat_batches(list(batches))
    return batch.take(_keys(batch).argsort())


def on_points(
    sampling: Sampling, function: Callable[[Iterable[Points]], Any], batches: Batches
) -> Any:
    return function(points_of(sampling, batch) for batch in batches)


def condensed_counts(sampling: Sampling, minority: Points, batch: pa.RecordBatch) -> Array:
    return condense_in_batch(points_of(sampling, batch), minority, sampling.anchor).astype(np.int64)


def judge_regions(sampling: Sampling, block_rows: int, batches: Batches) -> Batches:
    """The verdicts on the points that lose rows. Batches come sorted by region."""
    for _, pieces in groupby(_by_region(batches), itemgetter(0)):
        cloud = cloud_of(sampling, in_key_order(piece for _, piece in pieces))
        counts, is_linked = select_in_blocks(
            cloud, block_rows, sampling.method, sampling.options.condense
        )
        columns = {
            "key": cloud.keys.view(np.int64),
            "condensed": counts.astype(np.int64),
            "linked": is_linked,
        }
        yield pa.record_batch(columns).filter(is_linked | (counts < cloud.counts))


def _by_region(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        regions = np.asarray(batch.column(REGION))
        for start, stop in pairwise([*np.flatnonzero(np.diff(regions, prepend=-1)), len(regions)]):
            yield regions[start], batch[start:stop]


def _keys(batch: pa.RecordBatch) -> Array:
    return np.asarray(batch.column(KEY)).view(np.uint64).copy()
