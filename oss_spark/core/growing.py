"""Grow one symmetric tree from histograms: every node of a level asks the same question.

A row's gradient and curvature are rounded to integers and packed in one int64, so a histogram
costs one addition a cell and a sibling's follows from its parent's by exact subtraction.
"""

import numpy as np

from oss_spark.core.binning import MISSING, N_BINS
from oss_spark.core.jit import Array, index, kernel

# Each tree looks at a feature through 32 groups of bins, cut afresh by the current weights.
# That keeps the histograms in cache, while the ensemble still uses every bin.
N_GROUPS = 32
_TOTAL = 2.0**30  # what a sample adds up to once rounded, so that each half fits an int32


@kernel
def grow_tree(
    bins: Array,
    counts: Array,
    rows: Array,
    gradients: Array,
    curvatures: Array,
    candidates: Array,
    is_category: Array,
    phases: Array,
    luck: Array,
    smoothing: float,
    features: Array,
    sides: Array,
) -> None:
    """Overwrite ``features[level]`` and ``sides[level, bin]`` (1 for right) with the best tree.

    ``bins`` is (rows, features), with ``counts`` copies of each row.
    The tree sees ``rows`` of it and the ``candidates`` features.
    ``phases``, in [0, 1) by candidate, shift the cuts between groups. Each cut's gain is
    multiplied by one entry of ``luck``, which has 64 for each candidate and 8 more.
    """
    packed, scale = _pack(gradients, curvatures)
    penalty = max(smoothing * scale, 1.0)
    sample, fine = _gather(bins, rows, packed, candidates)

    # A view is a candidate with an order on its bins. A number with missing values has two.
    sources = np.empty(2 * len(candidates), np.uint32)
    groups = np.empty((2 * len(candidates), N_BINS), np.uint8)
    n_views, orders = 0, np.empty((2, N_BINS), np.uint8)
    for place in range(N_BINS):  # missing values first, or last
        orders[0, place], orders[1, place] = place, place + 1
    for source, feature in enumerate(candidates):
        histogram = fine[source]
        for missing_last in range(1 + (not is_category[feature] and histogram[MISSING] != 0)):
            if is_category[feature]:
                _group(histogram, _by_rate(histogram, penalty), phases[source], groups[n_views])
            else:
                _group(histogram, orders[missing_last], phases[source], groups[n_views])
                if histogram[MISSING] == 0:
                    groups[n_views, MISSING] = groups[n_views, _median_bin(histogram)]
            sources[n_views] = source
            n_views += 1
    sources, groups = sources[:n_views], groups[:n_views]

    # Ordered by their own votes, levels gain even from noise, and would crowd out the numbers.
    handicaps, noise = np.zeros(n_views, np.float32), 0.0
    for view, source in enumerate(sources):
        if is_category[candidates[source]]:
            noise = noise or _noise(packed, counts, rows)
            handicaps[view] = noise * _freedom(fine[source], penalty)

    depth = len(features)
    # cells[leaf, view, group] sums that group and all before it.
    cells = np.empty((1 << (depth - 1), n_views, N_GROUPS), np.int64)
    cells[0] = 0
    for bin_ in range(N_BINS):  # views side by side, so that no sum waits on itself
        for view in range(n_views):
            cells[0, view, groups[view, bin_]] += fine[sources[view], bin_]
    _accumulate(cells[0])
    leaves, grouped = np.zeros(len(rows), np.uint8), _by_view(sample, sources, groups)
    for level in range(depth):
        view, cut = _best_cut(cells[: 1 << level], penalty, handicaps, luck[level:])
        features[level] = candidates[sources[view]]
        for bin_ in range(N_BINS):
            sides[level, bin_] = groups[view, bin_] > cut
        if level + 1 < depth:
            _split_cells(grouped, packed, view, cut, leaves, cells[: 2 << level])


@kernel
def _pack(gradients: Array, curvatures: Array) -> tuple[Array, float]:
    total = 1e-200
    for i in range(len(gradients)):
        total += abs(gradients[i]) + curvatures[i]
    scale = _TOTAL / total
    packed = np.empty(len(gradients), np.int64)
    for i in range(len(packed)):
        packed[i] = (np.int64(gradients[i] * scale) << 32) + np.int64(curvatures[i] * scale) + 1
    return packed, scale


@kernel
def _unpack(cell: int) -> tuple[np.float32, np.float32]:
    return np.float32(np.int32(cell >> 32)), np.float32(np.int32(cell))


@kernel
def _gather(bins: Array, rows: Array, packed: Array, candidates: Array) -> tuple[Array, Array]:
    """The sample's bins side by side, and their histogram by single bins."""
    sample = np.empty((len(rows), len(candidates)), np.uint8)
    fine = np.zeros((len(candidates), N_BINS), np.int64)
    cells = fine.ravel()
    for i in range(len(rows)):
        row, value = index(rows[i]), packed[i]
        for source in range(len(candidates)):
            bin_ = bins[row, index(candidates[source])]
            sample[i, source] = bin_
            cells[index(source * N_BINS) + bin_] += value
    return sample, fine


@kernel
def _mass(cell: int) -> np.float32:
    gradient, curvature = _unpack(cell)
    return abs(gradient) + curvature


@kernel
def _noise(packed: Array, counts: Array, rows: Array) -> float:
    """What one free vote would gain by chance."""
    squares = total = 0.0
    for i, row in enumerate(rows):
        gradient, curvature = _unpack(packed[i])
        squares, total = squares + gradient * gradient / max(counts[row], 1.0), total + curvature
    return squares / total


@kernel
def _freedom(histogram: Array, penalty: float) -> float:
    """The levels beyond two, each counted by how far the smoothing lets it move."""
    total = 0.0
    for cell in histogram:
        curvature = _unpack(cell)[1]
        total += curvature / (curvature + penalty)
    return max(total - 2, 0.0)


@kernel
def _by_rate(histogram: Array, penalty: float) -> Array:
    """A category's bins by the vote that each would get alone: the best subset is a prefix."""
    order = np.empty(N_BINS, np.uint8)
    rates = np.empty(N_BINS)
    n_seen = 0
    for bin_ in range(N_BINS):
        if histogram[bin_] != 0:
            gradient, curvature = _unpack(histogram[bin_])
            rate, place = gradient / (curvature + penalty), n_seen
            while place > 0 and rates[place - 1] > rate:
                order[place], rates[place] = order[place - 1], rates[place - 1]
                place -= 1
            order[place], rates[place] = bin_, rate
            n_seen += 1
    # Levels that the sample lacks go between those that lean each way.
    place = n_seen
    while place > 0 and rates[place - 1] > 0:
        place -= 1
        order[place + N_BINS - n_seen] = order[place]
    for bin_ in range(N_BINS):
        if histogram[bin_] == 0:
            order[place] = bin_
            place += 1
    return order


@kernel
def _group(histogram: Array, order: Array, phase: float, groups: Array) -> None:
    """Overwrite ``groups[bin]`` with runs of ``order``: by weight, but finer in the tails."""
    masses, n_occupied = np.empty(N_BINS, np.float32), 0
    for bin_ in range(N_BINS):
        masses[bin_] = np.sqrt(_mass(histogram[bin_]))  # a heavy bin needs only one group
        n_occupied += histogram[bin_] != 0
    if n_occupied <= N_GROUPS:
        _group_singly(masses, order, phase, groups)
        return
    middles, below = np.empty(N_BINS, np.float32), np.float32(0)
    for place in range(N_BINS):
        mass = masses[order[place]]
        middles[place], below = below + below + mass, below + mass
    steps, two = np.empty(N_BINS, np.uint8), np.float32(2)
    for place in range(N_BINS):
        middle = middles[place] / below  # from 0 to 2
        root = np.sqrt(abs(min(middle, two - middle)))
        along = root if middle < np.float32(1) else two - root
        steps[place] = np.int32(along * np.float32(N_GROUPS / 2 - 2) + np.float32(phase)) + 1
    for place in range(N_BINS):
        groups[order[place]] = steps[place]
    if order[0] == MISSING or order[-1] == MISSING:  # it never shares a group with a number
        groups[MISSING] = 0 if order[0] == MISSING else N_GROUPS - 1


@kernel
def _group_singly(masses: Array, order: Array, phase: float, groups: Array) -> None:
    """A group for each occupied bin. ``phase`` shares out the empty bins between two of them."""
    group, last_place = 0, -1
    for place in range(N_BINS):
        if masses[order[place]] > 0:
            if last_place >= 0:
                group += 1
                for empty in range(last_place + 1 + int((place - last_place) * phase), place):
                    groups[order[empty]] = group
            last_place = place
        groups[order[place]] = group


@kernel
def _median_bin(histogram: Array) -> int:
    remaining = 0  # of the curvature, which is a cell's lower half
    for bin_ in range(N_BINS):
        remaining += np.int32(histogram[bin_])
    for bin_ in range(N_BINS):
        remaining -= 2 * np.int32(histogram[bin_])
        if remaining < 0:
            return bin_
    return MISSING


@kernel
def _accumulate(leaf: Array) -> None:
    for view in range(len(leaf)):
        total = 0
        for group in range(N_GROUPS):
            total += leaf[view, group]
            leaf[view, group] = total


@kernel
def _best_cut(cells: Array, penalty: float, handicaps: Array, luck: Array) -> tuple[int, int]:
    """The view and last left group that gain most over all leaves. The first wins a tie."""
    gains = np.zeros(cells[0].size, np.float32)
    ridge = np.float32(penalty)
    for leaf in range(len(cells)):
        left = cells[leaf].ravel()
        whole = left[N_GROUPS - 1]
        if whole == 0:
            continue
        for i in range(len(gains)):
            g_left, h_left = _unpack(left[i])
            g_right, h_right = _unpack(whole - left[i])
            h_left, h_right = h_left + ridge, h_right + ridge
            gains[i] += (g_left * g_left * h_right + g_right * g_right * h_left) / (
                h_left * h_right
            )
    best, most, unsplit = 0, np.float32(-np.inf), gains[N_GROUPS - 1]
    for i in range(len(gains)):
        gain = (gains[i] - unsplit - handicaps[i // N_GROUPS]) * luck[i]
        if gain > most:
            best, most = i, gain
    return best // N_GROUPS, best % N_GROUPS


@kernel
def _by_view(sample: Array, sources: Array, groups: Array) -> Array:
    """Each row's group in each view."""
    grouped = np.empty((len(sample), len(sources)), np.uint8)
    for view, source in enumerate(sources):
        group_of = groups[view]
        for i in range(len(sample)):
            grouped[i, view] = group_of[sample[i, source]]
    return grouped


@kernel
def _split_cells(
    grouped: Array, packed: Array, view: int, cut: int, leaves: Array, cells: Array
) -> None:
    """Turn the parents in the first half of ``cells`` into their children in both halves."""
    n_parents, n_views = len(cells) // 2, grouped.shape[1]
    is_built = np.empty(len(cells), np.uint8)  # the lighter child, built in the right one's place
    for parent in range(n_parents):
        on_left = cells[parent, view, cut]
        is_built[parent] = _mass(on_left) < _mass(cells[parent, view, -1] - on_left)
        is_built[parent + n_parents] = not is_built[parent]
    chosen, n_chosen = np.empty(len(leaves), np.uint32), index(0)
    for i in range(len(leaves)):
        leaf = leaves[i] = np.uint8(leaves[i] + n_parents * (grouped[i, index(view)] > cut))
        chosen[n_chosen] = i
        n_chosen += is_built[leaf]

    cells[n_parents:] = 0
    flat, groups = cells.ravel(), grouped.ravel()
    for i in chosen[:n_chosen]:
        start, value, own = (
            index((leaves[i] | n_parents) * n_views * N_GROUPS),
            packed[i],
            index(i * n_views),
        )
        for other in range(n_views):
            flat[start + index(other * N_GROUPS) + groups[own + index(other)]] += value

    for parent in range(n_parents):
        _accumulate(cells[parent + n_parents])
        left, right = cells[parent].ravel(), cells[parent + n_parents].ravel()
        if is_built[parent]:
            for i in range(len(left)):
                left[i], right[i] = right[i], left[i] - right[i]
        else:
            for i in range(len(left)):
                left[i] -= right[i]
