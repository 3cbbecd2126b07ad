"""Each column's contribution to a row's log-odds. With the baseline, they add up to it exactly.

A leaf's value is shared among the tree's splits by Shapley value, taking each split to send a training
row right with the frequency that it does, independently of the others.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.jit import Array, kernel
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.table.columns import Column
from oss_spark.core.trees.ensemble import Ensemble, find_leaves


class Part(NamedTuple):
    """What a contribution is for: a column, or one slot of a vector."""

    name: str
    column: Column
    slot: int | None
    features: slice


@dataclass(frozen=True, eq=False)
class Explainer:
    encoding: Encoding
    parts: list[Part]
    trees: Ensemble
    baseline: float  # the log-odds of a row about which nothing is known
    credits: Array  # (trees, leaves, depth)

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        parts: list[Part],
        trees: Ensemble,
        calibration: Calibration,
        frequencies: Array,
    ) -> "Explainer":
        chances = (frequencies[trees.features] * trees.sides).sum(axis=2).clip(0, 1)
        values = trees.leaf_values.astype(np.float64) * calibration.slope
        # A Shapley value integrates a polynomial of degree below 8, so four nodes are exact.
        nodes, node_weights = np.polynomial.legendre.leggauss(4)
        credits, expected = _shapley(values, chances, (nodes + 1) / 2, node_weights / 2)
        return cls(encoding, parts, trees, calibration.intercept + expected, credits)

    def contributions(self, batch: pa.RecordBatch) -> Array:
        """(rows, parts), and then the baseline."""
        encoding, trees = self.encoding, self.trees
        bins = encoding.bin(batch)
        widths = [part.features.stop - part.features.start for part in self.parts]
        owners = np.repeat(np.arange(len(widths)), widths)
        # A derived feature has one parent or two, and each gets half of its credit.
        firsts, lasts = owners[np.array([(own[0], own[-1]) for own in encoding.parents]).T]
        out = np.zeros((len(widths) + 1, batch.num_rows))
        out[-1] = self.baseline
        leaves = np.empty(batch.num_rows, np.uint8)
        for tree, credits in enumerate(self.credits):
            find_leaves(bins, trees.splits_of(tree), leaves)
            _credit(leaves, credits, firsts[trees.features[tree]], lasts[trees.features[tree]], out)
        return out.T


@kernel
def _shapley(
    values: Array, chances: Array, nodes: Array, node_weights: Array
) -> tuple[Array, float]:
    """Every leaf's Shapley values, and the sum of the trees' expected values."""
    n_leaves, max_depth = values.shape[1], chances.shape[1]
    credits = np.zeros((len(values), n_leaves, max_depth))
    expected = 0.0
    for tree in range(len(values)):
        expected += _blend(values[tree], chances[tree], 0.0)[0]
        for node in range(len(nodes)):
            blended = _blend(values[tree], chances[tree], nodes[node])
            for leaf in range(n_leaves):
                for depth in range(max_depth):
                    bit = 1 << depth
                    slope = (blended[leaf | bit] - blended[leaf & ~bit]) / nodes[node]
                    surprise = (leaf >> depth & 1) - chances[tree, depth]
                    credits[tree, leaf, depth] += node_weights[node] * surprise * slope
    return credits, expected


@kernel
def _blend(values: Array, chances: Array, known: float) -> Array:
    """The expected value at each leaf, if each of its splits is known with probability ``known``."""
    blended = values.copy()
    for depth, chance in enumerate(chances):
        bit = 1 << depth
        for left in range(len(values)):
            if not left & bit:
                unknown = (1 - known) * (
                    (1 - chance) * blended[left] + chance * blended[left | bit]
                )
                blended[left] = known * blended[left] + unknown
                blended[left | bit] = known * blended[left | bit] + unknown
    return blended


@kernel
def _credit(leaves: Array, credits: Array, firsts: Array, lasts: Array, out: Array) -> None:
    for depth in range(len(firsts)):
        first, last = out[firsts[depth]], out[lasts[depth]]
        for row in range(len(leaves)):
            half = credits[leaves[row], depth] / 2
            first[row] += half
            last[row] += half
