"""How a model derives history from a log. It holds no id, and nothing about any one entity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from oss_spark.core.table.labels import Classes

N_LONG_WINDOWS = 3  # means and rates need many rows, so only the longest windows have them
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


VALUE = "\x1f"  # stands for a feature's value in its sentence


class Feature(NamedTuple):
    name: str
    sentence: str
    if_missing: str


@dataclass(frozen=True)
class Entity:
    columns: list[str]
    windows: list[int]  # in seconds, ascending

    @property
    def name(self) -> str:
        return "+".join(self.columns)


@dataclass(frozen=True)
class Amount:
    """A number that is compared with the entity's recent ones."""

    column: str
    unit: float  # it is summed in whole units, so that a sum does not depend on where a log starts
    is_signed: bool  # then it is compared by difference, and otherwise by ratio


@dataclass(frozen=True)
class Recipe:
    time: str
    entities: list[Entity]
    amounts: list[Amount]
    label: str
    classes: Classes
    label_delay: float | None  # in seconds; without one, no label is read
    usual_gap: float  # in seconds: how long the whole log may go without a row

    @property
    def look_back(self) -> float:
        """In seconds: how far before a row its features reach."""
        return max(entity.windows[-1] for entity in self.entities) + (self.label_delay or 0)

    @property
    def uses_labels(self) -> bool:
        return self.label_delay is not None

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The columns that it reads, apart from the label, each with its kind."""
        ids = (column for entity in self.entities for column in entity.columns)
        numbers = (amount.column for amount in self.amounts)
        return {self.time: "time"} | dict.fromkeys(ids, "text") | dict.fromkeys(numbers, "number")

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {own.name: own for entity in self.entities for own in self.features_of(entity)}

    @cached_property
    def names_by_entity(self) -> list[list[str]]:
        return [[own.name for own in self.features_of(entity)] for entity in self.entities]

    def describe(self) -> dict[str, Any]:
        """For the summary."""
        return {
            "time": self.time,
            "windows": {own.name: list(map(in_words, own.windows)) for own in self.entities},
            "amounts": [amount.column for amount in self.amounts],
            "label_delay": None if self.label_delay is None else in_words(self.label_delay),
            "look_back": in_words(self.look_back),
        }

    def features_of(self, entity: Entity) -> Iterator[Feature]:
        """In the order in which `windows` computes them."""
        who, windows = entity.name, list(map(_split, entity.windows))
        spans = [f"{size} {unit}s" if size > 1 else unit for size, unit in windows]
        long = list(zip(spans, (f"{size}-{unit}" for size, unit in windows), strict=True))
        long = long[-N_LONG_WINDOWS:]
        unknown = f"this row has no {who} or no time"
        for span in spans:
            said = f"this {who} has {VALUE} rows in the last {span}"
            yield Feature(f"{who}: rows in the last {span}", said, unknown)
        yield Feature(
            f"{who}: hours since the last row",
            f"this {who}'s last row was {VALUE} hours ago",
            f"this {who} has no row in the last {spans[-1]}",
        )
        for amount in self.amounts:
            for span, length in long:
                name, mean = amount.column, f"this {who}'s {length} mean"
                none = f"this {who} has no {name} in the last {span}"
                yield Feature(
                    f"{who}: {length} mean of {name}", f"{mean} of {name} is {VALUE}", none
                )
                yield Feature(
                    f"{who}: {name} against its {length} mean",
                    f"{name} is {VALUE} {'above' if amount.is_signed else 'times'} {mean}",
                    f"{name} cannot be compared with {mean}",
                )
        if not self.uses_labels:
            return
        for span, length in long:
            yield Feature(
                f"{who}: positives in the last labelled {span}",
                f"this {who} has {VALUE} positives in its last labelled {span}",
                unknown,
            )
            yield Feature(
                f"{who}: {length} rate of positives",
                f"this {who}'s {length} rate of positives is {VALUE}",
                f"this {who} has no row in the last labelled {span}",
            )
        none = f"this {who} has no positive in the last labelled {spans[-1]}"
        said = f"this {who}'s last known positive was {VALUE}"
        yield Feature(f"{who}: hours since the last positive", f"{said} hours ago", none)
        yield Feature(f"{who}: labels since the last positive", f"{said} labels ago", none)


def in_words(seconds: float) -> str:
    """A long time is rounded up to whole days."""
    is_long = seconds > _UNITS["day"] * 3
    size, unit = (ceil(seconds / _UNITS["day"]), "day") if is_long else _split(ceil(seconds))
    return f"{size} {unit}" + "s" * (size != 1)


def _split(seconds: int) -> tuple[int, str]:
    return next((seconds // size, unit) for unit, size in _UNITS.items() if seconds % size == 0)
