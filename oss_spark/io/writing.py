"""Write a table to files or to the catalog, whole or not at all."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oss_spark.engines.dataset import Dataset
from oss_spark.engines.file_format import PACKERS, FileFormat, header_line
from oss_spark.engines.spark import session
from oss_spark.errors import InputError, NeedsSpark, require_columns
from oss_spark.io.options import WriteOptions
from oss_spark.io.paths import data_files, for_spark, is_hidden, locate
from oss_spark.io.publishing import (
    publishing,
    put_in_place,
    require_apart,
    require_writable,
    staging,
)

Write = Callable[[Dataset], None]

_ORDERED_FOLDER_BYTES = 2**30
_ENDING = re.compile(r"\.(csv|tsv|json|jsonl|ndjson|orc)(?:\.(gz|bz2))?$", re.I)


@dataclass(frozen=True)
class Destination:
    options: WriteOptions
    format: str
    is_one_file: bool
    packing: str | None

    @classmethod
    def of(cls, options: WriteOptions) -> "Destination":
        found = _ENDING.search(options.output.rstrip("/").lower())
        ending, packing = found.groups() if found else ("parquet", None)
        format_ = options.output_format or ("json" if "json" in ending else ending)
        is_one_file = bool(found) and format_ in ("csv", "tsv", "json") and not options.partition_by
        return cls(options, format_, is_one_file, packing)

    @property
    def keeps(self) -> str:
        """Which of a text input's columns to write as their own text."""
        return "all" if self.format in ("csv", "tsv") else "lossy"

    @property
    def ordered_bytes(self) -> float:
        """The size of input up to which the order of its files is worth a shuffle on Spark."""
        if self.format == "table" or self.options.partition_by:
            return 0
        return float("inf") if self.is_one_file else _ORDERED_FOLDER_BYTES

    def publishing(self, inputs: list[Path]) -> AbstractContextManager[Write]:
        """Checks the place at once. What is written shows only if the block then succeeds."""
        if self.format == "table":
            if not session.is_wanted():
                raise NeedsSpark("a catalog table")
            from oss_spark.io.catalog import publishing_table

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

    @property
    def _form(self) -> FileFormat:
        partition_by = self.options.partition_by or []
        return FileFormat(self.format, self.packing, not self.is_one_file, partition_by)

    def _write_folder(self, folder: Path, rows: Dataset) -> None:
        require_columns(self._form.partition_by, rows.names, "to partition by")
        if set(rows.names) <= set(self._form.partition_by):
            raise InputError("Every column is a partition column; partition by fewer.")
        rows.write(for_spark(folder), self._form)

    def _write_file(self, path: Path, rows: Dataset) -> None:
        """Tasks write parts side by side, and those are joined end to end."""
        parts = path.parent / "parts"
        self._write_folder(parts, rows)
        with path.open("wb") as joined:
            joined.write(PACKERS[self.packing](header_line(rows.names, self._form)))
            for part in data_files(parts):
                with part.open("rb") as file:
                    shutil.copyfileobj(file, joined, 2**22)
