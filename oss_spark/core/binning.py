"""Numbers to one-byte bins. Bin 0 is for missing values; bin b > 0 starts at edge b - 2."""

import numpy as np

from oss_spark.core.jit import Array, index, kernel

N_BINS = 256
MISSING = 0
MAX_EDGES = N_BINS - 2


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
    n_edges, last_bin, below = 0, 0, 0.0
    for i in range(len(values)):
        bin_ = i if len(values) <= MAX_EDGES else int((below + weights[i] / 2) / total * MAX_EDGES)
        if i > 0 and bin_ > last_bin:
            edges[n_edges] = _between(values[i - 1], values[i])
            n_edges += 1
        last_bin = bin_
        below += weights[i]
    return edges[:n_edges]


@kernel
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


@kernel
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


def search_table(edges: list[Array]) -> Array:
    """Each feature's edges as one row, padded with NaN, which no value reaches."""
    table = np.full((len(edges), N_BINS), np.nan)
    for row, feature_edges in zip(table, edges, strict=True):
        row[1 : 1 + len(feature_edges)] = feature_edges
    return table


@kernel
def bin_numbers(matrix: Array, table: Array, out: Array) -> None:
    """Write the bins of ``matrix`` (rows, features) to ``out`` (features, rows)."""
    for start in range(0, len(matrix), 256):
        tile = matrix[start : start + 256]
        for feature in range(matrix.shape[1]):
            edges, bins = table[feature], out[feature, start : start + 256]
            for row in range(len(tile)):
                value = tile[row, feature]
                below = index(0)
                for level in range(8):  # a binary search without branches
                    step = index(128 >> level)
                    below += step * index(edges[below + step] <= value)
                bins[row] = below + index(value == value)


@kernel
def transposed(bins: Array) -> Array:
    """A contiguous transpose, tile by tile: several times faster than NumPy's on bytes."""
    out = np.empty((bins.shape[1], bins.shape[0]), np.uint8)
    for top in range(0, bins.shape[0], 256):
        for left in range(0, bins.shape[1], 256):
            for i in range(index(top), index(min(top + 256, bins.shape[0]))):
                for j in range(index(left), index(min(left + 256, bins.shape[1]))):
                    out[index(j), index(i)] = bins[index(i), index(j)]
    return out
