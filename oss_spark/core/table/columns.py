"""What a feature column can hold, and its canonical values whatever type stores them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.jit import Array, frozen
from oss_spark.core.table.values import as_kind
from oss_spark.errors import InputError, require_columns

Kind = Literal["number", "text", "time", "vector"]

# A time's plain features are its cycles. `features/elapsed.py` derives the others.
TIME_PARTS = {"month": pc.month, "day": pc.day, "weekday": pc.day_of_week, "hour": pc.hour}
SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NO_TEXT = pa.nulls(1, pa.large_string())


@dataclass(frozen=True)
class Column:
    """One of the user's columns, which gives the trees ``width`` features."""

    name: str
    kind: Kind
    width: int = 1

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "time":
            return [f"{self.name}.{part}" for part in TIME_PARTS]
        if self.kind == "vector":
            return [f"{self.name}[{position}]" for position in range(self.width)]
        return [self.name] * self.width


class Entries(NamedTuple):
    """The values of sparse vectors, in the order of their positions. All others are 0."""

    starts: Array  # by row, and then the end
    positions: Array
    values: Array


def category_mask(columns: Sequence[Column]) -> Array:
    """By feature: whether its values are categories without an order."""
    return np.repeat([c.kind == "text" for c in columns], [c.width for c in columns])


def choose_features(
    names: Sequence[str],
    features: Sequence[str] | None,
    exclude: Sequence[str] | None,
    label: str | None = None,
) -> list[str]:
    require_columns(features or [], names, "named as a feature")
    require_columns(exclude or [], names, "named as excluded")
    if features and label in features:
        raise InputError(f"The label {label!r} cannot be a feature; take it out of the features.")
    unwanted = {label, *(exclude or [])}
    if not features:  # pandas saves a table's index under such a name
        unwanted |= {name for name in names if name.startswith("__index_level_")}
    chosen = [name for name in dict.fromkeys(features or names) if name not in unwanted]
    if not chosen:
        raise InputError("No feature columns are left; give a table with more than the label.")
    occurrences = Counter(names)
    if repeated := [name for name in chosen if occurrences[name] > 1]:
        raise InputError(f"The input has two columns named {repeated[0]!r}; rename one.")
    return chosen


def unusable(description: str) -> pa.DataType:
    """Stands for a type that can be no feature, and that messages need only name."""
    return pa.struct({description: pa.null()})


def is_spark_vector(stored: pa.DataType) -> bool:
    return bool(pa.types.is_struct(stored) and stored.names == SPARK_VECTOR_FIELDS)


def is_time(stored: pa.DataType) -> bool:
    return bool(pa.types.is_date(stored) or pa.types.is_timestamp(stored))


def kind_of(name: str, stored: pa.DataType) -> Kind:
    types = pa.types
    if _is_number(stored) or types.is_null(stored) or types.is_duration(stored):
        return "number"
    if stored in (pa.string(), pa.large_string(), pa.string_view()) or types.is_dictionary(stored):
        return "text"
    if is_time(stored):
        return "time"
    if is_spark_vector(stored):
        return "vector"
    is_list = types.is_list(stored) or types.is_large_list(stored)
    if (is_list or types.is_fixed_size_list(stored)) and _is_number(stored.value_type):
        return "vector"
    is_stand_in = types.is_struct(stored) and [field.type for field in stored] == [pa.null()]
    raise InputError(
        f"Column {name!r} has type {stored[0].name if is_stand_in else stored}, which cannot be a feature; "
        "exclude it, or convert it to numbers, text, Booleans or dates."
    )


def describe(batch: pa.RecordBatch) -> list[Column]:
    """The batch's columns. A vector's width is that of its first row."""
    columns = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        kind = kind_of(name, values.type)
        width = len(TIME_PARTS) if kind == "time" else 1
        if kind == "vector":
            width = int(_lengths(values.drop_null()[:1]).sum())
        columns.append(Column(name, kind, width))
    return columns


def require_kinds(columns: Sequence[Column], schema: pa.Schema) -> None:
    """Refuse a table that cannot be read as the model's columns."""
    require_columns([column.name for column in columns], schema.names, "the model needs it")
    for column in columns:
        stored = schema.field(column.name).type
        is_vector = kind_of(column.name, stored) == "vector"
        if not pa.types.is_null(stored) and is_vector != (column.kind == "vector"):
            raise InputError(
                f"Column {column.name!r} has type {stored}, but the model was trained on it as "
                f"{column.kind}; convert it to that type."
            )


def numbers(column: Column, values: pa.Array) -> Array:
    """Any column but text as float64 of shape (rows, width), with NaN for null."""
    if values.null_count == len(values):
        matrix = np.full((len(values), column.width), np.nan)
    elif column.kind == "time":
        # Dropping the zone leaves UTC, so the result does not depend on who reads the table.
        moments = values.cast(pa.timestamp("us"), safe=False)
        matrix = np.column_stack([_floats(part(moments)) for part in TIME_PARTS.values()])
    elif column.kind == "vector":
        matrix = _vectors(column, values)
    else:
        matrix = _floats(values)[:, None]
    return frozen(matrix, np.float64)


def numbers_by_feature(column: Column, values: pa.Array) -> Callable[[int], Array]:
    """Gives one column of `numbers` at a time, so that sparse vectors never become a dense matrix."""
    if not (sparse := entries(column, values)):
        matrix = numbers(column, values)
        return lambda position: matrix[:, position]
    order = sparse.positions.argsort(kind="stable")
    rows, found = np.arange(len(values)).repeat(np.diff(sparse.starts))[order], sparse.values[order]
    starts = sparse.positions[order].searchsorted(np.arange(column.width + 1))

    def of_position(position: int) -> Array:
        own, dense = slice(starts[position], starts[position + 1]), np.zeros(len(values))
        dense[rows[own]] = found[own]
        return dense

    return of_position


def seconds(times: pa.Array) -> Array:
    """Since 1970, with NaN for null."""
    if times.null_count == len(times):
        return np.full(len(times), np.nan)
    return _floats(times.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / _PER_SECOND["us"]


def entries(column: Column, values: pa.Array) -> Entries | None:
    """None unless every row is a sparse vector."""
    if not pa.types.is_struct(values.type) or values.null_count or not len(values):
        return None
    if np.asarray(values.field("type")).any():
        return None
    _require_width(column, values)
    positions = values.field("indices")
    starts, flat = np.asarray(positions.offsets, np.int64), frozen(positions.flatten(), np.int32)
    found = Entries(
        starts - starts[0], flat, frozen(_floats(values.field("values").flatten()), np.float64)
    )
    if len(flat) != len(found.values) or flat.view(np.uint32).max(initial=0) >= column.width:
        raise InputError(f"Column {column.name!r} holds a damaged sparse vector; build it again.")
    return found


def coded(values: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct texts with a null after them, and each row's place in that list."""
    if pa.types.is_null(values.type):
        values = values.cast(pa.string())
    encoded = values if isinstance(values, pa.DictionaryArray) else values.dictionary_encode()
    categories, codes = encoded.dictionary, encoded.indices
    if categories.type != _NO_TEXT.type:
        categories = as_kind("", "text", categories).cast(_NO_TEXT.type)
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(len(categories))
    return pa.concat_arrays([categories, _NO_TEXT]), codes.to_numpy()


def per_category(values: pa.Array, convert: Callable[[pa.Array], Array]) -> Array:
    """``convert`` of each row's text, called once on the distinct texts and null."""
    categories, codes = coded(values)
    return convert(categories).take(codes, axis=0)


def starts_and_bytes(texts: pa.Array) -> tuple[Array, Array]:
    """Where each value of a large_string or large_binary array starts, then the end; and the bytes of them all."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return frozen(starts, np.int64), frozen(np.frombuffer(data or b"", np.uint8), np.uint8)


def _is_number(stored: pa.DataType) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(check(stored) for check in checks)


def _floats(values: pa.Array) -> Array:
    if pa.types.is_duration(values.type):  # in seconds
        return _floats(values.cast(pa.int64())) / _PER_SECOND[values.type.unit]
    if pa.types.is_decimal(values.type):  # Arrow's direct cast does not round to the nearest
        values = values.cast(pa.string()).cast(pa.float64())
    elif values.null_count:
        values = values.cast(pa.float64(), safe=False)
    return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)


def _lengths(vectors: pa.Array) -> Array:
    if pa.types.is_struct(vectors.type):  # only a sparse vector states its size
        lengths = pc.coalesce(vectors.field("size"), pc.list_value_length(vectors.field("values")))
    else:
        lengths = pc.list_value_length(vectors)
    return np.asarray(lengths)


def _require_width(column: Column, vectors: pa.Array) -> None:
    lengths = _lengths(vectors)
    if (lengths != column.width).any():
        raise InputError(
            f"Column {column.name!r} holds {lengths[lengths != column.width][0]} numbers in a row "
            f"where {column.width} are expected; give every row the same features."
        )


def _vectors(column: Column, values: pa.Array) -> Array:
    if values.null_count:
        matrix = np.full((len(values), column.width), np.nan)
        matrix[np.asarray(values.is_valid())] = _vectors(column, values.drop_null())
        return matrix
    _require_width(column, values)
    if not pa.types.is_struct(values.type):
        return _floats(values.flatten()).reshape(len(values), column.width)
    is_sparse = np.asarray(values.field("type")) == 0
    dense = values.field("values").filter(~is_sparse) if is_sparse.any() else values.field("values")
    rows = _floats(dense.flatten()).reshape(-1, column.width)
    if not (sparse := entries(column, values.filter(is_sparse))):
        return rows
    matrix = np.zeros((len(values), column.width))
    matrix[~is_sparse] = rows
    matrix[np.flatnonzero(is_sparse).repeat(np.diff(sparse.starts)), sparse.positions] = (
        sparse.values
    )
    return matrix
