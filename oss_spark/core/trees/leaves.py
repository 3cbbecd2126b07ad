"""A tree's leaf values, from all the rows and not only those that it was grown on."""

from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array, helper, index
from oss_spark.core.trees.ensemble import Splits
from oss_spark.core.trees.gradients import (
    DISCRETE,
    LOGISTIC,
    MAJORITY,
    MINORITY,
    PACKED_LIMIT,
    GradientState,
    rows_of_class,
    unpack,
)
from oss_spark.core.trees.ordering import put_in_order

_SMALLEST_ERROR = 1e-4  # stands in for an error of 0, to keep that tree's values finite
_EMPTY_WEIGHT = 1e-100  # of a leaf with no rows
_LANES = 4  # most rows share a leaf; separate sums spare each addition the wait for the last


class LeafRule(NamedTuple):
    algorithm: int
    learning_rate: float
    l2: float
    parent_share: (
        float  # leaves shrink toward this share of their parent, like LightGBM's path_smooth
    )
    directions: Array  # see BinLayout


class LeafSums(NamedTuple):
    """By leaf, unscaled. A leaf's gradient is ``minority - majority``."""

    majority: Array  # the sum of |gradient| over its majority rows
    minority: Array
    hessian: Array


@helper
def sum_by_leaf(state: GradientState, scale: float, leaves: Array, n_leaves: int) -> LeafSums:
    gradients, hessians = np.empty((2, n_leaves)), np.zeros(n_leaves)
    lanes = np.empty(_LANES * n_leaves, np.int64)
    for label in range(2):
        first, stop = rows_of_class(state, label)
        own, packed = leaves[first:stop], state.packed[first:stop]
        for slot in range(len(lanes)):
            lanes[slot] = 0
        for step in range(len(own) // _LANES):
            for lane in range(_LANES):
                row = index(_LANES * step + lane)
                lanes[index(_LANES * own[row] + lane)] += packed[row]
        for left_over in range(len(own) & -_LANES, len(own)):
            lanes[_LANES * own[left_over]] += packed[left_over]
        for leaf in range(n_leaves):
            total = 0
            for lane in range(_LANES):
                total += lanes[index(_LANES * leaf + lane)]
            gradient, hessian = unpack(total)
            gradients[label, leaf] = gradient * (1 / scale)
            hessians[leaf] += hessian * (1 / scale)
    return LeafSums(gradients[MAJORITY], gradients[MINORITY], hessians)


@helper
def set_leaf_values(rule: LeafRule, splits: Splits, sums: LeafSums, values: Array) -> None:
    """Overwrite one tree's ``values``, in log-odds."""
    if rule.algorithm == DISCRETE:  # Freund and Schapire's: one size, and the heavier class's sign
        leads, error = discrete_choices(rule, splits, sums)
        size = max(rule.learning_rate * np.log(1 / (error or _SMALLEST_ERROR) - 1), 0.0)
        for leaf in range(len(values)):
            values[leaf] = size if leads[leaf] > 0 else -size
    else:
        steps, weights = _newton_steps(rule, sums), np.empty(len(values))
        for leaf in range(len(values)):
            weights[leaf] = sums.hessian[leaf] + rule.l2
        put_in_order(splits, rule.directions, weights, steps)
        # The exponential loss is one of half the log-odds.
        rate = rule.learning_rate * (1 if rule.algorithm == LOGISTIC else 2)
        limit = tuning.MAX_NEWTON_STEP
        for leaf in range(len(values)):
            values[leaf] = rate * min(max(steps[leaf], -limit), limit)


@helper
def discrete_choices(rule: LeafRule, splits: Splits, sums: LeafSums) -> tuple[Array, float]:
    """By leaf, the minority's lead; and the weighted error of naming the minority where it is above 0."""
    leads, weights = np.empty(len(sums.hessian)), np.empty(len(sums.hessian))
    for leaf in range(len(leads)):
        weights[leaf] = sums.majority[leaf] + sums.minority[leaf] + _EMPTY_WEIGHT
        leads[leaf] = (sums.minority[leaf] - sums.majority[leaf]) / weights[leaf]
    put_in_order(splits, rule.directions, weights, leads)
    wrong = total = 0.0
    for leaf in range(len(leads)):
        wrong += sums.majority[leaf] if leads[leaf] > 0 else sums.minority[leaf]
        total += sums.majority[leaf] + sums.minority[leaf]
    return leads, wrong / total


@helper
def _newton_steps(rule: LeafRule, sums: LeafSums) -> Array:
    """By leaf: (gradient + l2 * prior) / (hessian + l2), where the prior is a share of the parent's step.

    Node i of a depth that has n nodes is stored at n + i. Its children are nodes i and n + i of the next.
    """
    n_leaves = len(sums.hessian)
    gradients, hessians = np.empty(2 * n_leaves), np.empty(2 * n_leaves)
    for leaf in range(n_leaves):
        gradients[n_leaves + leaf] = sums.minority[leaf] - sums.majority[leaf]
        hessians[n_leaves + leaf] = sums.hessian[leaf]
    n = n_leaves
    while n > 2 and rule.parent_share:
        n //= 2
        for i in range(n):
            left, right = 2 * n + i, 3 * n + i
            gradients[n + i] = gradients[left] + gradients[right]
            hessians[n + i] = hessians[left] + hessians[right]
    n_at_top = n
    steps = np.empty(2 * n_leaves)
    while n <= n_leaves:
        for i in range(n):
            parent = n // 2 + (i & (n // 2 - 1))
            prior = rule.parent_share * steps[parent] if n > n_at_top else 0.0
            steps[n + i] = (gradients[n + i] + rule.l2 * prior) / (hessians[n + i] + rule.l2)
        n *= 2
    return steps[n_leaves:]


@helper
def odds_factors(
    state: GradientState, scale: float, sums: LeafSums, values: Array
) -> tuple[Array, float]:
    """What a tree multiplies the odds by, as (class, leaf), and a scale that is safe after that."""
    factors = np.empty((2, len(values)), np.float32)
    gradient_bound = 0.0
    largest_factor = 1.0
    for leaf in range(len(values)):
        factor = np.exp(values[leaf] * (1.0 if state.algorithm == LOGISTIC else 0.5))
        factors[MAJORITY, leaf], factors[MINORITY, leaf] = factor, 1 / factor
        of_majority = sums.majority[leaf] * max(factor, 1.0)
        gradient_bound += of_majority + sums.minority[leaf] * max(1 / factor, 1.0)
        largest_factor = max(largest_factor, max(factor, 1 / factor))
    rounded_away = len(state.odds) / scale * largest_factor
    return factors, min(PACKED_LIMIT / (gradient_bound + rounded_away), 1e30)
