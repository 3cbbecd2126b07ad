"""Write a table to files or to the catalog, whole or not at all."""

import bz2
import csv
import gzip
import io
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrameWriter
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType, DataType, NullType, StringType

from oss_spark.cli.catalog import publishing_table
from oss_spark.cli.declarations import Writing
from oss_spark.cli.paths import data_files, for_spark, is_hidden, locate
from oss_spark.cli.publishing import (
    publishing,
    put_in_place,
    require_apart,
    require_writable,
    staging,
)
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame

Write = Callable[[Frame], None]

_ENDING = re.compile(r"\.(csv|tsv|json|jsonl|ndjson|orc)(?:\.(gz|bz2))?$", re.I)
_PACKERS: dict[str | None, Any] = {"gz": gzip.compress, "bz2": bz2.compress, None: bytes}
# A spreadsheet runs a cell that starts like this, unless it is only a number.
_FORMULA = r"(?is)^(?![+-]([\d.,]*(e[+-]?\d+)?%?|inf(inity)?)\s*$)(?=[=+\-@\t\r])"
_FULL_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


@dataclass(frozen=True)
class Destination:
    options: Writing
    format: str
    is_one_file: bool
    packing: str | None

    @classmethod
    def of(cls, options: Writing) -> "Destination":
        found = _ENDING.search(options.output.rstrip("/").lower())
        ending, packing = found.groups() if found else ("parquet", None)
        format_ = options.output_format or ("json" if "json" in ending else ending)
        is_one_file = bool(found) and format_ in ("csv", "tsv", "json") and not options.partition_by
        return cls(options, format_, is_one_file, packing)

    @property
    def keeps(self) -> str:
        """Which of a text input's columns to write as their own text."""
        return "all" if self.format in ("csv", "tsv") else "lossy"

    def publishing(self, inputs: list[Path]) -> AbstractContextManager[Write]:
        """Checks the place at once. What is written shows only if the block then succeeds."""
        if self.format == "table":
            return publishing_table(self.options)
        return self._partitions(inputs) if self.options.partition_by else self._whole(inputs)

    @contextmanager
    def _whole(self, inputs: list[Path]) -> Iterator[Write]:
        with publishing(locate(self.options.output), self.options.overwrite, inputs) as staged:
            yield partial(self._write_file if self.is_one_file else self._write_folder, staged)

    @contextmanager
    def _partitions(self, inputs: list[Path]) -> Iterator[Write]:
        root, columns = locate(self.options.output), self.options.partition_by or []
        require_apart(root, inputs)
        entries = (
            [entry for entry in root.iterdir() if not is_hidden(entry)] if root.is_dir() else []
        )
        if (root.exists() and not root.is_dir()) or any(
            not e.name.startswith(f"{columns[0]}=") for e in entries
        ):
            raise InputError(f"{root} is not partitioned by {columns[0]!r}; choose another path.")
        with staging(root) as staged:
            yield partial(self._write_folder, staged)
            moves = [(staged, root)]
            for _ in columns:
                moves = [
                    (new, old / new.name)
                    for part, old in moves
                    for new in part.iterdir()
                    if new.is_dir()
                ]
            for _, target in moves:
                require_writable(target, self.options.overwrite)
            for new, target in moves:
                put_in_place(new, target)

    def _write_folder(self, folder: Path, frame: Frame) -> None:
        columns = self.options.partition_by or []
        require_columns(columns, frame.names, "to partition by")
        self._writer(frame).partitionBy(*columns).save(for_spark(folder))

    def _write_file(self, path: Path, frame: Frame) -> None:
        """Tasks write parts side by side, and those are joined end to end."""
        parts = path.parent / "parts"
        self._writer(frame).save(for_spark(parts))
        header = io.StringIO()
        if self.format != "json":
            csv.writer(header, delimiter=self._delimiter, lineterminator="\n").writerow(
                map(_as_text, frame.names)
            )
        with path.open("wb") as joined:
            joined.write(_PACKERS[self.packing](header.getvalue().encode()))
            for part in data_files(parts):
                with part.open("rb") as file:
                    shutil.copyfileobj(file, joined, 2**22)

    def _writer(self, frame: Frame) -> DataFrameWriter:
        is_delimited = self.format in ("csv", "tsv")
        columns = {
            name: _storable(frame[name], stored, self.format)
            for name, stored in frame.types.items()
        }
        names = map(_as_text, frame.names) if is_delimited else frame.names
        writer = (
            frame.select([], columns)
            .df.toDF(*names)
            .write.format("csv" if is_delimited else self.format)
        )
        if self.packing:
            writer = writer.option("compression", {"gz": "gzip", "bz2": "bzip2"}[self.packing])
        if is_delimited:
            writer = writer.options(
                sep=self._delimiter, escape='"', header=not self.is_one_file,
                ignoreLeadingWhiteSpace=False, ignoreTrailingWhiteSpace=False,
            )  # fmt: skip
        return writer.options(ignoreNullFields=False, **_FULL_TIMES)

    @property
    def _delimiter(self) -> str:
        return "\t" if self.format == "tsv" else ","


def _as_text(name: str) -> str:
    return re.sub(_FORMULA, "'", name)


def _storable(column: Column, stored: DataType, format_: str) -> Column:
    if isinstance(stored, NullType):
        return column.cast("string")
    if format_ not in ("csv", "tsv"):
        return column
    if isinstance(stored, StringType):
        return F.regexp_replace(column, _FORMULA, "'")
    if isinstance(stored, BinaryType):
        return F.hex(column)
    if isinstance(stored, AtomicType):
        return column
    return F.to_json(vector_to_array(column) if isinstance(stored, VectorUDT) else column)
