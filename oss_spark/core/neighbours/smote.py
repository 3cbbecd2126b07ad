"""SMOTE (Chawla et al. 2002): new minority rows between a row and one of its nearest five."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import nearest
from oss_spark.core.neighbours.slabs import Cloud

N_NEIGHBOURS = 5


class Recipe(NamedTuple):
    """New row i lies ``gaps[i]`` of the way from row ``bases[i]`` to row ``partners[i]``.

    Its numbers are ``between`` its parents'. A category, and a number that either parent lacks, is
    that of the ``nearer`` parent.
    """

    bases: Array
    partners: Array
    gaps: Array

    @property
    def nearer(self) -> Array:
        return np.where(self.gaps < 0.5, self.bases, self.partners)

    def between(self, values_of: Callable[[Array], Array]) -> Array:
        """``values_of`` gives the numbers of some rows, as (rows, features)."""
        base, partner = values_of(self.bases), values_of(self.partners)
        between = base + self.gaps[:, None] * (partner - base)
        return between.clip(np.minimum(base, partner), np.maximum(base, partner))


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
        n_found = np.ones(len(minority), np.int64)
        cloud = cloud.take(minority)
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
