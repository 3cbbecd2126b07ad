"""SMOTE's new rows in the user's own column types: only values that each column can hold."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import Parents, Recipe
from oss_spark.core.table.columns import Column, numbers

_CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Synthesis:
    """Makes the new rows chunk by chunk, each from its own seed, so that any task can make any."""

    rows: pa.RecordBatch  # the features, then the label
    columns: list[Column]
    parents: Parents
    n_new: int
    seed: int

    @property
    def n_chunks(self) -> int:
        return 1 + self.n_new * sum(column.width for column in self.columns) // _CHUNK_VALUES

    def chunk(self, number: int) -> pa.RecordBatch:
        serials = np.arange(number, self.n_new, self.n_chunks)
        rng = np.random.default_rng([self.seed, number])
        recipe = self.parents.recipe(serials, self.n_new, rng)
        arrays = self.rows.take(recipe.nearer).columns
        for place, column in enumerate(self.columns):
            stored = self.rows.column(place)
            if column.kind != "text" and stored.type not in (pa.bool_(), pa.null()):
                arrays[place] = pc.coalesce(_between(column, stored, recipe), arrays[place])
        return pa.RecordBatch.from_arrays(arrays, schema=self.rows.schema)


def _between(column: Column, parents: pa.Array, recipe: Recipe) -> pa.Array:
    """Null where a parent's value is missing or infinite."""
    stored = parents.type
    if column.kind == "time":
        whole = pa.int32() if stored.bit_width == 32 else pa.int64()
        as_number = Column(column.name, "number")
        return _between(as_number, parents.cast(whole), recipe).cast(stored)
    with np.errstate(invalid="ignore", over="ignore"):
        values = recipe.between(lambda rows: numbers(column, parents.take(rows)))
    is_unknown = np.asarray(~np.isfinite(values).all(axis=1))
    values[is_unknown] = 0
    if column.kind == "vector":
        return _as_vectors(values, stored, pa.array(is_unknown))
    between = _as_numbers(values[:, 0], stored, is_unknown)
    # Rounding must not carry a value past its parents'.
    base, partner = parents.take(recipe.bases), parents.take(recipe.partners)
    between = pc.min_element_wise(between, pc.max_element_wise(base, partner), skip_nulls=False)
    return pc.max_element_wise(between, pc.min_element_wise(base, partner), skip_nulls=False)


def _as_numbers(values: Array, stored: pa.DataType, mask: Array | None = None) -> pa.Array:
    is_whole = pa.types.is_integer(stored) or pa.types.is_boolean(stored)
    return pa.array(np.rint(values) if is_whole else values, mask=mask).cast(stored, safe=False)


def _as_vectors(values: Array, stored: pa.DataType, mask: pa.Array) -> pa.Array:
    n_rows, width = values.shape
    if not pa.types.is_struct(stored):
        offsets = np.arange(n_rows + 1, dtype=np.int32) * width
        entries = _as_numbers(values.ravel(), stored.value_type)
        return pa.ListArray.from_arrays(offsets, entries, mask=mask).cast(stored)
    is_sparse = np.count_nonzero(values, axis=1) < width / 2
    is_stored = (values != 0) | ~is_sparse[:, None]
    has_index = is_stored & is_sparse[:, None]

    def lists(present: Array, entries: Array, nulls: pa.Array | None = None) -> pa.Array:
        offsets = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, entries, mask=nulls)

    parts = [
        pa.array(~is_sparse),
        pa.array(np.full(n_rows, width), mask=~is_sparse),
        lists(has_index, has_index.nonzero()[1], pa.array(~is_sparse)),
        lists(is_stored, values[is_stored]),
    ]
    typed = [part.cast(field.type) for part, field in zip(parts, stored, strict=True)]
    return pa.StructArray.from_arrays(typed, fields=list(stored), mask=mask)
