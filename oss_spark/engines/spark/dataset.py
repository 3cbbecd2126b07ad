"""A Spark DataFrame as a dataset. It uses DataFrames and Arrow only, so Spark Connect works too."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import ArrayType, DataType, NumericType, StructField, StructType

from oss_spark.engines.dataset import Batch, Batches, Compute, Dataset, Grouping, Scanning, T, Total
from oss_spark.engines.file_format import FileFormat
from oss_spark.engines.spark import shipping
from oss_spark.engines.spark.actions import Sum, collect_items, persisted
from oss_spark.engines.spark.handover import MANY_COLUMNS, arrow_type, as_struct, as_udf, bundle
from oss_spark.engines.spark.plans import is_cheap, is_huge
from oss_spark.engines.spark.readiness import common_version, require_ready_executors
from oss_spark.engines.spark.scanning import IDENTITY, RUNS, Relay
from oss_spark.engines.spark.stalls import without_stalls
from oss_spark.engines.spark.writing import write_parts
from oss_spark.options import Label

_MERGE_WIDTH = 64  # the results of a huge table are merged by this many tasks, and then by one
_BUCKET_EVENTS = 2**20  # that one task of a scan gets, on average
_JOINED_VALUES = 2**25  # that one task of the join gets
_RESULT, _ORDER = "\x1fresult", "\x1forder"


class _Shortcut(NamedTuple):
    """A way for Python to get some columns without their becoming Spark's rows, which is slow."""

    source: "SparkDataset"
    read: shipping.Read  # from the source's batches
    places: set[str]  # the columns that it gives, named as in the dataset's frame

    @classmethod
    def of(cls, source: "SparkDataset", read: shipping.Read, own: dict[str, str]) -> "_Shortcut":
        """For a ``read`` that gives the columns under the names that ``own`` has places for."""
        return cls(source, partial(shipping.rename_columns, read, own), set(own.values()))

    def gives(self, places: Iterable[str]) -> bool:
        return self.places.issuperset(places)


class SparkDataset(Dataset):
    """Inside, columns are c0, c1 and so on, so that a name may have any characters or case.

    Spark's cost of planning grows with the columns of every step. So to choose or rename columns
    changes only ``_own``, which says where each of them is in ``_frame``: a column such as c3, or
    in a very wide table an element of an array, such as c3[17].

    Rows that came from Python, or from a cache of Arrow batches, also have a ``_shortcut``. Passes
    in Python take it. Any step that Spark itself must run gives a dataset without one.
    """

    engine = "spark"
    parallelism = 2  # every task has a fixed cost, so a small job is quickest in few
    _shortcut: _Shortcut | None = None
    _is_packed_cache = False

    def __init__(self, df: DataFrame, names: Sequence[str] | None = None) -> None:
        self.names = list(df.columns if names is None else names)
        self._own = {name: f"c{position}" for position, name in enumerate(self.names)}
        own = [f"c{position}" for position in range(len(self.names))]
        self._frame = df if df.columns == own else df.toDF(*own)

    @cached_property
    def types(self) -> dict[str, DataType]:
        stored: dict[str, Any] = {field.name: field.dataType for field in self._frame.schema}
        places = {name: own.partition("[") for name, own in self._own.items()}
        return {
            name: stored[column].elementType if is_element else stored[column]
            for name, (column, is_element, _) in places.items()
        }

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({name: arrow_type(stored) for name, stored in self.types.items()})

    def __getitem__(self, name: str) -> Column:
        return F.expr(self._own[name])

    def named(self) -> DataFrame:
        return self._projected().toDF(*self.names)

    def with_expressions(
        self, added: Mapping[str, Column], kept: Iterable[str] | None = None
    ) -> "SparkDataset":
        """The columns ``kept``, by default all, followed or replaced by ``added``."""
        new = {name: f"c{place}" for place, name in enumerate(added, len(self._frame.columns))}
        columns = [column.alias(new[name]) for name, column in added.items()]
        frame = self._frame.select("*", *columns) if added else self._frame
        chosen = [*(self.names if kept is None else kept), *added]
        own = self._own | new
        return _view(frame, {name: own[name] for name in chosen})

    def select(
        self, names: Sequence[str], new_names: Sequence[str] | None = None
    ) -> "SparkDataset":
        pairs = zip(new_names or names, names, strict=True)
        return _view(self._frame, {new: self._own[old] for new, old in pairs}, self._shortcut)

    def where(self, name: str) -> "SparkDataset":
        return _view(self._frame.where(self[name]), self._own)

    def where_among(self, name: str, labels: Sequence[Label]) -> "SparkDataset":
        return _view(self._frame.where(self[name].isin(*labels)), self._own)

    def sorted_by(self, names: Iterable[str]) -> "SparkDataset":
        return _view(self._frame.orderBy(*(self[name] for name in names)), self._own)

    def repeat(self, n_copies: Callable[[Batch], Any], inputs: Sequence[str]) -> "SparkDataset":
        return self.convert(partial(shipping.repeat_rows, n_copies, inputs), self.types)

    def with_constant(self, name: str, value: bool | str) -> "SparkDataset":
        return self.with_expressions({name: F.lit(value)})

    def union(self, other: "SparkDataset") -> "SparkDataset":
        absent = {
            name: F.lit(None).cast(self.types[name])
            for name in self.names
            if name not in other.types
        }
        others = other.with_expressions(absent, self.names)._projected()
        return SparkDataset(self._projected().union(others), self.names)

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
        if not (self._shortcut and self._shortcut.gives(self._own[name] for name in inputs)):
            return result
        source, read, places = self._shortcut
        given = {name: self._own[name] for name in inputs}
        made = pa.schema([field.with_name(result._own[field.name]) for field in outputs])
        read = partial(shipping.add_columns, read, given, compute, made)
        return _view(result._frame, result._own, _Shortcut(source, read, places | {*made.names}))

    def _with_udf(
        self, compute: Compute, inputs: Sequence[str], outputs: pa.Schema
    ) -> "SparkDataset":
        """The other columns never leave the JVM."""
        require_ready_executors(self._frame.sparkSession)
        udf, bundles = as_udf(compute, inputs, self.types, outputs, self._is_spark_4_1_or_later)
        arrays = {f"\x1fbundle {own[0]}": own for own in bundles if len(own) > 1}
        bundled = self._by_rows().with_expressions({
            name: F.expr(self._as_one(own)) for name, own in arrays.items()
        })  # fmt: skip
        result = udf(
            [bundled[f"\x1fbundle {own[0]}" if len(own) > 1 else own[0]] for own in bundles]
        )
        if len(outputs) == 1:
            return bundled.with_expressions({outputs.names[0]: result}, self.names)
        whole = bundled.with_expressions({_RESULT: result}, self.names)
        fields = {name: whole[_RESULT][f"c{place}"] for place, name in enumerate(outputs.names)}
        return whole.with_expressions(fields, self.names)

    def fold(
        self,
        function: Callable[[Batches], T],
        merge: Callable[[T, T], T],
        is_small: bool = False,
    ) -> T:
        results = self.map(partial(shipping.summarise_partition, function), shipping.PACKED)
        # Large results are merged on the cluster, one at a time, so that the driver gets just one.
        for width in [] if is_small else [_MERGE_WIDTH, 1] if is_huge(results) else [1]:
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
            return _view(dealt._frame.sortWithinPartitions(dealt["slice"]), dealt._own)

        for step in range(len(job.scans) - 1):
            runs = by_bucket(runs).map(partial(relay.pass_on, step), RUNS)
        found = by_bucket(runs).map(relay.finish, "identity long, check int, outputs array<float>")

        if keeps_order:
            rows = rows.with_expressions({_ORDER: F.monotonically_increasing_id()})
        names = [name for scan in job.scans for name in scan.outputs]
        result = rows._joined(found, names, job.n_events)
        return (result.sorted_by([_ORDER]) if keeps_order else result).select([*self.names, *names])

    def _joined(self, found: DataFrame, names: list[str], n_rows: int) -> "SparkDataset":
        """``found`` has an identity, and then an array that holds the columns ``names``."""
        frame, own = self._projected(), {name: f"c{place}" for place, name in enumerate(self.names)}
        keys, array = [own[name] for name in IDENTITY.names], f"c{len(own)}"
        own |= {name: f"{array}[{place}]" for place, name in enumerate(names)}
        n_parts = self.parallelism + n_rows * len(own) // _JOINED_VALUES
        left, right = (
            side.repartition(n_parts, *keys) for side in (frame, found.toDF(*keys, array))
        )
        # Spark underestimates the size of the arrays, and without the hint may broadcast them.
        joined = left.join(right.hint("merge"), keys, "left")
        return _view(joined.select(*frame.columns, array), own)

    @contextmanager
    def cached(self) -> Iterator["SparkDataset"]:
        if self._shortcut:
            with self._unpacking() as rows:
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
        if wanted._is_from_cache or is_cheap(origin._projected()):
            yield self
            return
        if wanted.names == self.names:
            with self._unpacking() as rows:
                yield rows
            return
        with wanted._packed() as packed:  # the other columns stay as they are, and go unread
            shortcut = _Shortcut.of(packed, shipping.unpack_batches, wanted._own)
            yield _view(self._frame, self._own, shortcut)

    @property
    def _is_from_cache(self) -> bool:
        """Whether Python makes these rows from a cache of Arrow batches, with no step of Spark's."""
        if not self._shortcut:
            return self._is_packed_cache
        return self._shortcut.gives(self._own.values()) and self._shortcut.source._is_from_cache

    @contextmanager
    def _unpacking(self) -> Iterator["SparkDataset"]:
        with self._packed() as packed:
            yield packed.convert(shipping.unpack_batches, self.types)

    @contextmanager
    def _packed(self) -> Iterator["SparkDataset"]:
        """A cache of whole Arrow batches, which Python reads far faster than one of rows."""
        packed = self.map(partial(shipping.pack_batches, uuid4().int % 2**31), shipping.PACKED)
        with persisted(packed):
            cache = SparkDataset(packed)
            cache._is_packed_cache = True
            yield cache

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
        write_parts(self._frame, self._own, self.types, folder, form)

    def map(self, function: Callable[[Batches], Iterable[Batch]], schema: Any) -> DataFrame:
        """``function`` gets each partition's batches, with the columns under their own names."""
        require_ready_executors(self._frame.sparkSession)
        names, shortcut = self.names, self._shortcut
        if shortcut and shortcut.gives(self._own.values()):
            read, places = shortcut.read, list(self._own.values())

            def run_on_source(batches: Batches) -> Iterable[Batch]:
                return function(own.select(places).rename_columns(names) for own in read(batches))

            return shortcut.source.map(run_on_source, schema)

        vectors = [name for name in names if isinstance(self.types[name], VectorUDT)]
        rows = self.with_expressions({name: as_struct(self[name]) for name in vectors})
        bundles = bundle(names, self.types)

        def run(batches: Any) -> Any:
            named = (shipping.unbundle(bundles, names, batch.columns) for batch in batches)
            return without_stalls(function, named)

        picks = (f"{rows._as_one(own)} as c{place}" for place, own in enumerate(bundles))
        return rows._frame.selectExpr(*picks).mapInArrow(run, schema)

    def convert(self, read: shipping.Read, types: Mapping[str, DataType]) -> "SparkDataset":
        """New rows with the columns ``types``, which ``read`` makes from each partition's batches."""
        bundles, own = bundle(list(types), types, fewest_numbers=MANY_COLUMNS), {}
        for place, names in enumerate(bundles):
            for index, name in enumerate(names):
                own[name] = f"c{place}[{index}]" if names[1:] else f"c{place}"
        schema = _positional_schema(
            ArrayType(types[n[0]]) if n[1:] else types[n[0]] for n in bundles
        )
        frame = self.map(partial(shipping.convert_partition, read, bundles), schema)
        own = {name: own[name] for name in types}
        return _view(frame, own, _Shortcut.of(self, read, own))

    @property
    def _is_spark_4_1_or_later(self) -> bool:
        """With Spark Connect, both the client and the server must be."""
        return common_version(self._frame.sparkSession) >= (4, 1)

    def _by_rows(self) -> "SparkDataset":
        """From Spark 4.2, a UDF that sits right on a columnar scan fails if any column is a vector.

        A filter that keeps every row comes between them, and lets other filters through.
        """
        fields = self._frame.schema.fields
        if not (vectors := [own for own in fields if '"udt"' in own.dataType.json()]):
            return self
        # A filter on an assembled vector would assemble it a second time.
        name = next(
            (own for own in fields if isinstance(own.dataType, NumericType)), vectors[0]
        ).name
        return _view(self._frame.where(F.isnull(name) | F.isnotnull(name)), self._own)

    def _projected(self) -> DataFrame:
        """These columns and no others, as c0, c1 and so on."""
        if list(self._own.values()) == self._frame.columns:
            return self._frame
        # As text, a column costs one call to the JVM; as a Column, a dozen.
        picks = (f"{own} as c{place}" for place, own in enumerate(self._own.values()))
        return self._frame.selectExpr(*picks)

    def _as_one(self, names: list[str]) -> str:
        places = [self._own[name] for name in names]
        column = places[0].partition("[")[0]
        if len(places) == 1:
            return places[0]
        if places == [f"{column}[{index}]" for index in range(MANY_COLUMNS)]:
            return f"slice({column}, 1, {MANY_COLUMNS})"  # they are in one array already
        return f"array({', '.join(places)})"

    def _partitioned_by(self, name: str, n_partitions: int) -> "SparkDataset":
        """One partition for each id. Plain hashing would leave some empty and double up others."""
        if self._is_spark_4_1_or_later:
            return _view(self._frame.repartitionById(n_partitions, self[name]), self._own)
        numbers = self._frame.sparkSession.range(40 * n_partitions)
        landing = F.pmod(F.hash("id"), F.lit(n_partitions))
        found: dict[int, int] = dict(numbers.groupBy(landing).min("id").collect())
        stand_ins = F.array(*(F.lit(found[i]).cast("long") for i in range(n_partitions)))
        return _view(self._frame.repartition(n_partitions, stand_ins[self[name]]), self._own)


def _view(frame: DataFrame, own: dict[str, str], shortcut: _Shortcut | None = None) -> SparkDataset:
    rows = SparkDataset(frame)
    rows.names, rows._own, rows._shortcut = list(own), own, shortcut
    return rows


def _positional_schema(types: Iterable[DataType]) -> StructType:
    return StructType([StructField(f"c{place}", stored) for place, stored in enumerate(types)])
