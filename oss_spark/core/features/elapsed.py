"""What times tell beyond the calendar: the distance between two of them, or one's own value.

The event's own time is never a feature as such, since every future row would fall in its last bin.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, edges_of
from oss_spark.core.features.sources import BatchSource, RecordSource
from oss_spark.core.jit import Array

_DAY = 86_400
# The length of the cycle of each of TIME_PARTS, in seconds.
_CYCLES = np.array([365, 30, 7, 1]) * _DAY


@dataclass(frozen=True, eq=False)
class Elapsed:
    """The seconds from the second parent's time to the first's; with one parent, from 1970."""

    parents: tuple[int, ...]
    edges: Array
    width: ClassVar[int] = 1

    @classmethod
    def learn(
        cls, parents: tuple[int, ...], sample: BatchSource, classes: tuple[Array, Array]
    ) -> "Elapsed":
        """``classes`` are the sample's rows of the majority, and of the minority."""
        unbinned = cls(parents, np.empty(0))
        values = unbinned._seconds(sample)
        return replace(unbinned, edges=edges_of(*(np.sort(values[rows]) for rows in classes)))

    def bin(self, source: BatchSource) -> Array:
        values = self._seconds(source)
        return np.where(np.isnan(values), MISSING, self.edges.searchsorted(values, "right") + 1)

    def bin_record(self, source: RecordSource) -> list[int]:
        value = self._seconds(source)
        return [bisect_right(self.edges, value) + 1 if value == value else MISSING]

    def _seconds(self, source: Any) -> Any:
        end, *start = map(source.seconds, self.parents)
        return end - start[0] if start else end


def elapsed_parents(times: list[int], event: int | None) -> list[tuple[int, ...]]:
    """``times`` are the first features of the time columns, and ``event`` is one of them, if any."""
    others = [time for time in times if time != event]
    alone = [(time,) if event is None else (event, time) for time in others]
    return [*alone, *combinations(others[: tuning.MAX_TIMES_IN_PAIRS], 2)]


def covers_cycles(seconds: Array) -> Array:
    """By TIME_PARTS: whether the times cover its cycle twice. If not, it only names the past."""
    known = seconds[~np.isnan(seconds)]
    span = np.ptp(known) if len(known) else 0.0
    # The first and the last row lie a little inside the cycles that they belong to.
    return span >= (2 - tuning.CYCLE_SLACK) * _CYCLES
