"""The executors' side of a dataset: functions from Arrow batches to Arrow batches.

They live apart so that a worker imports neither pyspark.ml nor pandas. What they pickle
passes only between the processes of one job, and is never saved.
"""

import math
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.table.columns import describe, is_spark_vector, starts_and_bytes
from oss_spark.engines.dataset import Batches, Compute, Grouping, copies_in_batches, side_by_side

# Python's objects travel as rows. Spark 3.5 caps a batch at 10,000 rows but at no size, so each
# object is cut into pieces that are small enough for a batch of them to fit in a small heap.
PACKED = "id int, item long, n_pieces int, place int, piece binary"
PIECE_BYTES = 2**12
_BATCH_ROWS = 10_000
_GATHERED_BYTES = 2**24

Read = Callable[[Batches], Iterable[pa.RecordBatch]]  # from a partition's batches to others


def pack(items: Iterable[tuple[int, Any]]) -> Batches:
    """Each item comes with the id of the task that it is for, or from."""
    from pyspark import TaskContext

    context: Any = TaskContext.get()
    # An item has the same number in every attempt of a task, so a retry shuffles it the same way.
    return pack_numbered(items, first_number=context.partitionId() << 32)


def pack_numbered(items: Iterable[tuple[int, Any]], first_number: int) -> Batches:
    for number, (id_, item) in enumerate(items, first_number):
        payload = pa.py_buffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        ends = np.append(np.arange(0, payload.size, PIECE_BYTES), payload.size).astype(np.int32)
        n_pieces = len(ends) - 1
        columns = {
            "id": np.full(n_pieces, id_, np.int32),
            "item": np.full(n_pieces, number, np.int64),
            "n_pieces": np.full(n_pieces, n_pieces, np.int32),
            "place": np.arange(n_pieces, dtype=np.int32),
            "piece": pa.Array.from_buffers(
                pa.binary(), n_pieces, [None, pa.py_buffer(ends), payload]
            ),
        }
        yield from in_batches(columns)


def in_batches(columns: Any) -> Batches:
    """Of a size that suits the JVM."""
    return iter(pa.table(columns).to_batches(_BATCH_ROWS))


def unpack(batches: Batches) -> Iterator[tuple[int, Any]]:
    return assemble(run for batch in filter(len, batches) for run in _runs(batch))


def _runs(batch: pa.RecordBatch) -> Iterator[tuple[int, int, int, int, memoryview]]:
    """The batch's rows. Pieces that follow each other in one item come as one long piece."""
    ids, items, n_pieces, places = map(np.asarray, batch.columns[:-1])
    ends, data = starts_and_bytes(batch.columns[-1].cast(pa.large_binary()))
    breaks = np.flatnonzero((np.diff(items) != 0) | (np.diff(places) != 1)) + 1
    for first, stop in pairwise([0, *breaks, len(batch)]):
        piece = data[ends[first] : ends[stop]].data
        yield int(ids[first]), int(items[first]), int(n_pieces[first]), int(places[first]), piece


def assemble(rows: Iterable[Sequence[Any]]) -> Iterator[tuple[int, Any]]:
    """Each item and its id, as soon as its last piece has come."""
    pieces: dict[int, dict[int, Any]] = defaultdict(dict)
    n_come: Counter[int] = Counter()
    for id_, number, n_pieces, place, piece in rows:
        n_come[number] += math.ceil(len(piece) / PIECE_BYTES)
        if n_come[number] < n_pieces:
            pieces[number][place] = bytes(piece)  # a view would keep its whole batch in memory
            continue
        whole = pieces.pop(number, {}) | {place: piece}
        payload = b"".join(whole[own] for own in sorted(whole)) if len(whole) > 1 else piece
        yield id_, pickle.loads(payload)


def pack_batches(id_: int, batches: Batches) -> Batches:
    """An ``id_`` of its own keeps Spark from taking one job's cache for another's."""
    return pack((id_, _serialised(batch, "lz4")) for batch in batches)


def _serialised(batch: pa.RecordBatch, compression: str | None = None) -> pa.Buffer:
    """To pickle a slice would copy all that it was cut from."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def unpack_batches(batches: Batches) -> Batches:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    for _, payload in unpack(batches):
        yield from pa.ipc.open_stream(payload, options=options)


def first_width(batches: Batches) -> Batches:
    """That of the first vector in the only column, if there is one."""
    for batch in batches:
        if width := describe(batch)[0].width:
            yield pa.record_batch({"width": pa.array([width], pa.int32())})
            return


def unbundle(
    bundles: list[list[str]], names: Sequence[str], arrays: Sequence[pa.Array]
) -> pa.RecordBatch:
    """The columns ``names``, from arrays that hold one column each, or a list of several in a row."""
    columns = {}
    for bundle, array in zip(bundles, arrays, strict=True):
        if len(bundle) == 1:
            columns[bundle[0]] = _as_stored(array) if is_spark_vector(array.type) else array
            continue
        whole = _transposed(array.flatten(), len(bundle))
        columns |= {name: whole.slice(i * len(array), len(array)) for i, name in enumerate(bundle)}
    return pa.RecordBatch.from_arrays([columns[name] for name in names], list(names))


def _as_stored(vectors: pa.Array) -> pa.Array:
    """Undoes `handover.as_struct`. Spark compares vectors by their fields."""
    kind, size, indices, values = (vectors.field(name) for name in vectors.type.names)
    indices = pc.if_else(pc.equal(kind, 1), pa.scalar(None, indices.type), indices)
    return pa.StructArray.from_arrays(
        [kind, size, indices, values], fields=list(vectors.type), mask=vectors.is_null()
    )


def gathered(batches: Batches) -> Batches:
    """Larger batches, whose parts are still worth a row of their own when they are dealt to many tasks."""
    held, n_bytes = [], 0
    for batch in batches:
        held.append(batch)
        n_bytes += batch.nbytes
        if n_bytes >= _GATHERED_BYTES:
            yield pa.concat_batches(held)
            held, n_bytes = [], 0
    if held:
        yield pa.concat_batches(held)


def _transposed(flat: pa.Array, width: int) -> pa.Array:
    """Values that lie row after row, laid column after column."""

    def by_column(values: Any) -> Any:
        return values.reshape(-1, width).T.ravel()

    if not pa.types.is_primitive(flat.type):
        return flat.take(by_column(np.arange(len(flat))))
    values = np.frombuffer(flat.buffers()[1] or b"", flat.type.to_pandas_dtype())[flat.offset :]
    is_null = by_column(np.asarray(flat.is_null())) if flat.null_count else None
    return pa.array(by_column(values[: len(flat)]), mask=is_null)


def convert_partition(read: Read, bundles: list[list[str]], batches: Batches) -> Batches:
    for batch in filter(len, read(batches)):
        arrays = [_bundled([batch.column(name) for name in names]) for names in bundles]
        yield pa.record_batch(arrays, [f"c{place}" for place in range(len(arrays))])


def _bundled(columns: list[pa.Array]) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    flat = _transposed(pa.concat_arrays(columns), len(columns[0]))
    return pa.ListArray.from_arrays(np.arange(0, len(flat) + 1, len(columns), dtype=np.int32), flat)


def summarise_partition(function: Callable[[Batches], object], batches: Batches) -> Batches:
    return pack([(0, function(batches))])


def merge_partition(merge: Callable[[Any, Any], Any], batches: Batches) -> Batches:
    items = (item for _, item in unpack(batches))
    for first in items:
        yield from pack([(0, reduce(merge, items, first))])


def route_partition(
    route: Callable[[Batches], Iterable[tuple[int, Any]]], batches: Batches
) -> Batches:
    return pack(route(batches))


def run_partition(run: Callable[[int, list[Any]], object], batches: Batches) -> Batches:
    items = defaultdict(list)
    for task, item in unpack(batches):
        items[task].append(item)
    return pack((task, run(task, items.pop(task))) for task in list(items))


def route_groups(grouping: Grouping, batches: Batches) -> Batches:
    return pack(
        (group, _serialised(batch.take(rows)))
        for batch in gathered(batches)
        for group, rows in grouping.rows_by_group(batch).items()
    )


def compute_group(
    compute: Compute, outputs: pa.Schema, where: str | None, batches: Batches
) -> Batches:
    """A partition is one group."""
    if parts := list(unpack_batches(batches)):
        rows = pa.concat_batches(parts)
        del parts
        rows = side_by_side(rows, pa.record_batch(list(compute(rows)), schema=outputs))
        yield from in_batches(rows.filter(rows.column(where)) if where else rows)


def repeat_rows(
    n_copies: Callable[[pa.RecordBatch], Any], inputs: Sequence[str], batches: Batches
) -> Batches:
    for batch in batches:
        yield from map(batch.take, copies_in_batches(batch, n_copies(batch.select(inputs))))


def rename_columns(read: Read, new_names: dict[str, str], batches: Batches) -> Batches:
    for batch in read(batches):
        yield batch.select(list(new_names)).rename_columns(list(new_names.values()))


def add_columns(
    read: Read, inputs: dict[str, str], compute: Compute, outputs: pa.Schema, batches: Batches
) -> Batches:
    """``inputs`` has, for each name that ``compute`` knows, the column of the batches."""
    for batch in read(batches):
        given = batch.select(list(inputs.values())).rename_columns(list(inputs))
        yield side_by_side(batch, pa.record_batch(list(compute(given)), schema=outputs))


def make_batches(make: Callable[[int], pa.RecordBatch], numbers: Batches) -> Batches:
    for batch in numbers:
        yield from map(make, batch.column(0).to_pylist())
