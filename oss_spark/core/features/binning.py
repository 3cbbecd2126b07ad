"""Numbers to one-byte bins: where the edges go, and how a value finds its bin.

Bin 0 is for missing values; bin b > 0 starts at edge b - 2.
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array, frozen, helper, index, kernel
from oss_spark.core.table.columns import Entries

N_BINS = 256
MISSING = 0
MAX_EDGES = N_BINS - 2
_BINS_PER_LOG_ODDS = 16
_N_SLOTS = 1024
_TILE = 256  # rows that are searched side by side


def signed_bins(log_odds: Array) -> Array:
    """Bins of a fixed width on either side of 0, for features that every task learns anew."""
    steps = np.rint(log_odds * _BINS_PER_LOG_ODDS).clip(1 - N_BINS // 2, N_BINS // 2 - 1)
    return (steps + N_BINS // 2).astype(np.uint8)


def count_bins(bins: Array) -> Array:
    """(features, bins): the rows in each, from ``bins`` of shape (features, rows)."""
    return np.array([np.bincount(feature, minlength=N_BINS) for feature in bins])


def edges_of(majority: Array, minority: Array) -> Array:
    """Edges that give away no row's value. Both inputs are sorted, with NaN last."""
    edges = find_edges(majority, minority).copy()  # or a few edges would hold the memory of all
    is_long = abs(edges) >= tuning.MIN_LONG_NUMBER
    if not is_long.any():
        return edges
    values = np.union1d(majority, minority)
    values = values[np.isfinite(values)]
    if len(values) <= MAX_EDGES or (values[abs(values) >= tuning.MIN_LONG_NUMBER] % 1).any():
        return edges
    edges[is_long] = [float(f"{edge:.{tuning.LONG_NUMBER_DIGITS}g}") for edge in edges[is_long]]
    return np.unique(edges)


@kernel
def find_edges(majority: Array, minority: Array) -> Array:
    """Edges that give each class half of the bins. Both inputs are sorted, with NaN last."""
    values, weights = _pool(majority, minority)
    edges = np.empty(MAX_EDGES)
    # Capped at two bins' worth, a very common value gets a bin of its own and wastes no more.
    total = 0.0
    for i in range(len(values)):
        weights[i] = min(weights[i], 4.0 / MAX_EDGES)
        total += weights[i]
    n_edges = last_bin = 0
    below = 0.0
    for i in range(len(values)):
        bin_ = i if len(values) <= MAX_EDGES else int((below + weights[i] / 2) / total * MAX_EDGES)
        if i > 0 and bin_ > last_bin:
            edges[n_edges] = _between(values[i - 1], values[i])
            n_edges += 1
        last_bin = bin_
        below += weights[i]
    return edges[:n_edges]


@helper
def _pool(first: Array, second: Array) -> tuple[Array, Array]:
    """The distinct values of two sorted arrays, weighted so that each array adds up to 1."""
    values = np.empty(len(first) + len(second))
    weights = np.zeros(len(values))
    i = j = n_values = 0
    while True:
        a = first[i] if i < len(first) else np.nan
        b = second[j] if j < len(second) else np.nan
        if a != a and b != b:
            return values[:n_values], weights[:n_values]
        from_first = a <= b or b != b
        value = a if from_first else b
        if n_values == 0 or value != values[n_values - 1]:
            values[n_values] = value
            n_values += 1
        weights[n_values - 1] += 1.0 / (len(first) if from_first else len(second))
        i += from_first
        j += not from_first


@helper
def _between(low: float, high: float) -> float:
    """A finite, round number in (low, high]: round, so that a model gives away neither value."""
    largest = np.finfo(np.float64).max
    if low < -largest or high > largest:
        return -largest if low < -largest else largest
    middle = low / 2 + high / 2
    unit = 10.0 ** (np.floor(np.log10(high / 2 - low / 2)) - 1)
    for edge in (np.rint(middle / unit) * unit, middle):
        if low < edge <= high:
            return float(edge)
    return high


class SearchTable(NamedTuple):
    """Finds bins exactly, in few steps: arithmetic gives a value's *slot*, and few edges share one."""

    edges: Array  # (features, 2 * N_BINS): from index 1, padded with NaN, which no value reaches
    centres: Array  # by feature: the value of the middle slot
    scales: Array  # by feature: see `_slot`
    starts: Array  # (features, slots): how many edges lie in lower slots
    n_steps: Array  # by feature: of the binary search within a slot

    @classmethod
    def of(cls, edges: list[Array]) -> "SearchTable":
        n = len(edges)
        table = cls(
            edges=np.full((n, 2 * N_BINS), np.nan),
            centres=np.empty(n),
            scales=np.empty(n),
            starts=np.empty((n, _N_SLOTS), np.uint8),
            n_steps=np.empty(n, np.int64),
        )
        for row, own in zip(table.edges, edges, strict=True):
            row[1 : 1 + len(own)] = own
        _fill_slots(table)
        return table

    def bin(self, values: Array | Entries, features: slice, out: Array) -> None:
        """Write the bins of ``values`` (rows, features) to ``out`` (features, rows)."""
        first = features.start or 0
        if isinstance(values, Entries):
            zeros = np.empty((len(out), 1), np.uint8)
            _search(frozen(np.zeros((1, len(out))), np.float64), self, first, zeros)
            out[:] = zeros
            _search_entries(values, self, first, out)
        else:
            _search(values, self, first, out)


@helper
def _slot(value: float, centre: float, scale: float) -> int:
    """Never falls as ``value`` rises. Like a float's own bits, it is 32 slots to each doubling."""
    offset = (value - centre) * scale
    size = np.float32(abs(offset) + 1 if abs(offset) < 65_000 else 65_001.0)
    steps = np.int32(np.int32(size.view(np.int32) >> 18) - np.int32(127 << 5))
    return np.int32(_N_SLOTS // 2 + steps if offset > 0 else _N_SLOTS // 2 - steps)


@kernel
def _fill_slots(table: SearchTable) -> None:
    edges, centres, scales, starts, n_steps = table
    for feature in range(len(edges)):
        own = edges[feature, 1:]
        n_edges = 0
        while own[n_edges] == own[n_edges]:
            n_edges += 1
        centre = own[n_edges // 2] if n_edges else 0.0
        spread = own[3 * n_edges // 4] - own[n_edges // 4]
        scale = 16 / spread if 1e-300 < spread < 1e300 else 1.0
        centres[feature], scales[feature] = centre, scale
        below = most = 0
        for slot in range(_N_SLOTS):
            starts[feature, slot] = below
            while below < n_edges and _slot(own[below], centre, scale) == slot:
                below += 1
            most = max(most, below - starts[feature, slot])
        n_steps[feature] = 0
        while most >> n_steps[feature]:
            n_steps[feature] += 1


@kernel
def _search(matrix: Array, table: SearchTable, first: int, out: Array) -> None:
    """The columns of ``matrix`` are the table's features from ``first`` on."""
    edges, centres, scales, starts, n_steps = table
    column, places = np.empty(_TILE), np.empty(_TILE, np.uint32)
    for start in range(0, len(matrix), len(column)):
        tile = matrix[start : start + len(column)]
        values = column[: len(tile)]
        for own_feature in range(matrix.shape[1]):
            feature = first + own_feature
            own, lows = edges[feature], starts[feature]
            bins = out[own_feature, start : start + len(tile)]
            centre, scale = centres[feature], scales[feature]
            for row in range(len(tile)):
                values[row] = tile[row, own_feature]
            for row in range(len(tile)):
                places[row] = _slot(values[row], centre, scale)
            for row in range(len(tile)):
                places[row] = lows[places[row]]
            for bit in range(n_steps[feature] - 1, -1, -1):
                step = np.uint32(1 << bit)
                ahead = own[step:]
                for row in range(len(tile)):
                    places[row] += step * np.uint32(ahead[places[row]] <= values[row])
            for row in range(len(tile)):
                bins[row] = places[row] + 1 if values[row] == values[row] else MISSING


@kernel
def _search_entries(entries: Entries, table: SearchTable, first: int, out: Array) -> None:
    row_starts, positions, values = entries
    edges, centres, scales, starts, n_steps = table
    for row in range(out.shape[1]):
        for entry in range(index(row_starts[row]), index(row_starts[row + 1])):
            position, value = index(positions[entry]), values[entry]
            feature = index(first) + position
            place = index(starts[feature, index(_slot(value, centres[feature], scales[feature]))])
            for bit in range(n_steps[feature] - 1, -1, -1):
                step = index(1 << bit)
                place += step * index(edges[feature, place + step] <= value)
            out[position, row] = place + index(1) if value == value else index(MISSING)


@kernel
def transposed(bins: Array) -> Array:
    """A contiguous transpose, tile by tile: several times faster than NumPy's on bytes."""
    height, width = bins.shape
    out = np.empty((width, height), np.uint8)
    old, new = bins.ravel(), out.ravel()
    is_tall = height > width
    long, short = (height, width) if is_tall else (width, height)
    for start in range(0, long, 128):
        size = min(128, long - start)
        for across in range(short):
            run, strided = index(across * long + start), index(start * short + across)
            if is_tall:
                for i in range(size):
                    new[run + index(i)] = old[strided + index(i * short)]
            else:
                for i in range(size):
                    new[strided + index(i * short)] = old[run + index(i)]
    return out
