"""Give each row the features of its entities' earlier rows, for training and for scoring."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from operator import add
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from oss_spark.core.history.coverage import Coverage, Span, is_between, needed_from
from oss_spark.core.history.events import ABSENT, LABEL, TIME, events_of, inputs_among, schema_of
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.history.scan import EntityScan
from oss_spark.core.scoring.model import Model
from oss_spark.core.training.history_recipe import choose_recipe, id_columns
from oss_spark.engines.dataset import Batch, Batches, Dataset, Scanning
from oss_spark.errors import InputError, require_columns
from oss_spark.options import TrainOptions
from oss_spark.workflows.compiling import compile_once
from oss_spark.workflows.profiling import Approve, count_and_profile

log = logging.getLogger(__name__)

D = TypeVar("D", bound=Dataset)
# Given a recipe and two times in microseconds, it reads at least the rows between them.
Reader = Callable[[Recipe, float, float], Dataset]

_IS_NEEDED = "\x1fis needed"


@dataclass(frozen=True)
class Log:
    """Where earlier rows are, if the given rows are not all that there is."""

    whole: Reader | None = None  # the table that a filter cut the given rows from
    earlier: Reader | None = None  # rows from before that table's first


class _FoundLog(NamedTuple):
    given: Span
    whole: Span
    others: Any  # a dataset of the events beside the given rows, or None


def plan_history(
    rows: Dataset, label: str, options: TrainOptions, approve: Approve
) -> tuple[Recipe, list[str]]:
    """The recipe, and the columns of ids that it takes the place of."""
    entities = [_columns_of(entity, rows.names) for entity in dict.fromkeys(options.entity or [])]
    ids = [column for columns in entities for column in columns]
    if label in ids:
        raise InputError(
            f"The label {label!r} cannot be an entity; name a card, device or the like."
        )
    with_ids = replace(
        options,
        features=options.features and [*options.features, *ids],
        exclude=[name for name in options.exclude or [] if name not in ids],
        group_col=None,
    )
    compile_once()
    inputs, classes, profile = count_and_profile(rows, label, with_ids, approve, drops_ids=False)
    log.info("Choosing the windows of history")
    return choose_recipe(inputs, classes, profile, entities, options), id_columns(entities, profile)


def history_for_training(rows: D, recipe: Recipe, source: Log) -> D:
    found = _find_log(rows, recipe, source)
    return _with_features(rows, recipe, source, found, int(found.whole.first), keeps_order=False)


def history_for_scoring(
    rows: D, model: Model, source: Log, keeps_order: bool = False
) -> tuple[D, list[str]]:
    """With the columns that the model derives from history, if any; and notes on short pasts."""
    if (recipe := model.history) is None:
        return rows, []
    found = _find_log(rows, recipe, source)
    own, notes = found.given, []
    if own.n_rows and not (coverage := Coverage.of(recipe, found.whole)).holds_all(own):
        notes = coverage.notes(_sum_over_times(rows, recipe, coverage.count, 0), own.n_rows)
    return _with_features(rows, recipe, source, found, ABSENT, keeps_order), notes


def _find_log(rows: Dataset, recipe: Recipe, source: Log) -> _FoundLog:
    log.info("Finding each entity's earlier rows")
    inputs_among(recipe, rows.names)
    if taken := recipe.features.keys() & rows.names:
        raise InputError(f"History adds a column {min(taken)!r}, which the input has; rename it.")
    span = own = _sum_over_times(rows, recipe, Span.of, Span())
    start, parts = needed_from(recipe, own), []
    if source.whole and own.first < inf:
        parts.append(_events_between(source.whole, recipe, start, own.last + 1))
        span = _span(parts[-1])
    if source.earlier and own.first < inf:
        parts.append(_events_between(source.earlier, recipe, start, span.first))
        span += _span(parts[-1])
    return _FoundLog(own, span, parts[0].union(parts[1]) if parts[1:] else next(iter(parts), None))


def _with_features(
    rows: D, recipe: Recipe, source: Log, found: _FoundLog, log_start: int, keeps_order: bool
) -> D:
    job = Scanning(
        inputs=inputs_among(recipe, rows.names),
        # Rows that were cut from a table are logged among the others, and must not count twice.
        events_of=partial(events_of, recipe, is_logged=source.whole is None),
        events=schema_of(recipe),
        time=TIME,
        scans=[EntityScan(recipe, place, log_start) for place in range(len(recipe.entities))],
        n_events=found.whole.n_rows,
    )
    return rows.scan_groups(job, found.others, keeps_order)


def _columns_of(entity: str, names: list[str]) -> list[str]:
    columns = [entity] if entity in names else [name.strip() for name in entity.split("+")]
    require_columns(columns, names, "named as an entity")
    return columns


def _events_between(read: Reader, recipe: Recipe, start: float, stop: float) -> Dataset:
    rows = read(recipe, start, stop)
    events = rows.map_batches(
        lambda batch: events_of(recipe, batch).columns,
        inputs_among(recipe, rows.names),
        schema_of(recipe),
    )
    marked = events.map_batches(
        lambda batch: [is_between(batch, start, stop)], [TIME], pa.schema({_IS_NEEDED: pa.bool_()})
    )
    return marked.where(_IS_NEEDED).select(schema_of(recipe).names)


def _span(events: Dataset) -> Span:
    times = events.select([TIME, LABEL])
    return times.fold(lambda batches: sum(map(Span.of, batches), Span()), add, is_small=True)


def _sum_over_times(
    rows: Dataset, recipe: Recipe, measure: Callable[[Batch], Any], zero: Any
) -> Any:
    """Of events that have only their time and label, which spares reading the ids."""
    bare = replace(recipe, entities=[], amounts=[])

    def of_part(batches: Batches) -> Any:
        return sum((measure(events_of(bare, batch)) for batch in batches), zero)

    return rows.select(inputs_among(bare, rows.names)).fold(of_part, add, is_small=True)
