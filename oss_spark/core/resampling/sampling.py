"""What the samplers decide, once the table is profiled.

Identical rows are judged once, as one point with a count. Their copies are numbered from 0 by a
hash of the other columns, and a rule that keeps n of them keeps the first n.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.features.input_schema import InputSchema
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import describe, is_time
from oss_spark.core.table.hashing import ONE, row_keys, scramble
from oss_spark.core.table.labels import Classes, unlabelled_note
from oss_spark.errors import InputError
from oss_spark.options import SamplerOptions

SELECTIONS = ("oss", "tomek", "cnn")
OVERSAMPLERS = ("smote", "random-over")
MAX_PAIRS = 10**13  # of a minority and a majority row, in an exact search
MAX_SHARED_VALUES = 2**25  # of a minority that every task gets whole
REGION_VALUES = 2**23  # in a region: the blocks that one task holds at a time


@dataclass(frozen=True, eq=False)
class Sampling:
    method: str
    options: SamplerOptions
    classes: Classes
    inputs: InputSchema
    notes: list[str]

    @property
    def n_rows(self) -> int:
        return self.classes.n_majority + self.classes.n_minority

    @property
    def is_exact(self) -> bool:
        """Whether all rows are searched, in any split of the majority. Blocks and Hart's walk are not."""
        is_walk = self.options.condense == "sequential" and self.method != "tomek"
        return not (self.options.block_rows or is_walk)

    def require_shareable_minority(self, remedy: str) -> None:
        width = sum(column.width for column in self.inputs.columns)
        if self.classes.n_minority * width > MAX_SHARED_VALUES:
            raise InputError(
                f"The minority has {self.classes.n_minority:,} rows of {width:,} "
                f"features, over the limit of {MAX_SHARED_VALUES:,} values; {remedy}."
            )

    def account(self, by_cnn: int, by_tomek: int) -> dict[str, Any]:
        """What each step did, given the rows that selection removed."""
        classes = self.classes
        selected = classes.n_majority - by_cnn - by_tomek
        majority, minority = target_sizes(
            self.method, self.options.ratio, selected, classes.n_minority
        )
        return {
            "method": self.method,
            "positive": classes.positive,
            "majority_before": classes.n_majority,
            "minority_before": classes.n_minority,
            "removed_by_cnn": by_cnn,
            "removed_by_tomek": by_tomek,
            "removed_at_random": selected - majority,
            "added": minority - classes.n_minority,
            "majority_after": majority,
            "minority_after": minority,
            "notes": self.notes + self._effect_notes(majority),
        }

    def annotation(self, kinds: dict[str, int], notes: list[str]) -> dict[str, Any]:
        """The account of a table that keeps every row, given how many are of each kind."""
        n_unlabelled = self.classes.n_unlabelled
        own = [note for note in self.notes if note not in unlabelled_note(n_unlabelled)]
        if n_unlabelled:
            own.append(f"{n_unlabelled:,} rows have no label, so their kind and doubt are null.")
        return self.account(0, 0) | {"kinds": kinds, "notes": own + notes}

    def _effect_notes(self, n_left: int) -> list[str]:
        n_majority, n_minority = self.classes.n_majority, self.classes.n_minority
        if self.method not in SELECTIONS or self.options.ratio:
            return []
        if n_left < n_minority:
            return [
                f"Only {n_left:,} of the majority's {n_majority:,} rows are left, so it is now the "
                "rarer class; name the positive class when you train on the result."
            ]
        if self.method != "tomek" and n_left > (1 - tuning.LITTLE_REMOVED) * n_majority:
            return [
                f"Selection removed only {1 - n_left / n_majority:.1%} of the majority; for a "
                "balanced table, give a --ratio."
            ]
        return []


def require_possible(method: str, options: SamplerOptions, classes: Classes) -> None:
    """Refuse before any work."""
    n_majority, n_minority = classes.n_majority, classes.n_minority
    target_sizes(method, options.ratio, n_majority, n_minority)
    if method in SELECTIONS and not options.block_rows and n_majority * n_minority > MAX_PAIRS:
        raise InputError(
            f"Exact selection would compare {n_minority:,} rows with {n_majority:,}, over the limit "
            f"of {MAX_PAIRS:.0e} pairs; search in blocks with --block-rows 4096."
        )


def target_sizes(
    method: str, ratio: float | None, n_majority: int, n_minority: int
) -> tuple[int, int]:
    """The classes' sizes once ``ratio`` is reached, by adding minority or removing majority rows."""
    if ratio is None and method in SELECTIONS:
        return n_majority, n_minority
    ratio = ratio or 1.0
    if method in OVERSAMPLERS:
        majority, minority = n_majority, round(ratio * n_majority)
    else:
        majority, minority = round(n_minority / ratio), n_minority
    if not 0 < majority <= n_majority or minority < n_minority:
        raise InputError(
            f"{method} cannot reach a ratio of {ratio:g} from {n_minority:,} minority and "
            f"{n_majority:,} majority rows; ask for a {'higher' if majority else 'lower'} one."
        )
    return majority, minority


def tickets(keys: Array, serials: Array) -> Array:
    """A lottery number for each row, so that a random choice is the same in any layout."""
    return (scramble(keys + scramble(serials.astype(np.uint64))) >> ONE).view(np.int64)


def number_copies(batch: pa.RecordBatch, places: Array, tiebreak_columns: list[str]) -> Array:
    """Each row's place among those that share its entry of ``places``, whatever their order."""
    serials = np.zeros(len(places), np.int64)
    copies = np.flatnonzero(np.bincount(places)[places] > 1)
    if len(copies):
        others = batch.select(tiebreak_columns).take(copies)
        others = pa.record_batch(
            [_hashable(values) for values in others.columns], others.schema.names
        )
        tiebreaks = row_keys(others, describe(others), np.zeros(len(copies), bool), 0)
        copies = copies[np.lexsort((tiebreaks.view(np.int64), places[copies]))]
        serials[copies] = np.arange(len(copies)) - places[copies].searchsorted(places[copies])
    return serials


def _hashable(values: pa.Array) -> pa.Array:
    """As text or as a hash, where the row hash would take different values for one."""
    if pa.types.is_floating(values.type) or pa.types.is_boolean(values.type):
        return values
    if is_time(values.type):
        values = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    if pa.types.is_integer(values.type):
        words = np.array(values.cast(pa.int64(), safe=False).fill_null(-(2**63))).view(np.uint64)
        return pa.array(scramble(words) >> np.uint64(11))  # 53 bits, which a double holds
    if pa.types.is_nested(values.type) or "binary" in str(values.type):
        return pa.array(map(repr, values.to_pylist()), pa.string())
    return values.cast(pa.string())
