"""Run kernels side by side in one process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from threading import Event, Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None) -> int:
    """None means every core; negative numbers count back from there, as in scikit-learn."""
    return max(1, n_jobs if n_jobs and n_jobs > 0 else _n_cores() + 1 + (n_jobs or -1))


def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    if len(items) <= 1 or count_threads(n_jobs) == 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(count_threads(n_jobs))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a long task


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Only a few items are taken ahead, so memory stays bounded. No thread outlives the results."""
    n_threads = count_threads(n_jobs)
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def share_among_threads(
    function: Callable[[Iterator[Item]], Result], items: Iterator[Item], n_jobs: int | None
) -> list[Result]:
    """Each thread calls ``function`` once, and takes the next item whenever it is ready for one."""
    first = list(islice(items, count_threads(n_jobs)))
    lock, is_over = Lock(), Event()

    def take(start: list[Item]) -> Iterator[Item]:
        while start:
            yield start.pop()
            with lock:
                start += [] if is_over.is_set() else islice(items, 1)

    def run(start: list[Item]) -> Result:
        try:
            return function(take(start))
        except BaseException:
            is_over.set()
            raise

    starts = [[first.pop()] for _ in range(len(first))] or [[]]
    try:
        return map_on_threads(run, starts, n_jobs)
    finally:
        is_over.set()


class _SingleThreadedBlas:
    """Our threads already fill the cores, so matrix products must not start their own.

    The limit is the process's, so the first user sets it and the last one lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._n_users = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


@cache
def _n_cores() -> int:
    from joblib import cpu_count  # it respects a container's quota

    return int(cpu_count())


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads the BLAS that kernels call

    return ThreadpoolController()
