"""AdaBoost on one task's rows: draw a sample, grow a tree, let every row vote, and again."""

from collections.abc import Iterator

import numpy as np

from oss_spark.core.features.binning import transposed
from oss_spark.core.jit import Array, kernel
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.candidates import Candidates
from oss_spark.core.trees.cells import CAPACITY
from oss_spark.core.trees.ensemble import Ensemble, find_leaves
from oss_spark.core.trees.growing import grow_tree
from oss_spark.core.trees.views import MOST_CELLS, N_GROUPS, Layout
from oss_spark.core.trees.voting import ALGORITHMS, LOGISTIC, Ballot, draw, reweigh, set_votes

_MOST_LUCK = 2.0  # among splits that few positives cannot tell apart, let each have its turn


class Booster:
    """The rows' odds and weights, as trees vote on them one after another.

    ``rows`` has the majority first. Each minority row starts out worth ``copies`` majority rows:
    that is random oversampling, with nothing copied.
    """

    def __init__(self, rows: Rows, copies: float, layout: Layout, settings: Settings) -> None:
        self.table, self.settings = (layout, transposed(rows.bins), rows.counts), settings
        # Clipped, so that no product overflows a float32.
        base = rows.unit_weights.clip(1e-15, 1e15).astype(np.float32)
        kind, cells = ALGORITHMS.index(settings.algorithm), np.empty(len(rows), np.int64)
        n_majority = len(rows) - int(np.count_nonzero(rows.is_minority))
        odds = np.float32(np.clip(copies, 1e-15, 1e15) ** (1 if kind == LOGISTIC else 0.5))
        self.ballot = Ballot(
            base, np.repeat([1 / odds, odds], [n_majority, len(rows) - n_majority]),
            cells, cells.view(np.int32), n_majority, kind, float(settings.learning_rate),
            settings.smoothing, settings.is_careful,
        )  # fmt: skip
        weights = base * self.ballot.odds / (1 + (kind == LOGISTIC) * self.ballot.odds)
        self.scale = CAPACITY / float(weights.sum(dtype=np.float64))

    def grow(self, rng: np.random.Generator) -> Iterator[Ensemble]:
        """Yield a few trees at a time, so that the caller may stop."""
        settings, (layout, _, counts) = self.settings, self.table
        n_drawn = float(min(settings.sample_rows, len(counts))) if settings.sample_rows else np.inf
        candidates = Candidates(layout.separations, not settings.sample_rows, settings.is_careful)
        per_stage = 20 if settings.is_careful else 10  # careful trees take smaller steps
        for done in range(0, settings.n_rounds, per_stage):
            trees = Ensemble.blank(min(per_stage, settings.n_rounds - done), settings.max_depth)
            phases = rng.random((len(trees), candidates.size + 1))
            gains = np.zeros(trees.features.shape)
            luck = np.ones(MOST_CELLS * (candidates.size + len(trees)), np.float32)
            if settings.is_careful:
                luck += _MOST_LUCK * rng.random(len(luck), np.float32) ** 2
            n_useful, is_over, self.scale = _boost(
                self.ballot, self.scale, *self.table, n_drawn, candidates.choose(len(trees), rng),
                phases, luck, trees.features, trees.sides, trees.votes, gains,
            )  # fmt: skip
            yield trees[:n_useful]
            if is_over:
                return
            candidates.credit(trees.features, gains)

    def revote(self, trees: Ensemble) -> Ensemble:
        """The same questions, with the votes that these rows give them."""
        votes, unused = np.zeros_like(trees.votes), np.empty((0, 0))
        _boost(
            self.ballot, self.scale, *self.table, 0.0, unused.astype(np.int32),
            unused, np.empty(0, np.float32), trees.features, trees.sides, votes, unused,
        )  # fmt: skip
        return Ensemble(trees.features, trees.sides, votes)


@kernel
def _boost(
    ballot: Ballot, scale: float, layout: Layout, bins: Array, counts: Array, n_drawn: float,
    candidates: Array, phases: Array, luck: Array, features: Array, sides: Array, votes: Array,
    gains: Array,
) -> tuple[int, bool, float]:  # fmt: skip
    """Set the trees' votes, having grown each on ``n_drawn`` rows unless that is 0.

    Returns how many are of use, whether discrete AdaBoost has ended, and the cells' next scale.
    It is one kernel, because threads that return to Python for every tree mostly wait for the GIL.
    """
    leaves, factors = np.empty(len(counts), np.uint8), np.empty((2, votes.shape[1]), np.float32)
    for row in range(len(leaves)):
        leaves[row] = 0
    factors[0, 0] = factors[1, 0] = 1
    weight = reweigh(ballot, leaves, factors, scale)
    for tree in range(len(votes)):
        if n_drawn:
            rows, gradients, curvatures = draw(ballot, max(weight / n_drawn, 1.0), phases[tree, -1])
            grow_tree(
                layout, bins, counts, rows, gradients, curvatures,
                1.0 if ballot.is_careful else ballot.smoothing * scale, candidates[tree],
                phases[tree], luck[tree * N_GROUPS :], features[tree], sides[tree], gains[tree],
            )  # fmt: skip
        find_leaves(bins, features[tree], sides[tree], leaves)
        scale, error = set_votes(ballot, leaves, scale, votes[tree], factors)
        if n_drawn and (error >= 0.5 or error == 0):
            return tree + (error == 0), True, scale
        weight = reweigh(ballot, leaves, factors, scale)
    return len(votes), False, scale
