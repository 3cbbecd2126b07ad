"""Tally labelled scores in two passes, so that the driver sees counts and never rows.

Average precision and ROC AUC change only at a positive row's score. So it is exact to count the
rows at each such score, a *cut*, and between each cut and the next.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.jit import Array
from oss_spark.core.scoring.calibration import sigmoid
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.periods import period_name, period_starts, read_times, unit_for
from oss_spark.core.table.columns import Column, is_time, kind_of, numbers
from oss_spark.core.table.hashing import scramble
from oss_spark.core.table.labels import is_among, read_labels
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.errors import InputError, require_columns

MAX_CUTS = 200_000  # past this many distinct positive scores, a random subset serves
MAX_SEGMENTS = 200
GRID = sigmoid(np.linspace(-12, 12, 241))  # so that curves have points where positives are few
_ERROR_UNIT = 2.0**-32  # in whole multiples of this, squared errors add up alike in any order
_MONEY_PARTS = 10**6  # and so do amounts, in whole millionths


@dataclass(frozen=True)
class Labelling:
    """The columns that say how to judge a row."""

    label: str
    is_positive: Callable[[Any], bool]  # of a label's value
    weight: str | None = None
    segment: str | None = None
    time: str | None = None  # of the event, for figures by period
    alert: str | None = None  # whether the row is flagged, where no one threshold says that
    amount: str | None = None  # what a miss costs

    @property
    def names(self) -> list[str]:
        named = self.label, self.weight, self.segment, self.time, self.alert, self.amount
        return list(filter(None, named))


@dataclass(frozen=True)
class Segment:
    tally: Tally
    squared_error: float  # exact, where the tally has rounded the scores between cuts
    alerts: Tally  # of a score that is 1 for a flagged row, and else 0; empty without that column
    money: tuple[int, int]  # in millionths: the amounts of the flagged positives, and of all

    @classmethod
    def merge(cls, parts: list["Segment"]) -> "Segment":
        alerts = [part.alerts for part in parts if len(part.alerts.scores)]
        return cls(
            Tally.merge([part.tally for part in parts]),
            sum(part.squared_error for part in parts),
            Tally.merge(alerts) if alerts else parts[0].alerts,
            (sum(part.money[0] for part in parts), sum(part.money[1] for part in parts)),
        )

    @property
    def caught(self) -> float:
        return self.money[0] / _MONEY_PARTS

    @property
    def at_stake(self) -> float:
        return self.money[1] / _MONEY_PARTS

    @property
    def brier(self) -> float:
        return self.squared_error / float((self.tally.positives + self.tally.negatives).sum())


Segments = dict[str | None, Segment]


class Tallied(NamedTuple):
    whole: Segment
    segments: Segments  # in order
    periods: Segments  # in order, by name; a row with no time is in none
    unit: str  # of the periods
    n_unlabelled: int


def tally_scores(
    rows: Dataset,
    score: str,
    labelling: Labelling,
    threshold: float | None,
    unit: str | None = None,
) -> Tallied:
    """``unit`` is the period to split by, unless it would give too many."""
    require_columns([labelling.label], rows.names, "the label")
    require_columns(filter(None, [labelling.segment]), rows.names, "to split the figures by")
    for name, role in [(score, "the scores"), (labelling.weight, "the weights")]:
        require_columns(filter(None, [name]), rows.names, role)
        if name and kind_of(name, rows.schema.field(name).type) != "number":
            raise InputError(f"Column {name!r} ({role}) must hold numbers; convert it.")
    needed = dict.fromkeys([score, *labelling.names])
    with rows.select(list(needed)).cached() as fixed:  # each row is scored once
        first = fixed.fold(partial(_look, score, labelling), _FirstPass.merge)
        first.require_usable(score, labelling)
        unit = unit_for(np.ptp(first.extreme_times or [0.0]), unit)
        cuts = _Cuts.of(first, threshold, unit)
        segments, periods = fixed.fold(partial(_tally, score, labelling, cuts), _merge)
    if not segments:
        raise InputError("No row has both a label and a weight above 0; give some that do.")
    in_order = dict(sorted(segments.items(), key=lambda item: (item[0] is None, item[0])))
    by_name: Segments = {period_name(start, unit): periods[start] for start in sorted(periods)}
    return Tallied(
        Segment.merge(list(in_order.values())), in_order, by_name, unit, first.n_unlabelled
    )


@dataclass
class _FirstPass:
    positive_scores: Array = field(default_factory=lambda: np.empty(0))
    # Each is a positive's score, with the start of its hour as the imaginary part.
    timed_scores: Array = field(default_factory=lambda: np.empty(0, np.complex128))
    extremes: list[float] = field(default_factory=list)  # the lowest and the highest score
    extreme_times: list[float] = field(default_factory=list)
    n_labelled: int = 0
    n_unlabelled: int = 0
    n_unscored: int = 0
    n_unweighted: int = 0

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        return _FirstPass(
            _at_most_max_cuts(np.union1d(self.positive_scores, other.positive_scores)),
            _at_most_max_cuts(np.union1d(self.timed_scores, other.timed_scores)),
            _extremes(np.array(self.extremes + other.extremes)),
            _extremes(np.array(self.extreme_times + other.extreme_times)),
            self.n_labelled + other.n_labelled,
            self.n_unlabelled + other.n_unlabelled,
            self.n_unscored + other.n_unscored,
            self.n_unweighted + other.n_unweighted,
        )

    def require_usable(self, score: str, labelling: Labelling) -> None:
        if not self.n_labelled:
            raise InputError(
                f"The input has no rows with a label in {labelling.label!r}; give labelled rows."
            )
        if self.n_unscored:
            raise InputError(
                f"{self.n_unscored:,} rows have no score in {score!r}; fill them, or drop those rows."
            )
        if self.n_unweighted:
            raise InputError(
                f"{self.n_unweighted:,} rows lack a finite weight of 0 or more in "
                f"{labelling.weight!r}; mend them, or drop those rows."
            )


def _at_most_max_cuts(values: Array) -> Array:
    if len(values) <= MAX_CUTS:
        return values
    words = np.bitwise_xor.reduce(values.view(np.uint64).reshape(len(values), -1), axis=1)
    return values[scramble(words).argsort(kind="stable")[:MAX_CUTS]]


def _extremes(values: Array) -> list[float]:
    known = values[~np.isnan(values)]
    return [known.min(), known.max()] if len(known) else []


@dataclass(frozen=True)
class _Cuts:
    """A period is cut only at its own positives' scores, so that many periods take no more room."""

    common: Array
    whole: Array
    unit: str
    by_period: dict[float, Array]  # by its start

    @classmethod
    def of(cls, first: _FirstPass, threshold: float | None, unit: str) -> "_Cuts":
        common = np.unique([*first.extremes, *GRID, threshold or 0.0])
        scores, starts = first.timed_scores.real, period_starts(first.timed_scores.imag, unit)
        by_period = {start: np.union1d(common, scores[own]) for start, own in _groups(starts)}
        return cls(common, np.union1d(common, first.positive_scores), unit, by_period)


class _Rows(NamedTuple):
    scores: Array
    weights: Array
    is_positive: Array
    is_alert: Array | None
    amounts: Array | None

    def take(self, places: Array) -> "_Rows":
        return _Rows._make(None if values is None else values[places] for values in self)


def read_labelled(score: str, labelling: Labelling, batch: Batch) -> tuple[Batch, _Rows, Array]:
    """The labelled rows: as they came, as arrays, and their times."""
    batch = batch.filter(read_labels(batch.column(labelling.label)).is_valid())
    labels = read_labels(batch.column(labelling.label))
    positive = list(filter(labelling.is_positive, labels.unique().drop_null().to_pylist()))

    def read(name: str) -> Array:
        return numbers(Column(name, "number"), batch.column(name))[:, 0] + 0.0

    rows = _Rows(
        read(score),
        read(labelling.weight) if labelling.weight else np.ones(len(batch)),
        np.asarray(is_among(labels, positive)),
        read(labelling.alert) if labelling.alert else None,
        read(labelling.amount) if labelling.amount else None,
    )
    times = read_times(batch, labelling.time) if labelling.time else np.full(len(batch), np.nan)
    return batch, rows, times


def _look(score: str, labelling: Labelling, batches: Batches) -> _FirstPass:
    total = _FirstPass()
    for whole in batches:
        batch, (scores, weights, is_positive, *_), times = read_labelled(score, labelling, whole)
        has_score, has_weight = ~np.isnan(scores), (weights >= 0) & (weights <= 1e30)
        is_usable = has_score & has_weight
        timed = np.flatnonzero(is_usable & is_positive & ~np.isnan(times))
        found = _FirstPass(
            scores[is_usable & is_positive],
            scores[timed] + 1j * period_starts(times[timed], "hour"),
            _extremes(scores[is_usable]),
            _extremes(times),
            n_labelled=len(batch),
            n_unlabelled=len(whole) - len(batch),
            n_unscored=int((~has_score).sum()),
            n_unweighted=int((~has_weight).sum()),
        )
        total = total.merge(found)
    return total


_Tallies = tuple[Segments, dict[float, Segment]]  # by segment, and by the start of each period


def _tally(score: str, labelling: Labelling, cuts: _Cuts, batches: Batches) -> _Tallies:
    def of_batch(whole: Batch) -> _Tallies:
        batch, rows, times = read_labelled(score, labelling, whole)
        names, codes = _segment_names(batch, labelling.segment)
        counts = rows.weights > 0
        segments = {
            names[int(code)]: _segment(cuts.whole, rows.take(own))
            for code, own in _groups(np.where(counts, codes, np.nan))
        }
        periods = {
            start: _segment(cuts.by_period.get(start, cuts.common), rows.take(own))
            for start, own in _groups(np.where(counts, period_starts(times, cuts.unit), np.nan))
        }
        return segments, periods

    nothing: _Tallies = {}, {}
    return reduce(_merge, map(of_batch, batches), nothing)


def _groups(keys: Array) -> Iterator[tuple[float, Array]]:
    """Each key but NaN, with the places that have it."""
    known = np.flatnonzero(~np.isnan(keys))
    ordered = known[keys[known].argsort(kind="stable")]
    for own in np.split(ordered, np.flatnonzero(np.diff(keys[ordered])) + 1):
        if len(own):
            yield float(keys[own[0]]), own


def _segment(cuts: Array, rows: _Rows) -> Segment:
    scores, weights, is_positive, is_alert, amounts = rows
    above = cuts.searchsorted(scores)
    low, high = cuts[above - 1], cuts[above]
    with np.errstate(invalid="ignore", over="ignore"):  # a score may be infinite, or far from 1
        between = (low / 2 + high / 2).clip(np.nextafter(low, high), np.nextafter(high, low))
        errors = np.rint(weights * (scores - is_positive) ** 2 / _ERROR_UNIT) * _ERROR_UNIT
    counted = [
        amount * of_class
        for amount in (weights, 1.0, weights**2)
        for of_class in (is_positive, ~is_positive)
    ]
    money = 0, 0
    if amounts is not None and is_alert is not None:
        parts = np.rint(weights * amounts * _MONEY_PARTS)[is_positive]
        money = sum(map(int, parts * is_alert[is_positive])), sum(map(int, parts))
    return Segment(
        Tally.of(np.where(scores == high, high, between), *counted),
        float(errors.sum()),
        Tally.empty() if is_alert is None else Tally.of(is_alert, *counted),
        money,
    )


def _segment_names(batch: Batch, name: str | None) -> tuple[list[str | None], Array]:
    """The segments' names, and each row's place among them. A time counts by its month."""
    if name is None:
        return [None], np.zeros(len(batch), np.int32)
    values = batch.column(name)
    if is_time(values.type):
        values = pc.utf8_slice_codeunits(
            values.cast(pa.timestamp("us"), safe=False).cast(pa.string()), 0, len("2024-01")
        )
    if pa.types.is_nested(values.type):
        raise InputError(f"Column {name!r} holds lists or records; split by a plain column.")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    encoded = values.dictionary_encode(null_encoding="encode")
    _require_few(len(encoded.dictionary))
    names = [
        None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        for value in encoded.dictionary.to_pylist()
    ]
    return names, np.asarray(encoded.indices.fill_null(0))


def _merge(first: _Tallies, second: _Tallies) -> _Tallies:
    segments, periods = map(_merge_by_key, first, second)
    _require_few(len(segments))
    return segments, periods


def _merge_by_key(first: Any, second: Any) -> dict[Any, Segment]:
    both = {key: Segment.merge([first[key], second[key]]) for key in first.keys() & second}
    return dict(first | second | both)


def _require_few(n_segments: int) -> None:
    if n_segments > MAX_SEGMENTS:
        raise InputError(
            f"There are over {MAX_SEGMENTS} segments; split by a column with fewer values."
        )
