"""Read an input with Spark's own readers."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StringType, StructField, StructType

from oss_spark.engines.spark import session
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.engines.spark.readiness import require_ready_executors
from oss_spark.errors import InputError, first_line, listing
from oss_spark.io.paths import for_spark
from oss_spark.io.text.census import MALFORMED
from oss_spark.io.text.conversion import Needs
from oss_spark.io.text.on_spark import DelimitedFiles, read_delimited, read_json

if TYPE_CHECKING:
    from oss_spark.io.reading import Source

log = logging.getLogger(__name__)

# So that plain files read as they do on threads. A table is read by the site's settings alone.
_FOR_FILES = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.javaCharsets": "true",  # or Spark 4 refuses windows-1252
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # or it refuses the times that pandas saves
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",  # or 3.5 refuses the year 1
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
}


@contextmanager
def read_on_spark(source: "Source", needs: Needs) -> Iterator[SparkDataset]:
    require_ready_executors(session.spark())  # before any of the input is read
    if source.listing:
        session.configure(_FOR_FILES)
        # Two columns of a file may differ only in case, but a catalog must ignore it.
        if not session.uses_catalog():
            session.configure({"spark.sql.caseSensitive": "true"})
    with ExitStack() as stack:
        rows = _filtered(_load(source, needs, stack), source.options.where)
        # Columnar files are read again faster than a cache fills.
        if needs.is_read_once or source.format in ("parquet", "orc"):
            yield rows
        elif source.format == "csv":  # its reader may have cached it already
            yield stack.enter_context(rows.for_passes(rows.names))
        else:
            yield stack.enter_context(rows.cached())


def _filtered(rows: SparkDataset, condition: str | None) -> SparkDataset:
    try:
        return SparkDataset(rows.named().where(condition), rows.names) if condition else rows
    except PySparkException as error:
        raise InputError(
            f"--where cannot be used ({first_line(error)}); mend the condition."
        ) from None


def _load(source: "Source", needs: Needs, stack: ExitStack) -> SparkDataset:
    given, paths, spark = source.read_options, source.paths, session.spark()
    if source.listing and source.listing.chosen_folders:
        given, paths = {"basePath": for_spark(paths[0])} | given, source.listing.chosen_folders
    source.announce()
    in_order = partial(_in_order_of_files, source, needs)
    if source.listing and source.listing.has_plain_folders:  # or Spark would skip what they hold
        given = {"recursiveFileLookup": "true"} | given
    if source.format == "csv":
        files = DelimitedFiles(paths, source.layout(needs), given, source.files.text_partitions)
        return read_delimited(files, source.options, needs, in_order, stack)
    defaults = {
        "json": {"columnNameOfCorruptRecord": MALFORMED},
        "libsvm": {"numFeatures": str(needs.vector_width or 0)},
        "parquet": {"mergeSchema": "true"} if len(paths) > 1 or paths[0].is_dir() else {},
    } if paths else {}  # fmt: skip
    reader = spark.read.options(**defaults.get(source.format, {}) | given)
    try:
        if source.format == "table":
            return SparkDataset(reader.table(source.name))
        if source.format == "jdbc":
            return SparkDataset(reader.format("jdbc").option("dbtable", source.name).load())
        places = [for_spark(path, reading=bool(source.listing)) for path in paths] or [source.name]
        place = places[0] if len(places) == 1 else places
        df = _with_text_partitions(source, lambda schema: reader.load(place, source.format, schema))
        rows = SparkDataset(df)
    except AnalysisException as error:
        if source.format == "jdbc":
            raise  # the database's own words say more
        raise InputError(
            f"Spark cannot read {source.name} ({first_line(error)}); check it and --format."
        ) from None
    if source.format == "parquet":
        rows = _with_nanoseconds(rows, source.first_file, needs)
    return (
        read_json(rows, source.options, needs, in_order)
        if source.format == "json"
        else in_order(rows)
    )


def _with_text_partitions(
    source: "Source", load: Callable[[StructType | None], DataFrame]
) -> DataFrame:
    """Spark would take 007 for a number, unless it is given a schema."""
    df = load(None)
    if not (texts := source.listing and source.listing.text_partitions):
        return df
    fields = [
        StructField(own.name, StringType()) if own.name in texts else own for own in df.schema
    ]
    return df if fields == df.schema.fields else load(StructType(fields))


def _in_order_of_files(source: "Source", needs: Needs, rows: SparkDataset) -> SparkDataset:
    """Spark reads the largest files first."""
    files = source.listing
    if not (files and files.files[1:] and needs.ordered_bytes):
        return rows
    if files.n_bytes > needs.ordered_bytes:
        log.warning("The output will not keep the order of the input's files, which are too large.")
        return rows
    order = F.input_file_name(), F.input_file_block_start(), F.monotonically_increasing_id()
    added = {f"\x1forder {place}": column for place, column in enumerate(order)}
    return rows.with_expressions(added).sorted_by(added).select(rows.names)


def _with_nanoseconds(rows: SparkDataset, file: Path, needs: Needs) -> SparkDataset:
    """Spark has read such times, and all durations, as numbers. Its own go down to microseconds."""
    with file.open("rb") as stream:
        schema = pq.read_schema(stream)
    times = {}
    for field in schema:
        if pa.types.is_timestamp(field.type) and rows.types.get(field.name) == LongType():
            nanos = rows[field.name]
            moment = F.timestamp_micros(
                ((nanos - F.pmod(nanos, 1000)).cast("decimal(19)") / 1000).cast("long")
            )
            times[field.name] = moment if field.type.tz else moment.cast("timestamp_ntz")
        if pa.types.is_duration(field.type) and rows.types.get(field.name) == LongType():
            per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[field.type.unit]
            seconds = rows[field.name].cast("decimal(28,9)") / per_second
            times[field.name] = F.make_dt_interval(F.lit(0), F.lit(0), F.lit(0), seconds)
    if needs.keeps and (cut := [name for name in times if schema.field(name).type.unit == "ns"]):
        log.warning("Spark will write %s to the microsecond only.", listing(cut))
    return rows.with_expressions(times) if times else rows
