"""Binned rows: all that a task receives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import (
    CLUSTER_SHIFT,
    ERA_SHIFT,
    PERIOD_SHIFT,
    find_distinct,
    minority_of,
)

N_CLUSTERS = 1 << 12


class Period(IntEnum):
    EARLY = 0  # trains; so does every row where validation is by folds
    DELAY = 1  # its label would not be known yet when the late rows start
    LATE = 2  # held out: the latest rows, or those that the user gave for validation


@dataclass
class Rows:
    bins: Array  # uint8, (rows, features)
    keys: Array  # uint64: the row hash, with the class in its lowest bit
    counts: Array  # float64: how many identical rows each one stands for
    represented: Array  # float64: the same, with the rows that importance sampling dropped for them
    weights: Array  # float64: the total weight of all those
    periods: Array  # uint8
    clusters: Array  # uint16: a hash of the row's group, or else its stretch of the late period
    eras: Array  # uint8: in a log, which of its equal parts in time the row is in
    codes: Array  # uint32, (rows, parents of rates), until the task has learned from them
    texts: Array  # objects, (rows, prose columns), likewise
    entries: Array  # objects, (rows, 1) where they stand for the bins: see `sparse`

    @classmethod
    def of(cls, bins: Array, keys: Array, weights: Array) -> "Rows":
        """Single rows, all early and in one cluster."""
        return cls(
            bins,
            keys,
            counts=np.ones(len(keys)),
            represented=np.ones(len(keys)),
            weights=weights,
            periods=np.zeros(len(keys), np.uint8),
            clusters=np.zeros(len(keys), np.uint16),
            eras=np.zeros(len(keys), np.uint8),
            codes=np.zeros((len(keys), 0), np.uint32),
            texts=np.zeros((len(keys), 0), object),
            entries=np.zeros((len(keys), 0), object),
        )

    def placed(self, periods: Array, clusters: Array, eras: Array) -> "Rows":
        """Identical rows that differ in any of these get different keys, at one position."""
        if not (periods.any() or clusters.any() or eras.any()):
            return self
        keys = self.keys ^ periods.astype(np.uint64) << PERIOD_SHIFT
        keys ^= clusters.astype(np.uint64) << CLUSTER_SHIFT
        keys ^= eras.astype(np.uint64) << ERA_SHIFT
        return replace(self, keys=keys, periods=periods, clusters=clusters, eras=eras)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def is_minority(self) -> Array:
        return minority_of(self.keys)

    @property
    def weight_unit(self) -> float:
        """The mean weight of a minority row: the unit of every L2 and prior."""
        return self.by_class(self.weights)[1] / self.by_class(self.counts)[1]

    @property
    def unit_weights(self) -> Array:
        return self.weights / self.weight_unit

    def take(self, rows: Array | slice) -> "Rows":
        if isinstance(rows, slice):
            return Rows(*(array[rows] for array in vars(self).values()))
        return Rows(*(array.take(rows, axis=0) for array in vars(self).values()))

    def scaled(self, shares: Array) -> "Rows":
        """This share of each row's copies, without the rows that have none, majority first."""
        is_minority = self.is_minority
        rows = np.concatenate(
            [np.flatnonzero((shares > 0) & c) for c in (~is_minority, is_minority)]
        )
        part, shares = self.take(rows), shares.take(rows)
        part.counts *= shares
        part.represented *= shares
        part.weights *= shares
        return part

    def majority_first(self) -> "Rows":
        return self.scaled(np.ones(len(self)))

    def end_of_majority(self) -> int:
        """The number of majority rows, for code that relies on their coming first."""
        is_minority = self.is_minority
        n_majority = len(self) - int(np.count_nonzero(is_minority))
        assert is_minority[n_majority:].all(), "the majority's rows must come first"
        return n_majority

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
            np.bincount(group, self.represented),
            np.bincount(group, self.weights),
            self.periods.take(first),
            self.clusters.take(first),
            self.eras.take(first),
            self.codes.take(first, axis=0),
            self.texts.take(first, axis=0),
            self.entries.take(first, axis=0),
        )
