"""Keep a worker's connection to the JVM from stalling for good.

Spark and its Python worker write to each other over one TCP connection. If the worker is blocked in
a write while its receive buffer overflows, Linux may drop the packets that would unblock it. So a
worker whose write takes long goes on reading.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from oss_spark.engines.dataset import Batch, Batches

_PATIENCE = 0.5  # in seconds
# Each time that it has read this much ahead, it waits twice as long. So a slow reader of the results
# does not make it hold the whole input.
_STEP_BYTES = 2**24


def without_stalls(function: Callable[[Batches], Iterable[Batch]], given: Batches) -> Batches:
    """The same as ``function(given)``. Spark writes each result before it asks for the next."""
    ahead: deque[Batch] = deque()

    def inputs() -> Batches:
        while (batch := ahead.popleft() if ahead else next(given, None)) is not None:
            yield batch

    def read_ahead(is_written: Event) -> None:
        n_bytes = sum(batch.get_total_buffer_size() for batch in ahead)
        while not is_written.wait(_PATIENCE * 2 ** (n_bytes // _STEP_BYTES)):
            enough = n_bytes + _STEP_BYTES
            while n_bytes < enough and not is_written.is_set():
                if (batch := next(given, None)) is None:
                    return
                ahead.append(batch)
                n_bytes += batch.get_total_buffer_size()

    pool = ThreadPoolExecutor(1)
    try:
        for result in function(inputs()):
            reading = pool.submit(read_ahead, is_written := Event())
            try:
                yield result
            finally:
                is_written.set()
            reading.result()
    finally:
        pool.shutdown(wait=False)
