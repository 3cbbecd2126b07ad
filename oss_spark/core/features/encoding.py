"""The user's columns to the one-byte bins that trees split, learned from a profile's sample."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.features.binning import MISSING, N_BINS, SearchTable, edges_of
from oss_spark.core.features.categories import CATEGORIES_PER_FEATURE, Category, CategoryCounts
from oss_spark.core.features.category_rates import CategoryRates
from oss_spark.core.features.elapsed import Elapsed, covers_cycles, elapsed_parents
from oss_spark.core.features.sample import Sample
from oss_spark.core.features.short_hashes import hash_texts, shorten
from oss_spark.core.features.sources import BatchSource, Slot, slots_of
from oss_spark.core.features.words import WordScore
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import (
    Column,
    category_mask,
    entries,
    numbers,
    numbers_by_feature,
    per_category,
    seconds,
)
from oss_spark.core.table.hashing import rows_by_class
from oss_spark.core.table.values import as_kind, tidy_texts

POOLED = 1  # the bin of every rare or unseen category; the other categories follow it
POOLED_CATEGORY, NULL_CATEGORY = -2, -1  # their rows of `category_bins`

# Each has `parents` and a `width`, and can `bin` a batch and `bin_record`. All are cut like numbers.
Derived = Elapsed | CategoryRates | WordScore


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: list[Column]
    edges: list[Array]  # by plain feature; empty for text
    categories: dict[str, list[Category]]  # by text column
    hash_bits: dict[str, int]  # the same: the length of its short hashes
    derived: list[Derived] = field(default_factory=list)  # their features follow the plain ones

    @classmethod
    def learn(
        cls, columns: list[Column], sample: Sample, counted: dict[str, CategoryCounts]
    ) -> "Encoding":
        classes = rows_by_class(sample.keys)
        columns = list(columns)
        edges, categories, hash_bits = [], {}, {}
        for place, column in enumerate(columns):
            values = sample.rows.column(column.name)
            if column.kind == "text":
                categories[column.name], hash_bits[column.name] = counted[column.name].choose()
                columns[place] = replace(
                    column, width=width_of_categories(len(categories[column.name]))
                )
                edges += [np.empty(0)] * columns[place].width
                continue
            by_feature = map(numbers_by_feature(column, values), range(column.width))
            own = [edges_of(*(np.sort(found[rows]) for rows in classes)) for found in by_feature]
            if column.kind == "time":
                is_covered = covers_cycles(seconds(values))
                own = [
                    part if kept else part[:0] for part, kept in zip(own, is_covered, strict=True)
                ]
            edges += own
        return cls(columns, edges, categories, hash_bits)

    def with_elapsed_times(self, sample: Sample, event: str | None) -> "Encoding":
        """``event`` is the column that holds the time of the event, if there is one."""
        times = {column.name: span.start for column, span in self.spans if column.kind == "time"}
        source, classes = self.source(sample.rows), rows_by_class(sample.keys)
        by_feature = elapsed_parents(list(times.values()), times.get(event or ""))
        return self.extended([Elapsed.learn(parents, source, classes) for parents in by_feature])

    def extended(self, derived: list[Derived]) -> "Encoding":
        return replace(self, derived=[*self.derived, *derived])

    def without_unused(self, used: Array) -> tuple["Encoding", Array]:
        """Without derived features that are not among ``used``; and the numbers of the features left."""
        derived, kept = [], list(range(len(self.edges)))
        for own, span in self.derived_spans:
            if ((used >= span.start) & (used < span.stop)).any():
                derived.append(own)
                kept += range(span.start, span.stop)
        return replace(self, derived=derived), np.array(kept)

    @cached_property
    def derived_spans(self) -> list[tuple[Derived, slice]]:
        ends = np.cumsum([len(self.edges), *(own.width for own in self.derived)]).tolist()
        return [
            (own, slice(end - own.width, end))
            for own, end in zip(self.derived, ends[1:], strict=True)
        ]

    @cached_property
    def slots(self) -> list[Slot]:
        return slots_of(self.columns)

    @cached_property
    def parents(self) -> list[tuple[int, ...]]:
        """By feature: the plain features that it comes from. A plain one comes from itself."""
        of_derived = [own.parents for own in self.derived for _ in range(own.width)]
        return [(feature,) for feature in range(len(self.edges))] + of_derived

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_features(self) -> int:
        return len(self.parents)

    @property
    def is_category(self) -> Array:
        return np.pad(category_mask(self.columns), (0, self.n_features - len(self.edges)))

    def on_plain_features(self, amounts: Array) -> Array:
        """``amounts`` has a row for each feature. A derived feature's is shared among its parents."""
        plain = amounts[: len(self.edges)].copy()
        for feature in range(len(self.edges), self.n_features):
            plain[list(self.parents[feature])] += amounts[feature] / len(self.parents[feature])
        return plain

    def source(self, batch: pa.RecordBatch) -> BatchSource:
        return BatchSource(self.slots, batch)

    @cached_property
    def spans(self) -> list[tuple[Column, slice]]:
        """Each column with the positions of its features."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    def is_ordered_bin(self, n_learned: int) -> Array:
        """(features, bins): which bins stand for a range of numbers or for one category.

        The ``n_learned`` features that the tasks will add come last.
        """
        exists = np.zeros((self.n_features + n_learned, N_BINS), bool)
        exists[len(self.edges) :, MISSING + 1 :] = True
        for feature, edges in enumerate(self.edges):
            exists[feature, 1 : len(edges) + 2] = True
        for column, span in self.spans:
            if column.kind == "text":
                n_categories = len(self.categories[column.name])
                features, places = np.divmod(np.arange(n_categories), CATEGORIES_PER_FEATURE)
                exists[span] = False
                exists[span.start + features, POOLED + 1 + places] = True
        return exists

    @cached_property
    def search_table(self) -> SearchTable:
        return SearchTable.of(self.edges)

    @cached_property
    def _text_binners(self) -> dict[str, Callable[[pa.Array], Array]]:
        return {
            name: _TextBinner(categories, self.hash_bits[name])
            for name, categories in self.categories.items()
        }

    def bin(self, batch: pa.RecordBatch) -> Array:
        """The batch's bins, of shape (features, rows). Columns are matched by name."""
        bins = np.empty((self.n_features, batch.num_rows), np.uint8)
        for column, span in self.spans:
            values = as_kind(column.name, column.kind, batch.column(column.name))
            if column.kind == "text":
                bins[span] = per_category(values, self._text_binners[column.name]).T
            else:
                found = entries(column, values) or numbers(column, values)
                self.search_table.bin(found, span, bins[span])
        source = self.source(batch)
        for derived, span in self.derived_spans:
            bins[span] = derived.bin(source)
        return bins


def width_of_categories(n_categories: int) -> int:
    return max(1, -(-n_categories // CATEGORIES_PER_FEATURE))


def category_bins(n_categories: int) -> Array:
    """(categories, features): each category's bins, then those of a pooled category, then of null."""
    bins = np.full((n_categories + 2, width_of_categories(n_categories)), POOLED, np.uint8)
    features, places = np.divmod(np.arange(n_categories), CATEGORIES_PER_FEATURE)
    bins[np.arange(n_categories), features] = POOLED + 1 + places
    bins[NULL_CATEGORY] = MISSING
    return bins


def places_of_categories(categories: list[Category]) -> tuple[dict[str, int], dict[int, int]]:
    """Each category's place in the list: by name, and by short hash. A name is looked up first."""
    by_name = {
        category: place for place, category in enumerate(categories) if isinstance(category, str)
    }
    by_hash = {
        category: place for place, category in enumerate(categories) if isinstance(category, int)
    }
    return by_name, by_hash


class _TextBinner:
    def __init__(self, categories: list[Category], hash_bits: int) -> None:
        by_name, by_hash = places_of_categories(categories)
        self._names = pa.array(list(by_name), pa.large_string())
        self._hashes = pa.array(list(by_hash), pa.int64())
        self._name_places = np.array([*by_name.values(), POOLED_CATEGORY])
        self._hash_places = np.array([*by_hash.values(), POOLED_CATEGORY])
        self._hash_bits = hash_bits
        self._has_untidy_names = not tidy_texts(self._names).equals(self._names)  # in format 1
        self._bins = category_bins(len(categories))

    def __call__(self, spellings: pa.Array) -> Array:
        texts = tidy_texts(spellings)
        places = self._name_places[np.asarray(pc.index_in(texts, self._names).fill_null(-1))]
        if len(self._hashes):
            hashes = shorten(hash_texts(texts), self._hash_bits)
            by_hash = self._hash_places[np.asarray(pc.index_in(hashes, self._hashes).fill_null(-1))]
            places = np.where(places == POOLED_CATEGORY, by_hash, places)
        places = np.where(np.asarray(texts.is_valid()), places, NULL_CATEGORY)
        if self._has_untidy_names:
            exact = self._name_places[np.asarray(pc.index_in(spellings, self._names).fill_null(-1))]
            places = np.where(exact == POOLED_CATEGORY, places, exact)
        return self._bins[places]
