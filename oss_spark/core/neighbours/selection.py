"""The rules of one-sided selection (Kubát and Matwin 1997). Only majority rows are removed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import (
    Pairs,
    Points,
    any_within,
    condense_in_order,
    distances_to,
    nearest,
    nearest_distances,
)

# One pass over the majority: apply a function to each group of its shards, and merge the results.
Pass = Callable[[Callable[[Iterable[Points]], Any], Callable[[Any, Any], Any]], Any]

_SUSPECT_VALUES = 2**22  # checked in one pass: ties can make the suspects many
STEPS = {"oss": ("cnn", "tomek"), "cnn": ("cnn",), "tomek": ("tomek",), "none": ()}


def select(majority: Points, minority: Points, method: str, condense: str) -> tuple[Array, Array]:
    """Each majority point's count after CNN, and how many of those copies Tomek links then remove.

    Within a block, points come in key order, so its first majority point is a random one.
    """
    counts = majority.counts
    linked = np.zeros(len(majority))
    if "cnn" in STEPS[method]:
        if condense == "sequential":
            counts = condense_sequentially(majority, minority)
        else:
            starts = np.flatnonzero(np.diff(majority.blocks, prepend=-1))
            counts = condense_in_batch(majority, minority, majority.take(starts))
    if "tomek" in STEPS[method]:
        kept = np.flatnonzero(counts)
        # Named by their places, the linked points need no search. The minority's names are higher.
        places = np.arange(len(majority) + len(minority), dtype=np.uint64)
        condensed = replace(majority, keys=places[: len(majority)], counts=counts).take(kept)
        renamed = replace(minority, keys=places[len(majority) :])
        links = find_links(lambda function, _: function([condensed]), renamed)
        linked[links.keys] = links.copies
    return counts, linked


def condense_in_batch(majority: Points, minority: Points, anchors: Points) -> Array:
    """Counts left when a row stays only if a minority row is as near as its block's anchor, x0."""
    partners = anchors.blocks.searchsorted(majority.blocks)
    is_kept = any_within(majority, minority, distances_to(majority, anchors, partners))
    return np.where(is_kept, majority.counts, majority.keys == anchors.keys[partners])


def condense_sequentially(majority: Points, minority: Points) -> Array:
    """Counts left by Hart's rule. One copy covers its twins, unless the minority has a twin too."""
    to_minority = nearest_distances(majority, minority)
    is_kept = condense_in_order(majority, _just_below(to_minority))
    return np.where(to_minority == 0, majority.counts, is_kept)


class Links(NamedTuple):
    """The majority points that are in a Tomek link, in key order."""

    keys: Array
    copies: Array  # how many of each go


def find_links(over_majority: Pass, minority: Points) -> Links:
    """A link is a pair: among identical rows, each minority copy removes one majority copy."""
    to_own_class = np.where(minority.counts > 1, 0.0, nearest_distances(minority, minority))
    claims = over_majority(partial(_claim, minority, to_own_class), _Claims.merge)
    reach = np.full(len(claims.claimed), np.inf)
    np.minimum.at(reach, claims.pairs.points, claims.pairs.distances)
    reach = _just_below(reach)  # only a strictly nearer row breaks a link, so ties count
    is_cleared = any_within(claims.claimed, minority, reach)
    rest = np.flatnonzero(~is_cleared)
    size = _SUSPECT_VALUES // len(minority.metric.scales)
    for rows in (rest[start : start + size] for start in range(0, len(rest), size)):
        check = partial(_clear, claims.claimed.take(rows), reach[rows])
        is_cleared[rows] = over_majority(check, np.logical_or)
    partners = minority.counts[claims.pairs.queries]
    copies = np.minimum(claims.claimed.counts, np.bincount(claims.pairs.points, partners))
    linked = np.flatnonzero(~is_cleared)
    linked = linked[claims.claimed.keys[linked].argsort()]
    return Links(claims.claimed.keys[linked], copies[linked])


@dataclass(frozen=True, eq=False)
class _Claims:
    """The majority points that are nearest to some minority point, among the rows seen so far."""

    reach: Array  # by minority point: how far its nearest row is
    pairs: Pairs
    claimed: Points

    def merge(self, other: "_Claims") -> "_Claims":
        shifted = other.pairs._replace(points=other.pairs.points + len(self.claimed))
        pairs = Pairs(*map(np.concatenate, zip(self.pairs, shifted, strict=True)))
        claimed = Points.stack([self.claimed, other.claimed])
        return _Claims(np.minimum(self.reach, other.reach), pairs, claimed).standing()

    def standing(self) -> "_Claims":
        queries, points, distances = self.pairs
        has_nearer_twin = (self.claimed.counts[points] > 1) & (distances > 0)
        stands = (distances <= self.reach[queries]) & ~has_nearer_twin
        used, places = np.unique(points[stands], return_inverse=True)
        pairs = Pairs(queries[stands], places, distances[stands])
        return _Claims(self.reach, pairs, self.claimed.take(used))


def _claim(minority: Points, reach: Array, shards: Iterable[Points]) -> _Claims:
    nothing = np.arange(0)
    claims = _Claims(reach, Pairs(nothing, nothing, np.empty(0)), minority.take(nothing))
    for shard in shards:
        pairs = nearest(minority, shard, limits=claims.reach)
        reach = claims.reach.copy()
        reach[pairs.queries] = pairs.distances
        claims = claims.merge(_Claims(reach, pairs, shard).standing())
    return claims


def _clear(suspects: Points, radii: Array, shards: Iterable[Points]) -> Array:
    is_cleared = np.zeros(len(suspects), bool)
    for shard in shards:
        rest = np.flatnonzero(~is_cleared)
        is_cleared[rest] = any_within(suspects.take(rest), shard, radii[rest])
    return is_cleared


def _just_below(distances: Array) -> Array:
    below: Array = np.nextafter(distances, -np.inf)
    return below
