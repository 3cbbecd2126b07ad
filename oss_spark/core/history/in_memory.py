"""History for rows that are all in memory: a table, or one record."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.history.coverage import (
    Coverage,
    Span,
    is_between,
    lacks_labels,
    lacks_times,
    needed_from,
)
from oss_spark.core.history.events import ABSENT, TIME, events_of, inputs_among, schema_of
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.history.scan import EntityScan
from oss_spark.core.table.tables import Table
from oss_spark.core.table.values import as_kind, to_arrow
from oss_spark.core.threads import map_on_threads
from oss_spark.errors import InputError

_TYPES = {"time": pa.timestamp("us"), "text": pa.large_string(), "number": pa.float64()}


def table_with_history(
    recipe: Recipe, table: Table, history: Any, n_jobs: int | None
) -> tuple[Table, list[str]]:
    """With a column for each of the recipe's features; and notes on rows with too short a past."""
    log = own = _events(recipe, table, n_jobs)
    scored, notes = Span.of(own), []
    if history is not None and len(history):
        earlier = _events(recipe, Table.of(history), n_jobs)
        is_needed = is_between(earlier, needed_from(recipe, scored), scored.first)
        log = pa.concat_batches([own, earlier.filter(is_needed)])
    if len(own):
        coverage = Coverage.of(recipe, Span.of(log))
        notes = coverage.notes(coverage.count(own), len(own))
    scans = [EntityScan(recipe, place) for place in range(len(recipe.entities))]
    by_entity = map_on_threads(lambda scan: scan.by_feature(log, len(own)), scans, n_jobs)
    columns = [values for features in by_entity for values in features]
    added = dict(zip(recipe.features, columns, strict=True))
    return replace(table, columns=table.columns | added), notes


def record_with_history(recipe: Recipe, record: Mapping[str, Any], history: Any) -> dict[str, Any]:
    """``history`` holds the recent rows of the record's entities, which for a new one are none."""
    if history is None:
        raise InputError(
            "The model learns from each entity's earlier rows; pass them as history=, which may be empty."
        )
    log, features = events_of(recipe, _record_then_rows(recipe, record, history)), []
    times = np.asarray(log.column(TIME))
    if times[0] == ABSENT:
        raise lacks_times(recipe)
    for place in range(len(recipe.entities)):
        scan = EntityScan(recipe, place)
        entities = np.asarray(log.column(scan.group))
        # The record is the first row of the log, and the last of these.
        earlier_rows = np.flatnonzero((entities == entities[0]) & (times < times[0]))
        rows = np.append(earlier_rows[times[earlier_rows].argsort()], 0)
        *_, values = scan.of_sorted(log.take(rows))
        features += (values[-1] if entities[0] else np.full_like(values[-1], np.nan)).tolist()
    return {**record, **dict(zip(recipe.features, features, strict=True))}


def _record_then_rows(recipe: Recipe, record: Mapping[str, Any], history: Any) -> pa.RecordBatch:
    """As one batch, which takes half the calls of two. Only the columns of history are converted."""
    inputs_among(recipe, record)
    parts = {name: [to_arrow(name, [record[name]])] for name in recipe.kinds}
    columns = {}
    if len(history):
        if isinstance(history, list):
            names = inputs_among(recipe, {name for row in history for name in row})
            history = {name: [row.get(name) for row in history] for name in names}
        table = Table.of(history)
        rows = table.select(inputs_among(recipe, table.columns)).batch(slice(None))
        for name in parts:
            parts[name].append(rows.column(name))
        if recipe.uses_labels:
            if recipe.label not in rows.schema.names:
                raise lacks_labels(recipe)
            labels = rows.column(recipe.label)
            columns[recipe.label] = pa.concat_arrays([pa.nulls(1, labels.type), labels])
    for name, kind in recipe.kinds.items():
        own = (as_kind(name, kind, part).cast(_TYPES[kind], safe=False) for part in parts[name])
        columns[name] = pa.concat_arrays(list(own))
    return pa.record_batch(columns)


def _events(recipe: Recipe, table: Table, n_jobs: int | None) -> pa.RecordBatch:
    if not table.n_rows:
        return pa.RecordBatch.from_pylist([], schema_of(recipe))
    table = table.select(inputs_among(recipe, table.columns))
    batches = map_on_threads(
        lambda span: events_of(recipe, table.batch(span)), table.spans(), n_jobs
    )
    return pa.concat_batches(batches)
