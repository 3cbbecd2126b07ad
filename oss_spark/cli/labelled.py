"""What the commands that learn from a label have in common."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column

from oss_spark.cli.declarations import Resample, Train
from oss_spark.cli.text.conversion import Needs
from oss_spark.core.features.input_schema import ROLES
from oss_spark.core.table.labels import Classes, describe_counts
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame
from oss_spark.ml.intake import count_values, label_values
from oss_spark.options import Label

_CLEARLY_RARE = 0.4


def needs_for_learning(options: Train | Resample) -> Needs:
    roles = [name for role in ROLES if (name := getattr(options, role, None))]

    def uses(name: str) -> bool:
        is_feature = name in (options.features or [name]) and name not in (options.exclude or [])
        return name != getattr(options, "group_col", None) and (
            is_feature or name in [options.label, *roles]
        )

    return Needs([options.label, *(options.features or []), *roles], uses, options.label)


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


def find_classes(frame: Frame, label: str, weight: Column, named: list[Label] | None) -> Classes:
    require_columns([label], frame.names, "the label")
    counts, weights = count_values(frame, label_values(frame, label), weight)
    classes = Classes.choose(counts, named, weights)
    require_rare(classes, weights, named)
    return classes
