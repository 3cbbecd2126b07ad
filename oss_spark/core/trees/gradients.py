"""Each row's gradient and hessian, as the margins change from tree to tree.

A row does not store its margin but its ``odds`` of being misclassified, so that a tree costs it one
product and no exponential. With y = 1 for the minority and -1 for the majority:

    algorithm          odds                  |gradient|          hessian
    logistic           exp(-y * margin)      odds / (1 + odds)   odds / (1 + odds) ** 2
    gentle, discrete   exp(-y * margin / 2)  odds                odds

Both are multiplied by the row's weight. |gradient| is what AdaBoost calls a row's weight. Gradients
here point downhill: positive for the minority, so a leaf's Newton step is gradient / hessian.

A gradient and a hessian are scaled, rounded to integers and *packed* in one int64, like LightGBM's
quantised gradients. So a row costs one addition, sums are the same in any order, and a subtraction
is exact.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array, helper, index, kernel

ALGORITHMS = ("logistic", "discrete", "gentle")
LOGISTIC = ALGORITHMS.index("logistic")
DISCRETE = ALGORITHMS.index("discrete")
MAJORITY, MINORITY = 0, 1  # where an array has a row for each class
PACKED_LIMIT = 2.0**30  # what scaled amounts may add up to, so that each half fits an int32
TILE = 2048  # rows that stay in cache between two loops
_HESSIAN_HALF, _GRADIENT_HALF = 0, 1  # of a packed int64, on a little-endian processor


class GradientState(NamedTuple):
    """One entry for each row, majority first: a row's class is known from its position."""

    weights: Array  # float32
    odds: Array  # float32
    packed: Array  # int64: |gradient| and hessian, times `Scaling.scale`
    halves: Array  # the same memory as int32: twice the rows fit a vector
    n_majority: int
    algorithm: int  # an index into ALGORITHMS


class Scaling(NamedTuple):
    """The units of ``GradientState.packed``. They change with every tree, as gradients shrink."""

    scale: float
    total_gradient: int  # the sum of the packed |gradient|


def start_gradients(
    weights: Array, n_majority: int, minority_factor: float, algorithm: int
) -> tuple[GradientState, Scaling]:
    """The state before any tree, in which a minority row counts ``minority_factor`` times."""
    is_logistic = algorithm == LOGISTIC
    # Clipped, so that no product overflows a float32.
    weights = weights.clip(1e-15, 1e15).astype(np.float32)
    of_minority = np.float32(np.clip(minority_factor, 1e-15, 1e15) ** (1 if is_logistic else 0.5))
    odds = np.repeat([1 / of_minority, of_minority], [n_majority, len(weights) - n_majority])
    packed = np.empty(len(weights), np.int64)
    state = GradientState(weights, odds, packed, packed.view(np.int32), n_majority, algorithm)
    gradients = weights * odds / (1 + is_logistic * odds)
    scale = PACKED_LIMIT / float(gradients.sum(dtype=np.float64))
    one_leaf, unchanged = np.zeros(len(weights), np.uint8), np.ones((2, 1), np.float32)
    return state, update_gradients(state, one_leaf, unchanged, scale)


@kernel
def update_gradients(state: GradientState, leaves: Array, factors: Array, scale: float) -> Scaling:
    """Multiply each row's odds by ``factors[its class, its leaf]``, and pack it anew at ``scale``."""
    by_row = np.empty(TILE, np.float32)
    total = np.int32(0)
    one, half = np.float32(1), np.float32(0.5)
    is_logistic = np.float32(state.algorithm == LOGISTIC)
    # The bounds keep float32 finite and clear of denormal numbers, which are very slow.
    lowest, highest = np.float32(1e-20), np.float32(1e20)
    for label in range(2):
        first, stop = rows_of_class(state, label)
        by_leaf = factors[label]
        for start in range(first, stop, TILE):
            tile = leaves[start : min(start + TILE, stop)]
            odds, weights, halves = (
                state.odds[start:],
                state.weights[start:],
                state.halves[2 * start :],
            )
            for row in range(len(tile)):
                by_row[row] = by_leaf[tile[row]]
            for row in range(len(tile)):
                new_odds = min(max(odds[row] * by_row[row], lowest), highest)
                odds[row] = new_odds
                damping = one / (one + is_logistic * new_odds)
                gradient = new_odds * damping * np.float32(scale) * weights[row]
                rounded = np.int32(gradient + half)
                halves[index(2 * row + _HESSIAN_HALF)] = np.int32(gradient * damping + half)
                halves[index(2 * row + _GRADIENT_HALF)] = rounded
                total = np.int32(total + rounded)
    return Scaling(scale, np.int64(total))


@helper
def rows_of_class(state: GradientState, label: int) -> tuple[int, int]:
    return (state.n_majority, len(state.odds)) if label == MINORITY else (0, state.n_majority)


@helper
def pack(gradient: np.float32, hessian: np.float32) -> int:
    return (np.int64(np.int32(gradient)) << 32) + np.int64(np.int32(hessian))


@helper
def unpack(packed: int) -> tuple[np.float32, np.float32]:
    """The gradient and the hessian."""
    return np.float32(np.int32(packed >> 32)), np.float32(np.int32(packed))


@helper
def mass(packed: int) -> np.float32:
    """A stand-in for the number of rows in a sum, which is not counted."""
    gradient, hessian = unpack(packed)
    return abs(gradient) + hessian
