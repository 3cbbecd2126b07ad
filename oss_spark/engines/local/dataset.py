"""A dataset on one machine: a stream of Arrow batches that threads work through."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain, pairwise
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.table.columns import describe
from oss_spark.core.table.labels import is_among, read_labels
from oss_spark.core.table.tables import Table
from oss_spark.core.threads import (
    count_threads,
    map_in_order,
    map_on_threads,
    share_among_threads,
    single_threaded_blas,
)
from oss_spark.engines.dataset import (
    Batch,
    Batches,
    Compute,
    Dataset,
    Grouping,
    Scanning,
    T,
    copies_in_batches,
    side_by_side,
)
from oss_spark.engines.file_format import FileFormat
from oss_spark.engines.local.store import Load, Store
from oss_spark.options import Label

# Given the columns that are wanted, it yields a way to load each batch, so that threads can load
# side by side. The batches have the same rows every time, and may have further columns.
Read = Callable[[list[str]], Iterable[Load]]

_BATCH_ROWS = 2**15  # of sorted rows


@dataclass(frozen=True, eq=False)
class LocalDataset(Dataset):
    types: dict[str, pa.DataType]
    read: Read
    n_jobs: int | None = None
    is_in_memory: bool = False  # then so are the copies that a job makes, which otherwise spill
    engine = "threads"

    @classmethod
    def of(cls, table: Table, n_jobs: int | None) -> "LocalDataset":
        table = table.converted()
        spans = table.spans()

        def read(names: list[str]) -> list[Load]:
            wanted = table.select(names)
            return [partial(wanted.batch, span) for span in spans]

        schema = table.batch(slice(0, 0)).schema
        return cls(dict(zip(schema.names, schema.types, strict=True)), read, n_jobs, True)

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return list(self.types)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.types)

    @property
    def parallelism(self) -> int:
        return count_threads(self.n_jobs)

    def batches(self, function: Callable[[Batch], T] = lambda batch: batch) -> Iterator[T]:
        """``function`` of each batch, in the order of the rows."""
        return map_in_order(lambda load: function(load()), self._loads(), self.n_jobs)

    def derive(
        self,
        types: dict[str, pa.DataType],
        needs: Callable[[list[str]], Iterable[str]],
        make: Callable[[list[str], Batch], Batch],
    ) -> "LocalDataset":
        """A dataset whose wanted columns are made, batch by batch, from those that they need."""

        def read(names: list[str]) -> Iterator[Load]:
            for load in self.read(list(dict.fromkeys(needs(names)))):
                yield partial(lambda own: make(names, own()), load)

        return replace(self, types=types, read=read)

    def select(
        self, names: Sequence[str], new_names: Sequence[str] | None = None
    ) -> "LocalDataset":
        if new_names is None:
            return replace(self, types={name: self.types[name] for name in names})
        old = dict(zip(new_names, names, strict=True))
        return self.derive(
            {new: self.types[name] for new, name in old.items()},
            lambda wanted: [old[new] for new in wanted],
            lambda wanted, batch: batch.select([old[new] for new in wanted]).rename_columns(wanted),
        )

    def where(self, name: str) -> "LocalDataset":
        def make(wanted: list[str], batch: Batch) -> Batch:
            return batch.select(wanted).filter(batch.column(name))

        return self.derive(self.types, lambda wanted: [*wanted, name], make)

    def sorted_by(self, names: Iterable[str], is_small: bool = False) -> "LocalDataset":
        keys = list(names)

        def read(wanted: list[str]) -> list[Load]:
            own = self.select(list(dict.fromkeys([*wanted, *keys])))
            batches: list[Batch] = list(own.batches())
            if not batches:
                return []
            rows = pa.concat_batches(batches).sort_by([(key, "ascending") for key in keys])
            starts = range(0, len(rows), _BATCH_ROWS)
            return [partial(rows.slice, start, _BATCH_ROWS) for start in starts]

        return replace(self, read=read)

    def where_among(self, name: str, labels: Sequence[Label]) -> "LocalDataset":
        def make(wanted: list[str], batch: Batch) -> Batch:
            return batch.select(wanted).filter(is_among(read_labels(batch.column(name)), labels))

        return self.derive(self.types, lambda wanted: [*wanted, name], make)

    def repeat(self, n_copies: Callable[[Batch], Any], inputs: Sequence[str]) -> "LocalDataset":
        def read(names: list[str]) -> Iterator[Load]:
            for load in self.read(list(dict.fromkeys([*names, *inputs]))):
                batch = load()
                for rows in copies_in_batches(batch, n_copies(batch.select(inputs))):
                    yield partial(batch.select(names).take, rows)

        return replace(self, read=read)

    def with_constant(self, name: str, value: bool | str) -> "LocalDataset":
        outputs = pa.schema({name: pa.scalar(value).type})
        return self.map_batches(
            lambda batch: [pa.repeat(value, len(batch))], self.names[:1], outputs
        )

    def union(self, other: "LocalDataset") -> "LocalDataset":
        """Each side keeps its own types, which must be of the same kinds."""

        def fill(wanted: list[str], batch: Batch) -> Batch:
            for name in set(wanted) - set(other.types):
                batch = batch.append_column(name, pa.nulls(len(batch), self.types[name]))
            return batch

        filled = other.derive(
            self.types, lambda wanted: [name for name in wanted if name in other.types], fill
        )
        return replace(self, read=lambda names: chain(self.read(names), filled.read(names)))

    def generate(
        self, n_batches: int, make: Callable[[int], Batch], names: Sequence[str]
    ) -> "LocalDataset":
        loads = [partial(make, number) for number in range(n_batches)]
        return replace(self.select(names), read=lambda _: loads)

    def map_batches(
        self, compute: Compute, inputs: Sequence[str], outputs: pa.Schema
    ) -> "LocalDataset":
        added = dict(zip(outputs.names, outputs.types, strict=True))

        def needs(wanted: list[str]) -> list[str]:
            kept = [name for name in wanted if name not in added]
            return kept if len(kept) == len(wanted) else [*kept, *inputs]

        def make(wanted: list[str], batch: Batch) -> Batch:
            if added.keys().isdisjoint(wanted):
                return batch
            new = pa.record_batch(list(compute(batch.select(inputs))), schema=outputs)
            return side_by_side(batch.select([name for name in wanted if name not in added]), new)

        return self.derive(self.types | added, needs, make)

    def fold(
        self,
        function: Callable[[Batches], T],
        merge: Callable[[T, T], T],
        is_small: bool = False,
    ) -> T:
        def run(loads: Iterator[Load]) -> T:
            return function(load() for load in loads)

        with single_threaded_blas:
            return reduce(merge, share_among_threads(run, self._loads(), self.n_jobs))

    def shuffle_to_tasks(
        self,
        route: Callable[[Batches], Iterable[tuple[int, Any]]],
        n_tasks: int,
        run: Callable[[int, list[Any]], T],
    ) -> list[T]:
        items = defaultdict(list)
        for task, item in self.fold(lambda batches: list(route(batches)), list.__add__):
            items[task].append(item)
        with single_threaded_blas:
            return map_on_threads(
                lambda task: run(task, items.pop(task)), sorted(items), self.n_jobs
            )

    @contextmanager
    def map_groups(
        self, grouping: Grouping, compute: Compute, outputs: pa.Schema, where: str | None = None
    ) -> Iterator["LocalDataset"]:
        """The rows keep their order, and only the new columns stay in memory."""
        store = Store(may_spill=not self.is_in_memory)

        def part_by_group(batch: Batch) -> tuple[int, dict[int, tuple[Any, Load]]]:
            rows = grouping.rows_by_group(batch)
            return len(batch), {g: (own, store.keep(batch.take(own))) for g, own in rows.items()}

        starts, positions, pieces = [0], defaultdict(list), defaultdict(list)
        for n_rows, parts in self.batches(part_by_group):
            for group, (rows, load) in parts.items():
                positions[group].append(starts[-1] + rows)
                pieces[group].append(load)
            starts.append(starts[-1] + n_rows)

        def run(group: int) -> Batch:
            rows = pa.concat_batches([load() for load in pieces.pop(group)])
            return pa.record_batch(list(compute(rows)), schema=outputs)

        with single_threaded_blas:
            new = pa.concat_batches(map_on_threads(run, list(positions), self.n_jobs))
        places = np.empty(starts[-1], np.int64)
        places[np.concatenate([*chain.from_iterable(positions.values())])] = np.arange(len(places))
        result = self._beside(new.take(places), starts)
        yield result.where(where) if where else result

    def scan_groups(
        self, job: Scanning, others: "LocalDataset | None", keeps_order: bool
    ) -> "LocalDataset":
        """The new columns stay in memory, and for a while so do the events."""
        own = list(self.select(job.inputs).batches(job.events_of))
        starts = np.cumsum([0, *map(len, own)]).tolist()
        nothing = pa.RecordBatch.from_pylist([], job.events)
        events = pa.concat_batches([nothing, *own, *(others.batches() if others else [])])
        by_scan = map_on_threads(
            lambda scan: scan.by_feature(events, starts[-1]), job.scans, self.n_jobs
        )
        names = [name for scan in job.scans for name in scan.outputs]
        return self._beside(pa.record_batch([*chain.from_iterable(by_scan)], names), starts)

    @contextmanager
    def cached(self) -> Iterator["LocalDataset"]:
        yield self.stored()

    @contextmanager
    def for_passes(self, names: Sequence[str]) -> Iterator["LocalDataset"]:
        yield self  # the readers have stored whatever is costly

    def stored(self) -> "LocalDataset":
        """Read now, and kept for as long as the result is."""
        loads = list(self.batches(Store(may_spill=not self.is_in_memory).keep))
        return replace(self, read=lambda _: loads)

    def vector_width(self, name: str) -> int:
        for load in self.read([name]):
            if width := describe(load().select([name]))[0].width:
                return width
        return 0

    def total(self, zero: Any) -> "_Total":
        return _Total(zero)

    def write(self, folder: str, form: FileFormat) -> None:
        from oss_spark.engines.local.writing import write_parts

        write_parts(self.batches(), self.schema, folder.removeprefix("file:"), form, self.n_jobs)

    def _loads(self) -> Iterator[Load]:
        """Of exactly this dataset's columns."""
        names = self.names

        def exactly(load: Load) -> Batch:
            batch = load()
            return batch if batch.schema.names == names else batch.select(names)

        return (partial(exactly, load) for load in self.read(names))

    def _beside(self, new: Batch, starts: list[int]) -> "LocalDataset":
        """With columns that are given for all rows. Batch i starts at row ``starts[i]``."""
        added = dict(zip(new.schema.names, new.schema.types, strict=True))

        def read(names: list[str]) -> Iterator[Load]:
            parts = [new[start:stop] for start, stop in pairwise(starts)]
            if not (own := [name for name in names if name not in added]):
                return (partial(part.select, names) for part in parts)
            return (
                partial(lambda load, part: side_by_side(load().select(own), part), *pair)
                for pair in zip(self.read(own), parts, strict=True)
            )

        return replace(self, types=self.types | added, read=read)


@dataclass
class _Total:
    value: Any
    _lock: Lock = field(default_factory=Lock)

    def add(self, term: Any) -> None:
        with self._lock:
            self.value = self.value + term
