"""Keep batches for another pass: in memory up to a limit, and past it in a temporary file."""

import mmap
import os
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from tempfile import TemporaryFile
from threading import Lock

import pyarrow as pa

from oss_spark.engines.dataset import Batch

MAX_BYTES_IN_MEMORY = 400 * 2**20

Load = Callable[[], Batch]


class Store:
    """Threads may share one. Its file has no name, so not even a kill leaves it behind."""

    def __init__(self, may_spill: bool) -> None:
        self._room = MAX_BYTES_IN_MEMORY if may_spill else float("inf")
        self._end = 0
        self._lock = Lock()

    def keep(self, batch: Batch) -> Load:
        with self._lock:
            self._room -= batch.get_total_buffer_size()
            if self._room >= 0:
                return lambda: batch
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        data = memoryview(sink.getvalue())
        with self._lock:
            start, descriptor = self._end, self._descriptor
            self._end += len(data) + -len(data) % mmap.ALLOCATIONGRANULARITY
        n_written = 0
        while n_written < len(data):
            n_written += os.pwrite(descriptor, data[n_written:], start + n_written)
        return partial(self._read, start, len(data))

    def _read(self, start: int, size: int) -> Batch:
        """Mapped, so that only the columns in use take memory, and only while they are in use."""
        view = mmap.mmap(self._descriptor, size, offset=start, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(view)).read_next_batch()

    @cached_property
    def _descriptor(self) -> int:
        file = TemporaryFile()  # noqa: SIM115  # it lives as long as the store
        weakref.finalize(self, file.close)
        return file.fileno()
