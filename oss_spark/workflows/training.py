"""Train a model: count, profile, map and reduce. Tasks need nothing from each other."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import pyarrow as pa

from oss_spark.core.features.input_schema import needed_columns, time_candidates
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.labels import read_labels
from oss_spark.core.training.binner import Binner, Receipt
from oss_spark.core.training.driver import Training, require_sense
from oss_spark.core.training.plan import Plan
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.task import TaskConfig, TaskResult, run_task
from oss_spark.engines.dataset import Batches, Dataset
from oss_spark.errors import InputChanged, require_columns
from oss_spark.options import TrainOptions
from oss_spark.workflows.compiling import compile_once
from oss_spark.workflows.history import Log, history_for_training, plan_history
from oss_spark.workflows.profiling import Approve, count_and_profile

log = logging.getLogger(__name__)

_BLOCK_BYTES = 2**23  # of bins gathered before they are routed: few, large blocks shuffle fastest

# A task's share of a block of rows, with the receipt for the whole block.
Parcel = tuple[Rows, Receipt]


def train(
    rows: Dataset,
    label: str,
    options: TrainOptions,
    approve: Approve = None,
    source: Log | None = None,
) -> Model:
    try:
        return _try_training(rows, label, options, approve, source)
    except InputChanged:
        log.info("The input changes from one read to the next; caching it")
    with rows.cached() as fixed:
        return _try_training(fixed, label, options, approve, source)


def outline(rows: Dataset, label: str, options: TrainOptions, source: Log) -> dict[str, Any]:
    """The features and the plan, with nothing trained."""
    with _ready(rows, label, options, None, source) as (ready, options, _):
        return prepare(ready, label, options).outline()


def _try_training(
    rows: Dataset, label: str, options: TrainOptions, approve: Approve, source: Log | None
) -> Model:
    """It raises `InputChanged` if two reads give different rows."""
    given = [name for name in rows.names if name != label and not name.startswith("\x1f")]
    with _ready(rows, label, options, approve, source) as (ready, options, recipe):
        model = _train_on_tasks(ready, label, options, approve)
    return replace(model, input_columns=given, history=recipe)


@contextmanager
def _ready(
    rows: Dataset, label: str, options: TrainOptions, approve: Approve, source: Log | None
) -> Iterator[tuple[Dataset, TrainOptions, Recipe | None]]:
    """The rows and options to train with. The rows can be read several times at little cost."""
    require_sense(options)
    recipe = None
    with ExitStack() as stack:
        if options.entity:  # its history takes the place of its ids
            wanted = {*_used_columns(rows, label, options), *options.entity_columns}
            rows = rows.select([name for name in rows.names if name in wanted])
            rows = stack.enter_context(rows.for_passes(rows.names))
            excluded = [name for name in options.exclude or [] if name in wanted]
            recipe, ids = plan_history(rows, label, replace(options, exclude=excluded), approve)
            features = options.features and [*options.features, *recipe.features]
            options = replace(options, features=features, exclude=[*excluded, *ids])
            rows = history_for_training(rows, recipe, source or Log())
        yield (
            stack.enter_context(rows.for_passes(_used_columns(rows, label, options))),
            options,
            recipe,
        )


def _used_columns(rows: Dataset, label: str, options: TrainOptions) -> list[str]:
    require_columns([label], rows.names, "the label")
    features, roles = needed_columns(rows.names, options, label)
    times = time_candidates(options, rows.schema)
    return list(dict.fromkeys([*features, *roles.values(), *times, label]))


def prepare(rows: Dataset, label: str, options: TrainOptions, approve: Approve = None) -> Training:
    """All that comes before the map."""
    compile_once()
    inputs, classes, profile = count_and_profile(rows, label, options, approve, drops_ids=True)
    return Training.prepare(inputs, classes, profile, options)


def _train_on_tasks(rows: Dataset, label: str, options: TrainOptions, approve: Approve) -> Model:
    training = prepare(rows, label, options, approve)
    binner, plan = training.binner, training.config.plan
    log.info("Cleaning, balancing and boosting %d partitions", plan.n_partitions)
    outcomes = rows.select(binner.inputs.needed).shuffle_to_tasks(
        partial(_route, binner, plan), plan.n_partitions, partial(_run, training.config)
    )
    if not outcomes:
        raise InputChanged
    results, receipts = zip(*outcomes, strict=True)
    label_type = read_labels(pa.nulls(0, rows.schema.field(label).type)).type
    return training.reduce(results, receipts[0], label, str(label_type))


def _route(binner: Binner, plan: Plan, batches: Batches) -> Iterator[tuple[int, Parcel]]:
    for block in _blocks(binner, plan, batches):
        parts, receipts = zip(*block, strict=True)
        rows = Rows.stack(parts).distinct()  # so that a much repeated row makes no straggler
        receipt = reduce(add, receipts)
        for task in range(plan.n_partitions):
            yield task, (plan.route(rows, task), receipt)


def _blocks(binner: Binner, plan: Plan, batches: Batches) -> Iterator[list[Parcel]]:
    block: list[Parcel] = []
    for batch in batches:
        rows, receipt = binner.rows(binner.inputs.labelled(batch))
        block.append((rows.distinct(), receipt))
        if sum(len(part) * plan.row_bytes + part.keys.nbytes for part, _ in block) >= _BLOCK_BYTES:
            yield block
            block = []
    if block:
        yield block


def _run(config: TaskConfig, task: int, parcels: list[Parcel]) -> tuple[TaskResult, Receipt]:
    receipt = reduce(add, (receipt for _, receipt in parcels))
    # Popped, so that the task's own copy of the rows is soon the only one.
    return run_task(config, task, (parcels.pop()[0] for _ in range(len(parcels)))), receipt
