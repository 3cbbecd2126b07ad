"""SMOTE (Chawla et al. 2002): new minority rows between a row and one of its nearest five."""

from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.neighbours import nearest
from oss_spark.core.slabs import Cloud

N_NEIGHBOURS = 5


class Recipe(NamedTuple):
    """New row i lies ``gaps[i]`` of the way from row ``bases[i]`` to row ``partners[i]``."""

    bases: Array
    partners: Array
    gaps: Array


def plan_smote(
    cloud: Cloud, minority: Array, n_new: int, block_rows: int, rng: np.random.Generator
) -> Recipe:
    """Every minority row is the base equally often. One with no neighbour is copied."""
    neighbours = np.repeat(np.arange(len(cloud.keys))[:, None], N_NEIGHBOURS, axis=1)
    n_found = np.ones(len(cloud.keys), np.int64)
    for rows, blocks in cloud.slabs(minority, cloud.blocks(minority, block_rows)):
        points = cloud.points(rows, blocks)
        pairs = nearest(points, points, N_NEIGHBOURS)
        order = np.lexsort((pairs.points, pairs.distances, pairs.queries))
        queries, found = pairs.queries[order], pairs.points[order]
        ranks = np.arange(len(queries)) - queries.searchsorted(queries)
        first = ranks < N_NEIGHBOURS
        neighbours[rows[queries[first]], ranks[first]] = rows[found[first]]
        n_found[rows] = np.bincount(queries, minlength=len(rows)).clip(1, N_NEIGHBOURS)
    bases = minority[spread_evenly(cloud.counts[minority], n_new, rng)]
    return Recipe(bases, neighbours[bases, rng.integers(n_found[bases])], rng.random(n_new))


def spread_evenly(counts: Array, n_picks: int, rng: np.random.Generator) -> Array:
    """``n_picks`` rows, each picked in proportion to its count, to within one."""
    ends = counts.cumsum()
    marks = (np.arange(n_picks) + rng.random()) * (ends[-1] / max(n_picks, 1))
    return ends.searchsorted(marks, "right").clip(max=len(counts) - 1)


def interpolate(base: Array, partner: Array, gaps: Array, is_category: Array) -> Array:
    """Numbers lie between their parents'; a category is the nearer parent's."""
    gaps = gaps[:, None]
    nearer = np.where(gaps < 0.5, base, partner)
    between = (base + gaps * (partner - base)).clip(np.minimum(base, partner), np.maximum(base, partner))
    return np.where(is_category, nearer, between)
