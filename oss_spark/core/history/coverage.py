"""Whether a log reaches back far enough, so that no row silently scores worse than it should."""

from dataclasses import dataclass
from math import inf

import numpy as np
import pyarrow as pa

from oss_spark.core.history.events import ABSENT, LABEL, MICROSECONDS, NEGATIVE, TIME
from oss_spark.core.history.recipe import Recipe, in_words
from oss_spark.core.jit import Array
from oss_spark.errors import InputError


@dataclass(frozen=True)
class Span:
    """The times that some events cover. Those of a table's parts add up to the table's."""

    n_rows: int = 0
    n_timeless: int = 0
    first: float = inf
    last: float = -inf
    first_label: float = inf
    last_label: float = -inf

    @classmethod
    def of(cls, events: pa.RecordBatch) -> "Span":
        times = np.asarray(events.column(TIME))
        has_time = times != ABSENT
        has_label = has_time & (np.asarray(events.column(LABEL)) >= NEGATIVE)
        n_timeless = len(times) - int(has_time.sum())
        return cls(len(times), n_timeless, *_ends(times[has_time]), *_ends(times[has_label]))

    def __add__(self, other: "Span") -> "Span":
        return Span(
            self.n_rows + other.n_rows,
            self.n_timeless + other.n_timeless,
            min(self.first, other.first),
            max(self.last, other.last),
            min(self.first_label, other.first_label),
            max(self.last_label, other.last_label),
        )


def needed_from(recipe: Recipe, scored: Span) -> float:
    """The earliest time that the scored rows can see."""
    return scored.first - recipe.look_back * MICROSECONDS


def is_between(events: pa.RecordBatch, start: float, stop: float) -> Array:
    times = np.asarray(events.column(TIME))
    return (times >= start) & (times < stop) & (times != ABSENT)


@dataclass(frozen=True)
class Coverage:
    """Rows between these times have a full look-back, and all the labels that should be known."""

    recipe: Recipe
    start: float
    stop: float

    @classmethod
    def of(cls, recipe: Recipe, log: Span) -> "Coverage":
        if log.first == inf:
            raise lacks_times(recipe)
        reach = (recipe.look_back - recipe.usual_gap) * MICROSECONDS
        if recipe.label_delay is None:
            return cls(recipe, log.first + reach, inf)
        if log.first_label == inf:
            raise lacks_labels(recipe)
        ripening = (recipe.label_delay + recipe.usual_gap) * MICROSECONDS
        return cls(recipe, log.first_label + reach, log.last_label + ripening + 1)

    def holds_all(self, scored: Span) -> bool:
        return self.start <= scored.first and scored.last < self.stop and not scored.n_timeless

    def count(self, events: pa.RecordBatch) -> int:
        return int(is_between(events, self.start, self.stop).sum())

    def notes(self, n_covered: int, n_rows: int) -> list[str]:
        """It refuses a log in which no scored row is covered."""
        wanted = f"the {in_words(self.recipe.look_back)} of earlier rows"
        wanted += ", with their labels," if self.recipe.uses_labels else ""
        if not n_covered:
            raise InputError(
                f"No row has {wanted} that the model looks back on; give them with --history, or "
                "score the latest rows of a longer log."
            )
        if n_covered == n_rows:
            return []
        return [
            f"{n_rows - n_covered:,} of {n_rows:,} rows lack some of {wanted} that the model looks "
            "back on, and may score worse. Give earlier rows with --history."
        ]


def lacks_labels(recipe: Recipe) -> InputError:
    return InputError(
        f"The model learns from earlier rows' labels, but the log has none in {recipe.label!r}; "
        "give earlier rows that have them with --history, with null where one is not yet known."
    )


def lacks_times(recipe: Recipe) -> InputError:
    return InputError(
        f"History needs the time of the event, but {recipe.time!r} is missing; fill it in."
    )


def _ends(times: Array) -> tuple[float, float]:
    return (int(times.min()), int(times.max())) if len(times) else (inf, -inf)
