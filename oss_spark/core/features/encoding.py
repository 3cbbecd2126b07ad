"""The user's columns to the one-byte bins that trees split, learned from a profile's sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.features.binning import MISSING, SearchTable
from oss_spark.core.features.edges import find_edges
from oss_spark.core.features.levels import LEVELS_PER_FEATURE, LevelCounts, name_levels
from oss_spark.core.features.likeness import MANY_LEVELS, scale_levels
from oss_spark.core.features.profile import Sample
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, category_mask, entries, numbers, per_level
from oss_spark.core.table.hashing import minority_of

POOLED = 1  # the bin of every rare or unseen level; named levels follow it
_UNNAMED = -2  # its row of `level_bins`


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: list[Column]
    edges: list[Array]  # by feature; empty for text
    levels: dict[str, list[str]]  # by text column

    @classmethod
    def learn(
        cls, columns: list[Column], sample: Sample, counted: dict[str, LevelCounts]
    ) -> "Encoding":
        classes = [np.flatnonzero(minority_of(sample.keys) == c) for c in (False, True)]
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
            matrix = numbers(column, values)
            majority, minority = (matrix.take(rows, axis=0).T.copy() for rows in classes)
            majority.sort()
            minority.sort()
            edges += map(find_edges, majority, minority)
        return cls(columns, edges, levels)._with_like_levels_together(sample.rows)

    def _with_like_levels_together(self, rows: pa.RecordBatch) -> "Encoding":
        wanted = np.zeros(len(self.edges), bool)
        for column, span in self.spans:
            wanted[span] = len(self.levels.get(column.name, [])) >= MANY_LEVELS
        if not wanted.any():
            return self
        positions = scale_levels(self.bin(rows), category_mask(self.columns), wanted)
        levels = dict(self.levels)
        for column, span in self.spans:
            if named := levels.get(column.name):
                own = positions[span, POOLED + 1 :].ravel()[: len(named)]
                order = np.lexsort((own, np.arange(len(named)) // LEVELS_PER_FEATURE))
                levels[column.name] = [named[place] for place in order]
        return replace(self, levels=levels)

    @cached_property
    def spans(self) -> list[tuple[Column, slice]]:
        """Each column with the positions of its features."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    @cached_property
    def search_table(self) -> SearchTable:
        return SearchTable.of(self.edges)

    @cached_property
    def _text_binners(self) -> dict[str, Callable[[pa.Array], Array]]:
        return {
            name: partial(_bin_texts, pa.array(levels, pa.large_string()), level_bins(len(levels)))
            for name, levels in self.levels.items()
        }

    def bin(self, batch: pa.RecordBatch) -> Array:
        """The batch's bins, of shape (features, rows). Columns are matched by name."""
        bins = np.empty((len(self.edges), batch.num_rows), np.uint8)
        for column, span in self.spans:
            values = batch.column(column.name)
            if column.kind == "text":
                bins[span] = per_level(values, self._text_binners[column.name]).T
            else:
                found = entries(column, values) or numbers(column, values)
                self.search_table.bin(found, span, bins[span])
        return bins


def width_of_levels(n_levels: int) -> int:
    return max(1, -(-n_levels // LEVELS_PER_FEATURE))


def level_bins(n_levels: int) -> Array:
    """(levels, features): each level's bins, then those of an unnamed level, then of null."""
    bins = np.full((n_levels + 2, width_of_levels(n_levels)), POOLED, np.uint8)
    features, places = np.divmod(np.arange(n_levels), LEVELS_PER_FEATURE)
    bins[np.arange(n_levels), features], bins[-1] = POOLED + 1 + places, MISSING
    return bins


def _bin_texts(levels: pa.Array, bins: Array, texts: pa.Array) -> Array:
    found = np.asarray(pc.index_in(texts, levels).fill_null(_UNNAMED))
    return bins[np.where(np.asarray(texts.is_valid()), found, -1)]
