"""Before a tree is grown, each feature's 256 bins are put in order and merged into about 32.

These *coarse bins* keep the histograms in cache. Every bin has a coordinate on a line, and the line
is cut into equal steps from a random *offset*. Each tree has its own offsets, so the ensemble still
splits at every bin. A feature in one ordering is a *coarse feature*, and a split is a threshold on one.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.trees.gradients import mass, unpack

N_COARSE_BINS = 32
MAX_ORDERINGS = 2  # of one feature
MAX_COARSE_BINS_PER_FEATURE = MAX_ORDERINGS * (N_COARSE_BINS + 1)
_STEP_BITS = 8
_STEP = 1 << _STEP_BITS  # the width of a coarse bin, in coordinates
_BLOCK_FEATURES = 512  # at a time, to bound the memory on a wide table
_CHANCE_GAIN_ROWS = 1024  # enough to estimate the gain of a split by chance

# The orderings, as flags.
_FIXED = 1  # missing values first, then numbers by value, or categories in the category order
_MISSING_LAST = 2  # the same with missing values last, so that a split learns which way they go
_BY_GRADIENT = 4  # categories by gradient / hessian at the tree's root, as in LightGBM


class BinLayout(NamedTuple):
    """What all of a task's trees know about its features."""

    coordinates: Array  # uint16, (features, bins), in the fixed ordering
    orderings: Array  # by feature: the flags of those that it is tried in
    separations: Array  # by feature: the share of one class that a split finds, less the other's
    directions: Array  # int8, by feature: 1 if margins may only rise with it, -1 if only fall, or 0
    is_seen: Array  # (features, bins): whether it has a share of the rows

    @classmethod
    def of(cls, by_class: Array, is_category: Array, orders: Array | None = None) -> "BinLayout":
        """``by_class`` is as `bin_shares` gives it.

        ``orders`` lists each feature's bins in the fixed ordering, if that is not by their numbers.
        """
        shares = by_class.mean(axis=0)
        n_seen = np.count_nonzero(shares, axis=1)
        of_categories = _BY_GRADIENT + _FIXED * (n_seen >= tuning.MIN_CATEGORIES_TO_ORDER)
        of_numbers = _FIXED + _MISSING_LAST * (shares[:, MISSING] > 0)
        orderings = np.where(is_category, of_categories, of_numbers)
        orderings[n_seen <= 2] = _FIXED
        if orders is None:
            orders = np.tile(np.arange(N_BINS, dtype=np.uint8), (len(shares), 1))
        coordinates, free = _fixed_coordinates(shares, orders), np.zeros(len(shares), np.int8)
        blocks = (slice(i, i + _BLOCK_FEATURES) for i in range(0, len(shares), _BLOCK_FEATURES))
        separations = [_separations(by_class[:, own], is_category[own]) for own in blocks]
        return cls(coordinates, orderings, np.concatenate(separations), free, shares > 0)

    def constrained(self, directions: Array) -> "BinLayout":
        """With monotone constraints. Every split of such a feature is a threshold on all its bins."""
        coordinates = self.coordinates.copy()
        for feature in np.flatnonzero(directions):
            # A bin with no share joins the nearest one below it, and not the median.
            seen = np.flatnonzero(self.is_seen[feature, MISSING + 1 :])
            if len(seen):
                below = (seen.searchsorted(np.arange(N_BINS - 1), "right") - 1).clip(min=0)
                of_numbers = coordinates[feature, MISSING + 1 :]
                of_numbers[:] = of_numbers[seen[below]]
        return self._replace(coordinates=coordinates, directions=directions)


class TrainingData(NamedTuple):
    bins: Array  # uint8, (features, rows)
    counts: Array  # by row: how many identical rows it stands for
    layout: BinLayout


class PackedSample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array
    packed: Array  # by drawn row: its signed gradient and its hessian
    total: int  # the sum of those
    l2: float  # in the units of the packed hessians


class CoarseFeatures(NamedTuple):
    features: Array  # the feature that each one orders
    coarse_bins: Array  # uint8, (coarse features, bins)
    chance_gains: Array  # what its best split is expected to gain from noise alone


@kernel
def bin_shares(bins: Array, is_minority: Array, counts: Array) -> Array:
    """(class, feature, bin): the share of the class's rows that fall in the bin."""
    totals = np.zeros(2)
    for row in range(len(counts)):
        totals[np.uint8(is_minority[row])] += counts[row]
    by_row = np.empty(len(counts))
    for row in range(len(counts)):
        by_row[row] = counts[row] / totals[np.uint8(is_minority[row])]
    shares = np.zeros((2, len(bins), N_BINS))
    for feature in range(len(bins)):
        for row in range(len(counts)):
            shares[np.uint8(is_minority[row]), feature, bins[feature, row]] += by_row[row]
    return shares


def _separations(by_class: Array, is_category: Array) -> Array:
    of_majority, of_minority = by_class
    gaps = of_minority - of_majority
    below = gaps[:, MISSING + 1 :].cumsum(axis=1)
    by_threshold = np.maximum(abs(below), abs(below + gaps[:, [MISSING]])).max(axis=1)
    by_subset = gaps.clip(min=0).sum(axis=1)
    return np.where(is_category, by_subset, by_threshold)


@kernel
def _fixed_coordinates(shares: Array, orders: Array) -> Array:
    """A bin with no share joins the median one."""
    coordinates = np.empty(shares.shape, np.uint16)
    seen, masses = np.empty(N_BINS, np.uint8), np.empty(N_BINS)
    for feature in range(len(shares)):
        n_seen = 0
        median = np.int64(0)
        until_median = 0.5
        for bin_ in orders[feature]:
            if shares[feature, bin_] > 0:
                seen[n_seen], masses[n_seen] = bin_, shares[feature, bin_]
                if until_median > 0:
                    median = n_seen
                until_median -= shares[feature, bin_]
                n_seen += 1
        _spread(seen[:n_seen], masses, median, coordinates[feature])
    return coordinates


@helper
def _spread(order: Array, masses: Array, default: int, coordinates: Array) -> None:
    """Overwrite ``coordinates``, spacing the bins of ``order`` by their masses.

    Coarse bins are finer in the tails, where rare events are. Other bins join ``order[default]``.
    """
    total = 0.0
    for i in range(len(order)):
        total += np.sqrt(masses[i])  # a heavy bin needs only one coarse bin
    by_rank = np.empty(len(order), np.uint16)
    coordinate = of_default = 0
    below = last_target = 0.0
    for i in range(len(order)):
        middle = (2 * below + np.sqrt(masses[i])) / total  # from 0 to 2
        from_end = np.sqrt(abs(min(middle, 2 - middle)))
        target = (from_end if middle < 1 else 2 - from_end) * (N_COARSE_BINS / 2 - 1.5) * _STEP
        if i:
            is_apart = len(order) <= N_COARSE_BINS or (i == 1 and order[0] == MISSING)
            coordinate += _STEP if is_apart else min(int(target - last_target), _STEP)
        by_rank[i] = coordinate
        if i == default:
            of_default = coordinate
        below += np.sqrt(masses[i])
        last_target = target
    for bin_ in range(N_BINS):
        coordinates[bin_] = of_default
    for i in range(len(order)):
        coordinates[order[i]] = by_rank[i]


@helper
def coarsen(
    data: TrainingData, sample: PackedSample, candidates: Array, offsets: Array
) -> CoarseFeatures:
    """Every ordering of the ``candidates`` features, each of which has an offset in [0, 1)."""
    features = np.empty(MAX_ORDERINGS * len(candidates), np.uint32)
    coarse_bins = np.empty((len(features), N_BINS), np.uint8)
    chance_gains = np.zeros(len(features), np.float32)
    by_gradient = np.empty(N_BINS, np.uint16)
    gain_per_freedom = 0.0  # found when first needed
    n = 0
    for i in range(len(candidates)):
        feature, offset = candidates[i], np.uint16(offsets[i] * _STEP)
        coordinates = data.layout.coordinates[feature]
        for ordering in (_FIXED, _MISSING_LAST, _BY_GRADIENT):
            if not ordering & data.layout.orderings[feature]:
                continue
            if ordering == _BY_GRADIENT:
                # In this order, categories gain even from noise, and would crowd out the rest.
                gain_per_freedom = gain_per_freedom or _gain_per_freedom(sample, data.counts)
                freedom = _order_by_gradient(data.bins[feature], sample, by_gradient)
                chance_gains[n] = gain_per_freedom * freedom
                coordinates = by_gradient
            own = coarse_bins[n]
            highest = np.uint8(0)
            for bin_ in range(len(own)):
                own[bin_] = np.uint16(coordinates[bin_] + offset) >> _STEP_BITS
                highest = max(highest, own[bin_])
            if ordering == _MISSING_LAST:
                own[MISSING] = highest + 1
            features[n] = feature
            n += 1
    return CoarseFeatures(features[:n], coarse_bins[:n], chance_gains[:n])


@helper
def _gain_per_freedom(sample: PackedSample, counts: Array) -> float:
    """What one more free leaf value would gain by chance, judged by some of the rows."""
    rows = sample.rows
    squares = hessians = 0.0
    for i in range(0, len(rows), 1 + len(rows) // _CHANCE_GAIN_ROWS):
        gradient, hessian = unpack(sample.packed[i])
        squares += gradient * gradient / max(counts[rows[i]], 1.0)
        hessians += hessian
    return squares / hessians


@helper
def _order_by_gradient(column: Array, sample: PackedSample, coordinates: Array) -> float:
    """Order categories by the Newton step of each alone, so that the best subset is a prefix.

    Overwrites ``coordinates``. Returns the degrees of freedom beyond those of a plain split's two
    sides: each category counts for as much as the L2 lets it move.
    """
    rows, packed = sample.rows, sample.packed
    sums = np.zeros(N_BINS, np.int64)
    for i in range(len(rows)):
        sums[column[rows[i]]] += packed[i]
    seen, steps = np.empty(N_BINS, np.uint8), np.empty(N_BINS, np.float32)
    n_seen = n_negative = 0
    freedom = -2.0
    for bin_ in range(N_BINS):
        if sums[bin_]:
            gradient, hessian = unpack(sums[bin_])
            seen[n_seen], steps[n_seen] = bin_, gradient / (hessian + sample.l2)
            n_seen += 1
            n_negative += gradient < 0
            freedom += hessian / (hessian + sample.l2)
    order, masses = np.empty(n_seen, np.uint8), np.empty(n_seen)
    for i in range(n_seen):  # a sort by counting has no branch to mispredict
        step = steps[i]
        rank = np.int32(0)
        for other in range(n_seen):
            is_before = (steps[other] < step) | (steps[other] == step) & (other < i)
            rank = np.int32(rank + np.int32(is_before))
        order[rank], masses[rank] = seen[i], mass(sums[seen[i]])
    # Categories that the sample lacks go between the negative steps and the positive ones.
    _spread(order, masses, max(n_negative - 1, 0), coordinates)
    return max(freedom, 0.0)
