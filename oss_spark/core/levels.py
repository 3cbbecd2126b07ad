"""Which levels of a text column a model names. All others, seen or not, share one bin."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.binning import N_BINS
from oss_spark.core.jit import Array

LEVELS_PER_FEATURE = N_BINS - 2  # a column with more levels takes several features
MAX_LEVELS = 16 * LEVELS_PER_FEATURE
# Rarer levels teach a tree little, and are often card numbers or addresses: no model names them.
MIN_SAMPLE_ROWS, MIN_TABLE_ROWS = 10, 50
_MOST_COUNTED = 200_000


@dataclass
class LevelCounts:
    """A column's rows by level, over the whole table. Empty for good once levels are too many."""

    parts: list[pa.Table] | None

    def add(self, values: pa.Array) -> None:
        if self.parts is not None:
            levels, rows = pc.value_counts(values).flatten()
            self.merge(LevelCounts([_table(levels, rows)]))

    def merge(self, other: "LevelCounts") -> None:
        self.parts = None if self.parts is None or other.parts is None else self.parts + other.parts
        if self.parts and sum(map(len, self.parts)) > _MOST_COUNTED + len(self.parts[0]):
            self.totals()

    def totals(self) -> pa.Table | None:
        totals = _summed(pa.concat_tables(self.parts)) if self.parts else None
        self.parts = [totals] if totals is not None and len(totals) <= _MOST_COUNTED else None
        return totals if self.parts else None


def name_levels(sampled: pa.Array, copies: Array, counted: LevelCounts) -> list[str]:
    """Those that are common in the profile's sample, which favours the minority, or in the table."""
    named = _commonest(_summed(_table(sampled, copies)), MIN_SAMPLE_ROWS)
    if (totals := counted.totals()) is not None:
        named += _commonest(totals, MIN_TABLE_ROWS)
    return list(dict.fromkeys(named))[:MAX_LEVELS]


def _table(levels: pa.Array, rows: Array) -> pa.Table:
    return pa.table({"level": levels.cast(pa.large_string()), "rows": np.asarray(rows, np.float64)})


def _summed(table: pa.Table) -> pa.Table:
    totals = table.drop_null().group_by("level", use_threads=False).aggregate([("rows", "sum")])
    return pa.table({"level": totals["level"], "rows": totals["rows_sum"]})


def _commonest(totals: pa.Table, least: int) -> list[str]:
    common = totals.filter(pc.greater_equal(totals["rows"], least))
    ranked = common.sort_by([("rows", "descending"), ("level", "ascending")])
    return list(ranked["level"][:MAX_LEVELS].to_pylist())
