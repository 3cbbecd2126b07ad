"""The profile's sample: each class's rows of lowest hash. Samples merge to the same result in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column
from oss_spark.core.table.hashing import (
    CLASS_BIT,
    N_BUCKETS,
    buckets_of,
    find_distinct,
    minority_of,
)
from oss_spark.core.table.values import has_long_text, tidy_texts
from oss_spark.errors import InputChanged

_NO_LIMIT = np.iinfo(np.uint64).max


def sample_size(columns: Sequence[Column]) -> int:
    """Distinct rows kept of each class: fewer on wide tables, to bound the memory."""
    fitting = tuning.MAX_SAMPLE_VALUES // sum(column.width for column in columns)
    return min(max(fitting, tuning.MIN_SAMPLE_ROWS), tuning.MAX_SAMPLE_ROWS)


@dataclass
class Sample:
    """Distinct rows in key order, each with the number of times that it occurs."""

    rows: pa.RecordBatch
    keys: Array
    counts: Array
    size: int  # the most rows that it keeps of each class

    def regardless_of_class(self) -> Array:
        """The places of a sample of the whole table, which no row's label helped it to get into."""
        is_minority = minority_of(self.keys)
        of_classes = self.keys[is_minority], self.keys[~is_minority]
        limit = min((keys[-1] for keys in of_classes if len(keys) == self.size), default=_NO_LIMIT)
        return np.flatnonzero(self.keys <= limit)

    def lowest(self) -> "Sample":
        """The ``size`` lowest keys of each class. Rows may repeat and come in any order."""
        order = self.keys.argsort(kind="stable")  # quick on runs that are already sorted
        starts = np.flatnonzero(np.diff(self.keys[order], prepend=~self.keys[order[:1]]))
        first, counts = order[starts], np.add.reduceat(self.counts[order], starts)
        keys = self.keys[first]
        kept = _among_lowest(keys, self.size)
        return Sample(self.rows.take(first[kept]), keys[kept], counts[kept], self.size)

    def count_distinct_majority(self) -> float:
        """Exact for a small class; otherwise, from how far its ``size`` lowest hashes reach."""
        keys = self.keys[~minority_of(self.keys)]
        return len(keys) * (2.0**64 / float(keys[-1]) if len(keys) == self.size else 1)


class SampleCollector:
    """Each class's lowest-hash rows, and a count of rows by hash bucket that reveals common rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.size = sample_size(columns)
        self.bucket_counts = np.zeros(N_BUCKETS, np.int64)
        self._parts: list[Sample] = []
        self._limits = np.full(2, _NO_LIMIT, np.uint64)  # by class: no higher key can get in

    def add(self, batch: pa.RecordBatch, keys: Array) -> None:
        np.add.at(self.bucket_counts, buckets_of(keys), 1)
        rows = np.flatnonzero(keys <= self._limits.take((keys & CLASS_BIT).view(np.int64)))
        first, places = find_distinct(keys[rows])
        rows, counts = rows[first], np.bincount(places).astype(np.float64)
        kept = _among_lowest(keys[rows], self.size)
        taken = _with_long_texts_shortened(batch.take(rows[kept]))
        self._keep([Sample(taken, keys[rows[kept]], counts[kept], self.size)])

    def merge(self, other: "SampleCollector") -> "SampleCollector":
        self.bucket_counts = self.bucket_counts + other.bucket_counts
        self._keep(other._parts)
        return self

    def swap_classes(self) -> None:
        self._parts = [replace(part, keys=part.keys ^ CLASS_BIT) for part in self._parts]
        # A limit is the key of a row in the sample, and must admit that row in either class.
        self._limits = self._limits[::-1] | CLASS_BIT

    def sample(self) -> Sample:
        if not self._parts:
            raise InputChanged
        whole = Sample(
            pa.concat_batches([part.rows for part in self._parts]),
            np.concatenate([part.keys for part in self._parts]),
            np.concatenate([part.counts for part in self._parts]),
            self.size,
        )
        self._parts = [whole.lowest()]
        return self._parts[0]

    def _keep(self, parts: list[Sample]) -> None:
        self._parts += parts
        keys = np.concatenate([np.empty(0, np.uint64), *(part.keys for part in self._parts)])
        if len(keys) > 4 * self.size:
            keys = self.sample().keys
        elif any(len(part.keys) > self.size // 4 for part in parts):
            # The limits follow from the keys alone, with no row copied.
            keys = np.sort(keys, kind="stable")
            keys = keys[np.append(True, keys[1:] != keys[:-1])]
        else:
            return
        is_minority = minority_of(keys)
        for label, of_class in enumerate([keys[~is_minority], keys[is_minority]]):
            if len(of_class) >= self.size:
                self._limits[label] = of_class[self.size - 1]


def _with_long_texts_shortened(batch: pa.RecordBatch) -> pa.RecordBatch:
    for place, field in enumerate(batch.schema):
        if field.type in (pa.string(), pa.large_string()) and has_long_text(batch.column(place)):
            batch = batch.set_column(place, field, tidy_texts(batch.column(place)))
    return batch


def _among_lowest(ascending: Array, size: int) -> Array:
    is_minority = minority_of(ascending)
    return np.where(is_minority, is_minority.cumsum(), (~is_minority).cumsum()) <= size
