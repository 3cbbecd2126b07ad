"""Which categories of a text column get a bin of their own. All others, seen or not, share one.

The choice rests on each category's number of rows and never on labels: if positives decided which
categories have a bin, having one would give a held-out row's label away.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.features.binning import N_BINS
from oss_spark.core.features.short_hashes import bits_for, hash_text, hash_texts, shorten
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import coded
from oss_spark.core.table.values import tidy_texts

Category = str | int  # its name, or its short hash

CATEGORIES_PER_FEATURE = N_BINS - 2  # a column with more categories takes several features


@dataclass
class CategoryCounts:
    """A column's rows by category, over the whole table. They merge to the same result in any order.

    Categories are counted by name while they are few, then by hash, and at last by hash bucket.
    """

    by_name: Counter[str] = field(default_factory=Counter)
    by_hash: list[tuple[Array, Array]] = field(default_factory=list)  # hashes, and rows of each
    is_bucketed: bool = False

    def add(self, values: pa.Array) -> None:
        categories, codes = coded(values)
        rows = np.bincount(codes, minlength=len(categories))
        categories, places = coded(
            tidy_texts(categories)
        )  # spellings of one value are one category
        rows = np.bincount(places, rows, len(categories)).astype(np.int64)
        seen = np.flatnonzero(rows * np.asarray(categories.is_valid()))
        categories, rows = categories.take(seen), rows[seen]
        if len(categories) > tuning.MAX_CATEGORIES_FOR_NAMES:
            self.merge(CategoryCounts(by_hash=[(hash_texts(categories), rows)]))
        else:
            for name, n_rows in zip(categories.to_pylist(), rows.tolist(), strict=True):
                self.by_name[name] += n_rows
            self._bound_memory()

    def merge(self, other: "CategoryCounts") -> None:
        self.by_name.update(other.by_name)
        self.by_hash += other.by_hash
        self.is_bucketed |= other.is_bucketed
        self._bound_memory()

    def choose(self) -> tuple[list[Category], int]:
        """The categories that get a bin, and the bits of their short hashes."""
        if self.by_hash:
            return self._choose_among_many()
        bits = bits_for(len(self.by_name))
        by_size = sorted(self.by_name.items(), key=lambda item: (-item[1], item[0]))
        categories: list[Category] = [
            name if n_rows >= tuning.MIN_ROWS_FOR_NAME else shorten(hash_text(name), bits)
            for name, n_rows in by_size
            if n_rows >= tuning.MIN_ROWS_FOR_BIN
        ]
        return list(dict.fromkeys(categories)), bits

    def _choose_among_many(self) -> tuple[list[Category], int]:
        hashes, rows = self._add_up()
        bits = bits_for(len(hashes))
        min_rows = float(tuning.MIN_ROWS_FOR_BIN)
        if self.is_bucketed:
            bits = tuning.CATEGORY_BUCKET_BITS
            min_rows += tuning.MIN_TIMES_MEAN_BUCKET * rows.mean()
        most = tuning.MAX_FEATURES_PER_CATEGORY_COLUMN * CATEGORIES_PER_FEATURE
        commonest = np.argsort(-rows, kind="stable")[:most]
        # Not in order of size: a tree would learn from that how many rows a category has yet to get.
        chosen = sorted(hashes[commonest[rows[commonest] >= min_rows]].tolist())
        categories: list[Category] = [shorten(whole, bits) for whole in chosen]
        return list(dict.fromkeys(categories)), bits

    def _bound_memory(self) -> None:
        if self.by_name and (self.by_hash or len(self.by_name) > tuning.MAX_CATEGORIES_FOR_NAMES):
            names = pa.array(list(self.by_name), pa.large_string())
            self.by_hash.append((hash_texts(names), np.array(list(self.by_name.values()))))
            self.by_name.clear()
        if sum(len(hashes) for hashes, _ in self.by_hash[1:]) > 1 << tuning.CATEGORY_BUCKET_BITS:
            self._add_up()

    def _add_up(self) -> tuple[Array, Array]:
        """Each distinct hash, in order, with its rows."""
        hashes, rows = map(np.concatenate, zip(*self.by_hash, strict=True))
        if not self.is_bucketed:
            hashes, places = np.unique(hashes, return_inverse=True)
            rows = np.bincount(places, rows)
            self.is_bucketed = len(hashes) > 1 << tuning.CATEGORY_BUCKET_BITS
        if self.is_bucketed:
            by_bucket = np.bincount(shorten(hashes, tuning.CATEGORY_BUCKET_BITS), rows)
            hashes = np.flatnonzero(by_bucket)
            rows = by_bucket[hashes]
        self.by_hash = [(hashes, rows)]
        return hashes, rows
