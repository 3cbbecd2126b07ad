"""Grow one oblivious tree: at each depth, take the split that gains most over all its nodes."""

from typing import NamedTuple

import numpy as np

from oss_spark.core.features.binning import MISSING
from oss_spark.core.jit import Array, helper, index, kernel
from oss_spark.core.trees.coarse_bins import (
    MAX_COARSE_BINS_PER_FEATURE,
    CoarseFeatures,
    PackedSample,
    TrainingData,
    coarsen,
)
from oss_spark.core.trees.ensemble import Splits
from oss_spark.core.trees.gradients import PACKED_LIMIT, pack, unpack
from oss_spark.core.trees.histograms import (
    Histograms,
    Split,
    add_children,
    empty_histograms,
    move_rows,
    subtract_children,
    sum_root,
)
from oss_spark.core.trees.sampling import DrawnRows

_LANES = 64  # separate sums fix the order of the additions, and still vectorise


class Candidates(NamedTuple):
    """The splits that one tree may choose from. They hold all its randomness but the rows'."""

    features: Array  # int32
    offsets: Array  # by candidate feature: that of its coarse bins, in [0, 1)
    noise: Array  # float32: the gain at a histogram bin is multiplied by noise[depth + bin]

    @classmethod
    def all_features(cls, offsets: Array) -> "Candidates":
        """Every feature, with no split noise."""
        noise = np.ones(MAX_COARSE_BINS_PER_FEATURE * (len(offsets) + 1), np.float32)
        return cls(np.arange(len(offsets), dtype=np.int32), offsets, noise)


@kernel
def grow_tree(
    data: TrainingData, drawn: DrawnRows, candidates: Candidates, l2: float, splits: Splits
) -> Array:
    """Overwrite one tree's ``splits``, and return their gains. Leaf values are set apart."""
    max_depth = len(splits.features)
    sample = _quantise(drawn, l2)
    coarse = coarsen(data, sample, candidates.features, candidates.offsets)
    histograms = empty_histograms(coarse, max_depth)
    rows = sum_root(histograms, data.bins, sample, coarse)
    gains = np.empty(max_depth)
    n_nodes = np.int64(1)  # a literal would have its own compilation
    for depth in range(max_depth):
        noise = candidates.noise[depth:]
        scores = _score_splits(histograms, n_nodes, sample.l2)
        _withhold_reversed(scores, histograms, n_nodes, sample.l2, coarse, data.layout.directions)
        split = _best_split(scores, histograms.starts, coarse.chance_gains, noise)
        gains[depth] = split.gain
        splits.features[depth] = coarse.features[split.coarse_feature]
        side, coarse_bins = splits.sides[depth], coarse.coarse_bins[split.coarse_feature]
        threshold = np.uint8(split.last_left - histograms.starts[split.coarse_feature])
        for bin_ in range(len(side)):
            side[bin_] = coarse_bins[bin_] > threshold
        if depth + 1 < max_depth:
            children, n_nodes = add_children(histograms, split, n_nodes)
            move_rows(histograms, rows, split, children)
            subtract_children(histograms, children)
    return gains


@helper
def _quantise(drawn: DrawnRows, l2: float) -> PackedSample:
    """Scale the gradients, and the hessians, to fill the packed range, and pack them."""
    rows, gradients, hessians = drawn
    gradient_lanes, hessian_lanes = np.empty(_LANES, np.float32), np.empty(_LANES, np.float32)
    for lane in range(_LANES):
        gradient_lanes[lane] = hessian_lanes[lane] = 1e-25
    for start in range(0, len(rows), _LANES):
        g, h = gradients[start : start + _LANES], hessians[start:]
        for lane in range(len(g)):
            gradient_lanes[lane] += abs(g[lane])
            hessian_lanes[lane] += h[lane]
    gradient_total = hessian_total = 0.0
    for lane in range(_LANES):
        gradient_total += gradient_lanes[lane]
        hessian_total += hessian_lanes[lane]
    gradient_scale = np.float32(PACKED_LIMIT / gradient_total)
    hessian_scale = np.float32(PACKED_LIMIT / hessian_total)
    packed = np.empty(len(rows), np.int64)
    total = 0
    for i in range(len(rows)):
        # One more unit of hessian, so that a sum is 0 only if it has no rows.
        packed[i] = pack(gradients[i] * gradient_scale, hessians[i] * hessian_scale) + 1
        total += packed[i]
    return PackedSample(rows, packed, total, max(l2 * float(hessian_scale), 1.0))


@helper
def _score_splits(histograms: Histograms, n_nodes: int, l2: float) -> Array:
    """By histogram bin: gradient ** 2 / (hessian + l2), summed over all children."""
    left_sums, totals, _ = histograms
    scores = np.zeros(left_sums.shape[1], np.float32)
    for node in range(n_nodes):
        total = totals[node]
        for bin_ in range(len(scores)):
            g_left, h_left = unpack(left_sums[node, bin_])
            g_right, h_right = unpack(total - left_sums[node, bin_])
            h_left, h_right = h_left + np.float32(l2), h_right + np.float32(l2)
            numerator = g_left * g_left * h_right + g_right * g_right * h_left
            scores[bin_] += numerator / (h_left * h_right)  # one division for both children
    return scores


@helper
def _withhold_reversed(
    scores: Array,
    histograms: Histograms,
    n_nodes: int,
    l2: float,
    coarse: CoarseFeatures,
    directions: Array,
) -> None:
    """Take from ``scores`` what a node gains against a feature's direction: its children will be pooled."""
    left_sums, totals, starts = histograms
    for i in range(len(coarse.features)):
        direction = directions[coarse.features[i]]
        if not direction:
            continue
        # Outside this range, a split only sets the missing values apart.
        first = starts[i] + coarse.coarse_bins[i, MISSING + 1]
        stop = starts[i] + coarse.coarse_bins[i, -1]
        for node in range(n_nodes):
            total = totals[node]
            g_node, h_node = unpack(total)
            unsplit = g_node * g_node / (h_node + np.float32(l2))
            for bin_ in range(index(first), index(stop)):
                g_left, h_left = unpack(left_sums[node, bin_])
                g_right, h_right = unpack(total - left_sums[node, bin_])
                left, right = (
                    g_left / (h_left + np.float32(l2)),
                    g_right / (h_right + np.float32(l2)),
                )
                if (right - left) * direction < 0:
                    scores[bin_] -= max(g_left * left + g_right * right - unsplit, np.float32(0))


@helper
def _best_split(scores: Array, starts: Array, chance_gains: Array, noise: Array) -> Split:
    """The first wins a tie."""
    unsplit = scores[starts[1] - 1]  # any coarse feature's last bin has all rows on one side
    best_feature = best_bin = 0
    best_gain = np.float32(-np.inf)
    for coarse_feature in range(len(chance_gains)):
        baseline = unsplit + chance_gains[coarse_feature]
        for bin_ in range(index(starts[coarse_feature]), index(starts[coarse_feature + 1])):
            gain = (scores[bin_] - baseline) * noise[bin_]
            if gain > best_gain:
                best_feature, best_bin, best_gain = coarse_feature, np.int64(bin_), gain
    return Split(best_feature, best_bin, best_gain)
