"""Where a number's bins begin."""

import numpy as np

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array, helper, kernel

MAX_EDGES = N_BINS - 2
# Many different whole numbers of this size may be card, account or phone numbers. An edge between
# two that are close would spell one out, so such edges keep only their leading digits.
MIN_LONG_NUMBER = 1e9
LONG_NUMBER_DIGITS = 8


def edges_of(majority: Array, minority: Array) -> Array:
    """Edges that give away no row's value. Both inputs are sorted, with NaN last."""
    edges = find_edges(majority, minority)
    is_long = abs(edges) >= MIN_LONG_NUMBER
    if not is_long.any():
        return edges
    values = np.union1d(majority, minority)
    values = values[np.isfinite(values)]
    if len(values) <= MAX_EDGES or (values[abs(values) >= MIN_LONG_NUMBER] % 1).any():
        return edges
    edges[is_long] = [float(f"{edge:.{LONG_NUMBER_DIGITS}g}") for edge in edges[is_long]]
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
    n_edges, last_bin, below = 0, 0, 0.0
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
