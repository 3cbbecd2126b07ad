"""Bin one record in plain Python: for a single row, that is far quicker than building arrays."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cached_property, partial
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
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, require_kinds
from oss_spark.core.table.values import tidy_text, to_arrow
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
        bins = []
        for column, read in self._readers:
            if column.name not in record:
                require_columns([column.name], record, "the model needs it")
            value = record[column.name]
            if value is None:
                bins += [MISSING] * column.width
            elif type(value) in _PLAIN_TYPES[column.kind]:
                bins += read(value)
            else:
                bins += self._bin_in_arrow(column, value)
        return np.array(bins, np.uint8)

    def _bin_in_arrow(self, column: Column, value: Any) -> list[int]:
        """Any other form of a value is binned as a table of one row."""
        value = value.toArray() if hasattr(value, "toArray") else value  # one of Spark's vectors
        batch = pa.record_batch({column.name: to_arrow(column.name, [value])})
        require_kinds([column], batch.schema)
        return self._alone[column.name].bin(batch)[:, 0].tolist()

    @cached_property
    def _alone(self) -> dict[str, Encoding]:
        """By column, an encoding of that column only."""
        whole = self._encoding
        return {
            column.name: replace(whole, columns=[column], edges=whole.edges[span])
            for column, span in whole.spans
        }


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
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return _vector(edges, [moment.month, moment.day, moment.weekday(), moment.hour])


def _vector(edges: list[list[float]], values: Any) -> list[int]:
    try:
        pairs = list(zip(edges, np.asarray(values, np.float64).tolist(), strict=True))
    except (TypeError, ValueError):
        raise InputError(
            f"A vector of the record is not {len(edges)} numbers; give it those."
        ) from None
    return [bisect_right(own, value) + 1 if value == value else MISSING for own, value in pairs]
