"""How kernels are compiled, and the array types that they share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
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
    try:
        compiled = njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no folder can hold the cache
        compiled = njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)


def frozen(values: Array, dtype: type) -> Array:
    """A contiguous read-only view, so that NumPy's and Arrow's memory share one compilation."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
