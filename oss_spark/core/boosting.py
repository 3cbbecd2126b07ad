"""AdaBoost on one task's rows.

Every row carries ``odds``, the product of exp(-vote) for each right vote and exp(vote) for each
wrong one. Discrete and gentle AdaBoost weigh a row by its odds. The logistic kind (Collins,
Schapire and Singer 2002) weighs it by odds / (1 + odds), so no mislabelled row can take over.
"""

from collections.abc import Iterator

import numpy as np

from oss_spark.core.binning import transposed
from oss_spark.core.ensemble import Ensemble, find_leaves
from oss_spark.core.growing import N_GROUPS, grow_tree
from oss_spark.core.jit import Array, index, kernel
from oss_spark.core.rows import Rows
from oss_spark.core.settings import Settings

ALGORITHMS = ("logistic", "discrete", "gentle")
_LOGISTIC, _DISCRETE = 0, 1
ROUNDS_PER_STAGE = 10
MIN_CANDIDATES = 4
_MOST_LUCK = 2.0  # among splits that few positives cannot tell apart, let each have its turn
MAX_STEP = 3.0  # a Newton step from almost no curvature would overshoot without bound
_SMALLEST_ERROR = 1e-4  # stands in for an error of 0, to keep that tree's vote finite


class Booster:
    """The rows' odds and weights, as trees vote on them one after another.

    ``rows`` has the majority first. Each minority row starts out worth ``copies`` majority rows:
    that is random oversampling, with nothing copied.
    """

    def __init__(self, rows: Rows, copies: float, settings: Settings) -> None:
        self.rows, self.by_feature, self.settings = rows, transposed(rows.bins), settings
        self.leaves, kind = np.zeros(len(rows), np.uint8), ALGORITHMS.index(settings.algorithm)
        base, n_majority = (
            rows.unit_weights.astype(np.float32),
            len(rows) - int(np.count_nonzero(rows.is_minority)),
        )
        self.state = base, np.ones_like(base), np.empty_like(base), n_majority, kind == _LOGISTIC
        self.rule = kind, settings.learning_rate, settings.smoothing, settings.is_careful
        self.total = _reweigh(
            *self.state, self.leaves, np.array([-np.log(copies) / _log_odds_per_step(kind)])
        )

    def grow(self, is_category: Array, rng: np.random.Generator) -> Iterator[Ensemble]:
        """Yield a few trees at a time, so that the caller may stop."""
        settings = self.settings
        n_drawn = min(settings.sample_rows, len(self.leaves)) if settings.sample_rows else np.inf
        drawing = (False, 1.0) if settings.is_careful else (True, settings.smoothing)
        for done in range(0, settings.n_rounds, ROUNDS_PER_STAGE):
            trees = Ensemble.blank(
                min(ROUNDS_PER_STAGE, settings.n_rounds - done), settings.max_depth
            )
            candidates = _choose_candidates(len(trees), len(is_category), settings, rng)
            phases = rng.random((len(trees), candidates.shape[1] + 1))
            luck = rng.random(2 * N_GROUPS * (candidates.shape[1] + len(trees)), np.float32)
            luck = 1 + np.float32(_MOST_LUCK * settings.is_careful) * luck * luck
            for tree, (features, sides, votes) in enumerate(
                zip(trees.features, trees.sides, trees.votes, strict=True)
            ):
                sample, gradients, curvatures, smoothing = _draw(
                    *self.state, self.total / n_drawn, phases[tree, -1], *drawing
                )
                grow_tree(
                    self.rows.bins, self.rows.counts, sample, gradients, curvatures, candidates[tree], is_category,
                    phases[tree], luck[tree * N_GROUPS :], smoothing, features, sides,
                )  # fmt: skip
                error = self._vote(features, sides, votes)
                if error >= 0.5 or error == 0:
                    yield trees[: tree + (error == 0)]
                    return
            yield trees

    def revote(self, trees: Ensemble) -> Ensemble:
        """The same questions, with the votes that these rows give them."""
        votes = np.empty_like(trees.votes)
        for tree in zip(trees.features, trees.sides, votes, strict=True):
            self._vote(*tree)
        return Ensemble(trees.features, trees.sides, votes)

    def _vote(self, features: Array, sides: Array, votes: Array) -> float:
        find_leaves(self.by_feature, features, sides, self.leaves)
        self.total, error = _vote(*self.state, self.leaves, *self.rule, votes)
        return error


def _choose_candidates(
    n_trees: int, n_features: int, settings: Settings, rng: np.random.Generator
) -> Array:
    n_candidates = max(MIN_CANDIDATES, int(np.ceil(n_features * settings.feature_share)))
    shuffled = rng.random((n_trees, n_features)).argsort(axis=1, kind="stable")
    return np.sort(shuffled[:, :n_candidates], axis=1).astype(np.int32)


@kernel
def _log_odds_per_step(kind: int) -> float:
    return 1.0 if kind == _LOGISTIC else 2.0


@kernel
def _vote(
    base: Array, odds: Array, weights: Array, n_majority: int, is_logistic: bool,
    leaves: Array, kind: int, rate: float, smoothing: float, is_careful: bool, votes: Array,
) -> tuple[float, float]:  # fmt: skip
    """Set a tree's ``votes`` and apply them. Returns the total weight, and a discrete tree's error."""
    sums = _sum_by_leaf(base, odds, weights, n_majority, is_logistic, leaves, len(votes))
    steps, wrong, total = np.empty(len(votes)), 0.0, 0.0
    for leaf in range(len(votes)):
        wrong, total = (
            wrong + min(sums[0, leaf], sums[1, leaf]),
            total + sums[0, leaf] + sums[1, leaf],
        )
    error = wrong / total if wrong else _SMALLEST_ERROR
    newton = _newton_steps(sums, smoothing, is_careful)
    for leaf in range(len(votes)):
        if kind == _DISCRETE:  # Freund and Schapire's vote, signed by the leaf's heavier class
            steps[leaf] = (
                rate * np.log((1 - error) / error) / (2 if sums[1, leaf] > sums[0, leaf] else -2)
            )
        else:
            steps[leaf] = rate * min(max(newton[leaf], -MAX_STEP), MAX_STEP)
        votes[leaf] = steps[leaf] * _log_odds_per_step(kind)
    new_total = _reweigh(base, odds, weights, n_majority, is_logistic, leaves, steps)
    return new_total, wrong / total if kind == _DISCRETE else np.nan


@kernel
def _newton_steps(sums: Array, smoothing: float, toward_parent: bool) -> Array:
    """Each leaf's step, shrunk toward 0, or toward its parent's where positives are few."""
    n_leaves = sums.shape[1]
    leans, curvatures = np.empty(2 * n_leaves), np.empty(2 * n_leaves)  # node i of n is at n + i
    for leaf in range(n_leaves):
        leans[n_leaves + leaf], curvatures[n_leaves + leaf] = (
            sums[1, leaf] - sums[0, leaf],
            sums[2, leaf],
        )
    n = n_leaves // 2
    while n:
        for i in range(n):
            leans[n + i] = leans[2 * n + i] + leans[3 * n + i]
            curvatures[n + i] = curvatures[2 * n + i] + curvatures[3 * n + i]
        n //= 2
    steps, n = np.zeros(2 * n_leaves), 2
    while n <= n_leaves:
        for i in range(n):
            prior = steps[n // 2 + (i & (n // 2 - 1))] * toward_parent
            steps[n + i] = (leans[n + i] + smoothing * prior) / (curvatures[n + i] + smoothing)
        n *= 2
    return steps[n_leaves:]


@kernel
def _reweigh(
    base: Array, odds: Array, weights: Array, n_majority: int, is_logistic: bool,
    leaves: Array, steps: Array,
) -> float:  # fmt: skip
    """Apply each leaf's step to its rows' odds, refresh their weights, and return the total."""
    factors = np.empty(len(steps), np.float32)
    for start, stop, sign in ((0, n_majority, 1.0), (n_majority, len(odds), -1.0)):
        for leaf in range(len(steps)):
            factors[leaf] = np.exp(sign * steps[leaf])
        class_odds, class_leaves = odds[start:stop], leaves[start:stop]
        for row in range(len(class_odds)):
            class_odds[row] *= factors[class_leaves[row]]
    one, damping = np.float32(1), np.float32(is_logistic)
    for row in range(len(odds)):
        # The bounds keep float32 finite and clear of denormal numbers, which are very slow.
        odds[row] = min(max(odds[row], np.float32(1e-20)), np.float32(1e20))
        weights[row] = base[row] * odds[row] / (one + damping * odds[row])
    partial = np.zeros(64, np.float32)  # a fixed order of additions that still vectorises
    for start in range(0, len(weights), len(partial)):
        part = weights[start : start + len(partial)]
        for i in range(len(part)):
            partial[i] += part[i]
    total = 0.0
    for value in partial:
        total += value
    return total


@kernel
def _sum_by_leaf(
    base: Array, odds: Array, weights: Array, n_majority: int, is_logistic: bool,
    leaves: Array, n_leaves: int,
) -> Array:  # fmt: skip
    """Each leaf's majority weight, minority weight and curvature, over all rows."""
    sums = np.zeros((3, n_leaves))
    one, damping = np.float32(1), np.float32(is_logistic)
    curvatures = np.empty(4096, np.float32)
    for label, (first, last) in enumerate(((0, n_majority), (n_majority, len(odds)))):
        # Most rows share a leaf; four sets of sums spare each addition the wait for the last.
        lanes = np.zeros((n_leaves, 4, 2))
        for start in range(first, last, len(curvatures)):
            stop = min(start + len(curvatures), last)
            tile_odds, tile_weights, tile = (
                odds[start:stop],
                weights[start:stop],
                leaves[start:stop],
            )
            for row in range(len(tile)):
                curvatures[row] = tile_weights[row] / (one + damping * tile_odds[row])
            for row in range(len(tile)):
                lanes[tile[row], row & 3, 0] += tile_weights[row]
                lanes[tile[row], row & 3, 1] += curvatures[row]
        for leaf in range(n_leaves):
            for lane in range(4):
                sums[label, leaf] += lanes[leaf, lane, 0]
                sums[2, leaf] += lanes[leaf, lane, 1]
    return sums


@kernel
def _draw(
    base: Array, odds: Array, weights: Array, n_majority: int, is_logistic: bool,
    stride: float, phase: float, by_curvature: bool, smoothing: float,
) -> tuple[Array, Array, Array, float]:  # fmt: skip
    """One row for each ``stride`` of weight: heavy rows always, light ones re-weighted.

    Returns the rows with their gradients and curvatures, and ``smoothing`` in the same units.
    """
    rows = np.empty(len(weights) + 1, np.uint32)
    whole = np.float32(2**24)
    per_weight = np.float32(min(2**24 / stride, 1e38))
    chances = np.empty(4096, np.int32)
    position = np.int64(phase * whole)
    for start in range(0, len(weights), len(chances)):
        tile = weights[start : start + len(chances)]
        for i in range(len(tile)):
            chances[i] = np.int32(min(tile[i] * per_weight, whole))
        for i in range(len(tile)):
            rows[index(position >> 24)] = start + i  # it stays if it carries past a whole number
            position += chances[i]
    rows = rows[: position >> 24]

    gradients, curvatures = np.empty(len(rows)), np.empty(len(rows))
    total_weight = total_curvature = 1e-200
    for i, row in enumerate(rows):
        weight = max(weights[row], stride)
        gradients[i] = weight if row >= n_majority else -weight
        if by_curvature:
            curvatures[i] = weight / (1 + is_logistic * odds[row])
        else:
            curvatures[i] = base[row] * weight / weights[row]
        total_weight += weight
        total_curvature += curvatures[i]
    unit = total_weight / total_curvature  # equal totals lose least when both are rounded
    for i in range(len(rows)):
        curvatures[i] *= unit
    return rows, gradients, curvatures, smoothing * unit
