"""From the INPUT argument to a dataset, on either engine."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from oss_spark.engines.dataset import Dataset
from oss_spark.engines.spark import session
from oss_spark.errors import InputError, NeedsSpark
from oss_spark.io.listing import Listing
from oss_spark.io.local_files import read_orc, read_parquet
from oss_spark.io.options import ReadOptions, key_values
from oss_spark.io.paths import expand, is_local
from oss_spark.io.secrets import without_secrets
from oss_spark.io.text.conversion import Needs
from oss_spark.io.text.layout import LAYOUT_OPTIONS, Layout, read_head

log = logging.getLogger(__name__)

_LOCAL_FORMATS = ("parquet", "orc", "csv", "json", "libsvm")
_FILE_FORMATS = (None, *_LOCAL_FORMATS, "tsv", "jsonl", "avro")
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

    options: ReadOptions
    name: str
    format: str
    paths: list[Path]  # none for a catalog table or a database
    listing: Listing | None = None  # of files in a format that we know

    @classmethod
    def find(cls, options: ReadOptions, name: str | None = None) -> "Source":
        name, stated = name or options.input, options.format and options.format.lower()
        if stated not in _FILE_FORMATS:
            return cls(
                options, name, str(stated), [] if stated in ("table", "jdbc") else expand(name)
            )
        paths = expand(name)
        if not paths:
            raise InputError(f"There is no file at {name}; check the path, or pass --format table.")
        listing = Listing.of(paths, name)
        stated = {"tsv": "csv", "jsonl": "json"}.get(stated or "", stated)
        format_ = stated or _format_of(listing.files[0], options.encoding)
        listing.require_whole(format_)
        return cls(options, name, format_, paths, listing)

    @property
    def files(self) -> Listing:
        assert self.listing, "only an input of files has one"
        return self.listing

    @property
    def first_file(self) -> Path:
        return self.files.files[0]

    @property
    def read_options(self) -> dict[str, str]:
        return key_values(self.options.read_option, "--read-option")

    def layout(self, needs: Needs) -> Layout:
        """Of delimited text."""
        layout = Layout.find(self.first_file, self.options.encoding, needs.names, self.read_options)
        return layout.hiding(self.files.partitions)

    @contextmanager
    def read(self, needs: Needs) -> Iterator[Dataset]:
        """The rows that meet --where, the same on every read."""
        source = self._pruned()
        if session.is_wanted():
            from oss_spark.io.on_spark import read_on_spark

            with read_on_spark(source, needs) as rows:
                yield rows
        else:
            yield source._read_on_threads(needs)

    def announce(self) -> None:
        log.info("Reading %s", without_secrets(self.name))

    def _pruned(self) -> "Source":
        """Without the partitions that --where rules out, whose files are then never opened."""
        if not (self.options.where and self.listing and self.listing.partitions) or self.paths[1:]:
            return self
        from oss_spark.io import where

        may_match = where.may_match(self.listing.partitions, self.options.where)
        return replace(self, listing=self.listing.only(may_match))

    def _read_on_threads(self, needs: Needs) -> Dataset:
        if self.format not in _LOCAL_FORMATS:
            raise NeedsSpark(f"the format {self.format}")
        if not all(map(is_local, self.paths)):
            raise NeedsSpark("a remote file system")
        if others := self.read_options.keys() - (LAYOUT_OPTIONS if self.format == "csv" else set()):
            raise NeedsSpark(f"the read option {min(others)}")
        if not self.options.where:
            return self._load(needs)
        from oss_spark.io import where  # its SQL parser is slow to import

        where.parse(self.options.where)
        return where.filtered(self._load(needs), self.options.where)

    def _load(self, needs: Needs) -> Dataset:
        self.announce()
        files = self.files
        if self.format in ("parquet", "orc"):
            return read_parquet(files) if self.format == "parquet" else read_orc(files)
        from oss_spark.io.text import on_threads

        if self.format == "csv":
            return on_threads.read_delimited(files, self.layout(needs), self.options, needs)
        if self.format == "json":
            return on_threads.read_json(files, self.options, needs)
        return on_threads.read_libsvm(files, needs.vector_width)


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
