"""What the commands ask of their input."""

from collections.abc import Mapping
from typing import Any

from oss_spark.cli.declarations import Resample, Train
from oss_spark.core.features.input_schema import ROLES
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.labels import Classes, describe_counts
from oss_spark.errors import InputError
from oss_spark.io.text.conversion import Needs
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


def needs_for_scoring(model: Model | None, label: str | None = None, *others: str | None) -> Needs:
    """Scoring reads by the types that the model was trained on."""
    columns = model.encoding.columns if model else []
    kinds: dict[str, str] = {column.name: column.kind for column in columns}
    names = [*kinds, *filter(None, [label, *others])]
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
