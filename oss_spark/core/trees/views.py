"""How one tree sees a feature: through a *view*, which gathers its bins into some 32 groups.

That keeps the histograms in cache. Each tree shifts the cuts between groups by its own phase, so
the ensemble still uses every bin.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.features.likeness import MANY_LEVELS
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.trees.cells import mass, unpack

N_GROUPS = 32
MOST_CELLS = 2 * (N_GROUPS + 1)  # in all of one feature's views
STEP = 256  # places in a group
# The views that a feature can have, as bits: its bins in order, the same with missing values
# last, and its levels in the order of their own votes.
_IN_ORDER, _MISSING_LAST, _BY_VOTE = 1, 2, 4


class Layout(NamedTuple):
    places: Array  # uint16, (features, bins): a bin is in group (place + phase) // STEP
    kinds: Array  # by feature: its views, at most two
    separations: Array  # by feature: the share of one class that a split finds, less the other's

    @classmethod
    def of(cls, by_class: Array, is_category: Array, orders: Array | None = None) -> "Layout":
        """``by_class`` is (class, feature, bin): the share of the class's rows in the bin.

        ``orders`` lists each feature's bins in the order in which to cut them, if not their own.
        """
        shares, gaps = by_class.mean(axis=0), by_class[1] - by_class[0]
        n_seen = np.count_nonzero(shares, axis=1)
        of_texts = _BY_VOTE + _IN_ORDER * (n_seen >= MANY_LEVELS)
        kinds = np.where(
            is_category, of_texts, _IN_ORDER + _MISSING_LAST * (shares[:, MISSING] > 0)
        )
        kinds[n_seen <= 2] = _IN_ORDER
        below = gaps[:, 1:].cumsum(axis=1)
        by_threshold = np.maximum(abs(below), abs(below + gaps[:, :1])).max(axis=1)
        by_subset = gaps.clip(min=0).sum(axis=1)
        if orders is None:
            orders = np.tile(np.arange(N_BINS, dtype=np.uint8), (len(shares), 1))
        return cls(
            _place_bins(shares, orders), kinds, np.where(is_category, by_subset, by_threshold)
        )


@kernel
def _place_bins(shares: Array, orders: Array) -> Array:
    places = np.empty(shares.shape, np.uint16)
    order, masses = np.empty(N_BINS, np.uint8), np.empty(N_BINS)
    for feature in range(len(shares)):
        n_seen, median, remaining = 0, np.int64(0), 0.5
        for bin_ in orders[feature]:
            if shares[feature, bin_] > 0:
                order[n_seen], masses[n_seen] = bin_, shares[feature, bin_]
                median = n_seen if remaining > 0 else median
                n_seen, remaining = n_seen + 1, remaining - shares[feature, bin_]
        _spread(order[:n_seen], masses, median, places[feature])
    return places


@helper
def _spread(order: Array, masses: Array, usual: int, places: Array) -> None:
    """Place the bins in ``order`` by their masses, finer in the tails; others join the usual one."""
    whole = 0.0
    for i in range(len(order)):
        whole += np.sqrt(masses[i])  # a heavy bin needs only one group
    place, below, last, fallback = 0, 0.0, 0.0, 0
    ordered = np.empty(len(order), np.uint16)
    for i in range(len(order)):
        middle = (2 * below + np.sqrt(masses[i])) / whole  # from 0 to 2
        root = np.sqrt(abs(min(middle, 2 - middle)))
        along = (root if middle < 1 else 2 - root) * (N_GROUPS / 2 - 1.5) * STEP
        if i:
            is_apart = len(order) <= N_GROUPS or (i == 1 and order[0] == MISSING)
            place += STEP if is_apart else min(int(along - last), STEP)
        ordered[i], below, last = place, below + np.sqrt(masses[i]), along
        fallback = place if i == usual else fallback
    for bin_ in range(N_BINS):
        places[bin_] = fallback
    for i in range(len(order)):
        places[order[i]] = ordered[i]


@helper
def make_views(
    layout: Layout, bins: Array, counts: Array, rows: Array, packed: Array,
    candidates: Array, phases: Array, penalty: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """For each view of the ``candidates``: its feature, each bin's group, and a handicap."""
    features = np.empty(2 * len(candidates), np.uint32)
    groups = np.empty((len(features), N_BINS), np.uint8)
    handicaps, by_vote = np.zeros(len(features), np.float32), np.empty(N_BINS, np.uint16)
    n_views, noise = 0, 0.0
    for i in range(len(candidates)):
        feature, phase = candidates[i], np.uint16(phases[i] * STEP)
        places = layout.places[feature]
        for kind in (_IN_ORDER, _MISSING_LAST, _BY_VOTE):
            if not kind & layout.kinds[feature]:
                continue
            if kind == _BY_VOTE:
                # Ordered by their own votes, levels gain even from noise, and would crowd out the rest.
                noise = noise or _noise(packed, counts, rows)
                handicaps[n_views] = noise * _order_by_vote(
                    bins[feature], rows, packed, penalty, by_vote
                )
                places = by_vote
            own, last = groups[n_views], np.uint8(0)
            for bin_ in range(len(own)):
                own[bin_] = np.uint16(places[bin_] + phase) >> 8  # by STEP
                last = max(last, own[bin_])
            if kind == _MISSING_LAST:
                own[MISSING] = last + 1
            features[n_views] = feature
            n_views += 1
    return features[:n_views], groups[:n_views], handicaps[:n_views]


@helper
def _noise(packed: Array, counts: Array, rows: Array) -> float:
    """What one free vote would gain by chance, judged by some of the rows."""
    squares = whole = 0.0
    for i in range(0, len(rows), 1 + len(rows) // 1024):
        gradient, curvature = unpack(packed[i])
        squares += gradient * gradient / max(counts[rows[i]], 1.0)
        whole += curvature
    return squares / whole


@helper
def _order_by_vote(
    column: Array, rows: Array, packed: Array, penalty: float, places: Array
) -> float:
    """Place levels by the vote that each would get alone, so that the best subset is a prefix.

    Returns the levels beyond two, each counted by how far the smoothing lets it move.
    """
    histogram = np.zeros(N_BINS, np.int64)
    for i in range(len(rows)):
        histogram[column[rows[i]]] += packed[i]
    seen, votes = np.empty(N_BINS, np.uint8), np.empty(N_BINS, np.float32)
    n_seen, n_against, freedom = 0, 0, -2.0
    for bin_ in range(N_BINS):
        if histogram[bin_]:
            gradient, curvature = unpack(histogram[bin_])
            seen[n_seen], votes[n_seen] = bin_, gradient / (curvature + penalty)
            n_seen, n_against = n_seen + 1, n_against + (gradient < 0)
            freedom += curvature / (curvature + penalty)
    order, masses = np.empty(n_seen, np.uint8), np.empty(n_seen)
    for i in range(n_seen):  # a sort by counting has no branch to mispredict
        vote, rank = votes[i], np.int32(0)
        for other in range(n_seen):
            rank = np.int32(
                rank + np.int32((votes[other] < vote) | (votes[other] == vote) & (other < i))
            )
        order[rank], masses[rank] = seen[i], mass(histogram[seen[i]])
    # Levels that the sample lacks go between those that lean each way.
    _spread(order, masses, max(n_against - 1, 0), places)
    return max(freedom, 0.0)
