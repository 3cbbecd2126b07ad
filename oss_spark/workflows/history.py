"""Give each row the features of its entities' earlier rows, for training and for scoring."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from operator import add
from typing import Any, TypeVar, cast

import pyarrow as pa

from oss_spark.core.features.input_schema import Profile
from oss_spark.core.history.coverage import Coverage, Span, is_between, needed_from
from oss_spark.core.history.events import ABSENT, TIME, events_of, inputs_among, schema_of
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.history.windows import EntityScan
from oss_spark.core.scoring.model import Model
from oss_spark.core.training.history_recipe import choose_recipe
from oss_spark.engines.dataset import Batches, Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.options import TrainOptions
from oss_spark.workflows.profiling import Approve, find_classes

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


def plan_history(rows: Dataset, label: str, options: TrainOptions, approve: Approve) -> Recipe:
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
    inputs, classes = find_classes(rows, label, with_ids, approve)
    log.info("Choosing the windows of history")
    n_rows = classes.n_majority + classes.n_minority
    profile = rows.select(inputs.needed).fold(inputs.profile, Profile.merge, n_rows=n_rows)
    return choose_recipe(inputs, classes, profile, entities, options)


def history_for_training(rows: D, recipe: Recipe, source: Log) -> D:
    logged = _Logged.find(rows, recipe, source)
    return cast(D, logged.with_features(log_start=int(logged.span.first), keeps_order=False))


def history_for_scoring(
    rows: D, model: Model, source: Log, keeps_order: bool = False
) -> tuple[D, list[str]]:
    """With the columns that the model derives from history, if any; and notes on short pasts."""
    if (recipe := model.history) is None:
        return rows, []
    logged, notes = _Logged.find(rows, recipe, source), []
    if logged.own.n_rows and not (coverage := Coverage.of(recipe, logged.span)).holds_all(
        logged.own
    ):
        events = logged.rows.select([TIME])
        n_covered = events.fold(partial(_count, coverage), add, is_small=True)
        notes = coverage.notes(n_covered, logged.own.n_rows)
    return logged.with_features(ABSENT, keeps_order), notes


@dataclass(frozen=True)
class _Logged:
    recipe: Recipe
    rows: Dataset  # with their events
    own: Span
    others: Dataset | None  # the events of the rest of the log, as far back as is needed
    span: Span  # of the whole log

    @classmethod
    def find(cls, rows: Dataset, recipe: Recipe, source: Log) -> "_Logged":
        log.info("Finding each entity's earlier rows")
        if taken := recipe.features.keys() & rows.names:
            raise InputError(
                f"History adds a column {min(taken)!r}, which the input has; rename it."
            )
        rows = _with_events(rows, recipe, is_logged=source.whole is None)
        span = own = _span(rows, recipe)
        others = None
        if own.first == inf:  # no row has a time
            return cls(recipe, rows, own, others, span)
        start = needed_from(recipe, own)
        if source.whole:
            others = _events_between(source.whole, recipe, start, own.last + 1)
            span = _span(others, recipe)
        if source.earlier:
            earlier = _events_between(source.earlier, recipe, start, span.first)
            span += _span(earlier, recipe)
            others = others.union(earlier) if others else earlier
        return cls(recipe, rows, own, others, span)

    def with_features(self, log_start: int, keeps_order: bool) -> Any:
        recipe, events = self.recipe, schema_of(self.recipe).names
        scans = [EntityScan(recipe, place, log_start) for place in range(len(recipe.entities))]
        scanned = self.rows.scan_groups(scans, TIME, events, self.others, keeps_order)
        return scanned.select([name for name in scanned.names if name not in events])


def _columns_of(entity: str, names: list[str]) -> list[str]:
    columns = [entity] if entity in names else [name.strip() for name in entity.split("+")]
    require_columns(columns, names, "named as an entity")
    return columns


def _with_events(rows: Dataset, recipe: Recipe, is_logged: bool) -> Dataset:
    return rows.map_batches(
        lambda batch: events_of(recipe, batch, is_logged).columns,
        inputs_among(recipe, rows.names),
        schema_of(recipe),
    )


def _events_between(read: Reader, recipe: Recipe, start: float, stop: float) -> Dataset:
    events = _with_events(read(recipe, start, stop), recipe, is_logged=True)
    marked = events.map_batches(
        lambda batch: [is_between(batch, start, stop)], [TIME], pa.schema({_IS_NEEDED: pa.bool_()})
    )
    return marked.where(_IS_NEEDED).select(schema_of(recipe).names)


def _span(rows: Dataset, recipe: Recipe) -> Span:
    events = rows.select(schema_of(recipe).names)
    return events.fold(lambda batches: sum(map(Span.of, batches), Span()), add, is_small=True)


def _count(coverage: Coverage, batches: Batches) -> int:
    return sum(map(coverage.count, batches))
