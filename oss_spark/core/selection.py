"""The rules of one-sided selection (Kubát and Matwin 1997). Only majority rows are removed."""

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.neighbours import (
    Points,
    any_within,
    condense_in_order,
    distances_to,
    nearest,
    nearest_distances,
)

STEPS = {"oss": ("cnn", "tomek"), "cnn": ("cnn",), "tomek": ("tomek",), "none": ()}


def select(majority: Points, minority: Points, method: str, condense: str) -> tuple[Array, Array]:
    """Each majority point's count after CNN, and whether it is then in a Tomek link.

    Within a block, points come in key order, so its first majority point is a random one.
    """
    counts, is_linked = majority.counts, np.zeros(len(majority), bool)
    if "cnn" in STEPS[method]:
        if condense == "sequential":
            counts = condense_sequentially(majority, minority)
        else:
            starts = np.flatnonzero(np.diff(majority.blocks, prepend=-1))
            counts = condense_in_batch(majority, minority, majority.take(starts))
    if "tomek" in STEPS[method]:
        kept = np.flatnonzero(counts)
        condensed = majority.take(kept) if len(kept) < len(majority) else majority
        suspects, reach = find_suspects(condensed, minority, own_class_reach(minority))
        cleared = has_nearer(condensed.take(suspects), condensed, reach)
        cleared |= has_nearer(condensed.take(suspects), minority, reach)
        cleared |= (counts[kept[suspects]] > 1) & (reach > 0)  # a twin is nearer than anything
        is_linked[kept[suspects[~cleared]]] = True
    return counts, is_linked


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


def own_class_reach(minority: Points) -> Array:
    """How far each minority point is from the next minority row."""
    return np.where(minority.counts > 1, 0.0, nearest_distances(minority, minority))


def find_suspects(majority: Points, minority: Points, limits: Array) -> tuple[Array, Array]:
    """Majority points that are nearest to some minority point, and the least such distance."""
    pairs = nearest(minority, majority, limits=limits)
    return closest_claims(pairs.points, pairs.distances)


def closest_claims(points: Array, distances: Array) -> tuple[Array, Array]:
    order = np.argsort(distances)
    distinct, first = np.unique(points[order], return_index=True)
    return distinct, distances[order[first]]


def has_nearer(suspects: Points, others: Points, reach: Array) -> Array:
    """Only a strictly nearer row breaks a link, so ties count as links."""
    return any_within(suspects, others, _just_below(reach))


def _just_below(distances: Array) -> Array:
    below: Array = np.nextafter(distances, -np.inf)
    return below
