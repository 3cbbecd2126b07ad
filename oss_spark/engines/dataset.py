"""The interface between the jobs and what runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from oss_spark.engines.file_format import FileFormat
from oss_spark.options import Label

T = TypeVar("T")
Batch: TypeAlias = pa.RecordBatch
Batches = Iterator[Batch]
# From a batch to one array, of Arrow or NumPy, for each new column.
Compute = Callable[[Batch], Sequence[Any]]

_REPEATED_BYTES = 2**23  # in a batch


def side_by_side(left: Batch, right: Batch) -> Batch:
    return pa.record_batch(left.columns + right.columns, left.schema.names + right.schema.names)


def copies_in_batches(batch: Batch, n_copies: Any) -> Iterator[Any]:
    """Each row's number as often as ``n_copies`` says, in parts that make batches of a bounded size."""
    ends = np.cumsum(n_copies)
    n_rows = ends[-1] if len(ends) else 0
    size = 1 + _REPEATED_BYTES * len(batch) // (batch.nbytes + 1)
    for start in range(0, n_rows, size):
        yield ends.searchsorted(np.arange(start, min(start + size, n_rows)), "right")


class Total(Protocol):
    """A sum that tasks add to as a side effect. Its value is complete once the action is."""

    @property
    def value(self) -> Any: ...

    def add(self, term: Any) -> None: ...


@dataclass(frozen=True)
class Grouping:
    group_of: Callable[[Batch], Any]  # numbers each row, from 0
    inputs: Sequence[str]  # the columns that it reads
    n_groups: int

    def rows_by_group(self, batch: Batch) -> dict[int, Any]:
        groups = np.asarray(self.group_of(batch.select(self.inputs)))
        # NumPy sorts small whole numbers in linear time.
        order = groups.astype(np.min_scalar_type(self.n_groups)).argsort(kind="stable")
        by_group = np.split(order, np.bincount(groups).cumsum())
        return {group: rows for group, rows in enumerate(by_group) if len(rows)}


class Scan(Protocol):
    """Computes new columns for each event, from the earlier events of its group."""

    @property
    def group(self) -> str:
        """A column of hashes. An event that has 0 there is in no group."""

    @property
    def outputs(self) -> list[str]: ...

    @property
    def reach(self) -> int:
        """How far back in time it looks."""

    def __call__(self, events: Batch, n_wanted: int) -> Any:
        """A float32 matrix of outputs for the batch's first ``n_wanted`` rows. The rest are only history."""

    def by_feature(self, events: Batch, n_wanted: int) -> list[Any]:
        """The same, as one array for each output."""

    def look_back(self, events: Batch) -> Batch:
        """The events that later ones still need."""


@dataclass(frozen=True)
class Scanning:
    """A job for `Dataset.scan_groups`. Each row becomes an *event*: a few numbers, with no nulls."""

    inputs: list[str]  # the columns that an event is made from
    events_of: Callable[[Batch], Batch]
    events: pa.Schema
    time: str  # the events' column that orders them
    scans: Sequence[Scan]
    n_events: int  # about


class Dataset(ABC):
    """A table that is read, lazily, as Arrow batches. Nothing may rely on their order or sizes."""

    engine: str  # its name, for the summary
    names: list[str]
    is_in_memory: bool = False  # in this process

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @property
    @abstractmethod
    def parallelism(self) -> int:
        """The fewest tasks that are worth splitting a small job into."""

    # These describe a new dataset, and read nothing.

    @abstractmethod
    def select(self, names: Sequence[str], new_names: Sequence[str] | None = None) -> Self: ...

    @abstractmethod
    def where(self, name: str) -> Self:
        """The rows in which this Boolean column is true."""

    @abstractmethod
    def sorted_by(self, names: Iterable[str], is_small: bool = False) -> Self:
        """In ascending order of these columns, which `write` keeps.

        On threads, the rows must fit in memory. On Spark, one task sorts a table that is small.
        """

    @abstractmethod
    def where_among(self, name: str, labels: Sequence[Label]) -> Self:
        """The rows in which this column holds one of these, as `read_labels` gives them."""

    @abstractmethod
    def repeat(self, n_copies: Callable[[Batch], Any], inputs: Sequence[str]) -> Self:
        """Each row as often as ``n_copies`` says from its ``inputs``, which may be never."""

    @abstractmethod
    def with_constant(self, name: str, value: bool | str) -> Self: ...

    @abstractmethod
    def union(self, other: Self) -> Self:
        """The rows of both, in this one's columns. Those that ``other`` lacks are null."""

    @abstractmethod
    def generate(self, n_batches: int, make: Callable[[int], Batch], names: Sequence[str]) -> Self:
        """New rows, with this one's types in the columns ``names``."""

    @abstractmethod
    def map_batches(self, compute: Compute, inputs: Sequence[str], outputs: pa.Schema) -> Self:
        """With the columns ``outputs`` added or replaced. ``compute`` sees only ``inputs``."""

    # These run tasks.

    @abstractmethod
    def fold(
        self,
        function: Callable[[Batches], T],
        merge: Callable[[T, T], T],
        is_small: bool = False,
    ) -> T:
        """``function`` of each task's batches, merged in any order.

        Results that are small are merged on the driver.
        """

    @abstractmethod
    def shuffle_to_tasks(
        self,
        route: Callable[[Batches], Iterable[tuple[int, Any]]],
        n_tasks: int,
        run: Callable[[int, list[Any]], T],
    ) -> list[T]:
        """``route`` addresses items to tasks. Returns, in task order, what each made of its own."""

    @abstractmethod
    def map_groups(
        self, grouping: Grouping, compute: Compute, outputs: pa.Schema, where: str | None = None
    ) -> AbstractContextManager[Self]:
        """With the columns ``outputs`` added, by a ``compute`` that sees a group's rows at once.

        If ``where`` names an output, only rows in which it is true stay. The result is cached for
        the block.
        """

    @abstractmethod
    def scan_groups(self, job: Scanning, others: Self | None, keeps_order: bool) -> Self:
        """With every scan's outputs added, which are missing for a row in no group.

        ``others`` holds further events. ``keeps_order`` asks that the rows stay in their order.
        """

    @abstractmethod
    def cached(self) -> AbstractContextManager[Self]:
        """The same rows, computed once and fixed for the length of the block."""

    @abstractmethod
    def for_passes(self, names: Sequence[str]) -> AbstractContextManager[Self]:
        """The same rows, for a block that folds or shuffles the columns ``names`` several times.

        If those are costly to compute, they are computed once and kept.
        """

    @abstractmethod
    def vector_width(self, name: str) -> int:
        """The length of a column's first vector that is not null, or else 0."""

    @abstractmethod
    def total(self, zero: Any) -> Total: ...

    @abstractmethod
    def write(self, folder: str, form: FileFormat) -> None:
        """Make the folder, which is given as a URI, and write the rows to part files in it."""
