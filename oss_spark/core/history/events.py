"""A batch of a log as *events*: the few whole numbers that history needs of each row.

They hold no null, which Spark 3.5 would hand over as a float.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.history.recipe import Amount, Recipe
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, numbers, per_category
from oss_spark.core.table.hashing import ONE, scramble, text_words
from oss_spark.core.table.labels import read_labels
from oss_spark.core.table.values import as_kind
from oss_spark.errors import require_columns

TIME, LABEL = "\x1fevent time", "\x1fevent label"
MICROSECONDS = 10**6  # in a second. Times are in these, since 1970.
ABSENT = -(2**63)  # a missing time or amount
NO_ENTITY = 0  # a row that lacks its id, or its time
# The values of LABEL. A row that is not logged gets features, but counts for no other row.
NOT_LOGGED, UNKNOWN, NEGATIVE, POSITIVE = -2, -1, 0, 1
_MAX_UNITS = 2.0**36  # of one amount, so that a hundred million of them add up within 63 bits


def entity_columns(recipe: Recipe) -> list[str]:
    return [f"\x1fentity {place}" for place in range(len(recipe.entities))]


def amount_columns(recipe: Recipe) -> list[str]:
    return [f"\x1famount {place}" for place in range(len(recipe.amounts))]


def schema_of(recipe: Recipe) -> pa.Schema:
    names = [TIME, *entity_columns(recipe), *amount_columns(recipe)]
    return pa.schema(dict.fromkeys(names, pa.int64()) | {LABEL: pa.int8()})


def inputs_among(recipe: Recipe, names: Collection[str]) -> list[str]:
    """The columns to read. Without the label's, no label is known yet."""
    require_columns(recipe.kinds, names, "history needs it")
    has_label = recipe.uses_labels and recipe.label in names
    return [*recipe.kinds, *[recipe.label] * has_label]


def events_of(recipe: Recipe, batch: pa.RecordBatch, is_logged: bool = True) -> pa.RecordBatch:
    moments = as_kind(recipe.time, "time", batch.column(recipe.time))
    times = np.full(len(batch), ABSENT)
    if moments.null_count < len(moments):
        microseconds = moments.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        times = np.asarray(microseconds.fill_null(ABSENT) if moments.null_count else microseconds)
    entities = [entity_keys(batch, own.columns) * (times != ABSENT) for own in recipe.entities]
    amounts = [_in_units(amount, batch.column(amount.column)) for amount in recipe.amounts]
    labels = np.full(len(batch), UNKNOWN if is_logged else NOT_LOGGED, np.int8)
    if is_logged and recipe.uses_labels and recipe.label in batch.schema.names:
        labels = _labels(recipe, batch.column(recipe.label))
    return pa.record_batch([times, *entities, *amounts, labels], schema=schema_of(recipe))


def entity_keys(batch: pa.RecordBatch, columns: list[str]) -> Array:
    """A hash of each row's ids, taken as text, so that any form of an id is the same entity."""
    keys, is_known = np.zeros(len(batch), np.uint64), np.ones(len(batch), bool)
    for name in columns:
        values = batch.column(name)
        if pa.types.is_integer(values.type) or pa.types.is_float64(values.type):
            values = values.dictionary_encode()  # so that only the distinct ones are spelled out
        words = per_category(as_kind(name, "text", values), text_words)
        keys, is_known = scramble(keys ^ words), is_known & (words != 0)
    return (keys | ONE).view(np.int64) * is_known


def _in_units(amount: Amount, values: pa.Array) -> Array:
    column = Column(amount.column, "number")
    found = numbers(column, as_kind(column.name, column.kind, values))[:, 0]
    is_known = np.isfinite(found)
    units = np.rint(np.where(is_known, found, 0) / amount.unit).clip(-_MAX_UNITS, _MAX_UNITS)
    return np.where(is_known, units.astype(np.int64), ABSENT)


def _labels(recipe: Recipe, values: pa.Array) -> Array:
    if values.null_count == len(values):
        return np.full(len(values), UNKNOWN, np.int8)
    encoded = read_labels(values).dictionary_encode(null_encoding="encode")

    def label_of(value: Any) -> int:
        return UNKNOWN if value is None else int(recipe.classes.is_positive(value))

    by_value = np.array(list(map(label_of, encoded.dictionary.to_pylist())), np.int8)
    return by_value.take(np.asarray(encoded.indices))
