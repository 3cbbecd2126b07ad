"""One entity's features for events in any order, and the events that later ones still need."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.history import windows
from oss_spark.core.history.events import (
    ABSENT,
    LABEL,
    MICROSECONDS,
    NO_ENTITY,
    NOT_LOGGED,
    TIME,
    entity_columns,
)
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.jit import Array, kernel
from oss_spark.core.neighbours.blocks import order_by_block
from oss_spark.core.table.hashing import find_distinct

_GATHERED_ROWS = 2**15  # so that they stay in cache


@dataclass(frozen=True)
class EntityScan:
    """What an engine's `scan_groups` runs for one entity of a recipe."""

    recipe: Recipe
    place: int  # the entity's
    # In training, a count whose window reaches before this time is missing, rather than too low.
    log_start: int = ABSENT

    @property
    def group(self) -> str:
        return entity_columns(self.recipe)[self.place]

    @property
    def outputs(self) -> list[str]:
        return self.recipe.names_by_entity[self.place]

    @property
    def reach(self) -> int:
        return round(self.recipe.look_back * MICROSECONDS)

    def __call__(self, events: pa.RecordBatch, n_wanted: int) -> Array:
        """(rows, outputs) for the batch's first ``n_wanted`` events. An event with no entity gets NaN."""
        out = np.empty((n_wanted, len(self.outputs)), np.float32)
        out[np.asarray(events.column(self.group))[:n_wanted] == NO_ENTITY] = np.nan
        for places in _whole_entities(*self._sorted(events)):
            for features in self.of_sorted(events.take(places)):
                own, places = places[: len(features)], places[len(features) :]
                is_wanted = slice(None) if own.max() < n_wanted else own < n_wanted
                out[own[is_wanted]] = features[is_wanted]
        return out

    def by_feature(self, events: pa.RecordBatch, n_wanted: int) -> list[Array]:
        return list(_transposed(self(events, n_wanted)))

    def of_sorted(self, events: pa.RecordBatch) -> Iterator[Array]:
        """The same in chunks, for events that are sorted by entity and time."""
        return windows.features(self.recipe, self.place, self.log_start, events)

    def look_back(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """Those that an event could still see if it were later than all of them."""
        times = np.asarray(events.column(TIME))
        is_logged = np.asarray(events.column(LABEL)) != NOT_LOGGED
        events = events.filter(is_logged & (times >= int(times.max()) - self.reach))
        if len(events) <= windows.MAX_EARLIER_ROWS:
            return events
        places, ends = self._sorted(events)
        n_later = np.repeat(ends, np.diff(ends, prepend=0)) - np.arange(len(places)) - 1
        # One more row than the limit stays, so that the scan sees where the limit was passed.
        return events.take(places[n_later <= windows.MAX_EARLIER_ROWS])

    def _sorted(self, events: pa.RecordBatch) -> tuple[Array, Array]:
        """The places of the events that have an entity, by entity and time; and where each entity's end."""
        entities, times = np.asarray(events.column(self.group)), np.asarray(events.column(TIME))
        places = np.flatnonzero(entities != NO_ENTITY)
        places = places[times[places].argsort(kind="stable")]
        _, numbers = find_distinct(entities[places].view(np.uint64))
        return places[order_by_block(numbers.astype(np.uint32))], np.bincount(numbers).cumsum()


def _whole_entities(places: Array, ends: Array) -> list[Array]:
    """``places`` in parts of about equal size, none of which splits an entity."""
    cuts = ends[ends.searchsorted(np.arange(_GATHERED_ROWS, len(places), _GATHERED_ROWS))]
    return [part for part in np.split(places, cuts) if len(part)]


@kernel
def _transposed(values: Array) -> Array:
    """Tile by tile, which is several times faster than NumPy's way."""
    out = np.empty(values.shape[::-1], np.float32)
    for start in range(0, len(values), 256):
        for column in range(len(out)):
            for row in range(start, min(start + 256, len(values))):
                out[column, row] = values[row, column]
    return out
