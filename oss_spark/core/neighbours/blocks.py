"""Median cuts that split space into blocks, so that a neighbour search takes linear time."""

from dataclasses import dataclass

import numpy as np

from oss_spark.core.jit import Array, helper, index, kernel
from oss_spark.core.neighbours.distance import Metric

_SLACK = 1.41  # halved parts then lie between the wanted size over √2 and times √2
_ROWS_PER_CUT = 63


@dataclass(frozen=True, eq=False)
class Cuts:
    """A binary tree. A point goes to ``children[node]`` + 1 if its value exceeds the threshold."""

    features: Array
    thresholds: Array
    children: Array  # 0 at a leaf

    @classmethod
    def learn(cls, sample: Array, metric: Metric, rows_per_block: float) -> "Cuts":
        """Halve ``sample`` along its widest feature until a part has about ``rows_per_block``."""
        return cls(
            *_grow(sample, metric.is_category, metric.scales, max(rows_per_block * _SLACK, 1))
        )

    def locate(self, values: Array) -> Array:
        """Each point's block, as a small number."""
        return _locate(values, self.features, self.thresholds, self.children)


@kernel
def _grow(
    sample: Array, is_category: Array, scales: Array, most_rows: float
) -> tuple[Array, Array, Array]:
    size = 2 * len(sample) + 1
    features, children = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
    thresholds = np.zeros(size)
    starts, stops = (
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
    )  # of a node's rows in `order`
    order, spare = np.arange(len(sample)), np.empty(len(sample), np.int64)
    stops[0] = len(sample)
    node, n_nodes = 0, 1
    while node < n_nodes:
        rows = order[starts[node] : stops[node]]
        if len(rows) > most_rows:
            # Rows keep their random order, so the first few stand for all.
            feature, threshold = _widest_cut(sample, rows[:_ROWS_PER_CUT], is_category, scales)
            n_low = n_high = 0
            for row in rows:
                is_high = sample[row, feature] > threshold
                rows[n_low] = spare[n_high] = row
                n_low, n_high = n_low + (not is_high), n_high + is_high
            for i in range(n_high):
                rows[n_low + i] = spare[i]
            if n_low and n_high:
                features[node], thresholds[node], children[node] = feature, threshold, n_nodes
                starts[n_nodes], stops[n_nodes + 1] = starts[node], stops[node]
                stops[n_nodes] = starts[n_nodes + 1] = starts[node] + n_low
                n_nodes += 2
        node += 1
    return features[:n_nodes], thresholds[:n_nodes], children[:n_nodes]


@helper
def _widest_cut(sample: Array, rows: Array, is_category: Array, scales: Array) -> tuple[int, float]:
    spreads = np.zeros(sample.shape[1])
    for i in range(1, len(rows)):
        a, b = sample[rows[i - 1]], sample[rows[i]]
        for feature in range(len(spreads)):
            gap = abs(a[feature] - b[feature]) * scales[feature]
            spreads[feature] += 1.0 * (a[feature] != b[feature]) if is_category[feature] else gap
    widest = 0
    for feature in range(len(spreads)):
        if spreads[feature] > spreads[widest]:
            widest = feature
    values = np.empty(len(rows))
    for i, row in enumerate(rows):
        values[i] = sample[row, widest]
    # The value that parts the rows most evenly, which among ties is not always the median.
    best, best_balance = values[0], -1
    for value in values:
        n_high = 0
        for i in range(len(values)):
            n_high += values[i] > value
        if min(n_high, len(values) - n_high) > best_balance:
            best, best_balance = value, min(n_high, len(values) - n_high)
    return widest, best


@kernel
def _locate(values: Array, features: Array, thresholds: Array, children: Array) -> Array:
    blocks = np.zeros(len(values), np.uint32)
    for start in range(0, len(values), 64):  # rows descend side by side, one depth at a time
        tile, nodes = values[start : start + 64], blocks[start : start + 64]
        moved = True
        while moved:
            moved = False
            for row in range(len(nodes)):
                node = nodes[row]
                child = children[node]
                is_high = index(tile[row, features[node]] > thresholds[node])
                nodes[row] = child + is_high if child else index(node)
                moved |= child != 0
    return blocks


@kernel
def order_by_block(blocks: Array) -> Array:
    """A stable counting sort."""
    n_blocks = 0
    for block in blocks:
        n_blocks = max(n_blocks, block + 1)
    starts = np.zeros(n_blocks + 1, np.int64)
    for block in blocks:
        starts[block + 1] += 1
    for block in range(n_blocks):
        starts[block + 1] += starts[block]
    order = np.empty(len(blocks), np.int64)
    for row, block in enumerate(blocks):
        order[starts[block]] = row
        starts[block] += 1
    return order
