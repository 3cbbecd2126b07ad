"""Exact neighbour searches between two sets of points, block by block.

A float32 matrix product gives a lower bound on every distance, and only the pairs that it cannot
rule out are measured directly in float64. Rounding in the product never changes an answer.
All distances here are squared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.neighbours.distance import Metric

_QUERY_TILE, _POINT_TILE = 128, 512  # their product stays in cache
_CATEGORY_AXES = 8  # a text feature's categories share this many axes in the lower bound


@dataclass(frozen=True, eq=False)
class Points:
    """Distinct rows, ordered by block. A search never crosses from one block to another."""

    metric: Metric
    values: Array  # float64, (rows, features)
    keys: Array  # a point is not its own neighbour
    counts: Array
    blocks: Array  # int64
    embedded: Array  # float32: see `_embed`

    @classmethod
    def of(
        cls, metric: Metric, values: Array, keys: Array, counts: Array, blocks: Array
    ) -> "Points":
        embedded = _embed(values, metric.is_category, metric.medians, metric.scales)
        return cls(metric, values, keys, counts, blocks, embedded)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Array) -> "Points":
        return Points(self.metric, *(array.take(rows, axis=0) for array in self._arrays))

    @classmethod
    def stack(cls, parts: Sequence["Points"]) -> "Points":
        by_field = zip(*(part._arrays for part in parts), strict=True)
        return cls(parts[0].metric, *map(np.concatenate, by_field))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.values, self.keys, self.counts, self.blocks, self.embedded


class Pairs(NamedTuple):
    queries: Array
    points: Array
    distances: Array


class _Side(NamedTuple):
    """What the kernel needs of the queries, or of the points."""

    values: Array
    embedded: Array
    keys: Array
    starts: Array  # for each block that has queries: its first row on this side
    stops: Array

    @classmethod
    def of(cls, points: Points, blocks: Array) -> "_Side":
        starts, stops = (
            points.blocks.searchsorted(blocks),
            points.blocks.searchsorted(blocks, "right"),
        )
        return cls(points.values, points.embedded, points.keys, starts, stops)


def nearest(queries: Points, points: Points, k: int = 1, limits: Array | None = None) -> Pairs:
    """Each query with its ``k`` nearest points and all that tie with them, up to its limit."""
    best = np.full((len(queries), k), np.inf)
    if limits is not None:
        best[:] = limits[:, None]
    pairs = Pairs(*_run(queries, points, best, any_hit=False))
    final = pairs.distances <= best[pairs.queries, -1]
    return Pairs(*(array[final] for array in pairs))


def nearest_distances(queries: Points, points: Points) -> Array:
    best = np.full((len(queries), 1), np.inf)
    _run(queries, points, best, any_hit=False)
    return best.ravel()


def any_within(queries: Points, points: Points, radii: Array) -> Array:
    """Whether some point lies at or within each query's radius."""
    best = radii[:, None].copy()
    _run(queries, points, best, any_hit=True)
    found: Array = (best.ravel() < 0) & (radii >= 0)
    return found


def distances_to(queries: Points, points: Points, partners: Array) -> Array:
    """From each query to the point that ``partners`` names."""
    metric = queries.metric
    return _paired(queries.values, points.values, partners, metric.is_category, metric.scales)


def condense_in_order(points: Points, radii: Array) -> Array:
    """Hart's walk: keep a point unless one already kept in its block is within its radius."""
    metric = points.metric
    return _walk(points.values, points.blocks, radii, metric.is_category, metric.scales)


def _run(queries: Points, points: Points, best: Array, any_hit: bool) -> tuple[Array, Array, Array]:
    blocks = queries.blocks[np.flatnonzero(np.diff(queries.blocks, prepend=-1))]
    sides, metric = (_Side.of(queries, blocks), _Side.of(points, blocks)), queries.metric
    return _search(*sides, metric.is_category, metric.scales, best, any_hit)


@helper
def _distance(a: Array, b: Array, is_category: Array, scales: Array) -> float:
    total = 0.0
    for feature in range(len(a)):
        # Scaling the difference, not the values, keeps equal differences exactly tied.
        gap = (a[feature] - b[feature]) * scales[feature]
        total += 1.0 * (a[feature] != b[feature]) if is_category[feature] else gap * gap
    return total


@kernel
def _paired(a: Array, b: Array, partners: Array, is_category: Array, scales: Array) -> Array:
    out = np.empty(len(a))
    for row in range(len(a)):
        out[row] = _distance(a[row], b[partners[row]], is_category, scales)
    return out


@kernel
def _walk(values: Array, blocks: Array, radii: Array, is_category: Array, scales: Array) -> Array:
    is_kept = np.zeros(len(values), np.bool_)
    kept = np.empty(len(values), np.int64)
    n_kept = 0
    for row in range(len(values)):
        if blocks[row] != blocks[row - 1]:
            n_kept = 0
        for place in range(n_kept):
            if _distance(values[row], values[kept[place]], is_category, scales) <= radii[row]:
                # A point that covered this row is likely to cover others: try it sooner.
                kept[place], kept[place // 2] = kept[place // 2], kept[place]
                break
        else:
            is_kept[row], kept[n_kept] = True, row
            n_kept += 1
    return is_kept


@kernel
def _embed(values: Array, is_category: Array, medians: Array, scales: Array) -> Array:
    """Points never farther apart than the true ones, and last a lower bound on their squared norm."""
    texts = np.nonzero(is_category)[0]
    n_features = values.shape[1]
    n_axes = n_features + len(texts) * _CATEGORY_AXES
    numeric_scales = scales.copy()
    for feature in texts:
        numeric_scales[feature] = 0.0
    out = np.zeros((len(values), n_axes + 1), np.float32)
    shrink = 1 - (n_axes + 8) * 2.0**-22  # covers all float32 rounding, here and in the product
    for row in range(len(values)):
        for feature in range(n_features):
            offset = (values[row, feature] - medians[feature]) * numeric_scales[feature]
            out[row, feature] = min(max(offset, -1e15), 1e15)
        for text, feature in enumerate(texts):
            axis = np.int64(values[row, feature]) & (_CATEGORY_AXES - 1)
            out[row, n_features + text * _CATEGORY_AXES + axis] = 0.7071067
    for start in range(0, len(values), 64):  # rows side by side, so that no sum waits on itself
        tile = out[start : start + 64]
        for axis in range(n_axes):
            for row in range(len(tile)):
                tile[row, n_axes] += tile[row, axis] * tile[row, axis]
        for row in range(len(tile)):
            tile[row, n_axes] *= shrink
    return out


@kernel
def _search(
    queries: _Side, points: _Side, is_category: Array, scales: Array, best: Array, any_hit: bool
) -> tuple[Array, Array, Array]:
    """Lower each row of ``best``, kept sorted, to its query's smallest distances.

    Returns every pair that was among the best when met. With ``any_hit``, returns none, and a
    query's search ends at its first point within ``best``, which is then set to -1.
    """
    query_values, query_axes, query_keys, query_starts, query_stops = queries
    values, axes, keys, starts, stops = points
    norm = axes.shape[1] - 1  # the axis that holds the squared norm
    found_queries, found_points, found_distances = [0][:0], [0][:0], [0.0][:0]
    active = np.empty(_QUERY_TILE, np.int64)
    left = np.ones((_QUERY_TILE, norm + 1), np.float32)
    scratch = np.empty(_QUERY_TILE * _POINT_TILE, np.float32)
    for block in range(len(starts)):
        for first in range(query_starts[block], query_stops[block], _QUERY_TILE):
            n_active = min(_QUERY_TILE, query_stops[block] - first)
            for slot in range(n_active):
                active[slot] = first + slot
                for axis in range(norm):
                    left[slot, axis] = -2 * query_axes[first + slot, axis]
            start = starts[block]
            width = 16 if any_hit else _POINT_TILE  # a hit is likely among the first few
            while start < stops[block] and n_active:
                tile = axes[start : min(start + width, stops[block])]
                bounds = scratch[: n_active * len(tile)].reshape(n_active, len(tile))
                np.dot(left[:n_active], tile.T, bounds)
                for slot in range(n_active - 1, -1, -1):
                    query = active[slot]
                    limit, row = best[query, -1], bounds[slot]
                    cut = _cut(limit, query_axes[query, norm])
                    n_close = np.int32(0)
                    for i in range(len(row)):
                        n_close = np.int32(n_close + np.int32(row[i] <= cut))
                    for i in range(len(row) if n_close else 0):
                        point = start + i
                        if row[i] > cut or keys[point] == query_keys[query]:
                            continue
                        distance = _distance(
                            query_values[query], values[point], is_category, scales
                        )
                        if distance > limit:
                            continue
                        if any_hit:
                            best[query, 0] = -1.0
                            n_active -= 1
                            active[slot] = active[n_active]
                            for axis in range(norm):
                                left[slot, axis] = left[n_active, axis]
                            break
                        found_queries.append(query)
                        found_points.append(point)
                        found_distances.append(distance)
                        limit = _insert(best[query], distance)
                        cut = _cut(limit, query_axes[query, norm])
                start, width = start + len(tile), min(2 * width, _POINT_TILE)
    return np.array(found_queries), np.array(found_points), np.array(found_distances)


@helper
def _cut(limit: float, norm: float) -> np.float32:
    """What the product must not exceed for a point to be within ``limit``."""
    return np.float32(limit * (1 + 2.0**-20) - norm + 1e-30)


@helper
def _insert(ascending: Array, value: float) -> float:
    """Put ``value`` in place of the largest, and return the new largest."""
    place = len(ascending) - 1
    while place > 0 and ascending[place - 1] > value:
        ascending[place] = ascending[place - 1]
        place -= 1
    ascending[place] = value
    return float(ascending[-1])
