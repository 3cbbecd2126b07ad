"""Which levels of a text column get a bin of their own. All others, seen or not, share one.

The choice rests on each level's number of rows and never on labels: if positives decided which
levels have a bin, having one would give a held-out row's label away.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.features.short_hashes import bits_for, hash_text, hash_texts, shorten
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import coded

Level = str | int  # its name, or its short hash

LEVELS_PER_FEATURE = N_BINS - 2  # a column with more levels takes several features
MAX_LEVELS = 16 * LEVELS_PER_FEATURE
MIN_ROWS_FOR_BIN = 10  # a rarer level teaches a tree little
# A column with more levels, or a level with fewer rows, may well name people.
MAX_LEVELS_FOR_NAMES = 254
MIN_ROWS_FOR_NAME = 20
# These name nobody, and a reader of CSV must know that here they are levels and not gaps.
PLACEHOLDERS = ("", "?", "NA", "N/A", "NaN", "nan", "NULL", "null")
# Past 2 ** this many levels, they are counted in that many hash buckets, to bound the memory.
BUCKET_BITS = 19
MIN_TIMES_MEAN_BUCKET = 4  # a bucket this much fuller than the mean holds a common level


@dataclass
class LevelCounts:
    """A column's rows by level, over the whole table. They merge to the same result in any order.

    Levels are counted by name while they are few, then by hash, and at last by hash bucket.
    """

    by_name: Counter[str] = field(default_factory=Counter)
    by_hash: list[tuple[Array, Array]] = field(default_factory=list)  # hashes, and rows of each
    is_bucketed: bool = False

    def add(self, values: pa.Array) -> None:
        levels, codes = coded(values)
        rows = np.bincount(codes, minlength=len(levels))
        seen = np.flatnonzero(rows * np.asarray(levels.is_valid()))
        levels, rows = levels.take(seen), rows[seen]
        if len(levels) > MAX_LEVELS_FOR_NAMES:
            self.merge(LevelCounts(by_hash=[(hash_texts(levels), rows)]))
        else:
            for name, n_rows in zip(levels.to_pylist(), rows.tolist(), strict=True):
                self.by_name[name] += n_rows
            self._bound_memory()

    def merge(self, other: "LevelCounts") -> None:
        self.by_name.update(other.by_name)
        self.by_hash += other.by_hash
        self.is_bucketed |= other.is_bucketed
        self._bound_memory()

    def choose(self) -> tuple[list[Level], int]:
        """The levels that get a bin, and the bits of their short hashes."""
        if self.by_hash:
            return self._choose_among_many()
        bits = bits_for(len(self.by_name))
        by_size = sorted(self.by_name.items(), key=lambda item: (-item[1], item[0]))
        levels: list[Level] = [
            name if n_rows >= MIN_ROWS_FOR_NAME else shorten(hash_text(name), bits)
            for name, n_rows in by_size
            if n_rows >= MIN_ROWS_FOR_BIN
        ]
        return list(dict.fromkeys(levels)), bits

    def _choose_among_many(self) -> tuple[list[Level], int]:
        hashes, rows = self._add_up()
        bits, min_rows = bits_for(len(hashes)), float(MIN_ROWS_FOR_BIN)
        names = {hash_text(word): word for word in PLACEHOLDERS}
        if self.is_bucketed:
            bits, names = BUCKET_BITS, {}
            min_rows += MIN_TIMES_MEAN_BUCKET * rows.mean()
        commonest = np.argsort(-rows, kind="stable")[:MAX_LEVELS]
        # Not in order of size: a tree would learn from that how many rows a level has yet to get.
        chosen = sorted(hashes[commonest[rows[commonest] >= min_rows]].tolist())
        levels = [names.get(whole, shorten(whole, bits)) for whole in chosen]
        return list(dict.fromkeys(levels)), bits

    def _bound_memory(self) -> None:
        if self.by_name and (self.by_hash or len(self.by_name) > MAX_LEVELS_FOR_NAMES):
            names = pa.array(list(self.by_name), pa.large_string())
            self.by_hash.append((hash_texts(names), np.array(list(self.by_name.values()))))
            self.by_name.clear()
        if sum(len(hashes) for hashes, _ in self.by_hash[1:]) > 1 << BUCKET_BITS:
            self._add_up()

    def _add_up(self) -> tuple[Array, Array]:
        """Each distinct hash, in order, with its rows."""
        hashes, rows = map(np.concatenate, zip(*self.by_hash, strict=True))
        if not self.is_bucketed:
            hashes, places = np.unique(hashes, return_inverse=True)
            rows = np.bincount(places, rows)
            self.is_bucketed = len(hashes) > 1 << BUCKET_BITS
        if self.is_bucketed:
            by_bucket = np.bincount(shorten(hashes, BUCKET_BITS), rows)
            hashes = np.flatnonzero(by_bucket)
            rows = by_bucket[hashes]
        self.by_hash = [(hashes, rows)]
        return hashes, rows
