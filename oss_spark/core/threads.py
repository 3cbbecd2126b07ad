"""Run kernels side by side in one process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None) -> int:
    """None means every core; negative numbers count back from there, as in scikit-learn."""
    return max(1, n_jobs if n_jobs and n_jobs > 0 else _n_cores() + 1 + (n_jobs or -1))


def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    if len(items) == 1 or count_threads(n_jobs) == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(count_threads(n_jobs)) as pool:
        return list(pool.map(function, items))


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Our threads already fill the cores, so matrix products must not start their own."""
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _n_cores() -> int:
    from joblib import cpu_count  # it respects a container's quota

    return int(cpu_count())


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads the BLAS that kernels call

    return ThreadpoolController()
