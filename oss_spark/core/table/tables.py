"""Any table in memory, read as Arrow batches without copying the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.table.columns import (
    SPARK_VECTOR_FIELDS,
    Column,
    choose_features,
    numbers,
    require_kinds,
    unusable,
)
from oss_spark.core.table.values import as_kind, to_arrow
from oss_spark.errors import InputError, listing, require_columns

UNNAMED = "features"  # an array is one vector column, named as on Spark
_BATCH_VALUES, _BATCH_ROWS = 2**21, 2**15


@dataclass(frozen=True, eq=False)
class Table:
    # Arrow arrays, or NumPy or SciPy arrays of numbers; one with two dimensions holds vectors.
    columns: dict[str, Any]
    n_rows: int
    has_names: bool = True

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Takes pandas, anything that exports Arrow (such as Polars), arrays and dicts."""
        if isinstance(data, Table):
            return data
        if hasattr(data, "iloc") and hasattr(data, "columns"):
            return cls._named(
                [str(name) for name in data.columns], [s for _, s in data.items()], len(data)
            )
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            names = dict.fromkeys(name for record in data for name in record)
            data = {name: [record.get(name) for record in data] for name in names}
        if isinstance(data, Mapping) and has_named_columns(data):
            data = {
                name: own if isinstance(own, pa.Array | pa.ChunkedArray) else to_arrow(name, own)
                for name, own in data.items()
            }
        if has_named_columns(data):
            table = pa.table(data)
            return cls._named(table.column_names, table.columns, table.num_rows)
        matrix = data.tocsr() if hasattr(data, "tocsr") else plain_matrix(data)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biufOU":
            raise InputError(
                f"An array of shape {matrix.shape} and type {matrix.dtype} is not a table; give "
                "rows of numbers, or a DataFrame where there is text."
            )
        return cls({UNNAMED: matrix}, matrix.shape[0], has_names=False)

    @classmethod
    def _named(cls, names: list[str], columns: list[Any], n_rows: int) -> "Table":
        kept = set(choose_features(names, None, None))  # without an index that pandas saved
        return cls(
            {name: own for name, own in zip(names, columns, strict=True) if name in kept}, n_rows
        )

    def select(self, names: Sequence[str]) -> "Table":
        return replace(self, columns={name: _readable(name, self.columns[name]) for name in names})

    def converted(self) -> "Table":
        """All columns. One that Arrow cannot hold is refused only if it is to be a feature."""
        columns = {}
        for name, values in self.columns.items():
            try:
                columns[name] = _readable(name, values)
            except InputError:
                columns[name] = pa.nulls(
                    self.n_rows, unusable("object, with values of mixed types")
                )
        return replace(self, columns=columns)

    def matching(self, columns: Sequence[Column], fitted_on: Sequence[str] = ()) -> "Table":
        """The model's columns: by name, or by position where one side has no names.

        An array has the columns ``fitted_on``, those of the training table, in their order.
        """
        names = [column.name for column in columns]
        table = self
        if not self.has_names and len(columns) == 1 and columns[0].kind == "vector":
            table = Table({names[0]: _as_numbers(self.columns[UNNAMED])}, self.n_rows)
        elif not self.has_names:
            matrix = self.columns[UNNAMED]
            order = _order_of_array(matrix.shape[1], names, fitted_on or names)
            dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
            table = Table(dict(zip(order, dense.T, strict=True)), self.n_rows)
        elif names == [UNNAMED] and UNNAMED not in self.columns:
            parts = [_as_numbers(np.asarray(own)[:, None]) for own in self.columns.values()]
            table = Table({UNNAMED: np.hstack(parts, dtype=np.float64)}, self.n_rows)
        require_columns(names, table.columns, "the model needs it")
        table = table.select(names)
        require_kinds(columns, table.batch(slice(0, 0)).schema)
        return table

    def spans(self) -> list[slice]:
        """Equal runs of rows, each small enough to stay in cache."""
        # A column counts for less: it is not copied, and each batch costs it a few Python calls.
        width = ceil(sum(c.shape[1] if _is_matrix(c) else 0.25 for c in self.columns.values()))
        n_spans = max(1, -(-self.n_rows // min(_BATCH_ROWS, max(256, _BATCH_VALUES // width))))
        n_spans += n_spans % 2 if n_spans > 1 else 0
        ends = [self.n_rows * span // n_spans for span in range(n_spans + 1)]
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def batch(self, span: slice) -> pa.RecordBatch:
        arrays = [_batch_column(values[span]) for values in self.columns.values()]
        return pa.RecordBatch.from_arrays(arrays, names=list(self.columns))


def has_named_columns(data: Any) -> bool:
    if isinstance(data, Mapping):
        return not hasattr(data, "tocsr")  # one of SciPy's sparse matrices is a dict
    return hasattr(data, "columns") and (
        hasattr(data, "iloc") or hasattr(data, "__arrow_c_stream__")
    )


def plain_matrix(data: Any) -> Any:
    """An array with NaN for what is masked, in this processor's byte order."""
    matrix = np.asarray(data)
    if np.ma.isMaskedArray(data):
        is_number = matrix.dtype.kind in "biuf"
        matrix = matrix.astype(np.float64 if is_number else object)
        matrix[np.ma.getmaskarray(data)] = np.nan
    return matrix if matrix.dtype.isnative else matrix.astype(matrix.dtype.newbyteorder("="))


def _as_numbers(matrix: Any) -> Any:
    if matrix.dtype.kind in "biuf":
        return matrix
    values = as_kind(UNNAMED, "number", to_arrow(UNNAMED, matrix.ravel()))
    return numbers(Column(UNNAMED, "number"), values).reshape(matrix.shape)


def _order_of_array(width: int, used: list[str], fitted_on: Sequence[str]) -> Sequence[str]:
    if width == len(fitted_on):
        return fitted_on
    # With only the columns that are used, the order is plain if the table and the model agree on it.
    if width == len(used) and used == [name for name in fitted_on if name in used]:
        return used
    raise InputError(
        f"The array has {width:,} columns, but the model was fitted on {listing(fitted_on)}; give "
        "those in that order, or a table with named columns."
    )


def _is_matrix(values: Any) -> bool:
    return bool(getattr(values, "ndim", 1) == 2)


def _readable(name: str, values: Any) -> Any:
    """A pandas column as a view of its numbers, or else converted once."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _batch_column(values) if "view" in str(values.type) else values
    if _is_matrix(values):
        return values
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf" and values.dtype.isnative:
        view = np.asarray(values)
        return pa.array(view) if view.flags.contiguous else view
    return to_arrow(name, values)


def _batch_column(values: Any) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.Array):  # Arrow cannot yet take rows from the views that Polars uses
        if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
            return pa.DictionaryArray.from_arrays(values.indices, _batch_column(values.dictionary))
        return values.cast(pa.large_string()) if values.type == pa.string_view() else values
    if not _is_matrix(values):
        return pa.array(np.ascontiguousarray(values))
    if not hasattr(values, "tocsr"):
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    values.sum_duplicates()  # on our own copy of some rows; it sorts them too
    starts = values.indptr.astype(np.int32)
    return sparse_vectors(
        values.shape[1],
        pa.ListArray.from_arrays(starts, values.indices.astype(np.int32, copy=False)),
        pa.ListArray.from_arrays(starts, values.data),
    )


def sparse_vectors(width: int, indices: pa.Array, values: pa.Array) -> pa.Array:
    """Laid out as Spark's are."""
    fields = [
        np.zeros(len(indices), np.int8),
        np.full(len(indices), width, np.int32),
        indices,
        values,
    ]
    return pa.StructArray.from_arrays(fields, SPARK_VECTOR_FIELDS)
