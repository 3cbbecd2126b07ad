"""The executors' side of `scan_groups`.

Spark spends about a microsecond on every row that it shuffles, sorts or hands to Python. So events
travel as NumPy records, many to one of Spark's rows, which is called a *run*. A run's events share
a *bucket* of groups and a *slice* of time. Each bucket has one task, which gets its runs in the
order of their slices. It scans a chunk of them at a time, and keeps only the look-back.

The records pass through one such shuffle for each scan, and gain that scan's outputs on the way.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import find_distinct
from oss_spark.engines.dataset import Batch, Batches, Scanning
from oss_spark.engines.spark.shipping import PIECE_BYTES, gathered, in_batches

RUNS = "bucket int, slice long, records binary"
# Two hashes of a row's inputs, by which its outputs find it again.
IDENTITY = pa.schema({"\x1fidentity": pa.int64(), "\x1fcheck": pa.int32()})
_OUTPUTS = "\x1foutputs"
_CHUNK_ROWS = 2**18
_SLICES_PER_REACH = 256


@dataclass(frozen=True)
class Relay:
    """The stages, each of which is a function of one partition's batches."""

    job: Scanning
    n_buckets: int

    def start(self, events_of: Callable[[Batch], Batch], batches: Batches) -> Batches:
        """From rows to the runs of the first scan. Rows that have no identity get no outputs."""
        for rows in gathered(batches):
            events = events_of(rows)
            records = np.zeros(len(rows), self._record(0))
            for name in self.job.events.names:
                records[name] = events.column(name)
            for name in set(IDENTITY.names) & set(rows.schema.names):
                records[name] = rows.column(name)
            has_group = np.any([records[scan.group] for scan in self.job.scans], axis=0)
            yield from self._runs(0, records if has_group.all() else records[has_group])

    def pass_on(self, step: int, runs: Batches) -> Batches:
        """From the runs of one scan to those of the next."""
        for records, outputs in self._scanned(step, runs):
            for start in range(0, len(records), _CHUNK_ROWS):  # one slice may hold far more
                part = slice(start, start + _CHUNK_ROWS)
                longer = _beside(records[part], outputs[part]).view(self._record(step + 1))
                yield from self._runs(step + 1, longer)

    def finish(self, runs: Batches) -> Batches:
        """From the runs of the last scan to one row for each identity, with all its outputs."""
        for records, outputs in self._scanned(len(self.job.scans) - 1, runs):
            kept = _one_of_each_identity(records)
            for rows in np.array_split(kept, 1 + len(kept) // _CHUNK_ROWS):
                values = np.hstack([records[_OUTPUTS][rows], outputs.take(rows, axis=0)])
                starts = np.arange(len(rows) + 1, dtype=np.int32) * values.shape[1]
                columns = {name: records[name][rows] for name in IDENTITY.names}
                lists = pa.ListArray.from_arrays(starts, values.ravel())
                yield from in_batches(columns | {_OUTPUTS: lists})

    def _record(self, step: int) -> np.dtype[np.void]:
        """What a scan receives: the identity, the event, and the outputs of the scans before."""
        fields = [(own.name, own.type.to_pandas_dtype()) for own in (*IDENTITY, *self.job.events)]
        n_outputs = sum(len(scan.outputs) for scan in self.job.scans[:step])
        return np.dtype([*fields, (_OUTPUTS, np.float32, (n_outputs,))])

    def _runs(self, step: int, records: Array) -> Batches:
        scan = self.job.scans[step]
        groups, identities = records[scan.group], records[IDENTITY.names[0]]
        hashes = np.where(groups != 0, groups, identities)  # rows in no group are spread evenly
        buckets = (hashes >> 8) % self.n_buckets
        slices = records[self.job.time] // (scan.reach // _SLICES_PER_REACH)
        order = np.lexsort((slices, buckets))
        buckets, slices = buckets[order], slices[order]

        is_first = np.arange(len(order)) % max(PIECE_BYTES // records.itemsize, 1) == 0
        is_first[1:] |= (buckets[1:] != buckets[:-1]) | (slices[1:] != slices[:-1])
        starts = np.flatnonzero(is_first)
        offsets = (np.append(starts, len(order)) * records.itemsize).astype(np.int32)
        buffers = [
            None,
            pa.py_buffer(offsets),
            pa.py_buffer(_as_bytes(records).take(order, axis=0)),
        ]
        return in_batches({
            "bucket": buckets[starts].astype(np.int32),
            "slice": slices[starts],
            "records": pa.Array.from_buffers(pa.binary(), len(starts), buffers),
        })  # fmt: skip

    def _scanned(self, step: int, runs: Batches) -> Iterator[tuple[Array, Array]]:
        scan, schema = self.job.scans[step], self.job.events
        log = None
        for records in _whole_slices(runs, self._record(step)):
            new = pa.record_batch([records[name] for name in schema.names], schema=schema)
            log = new if log is None else pa.concat_batches([new, scan.look_back(log)])
            yield records, scan(log, len(new))


def _whole_slices(runs: Batches, record: np.dtype[np.void]) -> Iterator[Array]:
    """The records in chunks. No slice is split, since its runs come in any order."""
    held, last_slice = bytearray(), None
    for batch in runs:
        slices, payloads = np.asarray(batch.column("slice")), batch.column("records")
        starts = np.flatnonzero(np.append(True, slices[1:] != slices[:-1]))
        for start, stop in zip(starts, [*starts[1:], len(slices)], strict=True):
            if slices[start] != last_slice and len(held) >= _CHUNK_ROWS * record.itemsize:
                yield np.frombuffer(held, record)
                held = bytearray()
            last_slice = slices[start]
            held += b"".join(payloads[start:stop].to_pylist())
    if held:
        yield np.frombuffer(held, record)


def _one_of_each_identity(records: Array) -> Array:
    """Equal inputs give equal outputs. Were both kept, the join would multiply their rows."""
    identities, checks = (records[name] for name in IDENTITY.names)
    wanted = np.flatnonzero(identities)
    first, places = find_distinct(identities[wanted].view(np.uint64))
    # In billions of rows, two that differ may share the first hash.
    others = wanted[checks[wanted] != checks[wanted[first]][places]]
    _, rare = np.unique(records[IDENTITY.names][others], return_index=True)
    return np.append(wanted[first], others[rare])


def _as_bytes(rows: Array) -> Array:
    """(rows, bytes), which NumPy copies far faster than records."""
    return rows.view(np.uint8).reshape(len(rows), rows.strides[0])


def _beside(records: Array, outputs: Array) -> Array:
    return np.hstack([_as_bytes(records), _as_bytes(outputs)]).ravel()
