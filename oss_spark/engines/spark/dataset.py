"""A Spark DataFrame as a dataset. It uses DataFrames and Arrow only, so Spark Connect works too."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import ArrayType, DataType, StructField, StructType

from oss_spark.engines.dataset import Batch, Batches, Compute, Dataset, Grouping, Scanning, T, Total
from oss_spark.engines.file_format import FileFormat
from oss_spark.engines.spark import shipping
from oss_spark.engines.spark.actions import Sum, collect_items, persisted
from oss_spark.engines.spark.frame import NamedFrame, numbered
from oss_spark.engines.spark.handover import MANY_COLUMNS, as_struct, as_udf, bundle
from oss_spark.engines.spark.plans import is_cheap, is_huge
from oss_spark.engines.spark.readiness import require_ready_executors
from oss_spark.engines.spark.scanning import IDENTITY, RUNS, Relay
from oss_spark.engines.spark.stalls import without_stalls
from oss_spark.engines.spark.writing import write_parts

_MERGE_WIDTH = 64  # the results of a huge table are merged by this many tasks, and then by one
_BUCKET_EVENTS = 2**20  # that one task of a scan gets, on average
_JOINED_VALUES = 2**25  # that one task of the join gets
_RESULT, _ORDER = "\x1fresult", "\x1forder"


class _Shortcut(NamedTuple):
    """A way for Python to get some columns without their becoming Spark's rows, which is slow."""

    source: "SparkDataset"
    read: shipping.Read  # from the source's batches
    columns: set[str]  # that it gives, each named by its expression in the dataset's frame

    @classmethod
    def of(cls, source: "SparkDataset", read: shipping.Read, sql: dict[str, str]) -> "_Shortcut":
        """For a ``read`` that gives the columns under their names, which ``sql`` translates."""
        return cls(source, partial(shipping.rename_columns, read, sql), set(sql.values()))


class _Cache(NamedTuple):
    """What is known of a cache of Arrow batches."""

    is_huge: bool  # by the files that it is made from: Spark's estimate of a join is far too high


class SparkDataset(NamedFrame, Dataset):
    """A `NamedFrame` that also has the steps that run Python.

    Rows that came from Python, or from a cache of Arrow batches, also have a ``_shortcut``. Passes
    in Python take it. Any step that Spark itself must run gives a dataset without one.
    """

    engine = "spark"
    parallelism = 2  # every task has a fixed cost, so a small job is quickest in few
    _shortcut: _Shortcut | None = None
    _cache: _Cache | None = None  # if its frame is one

    def select(
        self, names: Sequence[str], new_names: Sequence[str] | None = None
    ) -> "SparkDataset":
        return super().select(names, new_names)._with_shortcut(self._shortcut)

    def _with_shortcut(self, shortcut: _Shortcut | None) -> "SparkDataset":
        rows = copy(self)
        rows._shortcut = shortcut
        return rows

    def _shortcut_to(self, names: Iterable[str]) -> _Shortcut | None:
        """The shortcut, if it gives all these columns."""
        wanted = {self._sql[name] for name in names}
        return self._shortcut if self._shortcut and wanted <= self._shortcut.columns else None

    def repeat(self, n_copies: Callable[[Batch], Any], inputs: Sequence[str]) -> "SparkDataset":
        return self.convert(partial(shipping.repeat_rows, n_copies, inputs), self.types)

    def generate(
        self, n_batches: int, make: Callable[[int], Batch], names: Sequence[str]
    ) -> "SparkDataset":
        numbers = SparkDataset(self._frame.sparkSession.range(n_batches))
        schema = _positional_schema(self.types[name] for name in names)
        return SparkDataset(numbers.map(partial(shipping.make_batches, make), schema), names)

    def map_batches(
        self, compute: Compute, inputs: Sequence[str], outputs: pa.Schema
    ) -> "SparkDataset":
        """Spark's own steps get the outputs by a UDF, and passes in Python by the shortcut, if any."""
        result = self._with_udf(compute, inputs, outputs)
        if not (shortcut := self._shortcut_to(inputs)):
            return result
        given = {name: self._sql[name] for name in inputs}
        made = pa.schema([field.with_name(result._sql[field.name]) for field in outputs])
        read = partial(shipping.add_columns, shortcut.read, given, compute, made)
        columns = shortcut.columns | {*made.names}
        return result._with_shortcut(_Shortcut(shortcut.source, read, columns))

    def _with_udf(
        self, compute: Compute, inputs: Sequence[str], outputs: pa.Schema
    ) -> "SparkDataset":
        """The other columns never leave the JVM."""
        require_ready_executors(self._frame.sparkSession)
        udf, bundles = as_udf(compute, inputs, self.types, outputs, self._is_spark_4_1_or_later)
        arguments = [f"\x1fbundle {names[0]}" if names[1:] else names[0] for names in bundles]
        arrays = {
            argument: F.expr(self._as_one(names))
            for argument, names in zip(arguments, bundles, strict=True)
            if names[1:]
        }
        bundled = self._by_rows().with_expressions(arrays)
        result = udf([bundled[argument] for argument in arguments])
        if len(outputs) == 1:
            return bundled.with_expressions({outputs.names[0]: result}, self.names)
        whole = bundled.with_expressions({_RESULT: result}, self.names)
        fields = {name: whole[_RESULT][field] for name, field in numbered(outputs.names).items()}
        return whole.with_expressions(fields, self.names)

    def fold(
        self,
        function: Callable[[Batches], T],
        merge: Callable[[T, T], T],
        is_small: bool = False,
    ) -> T:
        results = self.map(partial(shipping.summarise_partition, function), shipping.PACKED)
        # Large results are merged on the cluster, one at a time, so that the driver gets just one.
        for width in [] if is_small else [_MERGE_WIDTH, 1] if self._is_huge else [1]:
            merging = partial(shipping.merge_partition, merge)
            shuffled = results.repartition(width, "item")
            results = SparkDataset(shuffled).map(merging, shipping.PACKED)
        return reduce(merge, collect_items(results) or [function(iter([]))])

    def shuffle_to_tasks(
        self,
        route: Callable[[Batches], Iterable[tuple[int, Any]]],
        n_tasks: int,
        run: Callable[[int, list[Any]], T],
    ) -> list[T]:
        routed = SparkDataset(self.map(partial(shipping.route_partition, route), shipping.PACKED))
        tasks = routed._partitioned_by("id", n_tasks)
        return collect_items(tasks.map(partial(shipping.run_partition, run), shipping.PACKED))

    @contextmanager
    def map_groups(
        self, grouping: Grouping, compute: Compute, outputs: pa.Schema, where: str | None = None
    ) -> Iterator["SparkDataset"]:
        """The rows are shuffled as whole Arrow batches."""
        routed = SparkDataset(self.map(partial(shipping.route_groups, grouping), shipping.PACKED))
        types = self.types | {field.name: from_arrow_type(field.type) for field in outputs}
        run = partial(shipping.compute_group, compute, outputs, where)
        with routed._partitioned_by("id", grouping.n_groups).convert(run, types).cached() as result:
            yield result

    def scan_groups(
        self, job: Scanning, others: "SparkDataset | None", keeps_order: bool
    ) -> "SparkDataset":
        """Only events are shuffled by group. The outputs then join the rows by a hash of the inputs."""
        # Spark's hashes pass over a null, and so would not tell in which column it is.
        inputs = [own for name in job.inputs for own in (self[name], self[name].isNull())]
        hashes = F.xxhash64(*inputs).bitwiseOR(1), F.hash(*inputs)  # 0 stands for no identity
        rows = self.with_expressions(dict(zip(IDENTITY.names, hashes, strict=True)))

        n_waves = 1 + job.n_events // (self.parallelism * _BUCKET_EVENTS)  # so that no core idles
        relay = Relay(job, n_buckets=self.parallelism * n_waves)
        narrow = rows.select([*job.inputs, *IDENTITY.names])
        runs = narrow.map(partial(relay.start, job.events_of), RUNS)
        if others:
            runs = runs.union(others.map(partial(relay.start, lambda events: events), RUNS))

        def by_bucket(runs: DataFrame) -> SparkDataset:
            dealt = SparkDataset(runs)._partitioned_by("bucket", relay.n_buckets)
            return self._view(dealt._frame.sortWithinPartitions(dealt["slice"]), dealt._sql)

        for step in range(len(job.scans) - 1):
            runs = by_bucket(runs).map(partial(relay.pass_on, step), RUNS)
        found = by_bucket(runs).map(relay.finish, "identity long, check int, outputs array<float>")

        if keeps_order:
            rows = rows.with_expressions({_ORDER: F.monotonically_increasing_id()})
        names = [name for scan in job.scans for name in scan.outputs]
        n_values = job.n_events * (len(rows.names) + len(names))
        n_partitions = self.parallelism + n_values // _JOINED_VALUES
        result = rows._joined(found, IDENTITY.names, names, n_partitions)
        return (result.sorted_by([_ORDER]) if keeps_order else result).select([*self.names, *names])

    @contextmanager
    def cached(self) -> Iterator["SparkDataset"]:
        if self._shortcut:
            with self._cached_as_batches() as rows:
                yield rows
            return
        # The extra column makes a plan of our own, so that we never free the user's cache.
        ours = self._projected().withColumn("cached", F.lit(uuid4().int % 2**31))
        with persisted(ours):
            yield SparkDataset(ours.drop("cached"), self.names)

    @contextmanager
    def for_passes(self, names: Sequence[str]) -> Iterator["SparkDataset"]:
        """If only some columns are wanted, only passes in Python read the cache."""
        wanted = self.select(names)
        origin = wanted._shortcut.source if wanted._shortcut else wanted
        if wanted._source_cache or is_cheap(origin._projected()):
            yield self
            return
        if wanted.names == self.names:
            with self._cached_as_batches() as rows:
                yield rows
            return
        with wanted._packed() as packed:  # the other columns stay as they are, and go unread
            shortcut = _Shortcut.of(packed, shipping.unpack_batches, wanted._sql)
            yield self._with_shortcut(shortcut)

    @property
    def _source_cache(self) -> _Cache | None:
        """The cache from which Python makes these rows with no step of Spark's, if there is one."""
        shortcut = self._shortcut_to(self.names)
        return shortcut.source._source_cache if shortcut else self._cache

    @property
    def _is_huge(self) -> bool:
        cache = self._source_cache
        return cache.is_huge if cache else is_huge(self._frame)

    @contextmanager
    def _cached_as_batches(self) -> Iterator["SparkDataset"]:
        with self._packed() as packed:
            yield packed.convert(shipping.unpack_batches, self.types)

    @contextmanager
    def _packed(self) -> Iterator["SparkDataset"]:
        """A cache of whole Arrow batches, which Python reads far faster than one of rows."""
        packed = self.map(partial(shipping.pack_batches, uuid4().int % 2**31), shipping.PACKED)
        rows = SparkDataset(packed)
        rows._cache = _Cache(self._is_huge)
        with persisted(packed):
            yield rows

    def vector_width(self, name: str) -> int:
        if self._shortcut:
            width = self.select([name]).map(shipping.first_width, "width int").first()
            return int(width[0]) if width else 0
        first = self._frame.select(self[name]).dropna().first()
        return len(first[0]) if first else 0

    def total(self, zero: Any) -> Total:
        """Spark Connect has none; only the commands ask for one."""
        return self._frame.sparkSession.sparkContext.accumulator(zero, Sum(zero))

    def write(self, folder: str, form: FileFormat) -> None:
        write_parts(self._frame, self._sql, self.types, folder, form)

    def map(self, function: Callable[[Batches], Iterable[Batch]], schema: Any) -> DataFrame:
        """``function`` gets each partition's batches, with the columns under their own names."""
        require_ready_executors(self._frame.sparkSession)
        names = self.names
        if shortcut := self._shortcut_to(names):
            read, columns = shortcut.read, list(self._sql.values())

            def run_on_source(batches: Batches) -> Iterable[Batch]:
                return function(own.select(columns).rename_columns(names) for own in read(batches))

            return shortcut.source.map(run_on_source, schema)

        vectors = [name for name in names if isinstance(self.types[name], VectorUDT)]
        rows = self.with_expressions({name: as_struct(self[name]) for name in vectors})
        bundles = bundle(names, self.types)

        def run(batches: Any) -> Any:
            named = (shipping.unbundle(bundles, names, batch.columns) for batch in batches)
            return without_stalls(function, named)

        return rows._selected(map(rows._as_one, bundles)).mapInArrow(run, schema)

    def convert(self, read: shipping.Read, types: Mapping[str, DataType]) -> "SparkDataset":
        """New rows with the columns ``types``, which ``read`` makes from each partition's batches."""
        bundles = bundle(list(types), types, fewest_numbers=MANY_COLUMNS)
        sql, stored = dict.fromkeys(types, ""), []
        for number, names in enumerate(bundles):
            is_array = len(names) > 1
            stored.append(ArrayType(types[names[0]]) if is_array else types[names[0]])
            for index, name in enumerate(names):
                sql[name] = f"c{number}[{index}]" if is_array else f"c{number}"
        run = partial(shipping.convert_partition, read, bundles)
        frame = self.map(run, _positional_schema(stored))
        return self._view(frame, sql)._with_shortcut(_Shortcut.of(self, read, sql))


def _positional_schema(types: Iterable[DataType]) -> StructType:
    return StructType([StructField(f"c{number}", stored) for number, stored in enumerate(types)])
