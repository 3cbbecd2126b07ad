"""Read an input with Spark's own readers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

from oss_spark.engines.spark import session
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.errors import InputError, first_line
from oss_spark.io.paths import for_spark
from oss_spark.io.text.census import MALFORMED
from oss_spark.io.text.conversion import Needs
from oss_spark.io.text.on_spark import read_delimited, read_json

if TYPE_CHECKING:
    from oss_spark.io.reading import Source


@contextmanager
def read_on_spark(source: "Source", needs: Needs) -> Iterator[SparkDataset]:
    rows = _load(source, needs)
    if source.options.where:
        try:
            rows = SparkDataset(rows.named().where(source.options.where), rows.names)
        except PySparkException as error:
            raise InputError(
                f"--where cannot be used ({first_line(error)}); mend the condition."
            ) from None
    if source.format in ("parquet", "orc"):  # these read again faster than a cache fills
        yield rows
    else:
        with rows.cached() as fixed:
            yield fixed


def _load(source: "Source", needs: Needs) -> SparkDataset:
    given, paths, spark = source.read_options, source.paths, session.spark()
    source.announce()
    if source.format == "csv":
        return read_delimited(paths, source.layout(needs), given, source.options, needs)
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
        places = [for_spark(path, reading=True) for path in paths] or [source.name]
        rows = SparkDataset(
            reader.format(source.format).load(places[0] if len(places) == 1 else places)
        )
    except AnalysisException as error:
        raise InputError(
            f"Spark cannot read {source.name} ({first_line(error)}); check it and --format."
        ) from None
    if source.format == "parquet":
        return _with_nanoseconds(rows, source.first_file)
    return read_json(rows, source.options, needs) if source.format == "json" else rows


def _with_nanoseconds(rows: SparkDataset, file: Path) -> SparkDataset:
    """Spark has read such times as numbers. Its own go down to microseconds."""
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
    return rows.with_expressions(times) if times else rows
