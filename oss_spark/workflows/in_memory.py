"""Prepare a table in memory for the workflows that need a model's own columns."""

from dataclasses import replace
from typing import Any

from oss_spark.core.scoring.model import Model
from oss_spark.core.table.tables import Table
from oss_spark.errors import warn


def with_inputs(
    model: Model, table: Table, n_jobs: int | None, history: Any
) -> tuple[Table, list[str]]:
    """The model's own columns, and beside them the rest, such as a goal's amounts; and any notes."""
    inputs, notes = model.inputs_and_notes(table, n_jobs, history)
    warn(notes)
    return replace(inputs, columns=model.as_named(table).columns | inputs.columns), notes
