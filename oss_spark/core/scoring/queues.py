"""A review queue: the flagged rows by period, the best first, and no more than a capacity.

A row's place in the queue is its period, then its rank, then a hash of the row that breaks ties.
A period's *cut-off* is the place of its best row that does not fit. Only rows ahead of it are
admitted, so identical rows stay together and a capacity is never overrun.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.scoring.periods import period_starts, read_times
from oss_spark.core.table.columns import Column, kind_of, seconds
from oss_spark.core.table.hashing import row_keys, with_values
from oss_spark.core.table.tables import Table
from oss_spark.errors import InputError, require_columns, warn

# The rank is minus the row's priority, or infinity if the goal does not flag the row.
PLACE = np.dtype([("period", np.float64), ("rank", np.float64), ("tie", np.int64)])
NO_PERIOD = np.inf  # of a row with no time


@dataclass(frozen=True)
class Capacity:
    size: int
    unit: str | None  # without one, the whole input is one period

    @classmethod
    def parse(cls, text: str | int | None) -> "Capacity | None":
        if text is None:
            return None
        form = r"0*([1-9]\d{0,14})(?:/(hour|day|week|month))?"
        if match := re.fullmatch(form, str(text).lower().replace(" ", "")):
            return cls(int(match[1]), match[2])
        raise InputError(
            f"capacity is {text!r}, but must look like 100/day, with hour, day, week or month; "
            "or like 100, for the whole input."
        )

    def __str__(self) -> str:
        return f"{self.size}/{self.unit}" if self.unit else str(self.size)


def require_time(capacity: Capacity | None, time: str | None, names: Collection[str] = ()) -> None:
    """``time`` is the model's time of the event, and ``names`` are the input's columns, if known."""
    if not (capacity and capacity.unit):
        return
    if time is None:
        raise InputError(
            f"A capacity of {capacity} needs the time of each row's event, and this model has "
            "none; train it with --time-col naming dates or timestamps, or score one "
            f"{capacity.unit}'s rows at a time with --capacity {capacity.size}."
        )
    if names:
        require_columns([time], names, f"the time of the event, for a capacity of {capacity}")


def tie_breakers(
    schema: pa.Schema, vectors: Sequence[Column], ignored: Collection[str | None]
) -> list[Column]:
    """The user's plain columns, such as an id, and the model's ``vectors``, in order of name."""
    columns = [column for column in vectors if column.name in schema.names]
    for field in schema:
        if field.name not in ignored and not field.name.startswith("\x1f"):
            with suppress(InputError):  # a type that cannot be hashed
                if (kind := kind_of(field.name, field.type)) != "vector":
                    columns.append(Column(field.name, kind))
    return sorted(columns, key=lambda column: column.name)


@dataclass(frozen=True)
class Order:
    """What gives a row its place, apart from its rank."""

    capacity: Capacity | None
    time: str | None
    columns: list[Column]  # that break ties

    def places(self, batch: pa.RecordBatch, ranks: Array) -> Array:
        places = np.zeros(len(batch), PLACE)
        places["rank"] = ranks
        if self.time and self.capacity and self.capacity.unit:
            starts = period_starts(read_times(batch, self.time), self.capacity.unit)
            places["period"] = np.nan_to_num(starts, nan=NO_PERIOD)
        if len(flagged := np.flatnonzero(ranks < np.inf)):
            places["tie"][flagged] = self._hashes(batch.take(flagged)).view(np.int64)
        return places

    def _hashes(self, batch: pa.RecordBatch) -> Array:
        plain = [column for column in self.columns if column.kind != "time"]
        keys = row_keys(batch, plain, np.zeros(len(batch), bool), seed=0)
        for column in self.columns:
            if column.kind == "time":
                keys = with_values(keys, seconds(batch.column(column.name)))
        return keys


def in_order(places: Array) -> Array:
    """The indices that sort places."""
    return np.lexsort([places["tie"], places["rank"], places["period"]])


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Each period's best places, down to its cut-off. Those of a table's parts add up to the table's."""

    capacity: Capacity
    places: Array  # in order
    periods: Array  # of all rows, flagged or not
    n_flagged: int
    n_timeless: int  # of those

    @classmethod
    def of(cls, capacity: Capacity, places: Array) -> "Shortlist":
        flagged = places[places["rank"] < np.inf]
        timed = flagged[flagged["period"] != NO_PERIOD]
        periods = np.setdiff1d(places["period"], [NO_PERIOD])
        best = _best(timed, capacity.size + 1)
        return cls(capacity, best, periods, len(flagged), len(flagged) - len(timed))

    def __add__(self, other: "Shortlist") -> "Shortlist":
        return Shortlist(
            self.capacity,
            _best(np.concatenate([self.places, other.places]), self.capacity.size + 1),
            np.union1d(self.periods, other.periods),
            self.n_flagged + other.n_flagged,
            self.n_timeless + other.n_timeless,
        )

    @cached_property
    def cut_offs(self) -> Array:
        """Of the periods that have one, and then that of the rows with no time, which admits none."""
        found = self.places[_positions(self.places) == self.capacity.size]
        return np.append(found, np.array([(NO_PERIOD, -np.inf, 0)], PLACE))

    @cached_property
    def n_admitted(self) -> int:
        return int(admitted(self.places, self.cut_offs).sum())

    @property
    def notes(self) -> list[str]:
        notes, room = [], self.capacity.size * len(self.periods)
        if self.n_timeless:
            notes.append(
                f"{self.n_timeless:,} flagged rows have no time, so they are in no "
                f"{self.capacity.unit}'s queue; fill in their times."
            )
        if n_fitting := len(self.places) - (len(self.cut_offs) - 1) - self.n_admitted:
            notes.append(
                f"{n_fitting:,} places stay empty, because identical rows did not all fit; add a "
                "column of ids to tell them apart."
            )
        elif self.n_admitted < room / 2:
            notes.append(
                f"The goal's alerts fill only {self.n_admitted:,} of the {room:,} places. To fill them "
                "all, whether or not a review pays, use the goal top=1."
            )
        return notes


def queue_in_memory(rows: Table, ranks: Array, order: Order) -> tuple[Array, Array]:
    """Each row's place in the queue, and whether it is in it."""
    places = np.concatenate([order.places(rows.batch(span), ranks[span]) for span in rows.spans()])
    if order.capacity is None:
        return places, ranks < np.inf
    shortlist = Shortlist.of(order.capacity, places)
    warn(shortlist.notes)
    return places, admitted(places, shortlist.cut_offs)


def admitted(places: Array, cut_offs: Array) -> Array:
    """Whether each row is flagged, and ahead of its period's cut-off."""
    cut = cut_offs[cut_offs["period"].searchsorted(places["period"])]
    is_ahead = np.where(
        places["rank"] == cut["rank"], places["tie"] < cut["tie"], places["rank"] < cut["rank"]
    )
    return (places["rank"] < np.inf) & (is_ahead | (places["period"] != cut["period"]))


def _best(places: Array, size: int) -> Array:
    ordered = places[in_order(places)]
    return ordered[_positions(ordered) < size]


def _positions(ordered: Array) -> Array:
    """How many places of the same period are ahead of each."""
    return np.arange(len(ordered)) - ordered["period"].searchsorted(ordered["period"])
