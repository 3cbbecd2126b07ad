"""A histogram's cell: a gradient and a curvature, rounded to integers and packed in one int64.

So a row costs one addition, sums are the same in any order, and a subtraction is exact.
"""

import numpy as np

from oss_spark.core.jit import helper

CAPACITY = 2.0**30  # what amounts may add up to once scaled, so that each half fits an int32


@helper
def pack(gradient: np.float32, curvature: np.float32) -> int:
    return (np.int64(np.int32(gradient)) << 32) + np.int64(np.int32(curvature))


@helper
def unpack(cell: int) -> tuple[np.float32, np.float32]:
    return np.float32(np.int32(cell >> 32)), np.float32(np.int32(cell))


@helper
def mass(cell: int) -> np.float32:
    gradient, curvature = unpack(cell)
    return abs(gradient) + curvature
