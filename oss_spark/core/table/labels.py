"""From the values of a label column to two classes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.errors import InputError, listing
from oss_spark.options import Label

MAX_CLASSES = 1000  # a label with more values than this is a measurement


@dataclass(frozen=True)
class Classes:
    positive: list[Label]
    negative: list[Label]
    n_positive: int
    n_negative: int
    n_unlabelled: int

    @classmethod
    def choose(
        cls,
        counts: Mapping[Any, int],
        named: Sequence[Label] | None,
        weights: Mapping[Any, float] | None = None,
    ) -> "Classes":
        """Split the label's values, given with their rows and total weights, into two classes."""
        n_unlabelled = counts.get(None, 0)
        counts = {value: count for value, count in counts.items() if value is not None}
        if not counts:
            raise InputError(
                "The input has no labelled rows with a weight above zero; give rows of both classes."
            )
        if odd := [value for value in counts if not isinstance(value, Label)]:
            raise InputError(
                f"The label holds values such as {odd[0]!r}; convert it to numbers, text or Booleans."
            )
        has_fractions = any(isinstance(value, float) and value % 1 for value in counts)
        if len(counts) > MAX_CLASSES or (has_fractions and len(counts) > 12 and not named):
            raise InputError(
                f"The label has {min(len(counts), MAX_CLASSES):,} or more different values, like a "
                "continuous measurement; name a column of classes instead."
            )
        values = sorted(counts)
        if len(values) == 1:
            raise InputError(
                f"The label has one class only, {describe_counts(counts)}; give rows of both classes."
            )
        if named:
            positive = sorted({find_value(name, values) for name in named})
        elif len(values) == 2:
            positive = [_rarer(values, counts, weights or counts)]
        else:
            raise InputError(
                f"Only binary classification is supported, but the label has {len(values)} classes, "
                f"{describe_counts(counts)}; name those of interest with --positive."
            )
        negative = [value for value in values if value not in positive]
        if not negative:
            raise InputError("Every class is named as positive; leave at least one out.")
        n_positive = sum(counts[value] for value in positive)
        return cls(positive, negative, n_positive, sum(counts.values()) - n_positive, n_unlabelled)

    def require_known(self, values: Iterable[Any], place: str) -> None:
        known = self.positive + self.negative
        if unknown := [value for value in values if value is not None and value not in known]:
            raise InputError(
                f"The label holds {unknown[0]!r} in {place}, but the training rows have only "
                f"{listing(sorted(known))}; fix or drop those rows."
            )

    def is_positive(self, value: Any) -> bool:
        """Of a label in new rows, in any of its forms."""
        known = self.positive + self.negative
        try:
            return find_value(value, known) in self.positive
        except InputError:
            if self.is_grouped:  # some classes against the rest take in any new one
                return False
            raise InputError(
                f"The label holds {value!r}, but the model knows {listing(known)}; fix or drop those rows."
            ) from None

    @property
    def positive_is_minority(self) -> bool:
        return self.n_positive <= self.n_negative

    @property
    def minority(self) -> list[Label]:
        return self.positive if self.positive_is_minority else self.negative

    @property
    def n_minority(self) -> int:
        return self.n_positive if self.positive_is_minority else self.n_negative

    @property
    def n_majority(self) -> int:
        return self.n_negative if self.positive_is_minority else self.n_positive

    @property
    def is_grouped(self) -> bool:
        return len(self.positive) + len(self.negative) > 2

    @property
    def outcomes(self) -> tuple[Label, Label]:
        """What to predict for a negative and a positive row."""
        return (False, True) if self.is_grouped else (self.negative[0], self.positive[0])

    @property
    def positive_index(self) -> int:
        """The positive class's place when the outcomes are sorted."""
        return sorted(self.outcomes).index(self.outcomes[1])


class ProtectedPositives(Classes):
    """For the samplers, which never remove rows of the class of interest, however many it has."""

    @property
    def positive_is_minority(self) -> bool:
        return True


def _rarer(values: list[Label], counts: Mapping[Any, int], weights: Mapping[Any, float]) -> Label:
    """Of two values in order. Weights decide where they undo a down-sampling of the other class."""
    by_rows = min(reversed(values), key=counts.__getitem__)
    by_weight = min(reversed(values), key=weights.__getitem__)
    row_share = counts[by_rows] / sum(counts[value] for value in values)
    weight_share = weights[by_weight] / sum(weights[value] for value in values)
    # Weights that only favour a rare class labelled 1 must not make 0 the class of interest.
    is_favoured = by_rows == values[1] == 1
    return by_weight if weight_share < row_share and not is_favoured else by_rows


def read_labels(values: pa.Array) -> pa.Array:
    """A label column in a plain type, with NaN as null."""
    if pa.types.is_nested(values.type) or "binary" in str(values.type):
        raise InputError("The label holds lists or bytes; convert it to numbers, text or Booleans.")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_decimal(values.type):
        return values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.string()) if "string" in str(values.type) else values


def is_among(labels: pa.Array, values: Sequence[Label]) -> pa.Array:
    """False for a null."""
    if labels.null_count == len(labels):  # it may have no type
        return pa.repeat(False, len(labels))
    matches = (pc.equal(labels, pa.scalar(value, labels.type)) for value in values)
    return reduce(pc.or_, matches, pa.repeat(False, len(labels))).fill_null(False)


def describe_counts(counts: Mapping[Any, int], limit: int = 12) -> str:
    shown = [f"{value!r} ({counts[value]:,} rows)" for value in sorted(counts)[:limit]]
    return ", ".join(shown) + (" and more" if len(counts) > limit else "")


def find_value(name: Label, values: Sequence[Label]) -> Label:
    """The label value that ``name`` means. From a command line, every name is text."""
    if name in values:
        return values[values.index(name)]
    for value in values:
        if means(name, value):
            return value
    raise InputError(f"The label never has the value {name!r}; choose from {listing(values)}.")


def means(name: Label, value: Label) -> bool:
    """Whether they differ at most in case, quotes, or the spelling of a number."""
    with suppress(ValueError):
        if float(_folded(value)) == float(_folded(name)):
            return True
    return _folded(value) == _folded(name)


def _folded(value: Label) -> str:
    text = str(value).strip().strip("'\"").lower()
    return {"true": "1", "false": "0"}.get(text, text)


def unlabelled_note(n_rows: int) -> list[str]:
    return [f"Left out {n_rows:,} rows that have no label."] if n_rows else []
