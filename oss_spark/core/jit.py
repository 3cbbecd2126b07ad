"""How kernels are compiled, and the array types that they share."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from inspect import getsource
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numpy as np
from filelock import BaseFileLock, FileLock
from numba import njit
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys
from numba.extending import is_jitted
from numpy.typing import NDArray

from oss_spark.core import tuning

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels index with this type where speed matters: numba guards a signed index against being
# negative, and that guard stops a loop from compiling to vector instructions.
index = np.uintp

_declare = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def helper(function: Function) -> Function:
    """A part of a kernel. Python cannot call it, which saves much of the time to compile it."""
    return cast(Function, _declare(no_cpython_wrapper=True)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL.

    There is no fastmath, so results do not depend on the processor's vector width.
    """
    # numba notices edits to a kernel's own file only, so the others become part of its name.
    function.__qualname__ += f"_{_imported_code(function.__globals__):x}"
    try:
        compiled: Any = _declare(cache=True)(function)
        compiled.compile = partial(_compile_alone, compiled.compile, _lock_file(compiled))
        caches = [compiled._cache]
    except (RuntimeError, OSError):  # no folder can hold a cache
        compiled, caches = _declare()(function), []
    shipped = Path(function.__code__.co_filename).with_name("__pycache__")
    if shipped.is_dir() and not os.access(shipped, os.W_OK):  # as YARN unpacks an archive
        with suppress(RuntimeError):  # the user has told numba where to look
            caches.append(_ReadOnlyCache(function))
    compiled._cache.load_overload = partial(_load_saved, caches)
    compiled.caches = caches
    return cast(Function, compiled)


def awaits_saving(compiled: Any) -> bool:
    """Whether a kernel could be kept on disk, and is not there yet."""
    indexes = [saved._cache_file._load_index() for saved in compiled.caches]
    return bool(indexes) and not any(indexes)


def frozen(values: Array, dtype: type) -> Array:
    """A contiguous read-only view, so that NumPy's and Arrow's memory share one compilation."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _imported_code(module: dict[str, Any]) -> int:
    """A checksum of tuning.py, and of the files whose compiled functions a module imports."""
    names = {value.__module__ for value in module.values() if is_jitted(value)}
    checksum = crc32(_source(tuning.__name__).encode())
    for name in sorted(names - {module["__name__"]}):
        other = sys.modules[name]
        checksum = crc32(f"{_source(name)}{_imported_code(vars(other))}".encode(), checksum)
    return checksum


@cache
def _source(module: str) -> str:
    return getsource(sys.modules[module])


def _lock_file(compiled: Any) -> Path:
    """One compilation may start another, but kernels call each other in no circle."""
    return Path(compiled.stats.cache_path, f"{compiled.__module__}.{compiled.__name__}.lock")


@cache
def _lock(file: Path, _process: int) -> BaseFileLock:
    return FileLock(file)  # a forked process cannot use its parent's


class _ReadOnlyCache(caching.FunctionCache):
    """numba passes over kernels that lie beside their source, unless it may write there too."""

    class _impl_class(caching.CompileResultCacheImpl):
        class _Locator(caching.InTreeCacheLocator):
            def ensure_cache_path(self) -> None:
                pass

        _locator_classes = [_Locator]  # noqa: RUF012


def _load_saved(caches: list[Any], signature: Any, context: Any) -> Any:
    """numba would first import its whole compiler, for a third of a second. Saved code needs none."""
    rtsys.initialize(context)
    for saved in caches:
        with saved._guard_against_spurious_io_errors():
            if found := saved._load_overload(signature, context):
                return found
    return None


def _compile_alone(compile_: Callable[[Any], Any], file: Path, signature: Any) -> Any:
    """An executor's workers start together: one compiles, and the others load what it saved."""
    with ExitStack() as stack, event.install_listener("numba:compile", _Announcer()):
        stack.enter_context(global_compiler_lock)  # first, or two threads could wait for each other
        with suppress(PermissionError):  # the lock saves time only, and may be another user's
            stack.enter_context(_lock(file, os.getpid()))
        return compile_(signature)


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        announce_compiling()

    def on_end(self, _: object) -> None:
        pass


@cache
def announce_compiling() -> None:
    logging.getLogger(__name__).warning("Compiling kernels, which happens only on first use.")
