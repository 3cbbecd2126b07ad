"""How kernels are compiled, and the array types that they share."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from filelock import BaseFileLock, FileLock
from numba import njit
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels index with this type where speed matters: numba guards a signed index against being
# negative, and that guard stops a loop from compiling to vector instructions.
index = np.uintp


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL.

    There is no fastmath, so results do not depend on the processor's vector width. A kernel
    calls only kernels of its own file, because numba's cache does not notice edits elsewhere.
    """
    declare = partial(njit, nogil=True, error_model="numpy")
    try:
        compiled: Any = declare(cache=True)(function)
        folder = Path(compiled.stats.cache_path)
        folder.mkdir(parents=True, exist_ok=True)
    except (RuntimeError, OSError):  # no folder can hold the cache
        return cast(Function, declare()(function))
    lock = FileLock(folder / "compiling.lock", is_singleton=True)
    compiled.compile = partial(_compile_alone, compiled.compile, lock)
    return cast(Function, compiled)


def frozen(values: Array, dtype: type) -> Array:
    """A contiguous read-only view, so that NumPy's and Arrow's memory share one compilation."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _compile_alone(compile_: Callable[[Any], Any], lock: BaseFileLock, signature: Any) -> Any:
    """An executor's workers start together: one compiles, and the others load what it saved."""
    with lock, event.install_listener("numba:compile", _Announcer()):
        return compile_(signature)


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        _announce()

    def on_end(self, _: object) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger(__name__).warning("Compiling kernels, which happens only on first use.")
