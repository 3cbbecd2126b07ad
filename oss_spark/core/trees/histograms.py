"""Packed gradient and hessian sums, for each node and each coarse bin of each coarse feature.

A node's histogram lays the coarse features end to end, and is cumulative: a *histogram bin* holds the
left side of the split after it. A coarse feature's last bin, where all rows would be left, holds 0.

Only the lighter child of a split is summed from its rows. The heavier takes over its parent's
histogram, less the lighter. So nodes are numbered as they appear, and not as the leaves are.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array, helper, index
from oss_spark.core.trees.coarse_bins import CoarseFeatures, PackedSample
from oss_spark.core.trees.gradients import mass

# A *word* is a uint32 with a byte for each of four coarse features: the row's histogram bin,
# counted from the first bin of the first of the four.
_PER_WORD = 4
_BYTE_BITS, _BYTE_MASK = np.uint32(8), np.uint32(0xFF)
_VECTOR = 32  # histograms are padded to a multiple of this many bins
_NO_CHILD = 0  # the root's number, which no new node can have


class Histograms(NamedTuple):
    left_sums: Array  # int64, (nodes, histogram bins)
    totals: Array  # by node
    starts: Array  # each coarse feature's first histogram bin, then the end


class NodeRows(NamedTuple):
    """The drawn rows, as the histograms need them."""

    packed: Array
    words: Array  # (coarse features / 4, rows)
    nodes: Array  # uint8: the node that each row is in


class Split(NamedTuple):
    coarse_feature: int
    last_left: int  # a histogram bin
    gain: float


class Children(NamedTuple):
    """By parent: its lighter child."""

    nodes: Array  # _NO_CHILD if it has no rows
    is_right: Array


@helper
def empty_histograms(coarse: CoarseFeatures, max_depth: int) -> Histograms:
    """Coarse features of a single bin fill up the last word."""
    n_real = len(coarse.features)
    n_padded = (n_real + _PER_WORD - 1) & -_PER_WORD
    starts = np.zeros(n_padded + 1, np.int64)
    for i in range(n_padded):
        highest = np.uint8(0)
        if i < n_real:
            own = coarse.coarse_bins[i]
            for bin_ in range(len(own)):
                highest = max(highest, own[bin_])
        starts[i + 1] = starts[i] + highest + 1
    n_nodes = 1 << (max_depth - 1)  # the leaves need none
    width = (starts[-1] + _VECTOR - 1) & -_VECTOR
    return Histograms(np.empty((n_nodes, width), np.int64), np.empty(n_nodes, np.int64), starts)


@helper
def sum_root(
    histograms: Histograms, bins: Array, sample: PackedSample, coarse: CoarseFeatures
) -> NodeRows:
    """Fill the root's histogram. The same pass gathers the rows' bins into words."""
    root, starts = histograms.left_sums[0], histograms.starts
    rows, packed, features = sample.rows, sample.packed, coarse.features
    words = np.empty((len(starts) // _PER_WORD, len(rows)), np.uint32)
    byte_of_bin = np.empty((_PER_WORD, N_BINS), np.uint8)
    last = len(features) - 1
    for bin_ in range(len(root)):
        root[bin_] = 0
    for first in range(0, len(features), _PER_WORD):
        for byte in range(_PER_WORD):
            own, shifted = coarse.coarse_bins[min(first + byte, last)], byte_of_bin[byte]
            shift = np.uint8(starts[first + byte] - starts[first])
            is_padding = first + byte > last
            for bin_ in range(len(own)):
                shifted[bin_] = shift if is_padding else shift + own[bin_]
        a, b = bins[features[first]], bins[features[min(first + 1, last)]]
        c, d = bins[features[min(first + 2, last)]], bins[features[min(first + 3, last)]]
        sums = root[starts[first] :]
        out = words[first // _PER_WORD]
        table = byte_of_bin.ravel()
        for i in range(len(rows)):
            row, value = rows[i], packed[i]
            in_a, in_b = table[a[row]], table[index(N_BINS) + b[row]]
            in_c, in_d = table[index(2 * N_BINS) + c[row]], table[index(3 * N_BINS) + d[row]]
            out[i] = ((index(in_d) << _BYTE_BITS | in_c) << _BYTE_BITS | in_b) << _BYTE_BITS | in_a
            sums[in_a] += value
            sums[in_b] += value
            sums[in_c] += value
            sums[in_d] += value
    histograms.totals[0] = sample.total
    _accumulate(root, starts, sample.total)
    return NodeRows(packed, words, np.zeros(len(rows), np.uint8))


@helper
def add_children(histograms: Histograms, split: Split, n_parents: int) -> tuple[Children, int]:
    """Give each lighter child that has rows a node and a blank histogram. Returns the nodes' number too."""
    left_sums, totals, starts = histograms
    children = Children(np.empty(n_parents, np.uint8), np.empty(n_parents, np.uint8))
    is_all_left = split.last_left + 1 == starts[split.coarse_feature + 1]
    n_nodes = n_parents
    for parent in range(n_parents):
        left = totals[parent] if is_all_left else left_sums[parent, split.last_left]
        right = totals[parent] - left
        children.is_right[parent] = mass(right) < mass(left)
        lighter = right if children.is_right[parent] else left
        children.nodes[parent] = n_nodes if lighter else _NO_CHILD
        if lighter:
            totals[parent] -= lighter
            totals[n_nodes] = lighter
            n_nodes += 1
    width = left_sums.shape[1]
    blank = left_sums.ravel()[n_parents * width : n_nodes * width]
    for bin_ in range(len(blank)):
        blank[bin_] = 0
    return children, n_nodes


@helper
def move_rows(histograms: Histograms, rows: NodeRows, split: Split, children: Children) -> None:
    """Move the rows of the lighter children to their new nodes, and sum them there."""
    packed, words, nodes = rows
    left_sums, _, starts = histograms
    word, byte = split.coarse_feature // _PER_WORD, split.coarse_feature % _PER_WORD
    split_words = words[word]
    mask = np.uint32(_BYTE_MASK << _BYTE_BITS * byte)
    last_left = np.uint32((split.last_left - starts[_PER_WORD * word]) << _BYTE_BITS * byte)
    is_right = np.empty(len(nodes), np.uint8)
    for i in range(len(nodes)):
        is_right[i] = np.uint32(split_words[i] & mask) > last_left

    child_nodes, child_is_right = children
    moved = np.empty(len(nodes), np.uint32)
    n_moved = index(0)
    for i in range(len(nodes)):
        moved[n_moved] = i
        n_moved += index(is_right[i] == child_is_right[nodes[i]])
    node_starts, values = np.empty(n_moved, np.uint32), np.empty(n_moved, np.int64)
    for j in range(len(values)):
        child = nodes[moved[j]] = child_nodes[nodes[moved[j]]]
        node_starts[j] = child * left_sums.shape[1]
        values[j] = packed[moved[j]]

    flat = left_sums.ravel()
    for word in range(len(words)):
        sums, own = flat[starts[_PER_WORD * word] :], words[word]
        for j in range(len(values)):
            bytes_, node_start, value = own[moved[j]], index(node_starts[j]), values[j]
            for byte in range(_PER_WORD):
                sums[node_start + (bytes_ >> _BYTE_BITS * index(byte) & _BYTE_MASK)] += value


@helper
def subtract_children(histograms: Histograms, children: Children) -> None:
    """Finish each lighter child's histogram, and turn its parent's into the heavier child's."""
    left_sums, totals, starts = histograms
    for parent, child in enumerate(children.nodes):
        if child != _NO_CHILD:
            heavier, lighter = left_sums[parent], left_sums[child]
            _accumulate(lighter, starts, totals[child])
            for bin_ in range(len(heavier)):
                heavier[bin_] -= lighter[bin_]


@helper
def _accumulate(histogram: Array, starts: Array, total: int) -> None:
    """Make it cumulative. With the total taken off each last bin, one running sum serves them all."""
    for i in range(1, len(starts)):
        histogram[index(starts[i] - 1)] -= total
    running = 0
    for bin_ in range(len(histogram)):
        running += histogram[bin_]
        histogram[bin_] = running
