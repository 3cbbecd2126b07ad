"""What the commands ask of their input."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oss_spark.cli.declarations import Resample, Train
from oss_spark.core.features.input_schema import ROLES
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import Capacity, require_time
from oss_spark.core.table.columns import kind_of
from oss_spark.core.table.labels import Classes, describe_counts
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError
from oss_spark.io.reading import Source
from oss_spark.io.text.conversion import Needs
from oss_spark.io.text.layout import HIDDEN
from oss_spark.options import Label
from oss_spark.workflows.history import Log

_CLEARLY_RARE = 0.4


def needs_for_learning(options: Train | Resample) -> Needs:
    roles = [name for role in ROLES if (name := getattr(options, role, None))]

    def uses(name: str) -> bool:
        if name.startswith(HIDDEN):
            return False
        is_feature = name in (options.features or [name]) and name not in (options.exclude or [])
        return name != getattr(options, "group_col", None) and (
            is_feature or name in [options.label, *roles]
        )

    ids = [name for name in getattr(options, "entity", None) or [] if "+" not in name]
    names = [options.label, *(options.features or []), *roles]
    return Needs(names, uses, options.label, kinds=dict.fromkeys(ids, "text"))


def needs_for_scoring(model: Model | None, label: str | None = None, *others: str | None) -> Needs:
    """Scoring reads by the types that the model was trained on."""
    columns = model.encoding.columns if model else []
    kinds = model.input_kinds if model else {}
    names = [*kinds, *filter(None, [label, *others])]
    if model and model.history and model.history.uses_labels:
        label = label or model.history.label
    categories = model.encoding.categories if model else {}
    named = {
        name: [category for category in categories[name] if isinstance(category, str)]
        for name in categories
    }
    width = columns[0].width if columns else None
    return Needs(
        names,
        set(names).__contains__,
        label,
        kinds,
        named,
        width,
        remembered=model.text_reading if model else {},
    )


def needs_for_deciding(
    model: Model, capacity: Capacity | None, label: str | None = None, *others: str | None
) -> Needs:
    """With the goal's amounts and the time of the event, even where they are no features."""
    amount, time = model.decision.amount_col, model.event_time
    require_time(capacity, time)
    needs = needs_for_scoring(
        model, label, *others, amount, time if capacity and capacity.unit else None
    )
    kinds = {name: kind for name, kind in [(amount, "number"), (time, "time")] if name}
    return replace(needs, kinds=kinds | dict(needs.kinds))


def log_around(
    source: Source,
    rows: Dataset,
    history: str | None,
    text_reading: Mapping[str, Any],
    stack: ExitStack,
) -> Log:
    """Where history finds the rows that --where cut from ``source``, and those of --history.

    They are read as ``rows`` were, so that an id is the same id in both.
    """

    def read(name: str, recipe: Recipe, start: float, stop: float) -> Dataset:
        label = recipe.label if recipe.uses_labels else None
        uses = {*recipe.kinds, label}.__contains__
        kinds: dict[str, str] = {
            own: kind_of(own, rows.schema.field(own).type) for own in recipe.kinds
        }
        needs = Needs(list(kinds), uses, label, kinds, remembered=text_reading)
        where = _days_between(recipe.time, start, stop)
        return stack.enter_context(
            Source.find(replace(source.options, where=where), name).read(needs)
        )

    return Log(
        whole=partial(read, source.name) if source.options.where else None,
        earlier=partial(read, history) if history else None,
    )


def _days_between(column: str, start: float, stop: float) -> str:
    """A filter that a source can push down. It has a day to spare, for any time zone."""
    days = np.array([start, stop], "int64").astype("datetime64[us]").astype("datetime64[D]")
    quoted = "`" + column.replace("`", "``") + "`"
    return f"{quoted} >= '{days[0] - 1}' and {quoted} < '{days[1] + 2}'"


def require_rare(classes: Classes, weights: Mapping[Any, float], named: list[Label] | None) -> None:
    """Next month the other class might be the rarer, so a near balance needs the user's word."""
    if named:
        return
    positive, negative = weights[classes.positive[0]], weights[classes.negative[0]]
    by_rows = classes.n_positive / (classes.n_positive + classes.n_negative)
    if min(by_rows, positive / (positive + negative)) >= _CLEARLY_RARE:
        counts = {classes.positive[0]: classes.n_positive, classes.negative[0]: classes.n_negative}
        raise InputError(
            f"Neither class is rare, {describe_counts(counts)}; name the one of interest with --positive."
        )
