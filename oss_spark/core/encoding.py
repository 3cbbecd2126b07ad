"""The user's columns to the one-byte bins that trees split, learned from a profile's sample."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.binning import MISSING, N_BINS, SearchTable, find_edges
from oss_spark.core.columns import Column, numbers, per_level
from oss_spark.core.hashing import minority_of
from oss_spark.core.jit import Array
from oss_spark.core.profile import Sample

POOLED = 1  # the bin of every rare or unseen level; named levels follow it
MAX_LEVELS = N_BINS - 2
# Rarer levels teach a tree little, and are often card numbers or addresses: no model names them.
MIN_LEVEL_ROWS = 10


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: list[Column]
    edges: list[Array]  # by feature; empty for text
    levels: dict[str, list[str]]  # by text column

    @classmethod
    def learn(cls, columns: list[Column], sample: Sample) -> "Encoding":
        is_minority = minority_of(sample.keys)
        edges, levels = [], {}
        for column in columns:
            values = sample.rows.column(column.name)
            if column.kind == "text":
                levels[column.name] = _common_levels(values, sample.counts)
                edges.append(np.empty(0))
                continue
            by_feature = numbers(column, values).T
            majority, minority = (
                np.sort(by_feature.compress(of_class, axis=1))
                for of_class in (~is_minority, is_minority)
            )
            edges += map(find_edges, majority, minority)
        return cls(columns, edges, levels)

    @cached_property
    def spans(self) -> list[tuple[Column, slice]]:
        """Each column with the positions of its features."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    @cached_property
    def search_table(self) -> SearchTable:
        return SearchTable.of(self.edges)

    def bin(self, batch: pa.RecordBatch) -> Array:
        """The batch's bins, of shape (features, rows). Columns are matched by name."""
        bins = np.empty((len(self.edges), batch.num_rows), np.uint8)
        for column, span in self.spans:
            values = batch.column(column.name)
            if column.kind == "text":
                bins[span] = per_level(values, partial(_bin_texts, self.levels[column.name]))
            else:
                self.search_table.bin(numbers(column, values), span, bins[span])
        return bins


def _common_levels(values: pa.Array, counts: Array) -> list[str]:
    table = pa.table({"level": values.cast(pa.large_string()), "rows": counts}).drop_null()
    totals = table.group_by("level", use_threads=False).aggregate([("rows", "sum")])
    common = totals.filter(pc.greater_equal(totals["rows_sum"], MIN_LEVEL_ROWS))
    commonest = common.sort_by([("rows_sum", "descending"), ("level", "ascending")])[:MAX_LEVELS]
    return sorted(commonest["level"].to_pylist())


def _bin_texts(levels: list[str], texts: pa.Array) -> Array:
    found = pc.index_in(texts, pa.array(levels, texts.type)).fill_null(-1)
    bins = np.where(np.asarray(texts.is_valid()), np.asarray(found) + POOLED + 1, MISSING)
    return bins.astype(np.uint8)
