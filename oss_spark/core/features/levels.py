"""Which levels of a text column a model names. All others, seen or not, share one bin."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import coded

LEVELS_PER_FEATURE = N_BINS - 2  # a column with more levels takes several features
MAX_LEVELS = 16 * LEVELS_PER_FEATURE
# Rarer levels teach a tree little, and are often card numbers or addresses: no model names them.
MIN_SAMPLE_ROWS, MIN_TABLE_ROWS = 10, 50
_MOST_COUNTED = 200_000


Counted = tuple[pa.Array, Array]  # levels, which may repeat or be null, and the rows of each


@dataclass
class LevelCounts:
    """A column's rows by level, over the whole table. Empty for good once levels are too many."""

    parts: list[Counted] | None

    def add(self, values: pa.Array) -> None:
        if self.parts is not None:
            self.merge(LevelCounts([_summed(values, None)]))

    def merge(self, other: "LevelCounts") -> None:
        self.parts = None if self.parts is None or other.parts is None else self.parts + other.parts
        if self.parts and sum(len(rows) for _, rows in self.parts[1:]) > _MOST_COUNTED:
            self.totals()

    def totals(self) -> Counted | None:
        if not self.parts:
            return None
        levels, rows = zip(*self.parts, strict=True)
        totals = _summed(pa.concat_arrays(levels), np.concatenate(rows))
        self.parts = [totals] if len(totals[1]) <= _MOST_COUNTED else None
        return totals if self.parts else None


def name_levels(sampled: pa.Array, copies: Array, counted: LevelCounts) -> list[str]:
    """Those that are common in the profile's sample, which favours the minority, or in the table."""
    named = _commonest(*_summed(sampled, copies), MIN_SAMPLE_ROWS)
    if (totals := counted.totals()) is not None:
        named += _commonest(*totals, MIN_TABLE_ROWS)
    return list(dict.fromkeys(named))[:MAX_LEVELS]


def _summed(values: pa.Array, rows: Array | None) -> Counted:
    levels, codes = coded(values)
    totals = np.bincount(codes, rows, len(levels))[:-1]
    return (
        (levels[:-1], totals)
        if totals.all()
        else (levels[:-1].filter(totals > 0), totals[totals > 0])
    )


def _commonest(levels: pa.Array, rows: Array, least: int) -> list[str]:
    common = np.flatnonzero(rows >= least)
    pairs = zip((-rows[common]).tolist(), levels.take(common).to_pylist(), strict=True)
    return [level for _, level in sorted(p for p in pairs if p[1] is not None)[:MAX_LEVELS]]
