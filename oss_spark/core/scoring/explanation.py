"""Each column's contribution to a row's log-odds. With the baseline, they add up to it exactly.

A leaf's value is shared among the tree's splits by Shapley value, taking each split to send a training
row right with the frequency that it does, independently of the others.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array, kernel
from oss_spark.core.scoring.model import Model
from oss_spark.core.trees.ensemble import find_leaves


@dataclass(frozen=True, eq=False)
class Explainer:
    model: Model
    baseline: float  # the log-odds of a row about which nothing is known
    credits: Array  # (trees, leaves, depth)

    @classmethod
    def of(cls, model: Model) -> "Explainer":
        trees, calibration = model.trees, model.calibration
        chances = (model.frequencies[trees.features] * trees.sides).sum(axis=2).clip(0, 1)
        values = trees.leaf_values.astype(np.float64) * calibration.slope
        # A Shapley value integrates a polynomial of degree below 8, so four nodes are exact.
        nodes, node_weights = np.polynomial.legendre.leggauss(4)
        credits, expected = _shapley(values, chances, (nodes + 1) / 2, node_weights / 2)
        return cls(model, calibration.intercept + expected, credits)

    def contributions(self, batch: pa.RecordBatch) -> Array:
        """Of shape (rows, columns), in the order of the model's columns."""
        encoding, trees = self.model.encoding, self.model.trees
        bins = encoding.bin(batch)
        owners = np.repeat(np.arange(len(encoding.columns)), [c.width for c in encoding.columns])
        out = np.zeros((len(encoding.columns), batch.num_rows))
        leaves = np.empty(batch.num_rows, np.uint8)
        for tree, credits in enumerate(self.credits):
            find_leaves(bins, trees.splits_of(tree), leaves)
            _credit(leaves, credits, owners[trees.features[tree]], out)
        return out.T

    def reasons(self, batch: pa.RecordBatch, k: int) -> pa.Array:
        """Each row's ``k`` largest contributions by size, then one entry for all the rest."""
        contributions = self.contributions(batch)
        names = [column.name for column in self.model.encoding.columns]
        top = np.argsort(-abs(contributions), axis=1, kind="stable")[:, :k]
        largest = np.take_along_axis(contributions, top, axis=1)
        rest = self.baseline + contributions.sum(axis=1) - largest.sum(axis=1)
        labels = np.column_stack([top, np.full(len(top), len(names))])
        entries = pa.StructArray.from_arrays(
            [
                pa.array([*names, None], pa.string()).take(labels.ravel()),
                np.column_stack([largest, rest]).ravel(),
            ],
            ["column", "contribution"],
        )
        return pa.ListArray.from_arrays(
            np.arange(len(top) + 1, dtype=np.int32) * labels.shape[1], entries
        )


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
def _credit(leaves: Array, credits: Array, owners: Array, out: Array) -> None:
    for depth, owner in enumerate(owners):
        sums = out[owner]
        for row in range(len(leaves)):
            sums[row] += credits[leaves[row], depth]
