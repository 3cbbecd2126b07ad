"""Numbers to one-byte bins. Bin 0 is for missing values; bin b > 0 starts at edge b - 2."""

from typing import NamedTuple

import numpy as np

from oss_spark.core.jit import Array, frozen, helper, index, kernel
from oss_spark.core.table.columns import Entries

N_BINS = 256
MISSING = 0
_N_CELLS = 1024


class SearchTable(NamedTuple):
    """Finds bins exactly, in few steps: arithmetic gives a value's cell, and few edges share one."""

    edges: Array  # (features, 2 * N_BINS): from place 1, padded with NaN, which no value reaches
    axes: Array  # (features, 2): the centre and the scale of the cells
    starts: Array  # (features, cells): how many edges lie in lower cells
    n_steps: Array  # by feature: of the binary search within a cell

    @classmethod
    def of(cls, edges: list[Array]) -> "SearchTable":
        n = len(edges)
        table = cls(
            np.full((n, 2 * N_BINS), np.nan),
            np.ones((n, 2)),
            np.empty((n, _N_CELLS), np.uint8),
            np.empty(n, np.int64),
        )
        for row, own in zip(table.edges, edges, strict=True):
            row[1 : 1 + len(own)] = own
        _lay_out(*table)
        return table

    def bin(self, values: Array | Entries, features: slice, out: Array) -> None:
        """Write the bins of ``values`` (rows, features) to ``out`` (features, rows)."""
        own = (
            self.edges[features],
            self.axes[features],
            self.starts[features],
            self.n_steps[features],
        )
        if isinstance(values, Entries):
            zeros = np.empty((len(out), 1), np.uint8)
            _search(frozen(np.zeros((1, len(out))), np.float64), *own, zeros)
            out[:] = zeros
            _search_entries(*values, *own, out)
        else:
            _search(values, *own, out)


@helper
def _cell(value: float, centre: float, scale: float) -> int:
    """Never falls as ``value`` rises. Like a float's own bits, it is 32 cells to each doubling."""
    offset = (value - centre) * scale
    size = np.float32(abs(offset) + 1 if abs(offset) < 65_000 else 65_001.0)
    steps = np.int32(np.int32(size.view(np.int32) >> 18) - np.int32(127 << 5))
    return np.int32(_N_CELLS // 2 + steps if offset > 0 else _N_CELLS // 2 - steps)


@kernel
def _lay_out(edges: Array, axes: Array, starts: Array, n_steps: Array) -> None:
    for feature in range(len(edges)):
        own, n_edges = edges[feature, 1:], 0
        while own[n_edges] == own[n_edges]:
            n_edges += 1
        centre = own[n_edges // 2] if n_edges else 0.0
        spread = own[3 * n_edges // 4] - own[n_edges // 4]
        scale = 16 / spread if 1e-300 < spread < 1e300 else 1.0
        axes[feature, 0], axes[feature, 1] = centre, scale
        below = most = 0
        for cell in range(_N_CELLS):
            starts[feature, cell] = below
            while below < n_edges and _cell(own[below], centre, scale) == cell:
                below += 1
            most = max(most, below - starts[feature, cell])
        n_steps[feature] = 0
        while most >> n_steps[feature]:
            n_steps[feature] += 1


@kernel
def _search(
    matrix: Array, edges: Array, axes: Array, starts: Array, n_steps: Array, out: Array
) -> None:
    column, places = np.empty(256), np.empty(256, np.uint32)
    for start in range(0, len(matrix), len(column)):
        tile = matrix[start : start + len(column)]
        values = column[: len(tile)]
        for feature in range(matrix.shape[1]):
            own, lows, bins = (
                edges[feature],
                starts[feature],
                out[feature, start : start + len(tile)],
            )
            centre, scale = axes[feature, 0], axes[feature, 1]
            for row in range(len(tile)):
                values[row] = tile[row, feature]
            for row in range(len(tile)):
                places[row] = _cell(values[row], centre, scale)
            for row in range(len(tile)):
                places[row] = lows[places[row]]
            for level in range(n_steps[feature] - 1, -1, -1):
                step = np.uint32(1 << level)
                ahead = own[step:]
                for row in range(len(tile)):
                    places[row] += step * np.uint32(ahead[places[row]] <= values[row])
            for row in range(len(tile)):
                bins[row] = places[row] + 1 if values[row] == values[row] else MISSING


@kernel
def _search_entries(
    row_starts: Array, positions: Array, values: Array,
    edges: Array, axes: Array, starts: Array, n_steps: Array, out: Array,
) -> None:  # fmt: skip
    for row in range(out.shape[1]):
        for entry in range(index(row_starts[row]), index(row_starts[row + 1])):
            feature, value = index(positions[entry]), values[entry]
            place = index(starts[feature, index(_cell(value, axes[feature, 0], axes[feature, 1]))])
            for level in range(n_steps[feature] - 1, -1, -1):
                step = index(1 << level)
                place += step * index(edges[feature, place + step] <= value)
            out[feature, row] = place + index(1) if value == value else index(MISSING)


@kernel
def transposed(bins: Array) -> Array:
    """A contiguous transpose, tile by tile: several times faster than NumPy's on bytes."""
    height, width = bins.shape
    out, old = np.empty((width, height), np.uint8), bins.ravel()
    new, is_tall = out.ravel(), height > width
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
