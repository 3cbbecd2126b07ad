"""How a table that is given for scoring is matched to a model's columns."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.scoring.explanation import Part
from oss_spark.core.table.columns import Column, numbers
from oss_spark.core.table.tables import UNNAMED, Table


@dataclass(frozen=True, eq=False)
class InputColumns:
    encoding: Encoding
    training_names: list[str]  # the training table's columns in its order, or its vector's slots
    vector_col: str | None  # if that table was one vector with named slots

    def matched(self, table: Table) -> Table:
        """The table as the columns of the encoding."""
        if table.has_names and self.is_given_as_vector(table.columns):
            vectors = table.select([self._vector.name]).batch(slice(None))
            table = Table.of(pa.table(self.slots_of(vectors)))
        return table.matching(self.encoding.columns, self.training_names)

    def named(self, table: Table) -> Table:
        """All the table's columns. Those of an array get the training table's names."""
        if table.has_names:
            return table
        if self.encoding.columns[0].kind == "vector":
            return table.matching(self.encoding.columns, self.training_names)
        width = table.columns[UNNAMED].shape[1]
        names = self.training_names if width == len(self.training_names) else self.encoding.names
        return table.matching([Column(name, "number") for name in names], self.training_names)

    def is_given_as_vector(self, names: Collection[str]) -> bool:
        """Whether a table with these columns holds the model's as the slots of one vector."""
        return self.vector_col in names and not set(self.encoding.names) <= set(names)

    def slots_of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The columns that the batch's vector holds."""
        slots = numbers(self._vector, batch.column(self._vector.name))
        return pa.record_batch(list(np.ascontiguousarray(slots.T)), self.training_names)

    def vectors_among(self, names: Collection[str]) -> list[Column]:
        """The vectors that the model reads from a table with these columns."""
        if self.is_given_as_vector(names):
            return [self._vector]
        return [column for column in self.encoding.columns if column.kind == "vector"]

    def parts(self) -> list[Part]:
        """What an explanation tells apart: each column, or each slot of a vector."""
        parts = []
        for column, span in self.encoding.spans:
            if column.kind != "vector":
                parts.append(Part(column.name, column, None, span))
                continue
            names = self.training_names if column.name == self.vector_col else column.feature_names
            for slot, name in enumerate(names):
                feature = span.start + slot
                parts.append(Part(name, column, slot, slice(feature, feature + 1)))
        return parts

    @property
    def _vector(self) -> Column:
        return Column(str(self.vector_col), "vector", len(self.training_names))
