"""How training and resampling both begin: count the classes, then profile the columns."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from oss_spark.core.features.input_schema import (
    InputSchema,
    Profile,
    needed_columns,
    time_candidates,
)
from oss_spark.core.features.monotone import Monotone
from oss_spark.core.table.columns import Column, choose_features, describe, is_time
from oss_spark.core.table.labels import Classes, unlabelled_note
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputChanged, listing, require_columns
from oss_spark.options import TableOptions, TrainOptions
from oss_spark.workflows.first_pass import FirstPass, LabelCounts

log = logging.getLogger(__name__)

# Given the classes and each label's total weight, it may refuse them before any more work.
Approve = Callable[[Classes, Counter[Any]], None] | None


def count_labels(rows: Dataset, label: str, roles: dict[str, str]) -> LabelCounts:
    require_columns([label], rows.names, "the label")
    roles = {role: roles[role] for role in roles.keys() & {"weight_col", "validation_col"}}
    needed = rows.select(list(dict.fromkeys([label, *roles.values()])))
    return needed.fold(partial(LabelCounts.of, label, roles), LabelCounts.merge, is_small=True)


def find_classes(rows: Dataset, label: str, options: TableOptions) -> tuple[InputSchema, Classes]:
    """Which columns play which part, and which labels form which class."""
    inputs = _input_schema(rows, label, options)
    log.info("Counting the classes")
    classes = _choose_classes(count_labels(rows, label, inputs.roles), options, approve=None)
    return replace(inputs, minority=classes.minority), classes


def profile_columns(rows: Dataset, inputs: InputSchema, classes: Classes) -> Profile:
    log.info("Profiling the columns")
    n_rows = classes.n_majority + classes.n_minority
    profile = rows.select(inputs.needed).fold(inputs.profile, Profile.merge)
    if profile.checksum[:2].tolist() != [n_rows, classes.n_minority]:
        raise InputChanged
    return profile


def count_and_profile(
    rows: Dataset, label: str, options: TableOptions, approve: Approve, drops_ids: bool
) -> tuple[InputSchema, Classes, Profile]:
    """It takes one pass, unless the tasks' guesses prove wrong: see `first_pass`."""
    inputs = _input_schema(rows, label, options)
    log.info("Profiling the columns")
    # A wrong guess wastes a profile, which costs as much as another pass over rows in memory.
    guesses_ids = drops_ids and options.features is None and not rows.is_in_memory
    run = partial(FirstPass.of, inputs, options.positive, guesses_ids)
    found = rows.select(inputs.needed).fold(run, FirstPass.merge)
    classes = _choose_classes(found.counts, options, approve)
    inputs, profiles = replace(inputs, minority=classes.minority), found.profiles_for(classes)
    profile = profiles.get(()) or profile_columns(rows, inputs, classes)
    if drops_ids:
        inputs, profile = without_row_ids(rows, inputs, classes, profile, options, profiles)
    return inputs, classes, profile


def without_row_ids(
    rows: Dataset,
    inputs: InputSchema,
    classes: Classes,
    profile: Profile,
    options: TableOptions,
    ready: Mapping[tuple[str, ...], Profile],
) -> tuple[InputSchema, Profile]:
    """If there are any, it takes another pass, unless a profile without them is ``ready``."""
    n_rows = classes.n_majority + classes.n_minority
    if options.features is None and (ids := inputs.row_ids(profile.collector.sample(), n_rows)):
        inputs = inputs.without(ids)
        profile = ready.get(tuple(ids)) or profile_columns(rows, inputs, classes)
        profile.notes = [f"Left out as row ids: {listing(ids)}. Exclude them to save time."]
    profile.notes += unlabelled_note(classes.n_unlabelled)
    return inputs, profile


def _input_schema(rows: Dataset, label: str, options: TableOptions) -> InputSchema:
    """With no minority yet."""
    require_columns([label], rows.names, "the label")
    features, roles = needed_columns(rows.names, options, label)
    columns = _describe(rows, _without_time_unless_calendar(features, roles, rows.schema))
    times, monotone = time_candidates(options, rows.schema), Monotone.of(options, columns)
    is_training = isinstance(options, TrainOptions)
    return InputSchema(columns, label, [], roles, times, options.seed, is_training, monotone)


def _choose_classes(counts: LabelCounts, options: TableOptions, approve: Approve) -> Classes:
    classes = Classes.choose(counts.rows, options.positive, counts.weights)
    classes.require_known(counts.validation_rows, "the validation rows")
    if approve:
        approve(classes, counts.weights)
    return classes


def _without_time_unless_calendar(
    features: list[str], roles: dict[str, str], schema: pa.Schema
) -> list[str]:
    """A time that is given as a number or as text has no hour or weekday to offer."""
    name = roles.get("time_col")
    is_feature = name is None or is_time(schema.field(name).type)
    return features if is_feature else choose_features(schema.names, features, [str(name)])


def _describe(rows: Dataset, features: list[str]) -> list[Column]:
    schema = rows.schema
    empty = pa.record_batch([pa.nulls(0, schema.field(name).type) for name in features], features)
    return [
        Column(column.name, "vector", rows.vector_width(column.name))
        if column.kind == "vector"
        else column
        for column in describe(empty)
    ]
