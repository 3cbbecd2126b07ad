"""From the INPUT argument to a table."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

from oss_spark.cli import session
from oss_spark.cli.declarations import Reading
from oss_spark.cli.paths import data_files, expand, for_spark
from oss_spark.cli.secrets import without_secrets
from oss_spark.cli.text.census import MALFORMED
from oss_spark.cli.text.conversion import Needs
from oss_spark.cli.text.layout import read_head
from oss_spark.cli.text.source import ORIGINAL, read_delimited, read_json
from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError, first_line
from oss_spark.ml.frames import Frame, cached
from oss_spark.ml.readiness import require_ready_executors

log = logging.getLogger(__name__)

_FILE_FORMATS = (None, "parquet", "orc", "csv", "tsv", "json", "jsonl", "libsvm", "avro")
_SIGNATURES = {b"PAR1": "parquet", b"ORC\n": "orc", b"ORC\x11": "orc", b"Obj\x01": "avro"}
_FOREIGN = {
    b"PK\x03\x04": "a zip file or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"ARRO": "an Arrow file",
}
_LIBSVM_LINE = re.compile(r"[-+]?[\d.]+(\s+\d+:\S+)*\s*")


@dataclass(frozen=True)
class Source:
    """An input that has been found, but not yet read."""

    options: Reading
    name: str
    format: str
    paths: list[Path]  # none for a catalog table or a database

    @classmethod
    def find(cls, options: Reading, name: str | None = None) -> "Source":
        name, stated = name or options.input, options.format and options.format.lower()
        if stated not in _FILE_FORMATS:
            return cls(
                options, name, str(stated), [] if stated in ("table", "jdbc") else expand(name)
            )
        paths = expand(name)
        if not paths:
            raise InputError(f"There is no file at {name}; check the path, or pass --format table.")
        source = cls(options, name, "", paths)
        stated = {"tsv": "csv", "jsonl": "json"}.get(stated or "", stated)
        return cls(options, name, stated or _format_of(source.first_file, options.encoding), paths)

    @property
    def first_file(self) -> Path:
        for file in chain.from_iterable(map(data_files, self.paths)):
            return file
        raise InputError(f"{self.name} is empty; give a table with rows.")

    @contextmanager
    def read(
        self, needs: Needs, keeps: str | None = None, width: int | None = None
    ) -> Iterator[Frame]:
        """The rows that meet --where. ``width`` is that of the model's vector, for LIBSVM."""
        frame = self._load(needs, keeps, width)
        if self.options.where:
            try:
                frame = Frame(frame.named().where(self.options.where), frame.names)
            except PySparkException as error:
                raise InputError(
                    f"--where cannot be used ({first_line(error)}); mend the condition."
                ) from None
        if self.format in ("parquet", "orc"):  # these read again faster than a cache fills
            yield frame
        else:
            with cached(frame) as fixed:
                yield fixed

    def _load(self, needs: Needs, keeps: str | None, width: int | None) -> Frame:
        given, spark = self._read_options(), session.spark()
        log.info("Reading %s", without_secrets(self.name))
        if self.format == "csv":
            require_ready_executors(spark)
            return read_delimited(self.paths, self.first_file, given, self.options, needs, keeps)
        defaults = {
            "json": {"columnNameOfCorruptRecord": MALFORMED},
            "libsvm": {"numFeatures": str(width or 0)},
            "parquet": {"mergeSchema": "true"} if len(self.paths) > 1 or self.paths[0].is_dir() else {},
        } if self.paths else {}  # fmt: skip
        reader = spark.read.options(**defaults.get(self.format, {}) | given)
        try:
            if self.format == "table":
                return Frame(reader.table(self.name))
            if self.format == "jdbc":
                return Frame(reader.format("jdbc").option("dbtable", self.name).load())
            places = [for_spark(path, reading=True) for path in self.paths] or [self.name]
            frame = Frame(
                reader.format(self.format).load(places[0] if len(places) == 1 else places)
            )
        except AnalysisException as error:
            raise InputError(
                f"Spark cannot read {self.name} ({first_line(error)}); check it and --format."
            ) from None
        if self.format == "parquet":
            return _with_nanoseconds(frame, self.first_file)
        return read_json(frame, self.options, needs, keeps) if self.format == "json" else frame

    def _read_options(self) -> dict[str, str]:
        pairs = [entry.partition("=") for entry in self.options.read_option or []]
        if not all(equals for _, equals, _ in pairs):
            raise InputError("Each --read-option must look like KEY=VALUE.")
        return {key: value for key, _, value in pairs}


def needs_of(model: Model | None, label: str | None = None, *others: str | None) -> Needs:
    """Scoring reads by the types that the model was trained on."""
    kinds: dict[str, str] = (
        {column.name: column.kind for column in model.encoding.columns} if model else {}
    )
    names = [*kinds, *filter(None, [label, *others])]
    levels = model.encoding.levels if model else {}
    named = {name: [level for level in levels[name] if isinstance(level, str)] for name in levels}
    return Needs(names, set(names).__contains__, label, kinds, named)


def vector_width(model: Model | None) -> int | None:
    return model.encoding.columns[0].width if model else None


def as_given(frame: Frame) -> Frame:
    """The user's columns as their file had them."""
    names = [name for name in frame.names if not name.startswith(ORIGINAL)]
    kept = [name for name in names if ORIGINAL + name in frame.types]
    return frame.select(
        names, {n: F.coalesce(frame[ORIGINAL + n], frame[n].cast("string")) for n in kept}
    )


def _with_nanoseconds(frame: Frame, file: Path) -> Frame:
    """Spark has read such times as numbers. Its own go down to microseconds."""
    with file.open("rb") as stream:
        schema = pq.read_schema(stream)
    times = {}
    for field in schema:
        if pa.types.is_timestamp(field.type) and frame.types.get(field.name) == LongType():
            nanos = frame[field.name]
            moment = F.timestamp_micros(
                ((nanos - F.pmod(nanos, 1000)).cast("decimal(19)") / 1000).cast("long")
            )
            times[field.name] = moment if field.type.tz else moment.cast("timestamp_ntz")
    return frame.adding(times) if times else frame


def _format_of(file: Path, encoding: str) -> str:
    with file.open("rb") as stream:
        magic = stream.read(4)
    if magic in _FOREIGN:
        raise InputError(f"{file} is {_FOREIGN[magic]}; save its table as CSV or Parquet.")
    ending = file.name.rpartition(".")[2].lower()
    if magic in _SIGNATURES or ending in ("parquet", "orc"):
        return _SIGNATURES.get(magic, ending)
    lines = [line.strip() for line in read_head(file, encoding).splitlines()[:5000] if line.strip()]
    if any(line.lower().startswith("@relation") for line in lines):
        raise InputError(f"{file} is an ARFF file, which oss_spark does not read; save it as CSV.")
    if lines and re.match(r"\[\s*(\{|$)", lines[0]):
        raise InputError(
            f"{file} is one JSON array; pass --format json --read-option multiLine=true."
        )
    if ending in ("json", "jsonl", "ndjson") or (lines and lines[0].startswith("{")):
        return "json"
    is_libsvm = all(map(_LIBSVM_LINE.fullmatch, lines[:100])) and any(
        ":" in line for line in lines[:100]
    )
    return "libsvm" if is_libsvm else "csv"
