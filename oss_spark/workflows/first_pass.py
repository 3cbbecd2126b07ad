"""Count the classes and profile the columns in one pass.

A profile depends on which class is the minority, and on which columns are left out as row ids.
Only the whole table can tell either, so each task guesses from its first batch. The driver checks
the guesses, and they never change a result: a wrong one costs at most another pass.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.input_schema import (
    InputSchema,
    Profile,
    read_flags,
    read_weights,
    with_weight,
)
from oss_spark.core.jit import Array
from oss_spark.core.table.labels import MAX_CLASSES, Classes, means, read_labels
from oss_spark.engines.dataset import Batch, Batches
from oss_spark.options import Label


@dataclass
class LabelCounts:
    """By value of the label; None stands for no label."""

    rows: Counter[Any] = field(default_factory=Counter)
    weights: Counter[Any] = field(default_factory=Counter)
    validation_rows: Counter[Any] = field(default_factory=Counter)

    @classmethod
    def of(cls, label: str, roles: dict[str, str], batches: Batches) -> "LabelCounts":
        total = cls()
        for batch in batches:
            labels = read_labels(batch.column(label))
            total.rows[None] += labels.null_count
            if labels.null_count == len(labels):
                continue
            labelled = batch.filter(labels.is_valid()) if labels.null_count else batch
            total.merge(cls._of_labelled(label, roles, with_weight(labelled, roles)))
        return total

    @classmethod
    def _of_labelled(cls, label: str, roles: dict[str, str], batch: Batch) -> "LabelCounts":
        found = cls()
        if name := roles.get("validation_col"):
            is_validation = read_flags(batch.column(name), name)
            found.validation_rows = _by_value(batch.column(label).filter(is_validation))
            batch = batch.filter(~is_validation)
        found.rows = found.weights = _by_value(batch.column(label))
        if name := roles.get("weight_col"):
            found.weights = _by_value(batch.column(label), read_weights(batch.column(name), name))
        return found

    def merge(self, other: "LabelCounts") -> "LabelCounts":
        for name, counts in vars(self).items():
            if len(counts) <= MAX_CLASSES + 1:  # any more are refused
                counts.update(getattr(other, name))
        return self

    @property
    def values(self) -> list[Any]:
        """Those of the training rows."""
        return [value for value in self.rows if value is not None]


@dataclass
class FirstPass:
    """What one task found, or several together."""

    named: list[Label] | None  # the positive class, if the user gave it; it is guessed to be rare
    counts: LabelCounts = field(default_factory=LabelCounts)
    common: Any = None  # without `named`: the label that is guessed to be the majority's
    # By the row ids that each leaves out. The one for () has every column.
    profiles: dict[tuple[str, ...], Profile] = field(default_factory=dict)

    @classmethod
    def of(
        cls, inputs: InputSchema, named: list[Label] | None, guesses_ids: bool, batches: Batches
    ) -> "FirstPass":
        found = cls(named)
        for batch in batches:
            found.counts.merge(LabelCounts.of(inputs.label, inputs.roles, iter([batch])))
            # A label with more values will be refused, and needs no profile.
            if 0 < len(found.counts.values) <= (MAX_CLASSES if named else 2):
                found._add(inputs, guesses_ids, batch)
        return found

    def _add(self, inputs: InputSchema, guesses_ids: bool, batch: Batch) -> None:
        is_first = not self.profiles
        if is_first:
            self.common = max(self.counts.values, key=self.counts.rows.__getitem__)
            self.profiles[()] = inputs.profile([])
        inputs = replace(inputs, minority=self._guessed_minority())
        for ids, profile in self.profiles.items():
            inputs.without(ids).add_to(profile, batch)
        if is_first and guesses_ids:
            ids = tuple(inputs.row_ids(self.profiles[()].collector.sample(), len(batch)))
            if ids:
                self.profiles[ids] = inputs.without(ids).profile([batch])

    def merge(self, other: "FirstPass") -> "FirstPass":
        self.counts.merge(other.counts)
        if not (self.profiles and other.profiles):  # one of them had no labelled row
            return self if self.profiles else replace(other, counts=self.counts)
        if not self.named and self.common != other.common:
            other._swap_classes()
        shared = [ids for ids in self.profiles if ids in other.profiles]
        self.profiles = {ids: self.profiles[ids].merge(other.profiles[ids]) for ids in shared}
        return self

    def profiles_for(self, classes: Classes) -> dict[tuple[str, ...], Profile]:
        """With the true minority. There are none if the guess split the labels in another way."""
        guessed, minority = set(self._guessed_minority()), set(classes.minority)
        if guessed == set(self.counts.values) - minority:
            self._swap_classes()
        elif guessed != minority:
            return {}
        return self.profiles

    def _guessed_minority(self) -> list[Label]:
        if not self.named:
            return [value for value in self.counts.values if value != self.common]
        named = self.named
        return [value for value in self.counts.values if any(means(n, value) for n in named)]

    def _swap_classes(self) -> None:
        for profile in self.profiles.values():
            profile.swap_classes()


def _by_value(labels: pa.Array, weights: Array | None = None) -> Counter[Any]:
    encoded = read_labels(labels).dictionary_encode()
    values = encoded.dictionary[: MAX_CLASSES + 1].to_pylist()
    amounts = np.bincount(np.asarray(encoded.indices), weights).tolist()
    return Counter(dict(zip(values, amounts, strict=False)))
