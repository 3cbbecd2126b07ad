"""What derived features are made from: the value of one plain feature, as a time, a code or a text.

A *plain* feature comes from one column alone. A *derived* one names the plain features that it is
made from, its *parents*, by their numbers.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oss_spark.core.features.short_hashes import hash_text, hash_texts, shorten
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, coded, numbers_by_feature, per_category, seconds
from oss_spark.core.table.values import as_kind, tidy_text, tidy_texts

# A *code* stands for a category. It is the low bits of a text's hash, or of a number's whole part.
CODE_BITS = 31
NULL_CODE = 0x5BD1E995
MAX_NUMBER_AS_CODE = 2.0**63


class Slot(NamedTuple):
    """Where a plain feature comes from."""

    column: Column
    position: int  # among that column's features


def slots_of(columns: Sequence[Column]) -> list[Slot]:
    return [Slot(column, position) for column in columns for position in range(column.width)]


class BatchSource:
    """An array of the batch's rows, for any parent."""

    def __init__(self, slots: Sequence[Slot], batch: pa.RecordBatch) -> None:
        self._slots, self._batch = slots, batch
        self._codes: dict[int, Array] = {}
        self._numbers: dict[str, Callable[[int], Array]] = {}

    def seconds(self, feature: int) -> Array:
        return seconds(self._values(feature))

    def numbers(self, feature: int) -> Array:
        column, position = self._slots[feature]
        if column.name not in self._numbers:
            self._numbers[column.name] = numbers_by_feature(column, self._values(feature))
        return self._numbers[column.name](position)

    def texts(self, feature: int) -> pa.Array:
        distinct, places = coded(self._values(feature))
        return tidy_texts(distinct).take(places)

    def codes(self, feature: int) -> Array:
        if feature not in self._codes:
            is_text = self._slots[feature].column.kind == "text"
            self._codes[feature] = (
                per_category(self._values(feature), _codes_of_texts)
                if is_text
                else _codes_of_numbers(self.numbers(feature))
            )
        return self._codes[feature]

    def _values(self, feature: int) -> pa.Array:
        column = self._slots[feature].column
        return as_kind(column.name, column.kind, self._batch.column(column.name))


class RecordSource:
    """The same for one row, whose ``values`` are of Python's own types."""

    def __init__(self, slots: Sequence[Slot], values: dict[str, Any]) -> None:
        self._slots, self._values = slots, values

    def seconds(self, feature: int) -> float:
        value = self._value(feature)
        return np.nan if value is None else in_utc(value).timestamp()

    def text(self, feature: int) -> str | None:
        value = self._value(feature)
        return None if value is None else tidy_text(value)

    def code(self, feature: int) -> int:
        if self._slots[feature].column.kind == "text":
            text = self.text(feature)
            return NULL_CODE if text is None else shorten(hash_text(text), CODE_BITS)
        value = self._value(feature)
        is_code = value is not None and abs(float(value)) < MAX_NUMBER_AS_CODE
        return shorten(int(float(value)), CODE_BITS) if is_code else NULL_CODE

    def _value(self, feature: int) -> Any:
        column, position = self._slots[feature]
        value = self._values[column.name]
        return value[position] if column.kind == "vector" and value is not None else value


def in_utc(value: date) -> datetime:
    """A time with no zone is in UTC already."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _codes_of_texts(spellings: pa.Array) -> Array:
    texts = tidy_texts(spellings)
    return np.where(np.asarray(texts.is_valid()), shorten(hash_texts(texts), CODE_BITS), NULL_CODE)


def _codes_of_numbers(values: Array) -> Array:
    known = np.where(abs(values) < MAX_NUMBER_AS_CODE, values, NULL_CODE)
    return shorten(known.astype(np.int64), CODE_BITS)
