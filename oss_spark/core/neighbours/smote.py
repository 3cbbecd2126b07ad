"""SMOTE (Chawla et al. 2002): new minority rows between a row and one of its nearest five."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import nearest
from oss_spark.core.neighbours.slabs import Cloud

N_NEIGHBOURS = 5


class Recipe(NamedTuple):
    """New row i lies ``gaps[i]`` of the way from row ``bases[i]`` to row ``partners[i]``."""

    bases: Array
    partners: Array
    gaps: Array


@dataclass(frozen=True, eq=False)
class Parents:
    rows: Array  # of the cloud
    counts: Array
    neighbours: Array  # (rows, N_NEIGHBOURS), of which the first ``n_neighbours`` count
    n_neighbours: Array

    @classmethod
    def find(cls, cloud: Cloud, minority: Array, block_rows: int) -> "Parents":
        """A row with no neighbour is its own, and so is copied."""
        neighbours = np.repeat(minority[:, None], N_NEIGHBOURS, axis=1)
        n_found, cloud = np.ones(len(minority), np.int64), cloud.take(minority)
        everyone = np.arange(len(minority))
        for rows, blocks in cloud.slabs(everyone, cloud.blocks(everyone, block_rows)):
            points = cloud.points(rows, blocks)
            pairs = nearest(points, points, N_NEIGHBOURS)
            order = np.lexsort((pairs.points, pairs.distances, pairs.queries))
            queries, found = pairs.queries[order], pairs.points[order]
            ranks = np.arange(len(queries)) - queries.searchsorted(queries)
            first = ranks < N_NEIGHBOURS
            neighbours[rows[queries[first]], ranks[first]] = minority[rows[found[first]]]
            n_found[rows] = np.bincount(queries, minlength=len(rows)).clip(1, N_NEIGHBOURS)
        return cls(minority, cloud.counts, neighbours, n_found)

    def recipe(self, serials: Array, n_new: int, rng: np.random.Generator) -> Recipe:
        """For these of the ``n_new`` rows. Over all of them, each row is the base equally often."""
        ends = self.counts.cumsum()
        bases = ends.searchsorted((serials + 0.5) * (ends[-1] / max(n_new, 1)), "right")
        partners = self.neighbours[bases, rng.integers(self.n_neighbours[bases])]
        return Recipe(self.rows[bases], partners, rng.random(len(serials)))


def shortage(n_minority: int) -> list[str]:
    """A note, where the minority is too small for SMOTE as published."""
    note = f"With {n_minority} minority rows, SMOTE used fewer neighbours, or made copies."
    return [note] if n_minority <= N_NEIGHBOURS else []


def interpolate(base: Array, partner: Array, gaps: Array, is_category: Array) -> Array:
    """Numbers lie between their parents'; a category is the nearer parent's."""
    gaps = gaps[:, None]
    nearer = np.where(gaps < 0.5, base, partner)
    between = (base + gaps * (partner - base)).clip(
        np.minimum(base, partner), np.maximum(base, partner)
    )
    return np.where(is_category, nearer, between)
