"""The whole job in one process: the same profile, plan, map and reduce as on Spark, on threads."""

from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.features.input_schema import (
    IS_MINORITY,
    InputSchema,
    Profile,
    first_pass,
    needed_columns,
    read_flags,
    read_weights,
    time_candidates,
)
from oss_spark.core.jit import Array
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import describe
from oss_spark.core.table.labels import MAX_CLASSES, Classes
from oss_spark.core.table.tables import Table
from oss_spark.core.threads import count_threads, map_on_threads, single_threaded_blas
from oss_spark.core.training.binner import Receipt
from oss_spark.core.training.driver import Training, require_sense
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.task import TaskResult, run_task
from oss_spark.errors import InputError
from oss_spark.options import TableOptions, TrainOptions


def train(
    table: Table, labels: pa.Array, label: str | None, options: TrainOptions, n_jobs: int | None
) -> Model:
    """``label`` names the labels, and keeps a column of that name out of the features."""
    require_sense(options)
    table, inputs, classes = take_in(table, labels, label, options)
    inputs, profile = first_pass(inputs, classes, partial(survey, table, n_jobs=n_jobs), options)
    training = Training.prepare(inputs, classes, profile, options)
    plan = training.config.plan

    def read(span: slice) -> tuple[Rows, Receipt]:
        rows, receipt = training.binner.rows(table.batch(span))
        return rows.distinct(), receipt

    parts, receipts = zip(*map_on_threads(read, table.spans(), n_jobs), strict=True)

    def run(task: int) -> TaskResult:
        return run_task(training.config, task, (plan.route(part, task) for part in parts))

    with single_threaded_blas():
        members = map_on_threads(run, range(plan.n_partitions), n_jobs)
        return training.reduce(members, reduce(add, receipts), label, str(labels.type))


def take_in(
    table: Table, labels: pa.Array, label: str | None, options: TableOptions
) -> tuple[Table, InputSchema, Classes]:
    """The columns and rows to work on, how to read them, and their classes."""
    if len(labels) != table.n_rows:
        raise InputError(
            f"There are {table.n_rows:,} rows but {len(labels):,} labels; give one label a row."
        )
    features, roles = needed_columns(list(table.columns), options, label)
    times = time_candidates(options, table.time_columns)
    table = table.select([*features, *roles.values(), *times])
    is_labelled = ~np.asarray(labels.is_null(nan_is_null=True))
    is_used, is_validation, weights = is_labelled, np.zeros(len(labels), bool), None
    if name := roles.get("weight_col"):
        weights = read_weights(table.column(name), name)
        is_used = is_used & (weights > 0)
    if name := roles.get("validation_col"):
        is_validation = is_used & read_flags(table.column(name), name)
    counts, totals = _count(labels, weights, is_used & ~is_validation)
    classes = Classes.choose(counts | {None: int((~is_labelled).sum())}, options.positive, totals)
    if is_validation.any():
        classes.require_known(_count(labels, None, is_validation)[0], "the validation rows")
    is_minority = np.asarray(pc.is_in(labels, pa.array(classes.minority, labels.type)))
    first = int(is_used.argmax())
    columns = describe(table.batch(slice(first, first + 100)).select(features))
    table = replace(
        table,
        columns=table.columns | {IS_MINORITY: is_minority},
        is_used=None if is_used.all() else is_used,
    )
    return table, InputSchema(columns, roles, times, options.seed), classes


def _count(
    labels: pa.Array, weights: Array | None, chosen: Array
) -> tuple[dict[Any, int], dict[Any, float] | None]:
    """The rows, and the total weight, of each value among the ``chosen`` rows."""
    encoded = (labels if chosen.all() else labels.filter(chosen)).dictionary_encode()
    values, codes = encoded.dictionary[: MAX_CLASSES + 1].to_pylist(), np.asarray(encoded.indices)
    counts = dict(zip(values, np.bincount(codes).tolist(), strict=False))
    if weights is None:
        return counts, None
    return counts, dict(zip(values, np.bincount(codes, weights[chosen]).tolist(), strict=False))


def survey(table: Table, inputs: InputSchema, n_jobs: int | None) -> Profile:
    spans = table.spans()
    n_shares = min(count_threads(n_jobs), len(spans))
    shares = [spans[share::n_shares] for share in range(n_shares)]
    return reduce(
        Profile.merge,
        map_on_threads(lambda own: inputs.profile(map(table.batch, own)), shares, n_jobs),
    )
