"""Grow one symmetric tree from histograms: every node of a level asks the same question.

A node's histogram is one run of cells, view after view. Each cell sums its own group and those
before it in the view, except that a view's last cell is 0. Only the lighter child of a split is
summed from its rows; the heavier takes its parent's place, less the lighter.
"""

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array, helper, index, kernel
from oss_spark.core.trees.cells import CAPACITY, mass, pack, unpack
from oss_spark.core.trees.views import Layout, make_views

_SHIFT, _MASK = np.uint32(8), np.uint32(0xFF)  # a word holds a row's cells in four views


@kernel
def grow_tree(
    layout: Layout, bins: Array, counts: Array, rows: Array, gradients: Array, curvatures: Array,
    smoothing: float, candidates: Array, phases: Array, luck: Array, features: Array, sides: Array,
    gains: Array,
) -> None:  # fmt: skip
    """Overwrite ``features``, ``sides`` (1 for right) and ``gains``, by level, with the best tree.

    ``bins`` is (features, rows), with ``counts`` copies of each row. The tree sees ``rows`` of
    it and the ``candidates`` features, each with one of the ``phases``, in [0, 1). Each cut's gain
    is multiplied by one entry of ``luck``, which has MOST_CELLS for each candidate and 8 more.
    """
    packed, whole, scale = _pack(gradients, curvatures)
    penalty = max(smoothing * scale, 1.0)
    sources, groups, handicaps = make_views(
        layout, bins, counts, rows, packed, candidates, phases, penalty
    )
    starts, depth = _lay_end_to_end(groups), len(features)
    # Padded to whole vectors.
    cells = np.empty((1 << (depth - 1), (starts[-1] + 31) & -32), np.int64)
    wholes, nodes = np.empty(len(cells), np.int64), np.zeros(len(rows), np.uint8)
    n_nodes = np.int64(1)  # a literal would have its own compilation
    words = _sum_root(bins, rows, packed, sources, groups, starts, cells[0])
    wholes[0] = whole
    _accumulate(cells[0], starts, whole)
    for level in range(depth):
        view, cut, gain = _best_cut(
            cells, wholes[:n_nodes], starts, penalty, handicaps, luck[level:]
        )
        features[level], gains[level] = sources[view], gain
        side, own = sides[level], groups[view]
        for bin_ in range(len(side)):
            side[bin_] = own[bin_] > np.uint8(cut - starts[view])
        if level + 1 < depth:
            n_nodes = _split(words, packed, starts, view, cut, nodes, cells, wholes, n_nodes)


@helper
def _pack(gradients: Array, curvatures: Array) -> tuple[Array, int, float]:
    """Each row's cell, their sum, and the scale of the curvatures."""
    packed, lanes = np.empty(len(gradients), np.int64), np.empty((2, 64), np.float32)
    for lane in range(64):
        lanes[0, lane] = lanes[1, lane] = 1e-25
    for start in range(0, len(packed), 64):  # a fixed order of additions that still vectorises
        g, h = gradients[start : start + 64], curvatures[start:]
        for i in range(len(g)):
            lanes[0, i] += abs(g[i])
            lanes[1, i] += h[i]
    g_total = h_total = 0.0
    for lane in range(64):
        g_total, h_total = g_total + lanes[0, lane], h_total + lanes[1, lane]
    per_gradient, per_curvature = np.float32(CAPACITY / g_total), np.float32(CAPACITY / h_total)
    whole = 0
    for i in range(len(packed)):
        packed[i] = pack(gradients[i] * per_gradient, curvatures[i] * per_curvature) + 1
        whole += packed[i]
    return packed, whole, float(per_curvature)


@helper
def _lay_end_to_end(groups: Array) -> Array:
    """Each view's first cell, then the end. Views of one cell fill up the last word."""
    starts = np.zeros(((len(groups) + 3) & -4) + 1, np.int64)
    for view in range(len(starts) - 1):
        last = np.uint8(0)
        if view < len(groups):
            own = groups[view]
            for bin_ in range(len(own)):
                last = max(last, own[bin_])
        starts[view + 1] = starts[view] + last + 1
    return starts


@helper
def _sum_root(
    bins: Array, rows: Array, packed: Array, sources: Array, groups: Array, starts: Array,
    root: Array,
) -> Array:  # fmt: skip
    """Fill ``root``, and return words: (views / 4, rows), of cells counted from each four's first."""
    words = np.empty((len(starts) // 4, len(rows)), np.uint32)
    cell_of = np.empty((4, N_BINS), np.uint8)
    last = len(sources) - 1
    for cell in range(len(root)):
        root[cell] = 0
    for first in range(0, len(sources), 4):
        for place in range(4):
            own, shifted = groups[min(first + place, last)], cell_of[place]
            offset, is_real = np.uint8(starts[first + place] - starts[first]), first + place <= last
            for bin_ in range(len(own)):
                shifted[bin_] = offset + own[bin_] if is_real else offset
        a, b = bins[sources[first]], bins[sources[min(first + 1, last)]]
        c, d = bins[sources[min(first + 2, last)]], bins[sources[min(first + 3, last)]]
        sums, out, table = root[starts[first] :], words[first // 4], cell_of.ravel()
        for i in range(len(rows)):
            row, value = rows[i], packed[i]
            in_a, in_b = table[a[row]], table[index(N_BINS) + b[row]]
            in_c, in_d = table[index(2 * N_BINS) + c[row]], table[index(3 * N_BINS) + d[row]]
            out[i] = ((index(in_d) << _SHIFT | in_c) << _SHIFT | in_b) << _SHIFT | in_a
            sums[in_a] += value
            sums[in_b] += value
            sums[in_c] += value
            sums[in_d] += value
    return words


@helper
def _accumulate(node: Array, starts: Array, whole: int) -> None:
    for view in range(1, len(starts)):
        node[index(starts[view] - 1)] -= whole
    running = 0
    for cell in range(len(node)):
        running += node[cell]
        node[cell] = running


@helper
def _best_cut(
    cells: Array, wholes: Array, starts: Array, penalty: float, handicaps: Array, luck: Array
) -> tuple[int, int, float]:
    """The view and last left cell that gain most over all nodes. The first wins a tie."""
    gains, ridge = np.zeros(cells.shape[1], np.float32), np.float32(penalty)
    for node in range(len(wholes)):
        whole = wholes[node]
        for cell in range(len(gains)):
            g_left, h_left = unpack(cells[node, cell])
            g_right, h_right = unpack(whole - cells[node, cell])
            h_left, h_right = h_left + ridge, h_right + ridge
            gains[cell] += (g_left * g_left * h_right + g_right * g_right * h_left) / (
                h_left * h_right
            )
    best, most = (0, 0), np.float32(-np.inf)
    for view in range(len(handicaps)):
        least = gains[starts[1] - 1] + handicaps[view]
        for cell in range(index(starts[view]), index(starts[view + 1])):
            gain = (gains[cell] - least) * luck[cell]
            if gain > most:
                best, most = (view, np.int64(cell)), gain
    return best[0], best[1], most


@helper
def _split(
    words: Array, packed: Array, starts: Array, view: int, cut: int,
    nodes: Array, cells: Array, wholes: Array, n_parents: int,
) -> int:  # fmt: skip
    """Give each lighter child that has rows a new node. Returns the number of nodes."""
    children, leaving = np.empty(n_parents, np.uint8), np.empty(n_parents, np.uint8)
    n_nodes, width = n_parents, cells.shape[1]
    for parent in range(n_parents):
        left = cells[parent, cut] if cut + 1 < starts[view + 1] else wholes[parent]
        right = wholes[parent] - left
        leaving[parent] = mass(right) < mass(left)
        lighter = right if leaving[parent] else left
        children[parent] = n_nodes if lighter else 0
        if lighter:
            wholes[parent], wholes[n_nodes] = wholes[parent] - lighter, lighter
            n_nodes += 1
    flat = cells.ravel()
    fresh = flat[n_parents * width : n_nodes * width]
    for cell in range(len(fresh)):
        fresh[cell] = 0

    asked, shift = words[view // 4], _SHIFT * (view & 3)
    mask = np.uint32(_MASK << shift)
    last_left = np.uint32((cut - starts[view & -4]) << shift)
    is_right, moved = np.empty(len(nodes), np.uint8), np.empty(len(nodes), np.uint32)
    n_moved = index(0)
    for i in range(len(nodes)):
        is_right[i] = np.uint32(asked[i] & mask) > last_left
    for i in range(len(nodes)):
        moved[n_moved] = i
        n_moved += index(is_right[i] == leaving[nodes[i]])
    offsets, values = np.empty(n_moved, np.uint32), np.empty(n_moved, np.int64)
    for j in range(len(values)):
        child = nodes[moved[j]] = children[nodes[moved[j]]]
        offsets[j], values[j] = child * width, packed[moved[j]]
    for four in range(len(words)):
        sums, own = flat[starts[4 * four] :], words[four]
        for j in range(len(values)):
            word, offset, value = own[moved[j]], index(offsets[j]), values[j]
            for place in range(4):
                sums[offset + (word >> _SHIFT * index(place) & _MASK)] += value

    for parent in range(n_parents):
        if children[parent]:
            heavier, lighter_cells = cells[parent], cells[children[parent]]
            _accumulate(lighter_cells, starts, wholes[children[parent]])
            for cell in range(width):
                heavier[cell] -= lighter_cells[cell]
    return n_nodes
