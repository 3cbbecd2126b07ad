"""The columns whose effect must go one way: the options `increasing` and `decreasing`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column
from oss_spark.errors import InputError, suggest
from oss_spark.options import TableOptions, TrainOptions


@dataclass(frozen=True)
class Monotone:
    """Both hold names of features: a column of numbers, or a vector's slot such as ``features[3]``."""

    increasing: list[str] = field(default_factory=list)
    decreasing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, options: TableOptions, columns: Sequence[Column]) -> "Monotone":
        """What the options ask of these feature columns, if it can be done."""
        if not isinstance(options, TrainOptions):
            return cls()
        given = options.increasing, options.decreasing
        monotone = cls(*(list(dict.fromkeys(names or [])) for names in given))
        for option, names in monotone.describe().items():
            for name in names:
                _require_number(name, option, columns)
                if name in monotone.increasing and name in monotone.decreasing:
                    raise InputError(f"{name!r} is both increasing and decreasing; choose one.")
                if name in options.entity_columns:
                    raise InputError(
                        f"{name!r} cannot be both {option} and an entity, whose history follows no "
                        "order; choose one."
                    )
        return monotone

    def __contains__(self, name: str) -> bool:
        return name in self.increasing or name in self.decreasing

    def describe(self) -> dict[str, list[str]]:
        """For the summary's settings. A list that is not used is left out."""
        return {option: names for option, names in vars(self).items() if names}

    def directions(self, columns: Sequence[Column], n_features: int) -> Array:
        """By feature: 1 if the positive class's margin may only rise with it, -1 if only fall, else 0."""
        signs = dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)
        directions = np.zeros(n_features, np.int8)
        plain = [
            signs.get(name, 0) if column.kind in ("number", "vector") else 0
            for column in columns
            for name in column.feature_names
        ]
        directions[: len(plain)] = plain
        return directions


def _require_number(name: str, option: str, columns: Sequence[Column]) -> None:
    numbers = [
        own
        for column in columns
        if column.kind in ("number", "vector")
        for own in column.feature_names
    ]
    if name in numbers:
        return
    kind = next((column.kind for column in columns if column.name == name), None)
    if kind in ("text", "time"):
        raise InputError(
            f"{option} needs numbers, but {name!r} is a {kind} column; convert it to numbers, or "
            f"take it out of {option}."
        )
    advice = suggest(name, numbers) if numbers else "no feature holds numbers."
    if vector := next((own for own in columns if own.kind == "vector"), None):
        advice = f"name a column of an array or a vector by its place, as in '{vector.name}[0]'."
    raise InputError(f"{option} names {name!r}, which is not among the features; {advice}")
