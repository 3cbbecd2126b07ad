"""Bin one record in plain Python: for a single row, that is far quicker than building arrays."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from datetime import date, datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import MISSING
from oss_spark.core.features.encoding import (
    NULL_CATEGORY,
    POOLED_CATEGORY,
    Encoding,
    category_bins,
    places_of_categories,
)
from oss_spark.core.features.short_hashes import hash_text, shorten
from oss_spark.core.features.sources import RecordSource, in_utc
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, numbers, require_kinds
from oss_spark.core.table.values import as_kind, tidy_text, to_arrow
from oss_spark.errors import InputError, require_columns

_PLAIN_TYPES: dict[str, tuple[type, ...]] = {
    "number": (float, int, bool, np.float64, np.float32, np.int64),
    "text": (str, np.str_),
    "time": (datetime, date),
    "vector": (list, tuple, np.ndarray),
}


class RecordBinner:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._readers: list[tuple[Column, Callable[[Any], list[int]]]] = []
        for column, span in encoding.spans:
            edges = [feature_edges.tolist() for feature_edges in encoding.edges[span]]
            categories = encoding.categories.get(column.name, [])
            hash_bits = encoding.hash_bits.get(column.name, 0)
            bins = category_bins(len(categories)).tolist()
            readers = {
                "number": partial(_number, edges[0]),
                "text": partial(_text, *places_of_categories(categories), hash_bits, bins),
                "time": partial(_time, edges),
                "vector": partial(_vector, edges),
            }
            self._readers.append((column, readers[column.kind]))

    def bin(self, record: Mapping[str, Any]) -> Array:
        bins, values = [], {}
        for column, read in self._readers:
            if column.name not in record:
                require_columns([column.name], record, "the model needs it")
            value = record[column.name]
            if value is not None and type(value) not in _PLAIN_TYPES[column.kind]:
                value = _as_plain(column, value)
            values[column.name] = value
            bins += [MISSING] * column.width if value is None else read(value)
        source = RecordSource(self._encoding.slots, values)
        for derived in self._encoding.derived:
            bins += derived.bin_record(source)
        return np.array(bins, np.uint8)


def _as_plain(column: Column, value: Any) -> Any:
    """Any other form of a value is read as a table of one row is."""
    value = value.toArray() if hasattr(value, "toArray") else value  # one of Spark's vectors
    array = to_arrow(column.name, [value])
    require_kinds([column], pa.schema({column.name: array.type}))
    array = as_kind(column.name, column.kind, array)
    if column.kind == "text":
        return array[0].as_py()
    if column.kind == "time":
        return array.cast(pa.timestamp("us"), safe=False)[0].as_py()
    row = numbers(column, array)[0]
    return row if column.kind == "vector" else row[0]


def _number(edges: list[float], value: Any) -> list[int]:
    return [bisect_right(edges, float(value)) + 1 if value == value else MISSING]


def _text(
    by_name: dict[str, int],
    by_hash: dict[int, int],
    hash_bits: int,
    bins: list[list[int]],
    value: Any,
) -> list[int]:
    if value in by_name:
        return bins[by_name[value]]
    if (text := tidy_text(value)) is None:
        return bins[NULL_CATEGORY]
    place = by_name.get(text, POOLED_CATEGORY)
    if place == POOLED_CATEGORY and by_hash:
        place = by_hash.get(shorten(hash_text(text), hash_bits), POOLED_CATEGORY)
    return bins[place]


def _time(edges: list[list[float]], value: date) -> list[int]:
    moment = in_utc(value)
    return _vector(edges, [moment.month, moment.day, moment.weekday(), moment.hour])


def _vector(edges: list[list[float]], values: Any) -> list[int]:
    try:
        pairs = list(zip(edges, np.asarray(values, np.float64).tolist(), strict=True))
    except (TypeError, ValueError):
        raise InputError(
            f"A vector of the record is not {len(edges)} numbers; give it those."
        ) from None
    return [bisect_right(own, value) + 1 if value == value else MISSING for own, value in pairs]
