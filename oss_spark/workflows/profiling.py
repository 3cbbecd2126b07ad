"""How training and resampling both begin: count the classes, then profile the columns."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.input_schema import (
    InputSchema,
    Profile,
    needed_columns,
    read_flags,
    read_weights,
    time_candidates,
    with_weight,
)
from oss_spark.core.features.monotone import Monotone
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, choose_features, describe, is_time
from oss_spark.core.table.labels import MAX_CLASSES, Classes, read_labels, unlabelled_note
from oss_spark.engines.dataset import Batches, Dataset
from oss_spark.errors import InputChanged, listing, require_columns
from oss_spark.options import Label, TableOptions, TrainOptions

log = logging.getLogger(__name__)

# Given the classes and each label's total weight, it may refuse them before any more work.
Approve = Callable[[Classes, Counter[Any]], None] | None


@dataclass
class LabelCounts:
    """By value of the label; None stands for no label."""

    rows: Counter[Any] = field(default_factory=Counter)
    weights: Counter[Any] = field(default_factory=Counter)
    validation_rows: Counter[Any] = field(default_factory=Counter)

    def merge(self, other: "LabelCounts") -> "LabelCounts":
        for name, counts in vars(self).items():
            if len(counts) <= MAX_CLASSES + 1:  # any more are refused
                counts.update(getattr(other, name))
        return self


def count_labels(rows: Dataset, label: str, roles: dict[str, str]) -> LabelCounts:
    require_columns([label], rows.names, "the label")
    roles = {role: roles[role] for role in roles.keys() & {"weight_col", "validation_col"}}
    needed = rows.select(list(dict.fromkeys([label, *roles.values()])))
    return needed.fold(partial(_count, label, roles), LabelCounts.merge, is_small=True)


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
    rows: Dataset, label: str, options: TableOptions, approve: Approve
) -> tuple[InputSchema, Classes, Profile]:
    """One pass does both, on a guess at the minority. If that proves wrong, it profiles again."""
    inputs = _input_schema(rows, label, options)
    likely = _likely_minority(read_labels(pa.nulls(0, rows.schema.field(label).type)).type, options)
    log.info("Profiling the columns" if likely else "Counting the classes")
    if likely:
        run = partial(_count_while_profiling, replace(inputs, minority=likely))
        counts, profile = rows.select(inputs.needed).fold(
            run, lambda a, b: (a[0].merge(b[0]), a[1].merge(b[1]))
        )
    else:
        counts, profile = count_labels(rows, label, inputs.roles), None
    classes = _choose_classes(counts, options, approve)
    inputs = replace(inputs, minority=classes.minority)
    if profile is None or set(likely) != set(classes.minority):
        profile = profile_columns(rows, inputs, classes)
    return inputs, classes, profile


def without_row_ids(
    rows: Dataset, inputs: InputSchema, classes: Classes, profile: Profile, options: TableOptions
) -> tuple[InputSchema, Profile]:
    """It takes another pass if there are any."""
    if options.features is None:
        n_rows = classes.n_majority + classes.n_minority
        inputs, ids = inputs.without_ids(profile.collector.sample(), n_rows)
        if ids:
            profile = profile_columns(rows, inputs, classes)
            profile.notes = [f"Left out as row ids: {listing(ids)}. Exclude them to save a pass."]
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


def _likely_minority(stored: pa.DataType, options: TableOptions) -> list[Label]:
    """Nothing, where only the counts can tell."""
    if pa.types.is_boolean(stored):
        return [True]
    if pa.types.is_integer(stored) or pa.types.is_floating(stored):
        return [1]
    is_text = pa.types.is_string(stored)
    return [name for name in options.positive or [] if is_text and isinstance(name, str)]


def _count_while_profiling(inputs: InputSchema, batches: Batches) -> tuple[LabelCounts, Profile]:
    counts = LabelCounts()

    def counted() -> Batches:
        for batch in batches:
            if len(counts.rows) <= MAX_CLASSES + 1:  # any more are refused
                counts.merge(_count(inputs.label, inputs.roles, iter([batch])))
                yield batch

    return counts, inputs.profile(counted())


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


def _count(label: str, roles: dict[str, str], batches: Batches) -> LabelCounts:
    total = LabelCounts()
    for batch in batches:
        labels = read_labels(batch.column(label))
        total.rows[None] += labels.null_count
        if labels.null_count == len(labels):
            continue
        batch = with_weight(batch.filter(labels.is_valid()) if labels.null_count else batch, roles)
        found = LabelCounts()
        if name := roles.get("validation_col"):
            is_validation = read_flags(batch.column(name), name)
            found.validation_rows = _by_value(batch.column(label).filter(is_validation))
            batch = batch.filter(~is_validation)
        found.rows = found.weights = _by_value(batch.column(label))
        if name := roles.get("weight_col"):
            found.weights = _by_value(batch.column(label), read_weights(batch.column(name), name))
        total.merge(found)
    return total


def _by_value(labels: pa.Array, weights: Array | None = None) -> Counter[Any]:
    encoded = read_labels(labels).dictionary_encode()
    values = encoded.dictionary[: MAX_CLASSES + 1].to_pylist()
    amounts = np.bincount(np.asarray(encoded.indices), weights).tolist()
    return Counter(dict(zip(values, amounts, strict=False)))
