"""The user's columns to the one-byte bins that trees split, learned from a profile's sample."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.binning import MISSING, SearchTable, find_edges
from oss_spark.core.columns import Column, numbers, per_level
from oss_spark.core.hashing import minority_of
from oss_spark.core.jit import Array
from oss_spark.core.levels import LEVELS_PER_FEATURE, LevelCounts, name_levels
from oss_spark.core.profile import Sample

POOLED = 1  # the bin of every rare or unseen level; named levels follow it


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: list[Column]
    edges: list[Array]  # by feature; empty for text
    levels: dict[str, list[str]]  # by text column

    @classmethod
    def learn(
        cls, columns: list[Column], sample: Sample, counted: dict[str, LevelCounts]
    ) -> "Encoding":
        is_minority = minority_of(sample.keys)
        edges, levels, columns = [], {}, list(columns)
        for place, column in enumerate(columns):
            values = sample.rows.column(column.name)
            if column.kind == "text":
                named = levels[column.name] = name_levels(
                    values, sample.counts, counted[column.name]
                )
                columns[place] = replace(column, width=width_of_levels(len(named)))
                edges += [np.empty(0)] * columns[place].width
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

    @cached_property
    def _level_arrays(self) -> dict[str, pa.Array]:
        return {name: pa.array(levels, pa.large_string()) for name, levels in self.levels.items()}

    def bin(self, batch: pa.RecordBatch) -> Array:
        """The batch's bins, of shape (features, rows). Columns are matched by name."""
        bins = np.empty((len(self.edges), batch.num_rows), np.uint8)
        for column, span in self.spans:
            values = batch.column(column.name)
            if column.kind == "text":
                bins[span] = per_level(
                    values, partial(_bin_texts, self._level_arrays[column.name])
                ).T
            else:
                self.search_table.bin(numbers(column, values), span, bins[span])
        return bins


def width_of_levels(n_levels: int) -> int:
    return max(1, -(-n_levels // LEVELS_PER_FEATURE))


def level_bins(n_levels: int) -> Array:
    """(levels, features): each level's bins, then those of an unnamed level, then of null."""
    bins = np.full((n_levels + 2, width_of_levels(n_levels)), POOLED, np.uint8)
    features, places = np.divmod(np.arange(n_levels), LEVELS_PER_FEATURE)
    bins[np.arange(n_levels), features], bins[-1] = POOLED + 1 + places, MISSING
    return bins


def _bin_texts(levels: pa.Array, texts: pa.Array) -> Array:
    found = np.asarray(pc.index_in(texts, levels).fill_null(-2))
    bins: Array = level_bins(len(levels))[np.where(np.asarray(texts.is_valid()), found, -1)]
    return bins
