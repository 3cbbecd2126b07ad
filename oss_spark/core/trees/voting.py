"""AdaBoost's arithmetic: the rows' weights, the votes that they give a tree, and samples by weight.

Every row carries ``odds``, the product of exp(-vote) for each right vote and exp(vote) for each
wrong one. Discrete and gentle AdaBoost weigh a row by its odds. The logistic kind (Collins,
Schapire and Singer 2002) weighs it by odds / (1 + odds), so no mislabelled row can take over.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array, helper, index
from oss_spark.core.trees.cells import CAPACITY, unpack

ALGORITHMS = ("logistic", "discrete", "gentle")
LOGISTIC, _DISCRETE = 0, 1
MAX_STEP = 3.0  # a Newton step from almost no curvature would overshoot without bound
_SMALLEST_ERROR = 1e-4  # stands in for an error of 0, to keep that tree's vote finite
_TILE = 2048


class Ballot(NamedTuple):
    """The rows, majority first, and the rule by which they vote."""

    base: Array  # float32: each row's weight at even odds
    odds: Array
    cells: Array  # each row's weight and curvature, times a scale that keeps their sum in range
    halves: Array  # the same memory as int32, curvature first: twice the rows fit a vector
    n_majority: int
    kind: int  # a place in ALGORITHMS
    rate: float
    smoothing: float
    is_careful: bool


@helper
def reweigh(ballot: Ballot, leaves: Array, factors: Array, scale: float) -> int:
    """Multiply each row's odds by ``factors[its class, its leaf]``. Returns the cells' weight."""
    by_row, whole = np.empty(_TILE, np.float32), np.int32(0)
    one, half, damping = np.float32(1), np.float32(0.5), np.float32(ballot.kind == LOGISTIC)
    for label in range(2):
        first, last = (ballot.n_majority, len(leaves)) if label else (0, ballot.n_majority)
        by_leaf = factors[label]
        for start in range(first, last, _TILE):
            tile, odds = leaves[start : min(start + _TILE, last)], ballot.odds[start:]
            base, halves = ballot.base[start:], ballot.halves[2 * start :]
            for row in range(len(tile)):
                by_row[row] = by_leaf[tile[row]]
            for row in range(len(tile)):
                # The bounds keep float32 finite and clear of denormal numbers, which are very slow.
                own = odds[row] = min(
                    max(odds[row] * by_row[row], np.float32(1e-20)), np.float32(1e20)
                )
                share = one / (one + damping * own)
                weight = own * share * np.float32(scale) * base[row]
                halves[index(2 * row)] = np.int32(weight * share + half)
                rounded = halves[index(2 * row + 1)] = np.int32(weight + half)
                whole = np.int32(whole + rounded)
    return whole


@helper
def set_votes(
    ballot: Ballot, leaves: Array, scale: float, votes: Array, factors: Array
) -> tuple[float, float]:
    """Overwrite a tree's ``votes``, and the ``factors`` that apply them.

    Returns a scale that is safe after that, and a discrete tree's error or else NaN.
    """
    sums, error = _sum_by_leaf(ballot, leaves, len(votes), scale), np.nan
    if ballot.kind == _DISCRETE:
        wrong = whole = 0.0
        for leaf in range(len(votes)):
            wrong += min(sums[0, leaf], sums[1, leaf])
            whole += sums[0, leaf] + sums[1, leaf]
        error = wrong / whole
        vote = ballot.rate * np.log(1 / (error or _SMALLEST_ERROR) - 1)  # Freund and Schapire's
        for leaf in range(len(votes)):
            votes[leaf] = vote if sums[1, leaf] > sums[0, leaf] else -vote
    else:
        _set_newton_steps(ballot, sums, votes)
    most, largest = 0.0, 1.0
    for leaf in range(len(votes)):
        factor = np.exp(votes[leaf] * (1.0 if ballot.kind == LOGISTIC else 0.5))
        factors[0, leaf], factors[1, leaf] = factor, 1 / factor
        most += sums[0, leaf] * max(factor, 1.0) + sums[1, leaf] * max(1 / factor, 1.0)
        largest = max(largest, max(factor, 1 / factor))
    rounded_away = len(leaves) / scale * largest
    return min(CAPACITY / (most + rounded_away), 1e30), error


@helper
def _sum_by_leaf(ballot: Ballot, leaves: Array, n_leaves: int, scale: float) -> Array:
    """Each leaf's majority weight, minority weight and curvature, over all rows."""
    sums, lanes = np.empty((3, n_leaves)), np.empty(4 * n_leaves, np.int64)
    for label in range(2):
        first, last = (ballot.n_majority, len(leaves)) if label else (0, ballot.n_majority)
        own, cells = leaves[first:last], ballot.cells[first:last]
        # Most rows share a leaf; four sets of sums spare each addition the wait for the last.
        for slot in range(len(lanes)):
            lanes[slot] = 0
        for four in range(len(own) // 4):
            for lane in range(4):
                row = index(4 * four + lane)
                lanes[index(4 * own[row] + lane)] += cells[row]
        for last_row in range(len(own) & -4, len(own)):
            lanes[4 * own[last_row]] += cells[last_row]
        for leaf in range(n_leaves):
            cell = 0
            for lane in range(4):
                cell += lanes[index(4 * leaf + lane)]
            weight, curvature = unpack(cell)
            sums[label, leaf] = weight * (1 / scale)
            sums[2, leaf] = curvature * (1 / scale) + (sums[2, leaf] if label else 0.0)
    return sums


@helper
def _set_newton_steps(ballot: Ballot, sums: Array, votes: Array) -> None:
    """Each leaf's step is shrunk toward 0, or toward its parent's where positives are few."""
    n_leaves, smoothing = len(votes), ballot.smoothing
    leans, curvatures = np.empty(2 * n_leaves), np.empty(2 * n_leaves)  # node i of n is at n + i
    for leaf in range(n_leaves):
        leans[n_leaves + leaf] = sums[1, leaf] - sums[0, leaf]
        curvatures[n_leaves + leaf] = sums[2, leaf]
    n = n_leaves
    while n > 2 and ballot.is_careful:
        n //= 2
        for i in range(n):
            leans[n + i] = leans[2 * n + i] + leans[3 * n + i]
            curvatures[n + i] = curvatures[2 * n + i] + curvatures[3 * n + i]
    steps, top = np.empty(2 * n_leaves), n
    while n <= n_leaves:
        for i in range(n):
            prior = steps[n // 2 + (i & (n // 2 - 1))] if n > top else 0.0
            steps[n + i] = (leans[n + i] + smoothing * prior) / (curvatures[n + i] + smoothing)
        n *= 2
    rate = ballot.rate * (1 if ballot.kind == LOGISTIC else 2)
    for leaf in range(n_leaves):
        votes[leaf] = rate * min(max(steps[n_leaves + leaf], -MAX_STEP), MAX_STEP)


@helper
def draw(ballot: Ballot, stride: float, phase: float) -> tuple[Array, Array, Array]:
    """One row for each ``stride`` of the cells' weight: heavy rows always, light ones re-weighted.

    Returns them with their gradients and curvatures. Careful trees are grown by least squares.
    """
    cells, whole = ballot.cells, np.float32(2**24)
    rows, chances = np.empty(len(cells) + 1, np.uint32), np.empty(_TILE, np.uint32)
    per_weight, position = np.float32(whole / stride), np.int64(phase * whole)
    for start in range(0, len(cells), _TILE):
        tile = cells[start : start + _TILE]
        for i in range(len(tile)):
            chances[i] = np.int32(min(unpack(tile[i])[0] * per_weight, whole))
        for i in range(len(tile)):
            rows[index(position >> 24)] = start + i  # it stays if it carries past a whole number
            position += chances[i]
    rows = rows[: position >> 24]

    gradients, curvatures = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        weight, curvature = unpack(cells[rows[i]])
        gradient = max(weight, np.float32(stride))
        gradients[i] = gradient if rows[i] >= ballot.n_majority else -gradient
        curvatures[i] = (
            (ballot.base[rows[i]] if ballot.is_careful else curvature) * gradient / weight
        )
    return rows, gradients, curvatures
