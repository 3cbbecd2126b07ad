"""Write a table to files or to the catalog, whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from oss_spark.engines.dataset import Dataset
from oss_spark.engines.file_format import PACKERS, FileFormat, header_line
from oss_spark.engines.spark import session
from oss_spark.errors import InputError, NeedsSpark, require_columns
from oss_spark.io.options import WriteOptions, key_values
from oss_spark.io.paths import data_files, for_spark, is_hidden, join_files, leaf_folders, locate
from oss_spark.io.publishing import (
    publishing,
    put_in_place,
    require_apart,
    require_writable,
    staging,
)
from oss_spark.io.swapping import entries

_TABLES = ("table", "delta", "jdbc")
_ORDERED_FOLDER_BYTES = 2**30
_ENDING = re.compile(r"\.(csv|tsv|json|jsonl|ndjson|orc)(?:\.(gz|bz2))?$", re.I)


class Write(Protocol):
    def __call__(self, rows: Dataset, before_filter: Dataset | None = None) -> None:
        """If ``rows`` were filtered, a partition that the filter left with no row is emptied."""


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
        if self.format in _TABLES or self.options.partition_by:
            return 0
        return float("inf") if self.is_one_file else _ORDERED_FOLDER_BYTES

    def publishing(self, inputs: list[Path]) -> AbstractContextManager[Write]:
        """Checks the place at once. What is written shows only if the block then succeeds."""
        if self.options.write_option and self.format != "jdbc":
            raise InputError("--write-option is for a database; add --output-format jdbc.")
        if self.format in _TABLES:
            return self._table(inputs)
        return self._partitions(inputs) if self.options.partition_by else self._whole(inputs)

    def _table(self, inputs: list[Path]) -> AbstractContextManager[Write]:
        if not session.is_wanted():
            raise NeedsSpark(f"the output format {self.format}")
        from oss_spark.io.tables.catalog import CatalogTable, name_parts
        from oss_spark.io.tables.database import DatabaseTable
        from oss_spark.io.tables.publishing import publishing_table

        options, name = self.options, self.options.output
        given = getattr(options, "format", None), name_parts(getattr(options, "input", "").lower())
        if given == (self.format, name_parts(name.lower())):
            raise InputError(f"The table {name} is the input; choose another name.")
        if self.format == "jdbc":
            settings = key_values(options.write_option, "--write-option")
            return publishing_table(DatabaseTable(name, settings), options)
        if self.format == "delta":
            require_apart(locate(name), inputs)
            return publishing_table(CatalogTable.of_delta_folder(locate(name)), options)
        return publishing_table(CatalogTable(name_parts(name)), options)

    @contextmanager
    def _whole(self, inputs: list[Path]) -> Iterator[Write]:
        with publishing(locate(self.options.output), self.options.overwrite, inputs) as staged:
            write = self._write_file if self.is_one_file else self._write_folder
            yield lambda rows, before_filter=None: write(staged, rows)

    @contextmanager
    def _partitions(self, inputs: list[Path]) -> Iterator[Write]:
        root, columns = locate(self.options.output), self.options.partition_by or []
        require_apart(root, inputs)
        held = [entry for entry in entries(root) if not is_hidden(entry)] if root.is_dir() else []
        if (root.exists() and not root.is_dir()) or any(
            not e.name.startswith(f"{columns[0]}=") for e in held
        ):
            raise InputError(f"{root} is not partitioned by {columns[0]!r}; choose another path.")
        with staging(root) as staged:
            yield partial(self._write_partitions, staged, root)
            moves = [
                (new, root / "/".join(names)) for new, names in leaf_folders(staged, len(columns))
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

    def _write_partitions(
        self, folder: Path, root: Path, rows: Dataset, before_filter: Dataset | None = None
    ) -> None:
        self._write_folder(folder, rows)
        if before_filter is None:
            return
        # A second write, of the partition columns alone, shows how the engine names each folder.
        # The constant is there because a file needs one column that is no partition column.
        columns, every = self._form.partition_by, folder.parent / "every"
        self._write_folder(every, before_filter.select(columns).with_constant("_", True))
        for _, names in leaf_folders(every, len(columns)):
            if (root / "/".join(names)).exists():
                (folder / "/".join(names)).mkdir(parents=True, exist_ok=True)

    def _write_file(self, path: Path, rows: Dataset) -> None:
        """Tasks write parts side by side, and those are joined end to end."""
        parts = path.parent / "parts"
        self._write_folder(parts, rows)
        header = PACKERS[self.packing](header_line(rows.names, self._form))
        join_files(path, header, data_files(parts))
