"""Tally labelled scores in two passes, so that the driver sees counts and never rows.

Average precision and ROC AUC change only at a positive row's score. So it is exact to count the
rows at each such score, a *cut*, and between each cut and the next.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.jit import Array
from oss_spark.core.scoring.calibration import sigmoid
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.table.columns import Column, is_time, kind_of, numbers
from oss_spark.core.table.hashing import scramble
from oss_spark.core.table.labels import is_among, read_labels
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.errors import InputError, require_columns

MAX_CUTS = 200_000  # past this many distinct positive scores, a random subset serves
MAX_SEGMENTS = 200
_GRID = sigmoid(np.linspace(-12, 12, 241))  # so that curves have points where positives are few
_ERROR_UNIT = 2.0**-32  # in whole multiples of this, squared errors add up alike in any order


@dataclass(frozen=True)
class Labelling:
    """The columns that say how to judge a row."""

    label: str
    is_positive: Callable[[Any], bool]  # of a label's value
    weight: str | None = None
    segment: str | None = None


@dataclass(frozen=True)
class Segment:
    tally: Tally
    squared_error: float  # exact, where the tally has rounded the scores between cuts

    @classmethod
    def merge(cls, parts: list["Segment"]) -> "Segment":
        return cls(Tally.merge([p.tally for p in parts]), sum(p.squared_error for p in parts))

    @property
    def brier(self) -> float:
        return self.squared_error / float((self.tally.positives + self.tally.negatives).sum())


Segments = dict[str | None, Segment]


def tally_scores(
    rows: Dataset, score: str, labelling: Labelling, threshold: float | None
) -> tuple[Segment, Segments, int]:
    """The tally of all rows; that of each segment, in order; and the rows with no label."""
    require_columns([labelling.label], rows.names, "the label")
    require_columns(filter(None, [labelling.segment]), rows.names, "to split the figures by")
    for name, role in [(score, "the scores"), (labelling.weight, "the weights")]:
        require_columns(filter(None, [name]), rows.names, role)
        if name and kind_of(name, rows.schema.field(name).type) != "number":
            raise InputError(f"Column {name!r} ({role}) must hold numbers; convert it.")
    needed = filter(None, [score, labelling.label, labelling.weight, labelling.segment])
    with rows.select(list(dict.fromkeys(needed))).cached() as fixed:  # each row is scored once
        first = fixed.fold(partial(_look, score, labelling), _FirstPass.merge)
        first.require_usable(labelling.label)
        cuts = np.unique([*first.positive_scores, *first.extremes, *_GRID, threshold or 0.0])
        segments = fixed.fold(partial(_tally, score, labelling, cuts), _merge_segments)
    if not segments:
        raise InputError("No row has both a label and a weight above 0; give some that do.")
    in_order = dict(sorted(segments.items(), key=lambda item: (item[0] is None, item[0])))
    return Segment.merge(list(in_order.values())), in_order, first.n_unlabelled


@dataclass
class _FirstPass:
    positive_scores: Array = field(default_factory=lambda: np.empty(0))
    extremes: list[float] = field(default_factory=list)  # the lowest and the highest score
    n_labelled: int = 0
    n_unlabelled: int = 0
    n_unusable: int = 0

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        scores = np.union1d(self.positive_scores, other.positive_scores)
        if len(scores) > MAX_CUTS:
            scores = scores[scramble(scores.view(np.uint64)).argsort()[:MAX_CUTS]]
        ends = sorted(self.extremes + other.extremes)
        return _FirstPass(
            scores,
            ends[:1] + ends[-1:],
            self.n_labelled + other.n_labelled,
            self.n_unlabelled + other.n_unlabelled,
            self.n_unusable + other.n_unusable,
        )

    def require_usable(self, label: str) -> None:
        if not self.n_labelled:
            raise InputError(
                f"The input has no rows with a label in {label!r}; give labelled rows."
            )
        if self.n_unusable:
            raise InputError(
                f"{self.n_unusable:,} rows lack a score, or a weight of 0 or more; fill them or "
                "drop those rows."
            )


def _read(score: str, labelling: Labelling, batch: Batch) -> tuple[Batch, Array, Array, Array]:
    """The labelled rows, with their scores, their weights and whether each is positive."""
    batch = batch.filter(read_labels(batch.column(labelling.label)).is_valid())
    labels = read_labels(batch.column(labelling.label))
    positive = list(filter(labelling.is_positive, labels.unique().drop_null().to_pylist()))
    scores, weights = (
        numbers(Column(name, "number"), batch.column(name))[:, 0] + 0.0
        if name
        else np.ones(len(batch))
        for name in (score, labelling.weight)
    )
    return batch, scores, weights, np.asarray(is_among(labels, positive))


def _look(score: str, labelling: Labelling, batches: Batches) -> _FirstPass:
    total = _FirstPass()
    for whole in batches:
        batch, scores, weights, is_positive = _read(score, labelling, whole)
        is_usable = ~np.isnan(scores) & (weights >= 0) & (weights <= 1e30)
        usable = scores[is_usable]
        found = _FirstPass(
            scores[is_usable & is_positive],
            [usable.min(), usable.max()] if len(usable) else [],
            n_labelled=len(batch),
            n_unlabelled=len(whole) - len(batch),
            n_unusable=len(batch) - len(usable),
        )
        total = total.merge(found)
    return total


def _tally(score: str, labelling: Labelling, cuts: Array, batches: Batches) -> Segments:
    def by_batch() -> Iterator[Segments]:
        for whole in batches:
            batch, scores, weights, is_positive = _read(score, labelling, whole)
            names, codes = _segment_names(batch, labelling.segment)
            codes = np.where(weights > 0, codes, -1)
            yield {
                name: _segment(cuts, scores[own], weights[own], is_positive[own])
                for code, name in enumerate(names)
                if len(own := np.flatnonzero(codes == code))
            }

    return reduce(_merge_segments, by_batch(), {})


def _segment(cuts: Array, scores: Array, weights: Array, is_positive: Array) -> Segment:
    above = cuts.searchsorted(scores)
    low, high = cuts[above - 1], cuts[above]
    with np.errstate(invalid="ignore", over="ignore"):  # a score may be infinite, or far from 1
        between = (low / 2 + high / 2).clip(np.nextafter(low, high), np.nextafter(high, low))
        errors = np.rint(weights * (scores - is_positive) ** 2 / _ERROR_UNIT) * _ERROR_UNIT
    amounts = [
        amount * of_class
        for amount in (weights, 1.0, weights**2)
        for of_class in (is_positive, ~is_positive)
    ]
    return Segment(Tally.of(np.where(scores == high, high, between), *amounts), float(errors.sum()))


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


def _merge_segments(first: Segments, second: Segments) -> Segments:
    both = {name: Segment.merge([first[name], second[name]]) for name in first.keys() & second}
    _require_few(len(merged := first | second | both))
    return merged


def _require_few(n_segments: int) -> None:
    if n_segments > MAX_SEGMENTS:
        raise InputError(
            f"There are over {MAX_SEGMENTS} segments; split by a column with fewer values."
        )
