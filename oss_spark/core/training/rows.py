"""Binned rows: all that a task receives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import find_distinct, minority_of

# A row's tag says whether it is held out for being late, and where its group is on the circle.
LATE = np.uint16(1 << 15)
GROUP_STEPS = 1 << 15


@dataclass
class Rows:
    bins: Array  # uint8, (rows, features)
    keys: Array  # uint64: the row hash, with the class in its lowest bit
    counts: Array  # float64: how many identical rows each one stands for
    weights: Array  # float64: their total weight
    tags: Array  # uint16

    @classmethod
    def of(cls, bins: Array, keys: Array, weights: Array, tags: Array) -> "Rows":
        """Single rows. Those with different tags get different keys, at the same position."""
        if tags.any():
            keys = keys ^ (tags.astype(np.uint64) << np.uint64(48))
        return cls(bins, keys, np.ones(len(keys)), weights, tags)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def is_minority(self) -> Array:
        return minority_of(self.keys)

    @property
    def unit_weights(self) -> Array:
        """Scaled so that a minority row weighs 1 on average: the unit of every smoothing."""
        return self.weights * (self.by_class(self.counts)[1] / self.by_class(self.weights)[1])

    def take(self, rows: Array) -> "Rows":
        return Rows(*(array.take(rows, axis=0) for array in vars(self).values()))

    def scaled(self, shares: Array) -> "Rows":
        """This share of each row's copies, without the rows that have none, majority first."""
        is_minority = self.is_minority
        rows = np.concatenate(
            [np.flatnonzero((shares > 0) & c) for c in (~is_minority, is_minority)]
        )
        part, shares = self.take(rows), shares.take(rows)
        part.counts *= shares
        part.weights *= shares
        return part

    def by_class(self, amounts: Array) -> tuple[float, float]:
        """The sum of ``amounts`` over the majority, and over the minority."""
        is_minority = self.is_minority
        return float(amounts[~is_minority].sum()), float(amounts[is_minority].sum())

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def distinct(self) -> "Rows":
        """Each row once with its totals, in key order: the same for any order of arrival."""
        first, group = find_distinct(self.keys)
        return Rows(
            self.bins.take(first, axis=0),
            self.keys.take(first),
            np.bincount(group, self.counts),
            np.bincount(group, self.weights),
            self.tags.take(first),
        )
