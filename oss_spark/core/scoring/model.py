"""A trained model, which scores without Spark or Java."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.records import RecordBinner
from oss_spark.core.history.in_memory import record_with_history, table_with_history
from oss_spark.core.history.recipe import Recipe
from oss_spark.core.jit import Array
from oss_spark.core.scoring.amounts import AMOUNT_ROLE, no_amount_note, not_amounts, read_amounts
from oss_spark.core.scoring.assessment import assess
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.explanation import Explainer, Part
from oss_spark.core.scoring.goals import Decision, decide
from oss_spark.core.scoring.input_columns import InputColumns
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.queues import (
    Capacity,
    Order,
    in_order,
    queue_in_memory,
    require_time,
    tie_breakers,
)
from oss_spark.core.scoring.reasons import reasons
from oss_spark.core.table.labels import Classes
from oss_spark.core.table.tables import Table
from oss_spark.core.threads import map_on_threads
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.errors import InputError, python_messages, require_columns, suggest, warn

T = TypeVar("T")

FORMAT_VERSION = 2
RECORDED_FIELDS = ("label", "label_type", "weight_col")
_EXPLAINED_VALUES = 2**22  # contributions that are held at a time, since a vector may be very wide


@dataclass(frozen=True, eq=False)
class Model:
    encoding: Encoding
    trees: Ensemble
    calibration: Calibration
    classes: Classes
    decision: Decision
    held_out: Tally  # of probabilities, from tasks that had not seen the rows
    frequencies: Array  # (features, bins): the share of the training rows in each bin
    importances: Array  # by plain feature: its share of how far the features move the scores
    label: str | None  # the name of the label's column, if it had one
    label_type: str  # its Arrow type
    weight_col: str | None
    training: dict[str, Any]  # an account of how it was trained, for people to read
    input_columns: list[str] = field(default_factory=list)  # of the training table, in its order
    text_reading: dict[str, Any] = field(default_factory=dict)  # as `io.text` recorded it
    # If the table was one vector with named slots: its column. `input_columns` are then the slots.
    vector_col: str | None = None
    history: Recipe | None = None  # its features are among the encoding's columns
    format: int = FORMAT_VERSION  # a model stays in the format it was saved in, to keep its id

    @property
    def threshold(self) -> float:
        """The probability from which a row is flagged."""
        if self.decision.probability is None:
            raise InputError(
                f"The goal {self.decision.goal} gives each row its own threshold; use the predictions."
            )
        return self.decision.probability

    @property
    def event_time(self) -> str | None:
        """The column of dates or timestamps that says when each row happened, if one does."""
        if self.history:
            return self.history.time
        if not (times := self.training.get("validation_times")):
            return None
        with suppress(ValueError):
            float(times["first"])  # a time of plain numbers has no days
            return None
        return str(times["column"])

    @property
    def classes_(self) -> Array:
        """The two outcomes, in the order of ``predict_proba``'s columns."""
        return np.array(sorted(self.classes.outcomes))

    @property
    def input_kinds(self) -> dict[str, str]:
        """The columns that a table must have to be scored, each with its kind."""
        derived, needed = (self.history.features, self.history.kinds) if self.history else ({}, {})
        columns = self.encoding.columns
        return needed | {own.name: own.kind for own in columns if own.name not in derived}

    @property
    def training_record(self) -> dict[str, Any]:
        """``training``, with the fields that the summary and the saved file list beside it."""
        return {name: getattr(self, name) for name in RECORDED_FIELDS} | self.training

    @property
    def summary(self) -> dict[str, Any]:
        """What ``oss-spark train --json`` prints."""
        shares = {
            column.name: float(self.importances[span].sum()) for column, span in self.encoding.spans
        }
        if list(shares) == [self.vector_col]:
            shares = dict(zip(self.input_columns, self.importances.tolist(), strict=True))
        return self.training_record | {
            "positive": self.classes.positive,
            "rows": self.classes.n_positive + self.classes.n_negative,
            "positives": self.classes.n_positive,
            "history": self.history and self.history.describe(),
            "trees": len(self.trees) - self.training.get("linear_trees", 0),
            "goal": self.decision.goal,
            "threshold": self.decision.probability,
            "held_out": assess(self.held_out, self.decision.probability, is_held_out=True)
            if self.held_out.has_both_classes
            else None,
            "importances": dict(sorted(shares.items(), key=lambda item: -item[1])),
            "notes": self.notes,
        }

    @property
    def notes(self) -> list[str]:
        notes = [*self.training["notes"], *self.decision.notes]
        known, name = self.input_columns or self.encoding.names, self.decision.amount_col
        if name and name not in known and not self.vector_col:
            notes.append(
                f"The goal needs a column {name!r} to score, which the training table lacked; "
                + suggest(name, known)
            )
        return notes

    def with_goal(self, goal: str) -> "Model":
        """The same trees with the threshold that meets another goal."""
        tied_vote = float(self.calibration(np.zeros(1))[0])
        decision = decide(goal, self.held_out, tied_vote)
        kinds = {column.name: column.kind for column in self.encoding.columns}
        if (name := decision.amount_col) and kinds.get(name) in ("time", "vector"):
            raise not_amounts(name)
        return replace(self, decision=decision)

    def predict_proba(self, table: Any, n_jobs: int | None = None, history: Any = None) -> Array:
        """Both classes' probabilities for each row of a DataFrame, an Arrow table or an array.

        For a model with entities, ``history`` holds the log's rows from before the table's first.
        """
        positive = self.probability(table, n_jobs, history)
        columns = [1 - positive, positive]
        return np.column_stack(columns if self.classes.positive_index else columns[::-1])

    def predict(
        self,
        table: Any,
        n_jobs: int | None = None,
        history: Any = None,
        capacity: str | int | None = None,
    ) -> Array:
        """The positive class for each row that the goal flags, and that a ``capacity`` has room for."""
        if capacity is None:
            amounts = self._amounts(table)
            is_alert = self.decision.flags(self.probability(table, n_jobs, history), amounts)
        else:
            is_alert = self._queued(table, capacity, n_jobs, history)[1]
        return np.array(self.classes.outcomes).take(is_alert)

    def queue(
        self,
        table: Any,
        capacity: str | int | None = None,
        n_jobs: int | None = None,
        history: Any = None,
    ) -> Array:
        """The positions of the rows to review: by period, and then the best first.

        A ``capacity`` such as "100/day" keeps at most so many of each period.
        """
        places, is_alert = self._queued(table, capacity, n_jobs, history)
        return np.flatnonzero(is_alert)[in_order(places[is_alert])]

    def queue_order(
        self, schema: pa.Schema, capacity: Capacity | None, ignored: Collection[str | None] = ()
    ) -> Order:
        """How to give such a table's rows their places. No label or weight has a part in them."""
        require_time(capacity, self.event_time, schema.names)
        vectors = self.inputs.vectors_among(schema.names)
        derived = self.history.features if self.history else {}
        ignored = {*ignored, self.label, self.weight_col, *derived}
        return Order(capacity, self.event_time, tie_breakers(schema, vectors, ignored))

    @python_messages()
    def _queued(
        self, table: Any, given: str | int | None, n_jobs: int | None, history: Any
    ) -> tuple[Array, Array]:
        """Each row's place in the queue, and whether it is in it."""
        capacity, rows = Capacity.parse(given), self.as_named(table).converted()
        order = self.queue_order(rows.batch(slice(0, 0)).schema, capacity)
        amounts = self._amounts(table)
        ranks = self.decision.ranks(self.probability(table, n_jobs, history), amounts)
        return queue_in_memory(rows, ranks, order)

    def _amounts(self, table: Any) -> Array | None:
        """What a miss of each row would cost, if the goal takes that from a column."""
        if not (name := self.decision.amount_col):
            return None
        rows = self.as_named({name: table[name]} if _is_record(table) and name in table else table)
        require_columns([name], rows.columns, AMOUNT_ROLE)
        amounts = read_amounts(name, rows.select([name]).batch(slice(None)).column(0))
        warn(no_amount_note(name, int((amounts == 0).sum())))
        return amounts

    def probability(self, table: Any, n_jobs: int | None = None, history: Any = None) -> Array:
        """The probability of the positive class."""
        if _is_record(table):
            return np.array([self.score_record(table, history)])
        return np.concatenate(
            self._by_batch(lambda batch, _: self.score(batch), table, n_jobs, history)
        )

    def contributions(self, table: Any, n_jobs: int | None = None, history: Any = None) -> Array:
        """A row for each row, with a column for each of `column_names`, and then the baseline.

        They add up to the log-odds of the positive class.
        """
        return np.concatenate(
            self._by_batch(
                lambda batch, _: self._explainer.contributions(batch), table, n_jobs, history
            )
        )

    def reasons(
        self, table: Any, k: int = 3, n_jobs: int | None = None, history: Any = None
    ) -> list[Any]:
        """For a record, or for each row: the ``k`` leading reasons, and then all the rest as one."""
        amounts = self._amounts(table)

        def explain(batch: pa.RecordBatch, span: slice) -> Any:
            return self.explain(batch, k, None if amounts is None else amounts[span]).to_pylist()

        found = self._by_batch(explain, table, n_jobs, history)
        by_row = [row for rows in found for row in rows]
        return by_row[0] if _is_record(table) else by_row

    @property
    def column_names(self) -> list[str]:
        """Those that contributions and reasons are for. A vector or an array counts slot by slot."""
        return [part.name for part in self.parts]

    @cached_property
    def parts(self) -> list[Part]:
        return self.inputs.parts()

    @cached_property
    def inputs(self) -> InputColumns:
        return InputColumns(self.encoding, self.input_columns, self.vector_col)

    def as_inputs(self, table: Any, n_jobs: int | None = None, history: Any = None) -> Table:
        """The table, or the record, as the columns of the encoding."""
        inputs, notes = self.inputs_and_notes(table, n_jobs, history)
        warn(notes)
        return inputs

    def inputs_and_notes(
        self, table: Any, n_jobs: int | None, history: Any
    ) -> tuple[Table, list[str]]:
        """The notes are on rows with too short a past."""
        notes: list[str] = []
        if _is_record(table):
            record = record_with_history(self.history, table, history) if self.history else table
            table = {name: [record[name]] for name in self.encoding.names if name in record}
        elif self.history:
            table, notes = table_with_history(self.history, Table.of(table), history, n_jobs)
        return self.inputs.matched(Table.of(table)), notes

    def as_named(self, table: Any) -> Table:
        """All the columns of a table or a record. An array's get the training table's names."""
        return self.inputs.named(Table.of([table] if _is_record(table) else table))

    def _by_batch(
        self,
        function: Callable[[pa.RecordBatch, slice], T],
        table: Any,
        n_jobs: int | None,
        history: Any,
    ) -> list[T]:
        with python_messages():
            rows = self.as_inputs(table, n_jobs, history)
        return map_on_threads(lambda span: function(rows.batch(span), span), rows.spans(), n_jobs)

    def score(self, batch: pa.RecordBatch) -> Array:
        return self.score_bins(self.encoding.bin(batch))

    def score_bins(self, bins: Array) -> Array:
        return self.calibration(self.trees.margins(bins))

    def explain(self, batch: pa.RecordBatch, k: int, amounts: Array | None = None) -> pa.Array:
        in_words = self.history.features if self.history else {}
        is_alert = self.decision.flags(self.score(batch), amounts)
        size, found = 1 + _EXPLAINED_VALUES // len(self.parts), []
        for start in range(0, max(len(batch), 1), size):
            rows, flags = batch[start : start + size], is_alert[start : start + size]
            contributions = self._explainer.contributions(rows)
            found.append(reasons(rows, self.parts, in_words, contributions, flags, k))
        return pa.concat_arrays(found)

    def score_record(self, record: Mapping[str, Any], history: Any = None) -> float:
        """The probability of the positive class for one row, given as a dict.

        For a model with entities, ``history`` holds the recent rows of this row's entities.
        """
        if self.history:
            record = record_with_history(self.history, record, history)
        return self.calibration.of_one(self.trees.margin(self._record_binner.bin(record)))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer.of(
            self.encoding, self.parts, self.trees, self.calibration, self.frequencies
        )

    @cached_property
    def _record_binner(self) -> RecordBinner:
        return RecordBinner(self.encoding)


def _is_record(table: Any) -> bool:
    return isinstance(table, Mapping) and any(map(_is_scalar, table.values()))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")
