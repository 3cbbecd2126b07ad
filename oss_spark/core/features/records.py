"""Bin one record in plain Python: for a single row, that is far quicker than building arrays."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any

import numpy as np

from oss_spark.core.features.binning import MISSING
from oss_spark.core.features.encoding import (
    POOLED_CATEGORY,
    Encoding,
    category_bins,
    places_of_categories,
)
from oss_spark.core.features.short_hashes import hash_text, shorten
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column
from oss_spark.errors import InputError, require_columns


class RecordBinner:
    def __init__(self, encoding: Encoding) -> None:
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
            try:
                is_missing = value is None or (column.kind != "vector" and value != value)
                bins += [MISSING] * column.width if is_missing else read(value)
            except (TypeError, ValueError, AttributeError):
                raise InputError(
                    f"Column {column.name!r} holds a {type(value).__name__}, which does not fit: "
                    f"the model was trained on it as {column.kind}; convert it, or pass None."
                ) from None
        return np.array(bins, np.uint8)


def _number(edges: list[float], value: Any) -> list[int]:
    return [bisect_right(edges, float(value + 0)) + 1]  # the addition refuses text


def _text(
    by_name: dict[str, int],
    by_hash: dict[int, int],
    hash_bits: int,
    bins: list[list[int]],
    value: Any,
) -> list[int]:
    place = by_name.get(value + "", POOLED_CATEGORY)  # the addition refuses numbers
    if place == POOLED_CATEGORY and by_hash:
        place = by_hash.get(shorten(hash_text(value), hash_bits), POOLED_CATEGORY)
    return bins[place]


def _time(edges: list[list[float]], value: date) -> list[int]:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return _vector(edges, [moment.month, moment.day, moment.weekday(), moment.hour])


def _vector(edges: list[list[float]], values: Any) -> list[int]:
    pairs = zip(edges, np.asarray(values, np.float64).tolist(), strict=True)
    return [bisect_right(own, value) + 1 if value == value else MISSING for own, value in pairs]
