"""Where a delimited file's table is: its dialect, its header and the titles above it."""

import bz2
import codecs
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import IO, Any

from oss_spark.errors import InputError, first_line, require_columns

HIDDEN = "\x1fhidden "  # before the name of a column that a partition folder overrules
LAYOUT_OPTIONS = {"sep", "delimiter", "quote", "escape", "header", "encoding"}  # of Spark's reader

_DELIMITERS = "\t|;,"  # of two that fit equally well, the earlier is less likely to be in the data
_HEAD_BYTES = 2**20
_UNNAMED = re.compile(r"_c\d+")
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?|\?", re.I)
csv.field_size_limit(2**30)


@dataclass(frozen=True, eq=False)
class Layout:
    first_file: str
    encoding: str
    delimiter: str
    quote: str
    escape: str
    names: list[str]
    header: list[str] | None
    titles: list[list[str]]
    has_line_breaks: bool  # inside quotes
    is_padded: bool  # with spaces outside the quotes

    @classmethod
    def find(
        cls, path: Path, encoding: str, wanted: Collection[str], given: Mapping[str, str]
    ) -> "Layout":
        """``wanted`` are columns that the caller will ask for; ``given`` are the user's read options."""
        encoding = re.sub("(?i)-sig$", "", given.get("encoding", encoding))
        head = read_head(path, encoding)
        delimiter, quote, escape = _sniff(head)
        delimiter = given.get("sep", given.get("delimiter", delimiter)).replace("\\t", "\t")
        dialect = delimiter, given.get("quote", quote), given.get("escape", escape)
        if any(len(character) != 1 for character in dialect):
            raise InputError("The read options sep, quote and escape must each be one character.")
        found = islice(_records(io.StringIO(head, newline=""), *dialect), _n_records(head))
        records = [fields for _, fields in found if any(fields)]
        if not records:
            raise InputError(f"{path} has no rows; give a table.")
        width = sorted(map(len, records))[len(records) // 2]
        if width == 1 and len(records[-1][0].split()) > 2:
            raise InputError(
                f"The columns of {path} seem to be separated by spaces; save it with commas or tabs."
            )
        start = next(
            (i for i, fields in enumerate(records) if not _is_title(fields, width, wanted)), 0
        )
        has_header = _is_header(records[start], records[start + 1 :], wanted)
        if given.get("header", str(has_header)).lower() == "true":
            header, titles = records[start], records[:start]
        else:
            header, titles = None, []  # with no header to end them, titles cannot be told from data
        names = [name or f"_c{place}" for place, name in enumerate(header or [""] * width)]
        spellings = {name.casefold(): name for name in wanted if name not in names}
        names = [name if name in wanted else spellings.get(name.casefold(), name) for name in names]
        has_breaks = any("\n" in field or "\r" in field for fields in records for field in fields)
        gap, mark = map(re.escape, dialect[:2])
        is_padded = bool(
            re.search(rf"{gap} +{mark}[^{mark}{gap}]|[^{mark}{gap}]{mark} +{gap}", head)
        )
        layout = cls(str(path), encoding, *dialect, names, header, titles, has_breaks, is_padded)
        layout._require_names(wanted)
        return layout

    @property
    def is_ascii(self) -> bool:
        """Of its dialect. Arrow takes no other."""
        return (self.delimiter + self.quote + self.escape).isascii()

    def hiding(self, partitions: Collection[str]) -> "Layout":
        """As in Parquet, a partition folder's value hides the file's column of the same name."""
        names = [HIDDEN + name if name in partitions else name for name in self.names]
        return replace(self, names=names)

    def columns_among(
        self, names: list[str], empty: Collection[str], wanted: Collection[str]
    ) -> list[str]:
        """The user's. A delimiter at the end of every line makes one with no name and no values."""
        named = {*(self.header or self.names), *wanted}
        own = [name for name in names if name in named or name not in empty]
        own = [name for name in own if not name.startswith("\x1f")]
        require_columns(wanted, own, "it is needed")
        return own

    def is_title_or_empty(self, line: str) -> bool:
        found = _records(io.StringIO(line, newline=""), self.delimiter, self.quote, self.escape)
        return all(not any(fields) or fields in self.titles for _, fields in found)

    def other_header(self, path: Path) -> InputError:
        return InputError(
            f"{path} has another header than {self.first_file}; give all files the same."
        )

    def unsplittable(self, path: Path) -> InputError:
        return InputError(
            f"{path} has a stray quote, mixed line ends or a row of over 8 MB; save it again."
        )

    def audit(self, path: Path) -> None:
        """Read a whole file strictly, and raise its first fault with the line."""
        for _ in self.records(path):
            pass

    def find_value(self, path: Path, name: str, value: str) -> str:
        place = self.names.index(name)
        line = next((line for line, fields in self.records(path) if fields[place] == value), None)
        return f"line {line:,} of {path}" if line else str(path)

    def records(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        """The header and the rows of data, each with its line. This is slow, but exact."""
        try:
            with (
                opened(path) as raw,
                io.TextIOWrapper(raw, _codec(self.encoding), newline="") as file,
            ):
                for line, fields in _records(
                    file, self.delimiter, self.quote, self.escape, not self.is_padded
                ):
                    if not any(fields) or fields in self.titles:
                        continue
                    if len(fields) != len(self.names):
                        names = [name.removeprefix(HIDDEN) for name in self.names]
                        raise InputError(
                            f"Line {line:,} of {path} has {len(fields)} fields where the table has "
                            f"{len(names)}, from {names[0]!r} to {names[-1]!r}; mend that line."
                        )
                    yield line, fields
        except UnicodeError:
            raise _undecodable(path, self.encoding) from None
        except csv.Error as error:
            raise InputError(
                f"Line {error.args[0]:,} of {path} has a stray quote; mend that line."
            ) from None

    def _require_names(self, wanted: Collection[str]) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"{self.first_file} has two columns named {repeated[0]!r}; rename one."
            )
        if self.header is None and (absent := set(wanted) - set(self.names)):
            raise InputError(
                f"{self.first_file} seems to have no header, so it has no column {min(absent)!r}; "
                f"name its columns _c0 to {self.names[-1]}, or pass --read-option header=true."
            )


def read_head(path: Path, encoding: str) -> str:
    """A file's first whole lines."""
    try:
        with opened(path) as file:
            raw = file.read(_HEAD_BYTES)
        text = codecs.getincrementaldecoder(_codec(encoding))().decode(raw)
    except UnicodeError:
        raise _undecodable(path, encoding) from None
    except LookupError:
        raise InputError(
            f"There is no encoding {encoding!r}; try utf-8, utf-16 or windows-1252."
        ) from None
    if text.count("\0") > len(text) / 10:  # UTF-16 with no mark of its own
        raise _undecodable(path, encoding)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line:,} of {path} holds a NUL character; remove it.")
    return (
        text
        if len(raw) < _HEAD_BYTES
        else text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    )


def find_line(path: Path, *parts: str) -> str:
    """The place of the first line that holds all the parts."""
    with opened(path) as file:
        for number, line in enumerate(file, 1):
            if all(part.encode() in line for part in parts):
                return f"line {number:,} of {path}"
    return str(path)


def tidy(field: str | None) -> str:
    return (field or "").strip().strip("\ufeff")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    unpackers: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open}
    unpack = unpackers.get(path.name.rpartition(".")[2].lower())
    try:
        with path.open("rb") as file:
            yield unpack(file) if unpack else file
    except (EOFError, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path} cannot be unpacked ({first_line(error)}); fetch it again."
        ) from None


def _codec(encoding: str) -> str:
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _undecodable(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text; name its encoding, such as --encoding windows-1252 or "
        "--encoding utf-16."
    )


def _n_records(head: str) -> int:
    """How many are looked at: fewer where they are long."""
    return min(max(head.count("\n") // 16, 200), 1000)


def _sniff(head: str) -> tuple[str, str, str]:
    """The delimiter, quote and escape under which the most records have one width."""
    lines = re.split("\r\n|\r|\n", head)[: _n_records(head)]
    text = "\n".join(lines)

    def has_quoted_field(quote: str) -> bool:
        return bool(
            re.search(
                f"(^|[{_DELIMITERS}]) *{quote}[^{quote}]*{quote} *($|[{_DELIMITERS}])", text, re.M
            )
        )

    # Two apostrophes on different lines can pass for quotes, and would swallow the rows between.
    is_paired = all(line.count("'") % 2 == 0 for line in lines)
    quote = "'" if is_paired and has_quoted_field("'") and not has_quoted_field('"') else '"'
    escapes = [quote, "\\"] if f"\\{quote}" in text else [quote]

    def fit(dialect: tuple[str, str, str]) -> tuple[int, int]:
        """How many records have the usual width, and how many are read before a stray quote."""
        widths = Counter(len(fields) for fields in _reader(io.StringIO(text), *dialect) if fields)
        n_strict = 0
        with suppress(csv.Error):
            for _ in _reader(io.StringIO(text), *dialect, is_strict=True):
                n_strict += 1
        usual = max(widths, key=lambda width: (widths[width], width), default=1)
        return (widths[usual], n_strict) if usual > 1 else (0, dialect[0] == ",")

    return max(product(_DELIMITERS, [quote], escapes), key=fit)


def _reader(file: IO[str], delimiter: str, quote: str, escape: str, is_strict: bool = False) -> Any:
    return csv.reader(
        file,
        delimiter=delimiter,
        quotechar=quote,
        escapechar=None if escape == quote else escape,
        skipinitialspace=True,
        strict=is_strict,
    )


def _records(
    file: IO[str], delimiter: str, quote: str, escape: str, is_strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    reader = _reader(file, delimiter, quote, escape, is_strict)
    line = 1
    try:
        for fields in reader:
            yield line, [tidy(field) for field in fields]
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _is_title(fields: list[str], width: int, wanted: Collection[str]) -> bool:
    if any(field in wanted for field in fields) and len(fields) == width:
        return False
    filled = sum(map(bool, fields))
    return width > 1 and (
        filled == 1 or filled < width / 2 or (fields[0].startswith("#") and len(fields) != width)
    )


def _is_header(first: list[str], rest: list[list[str]], wanted: Collection[str]) -> bool:
    named = [name for name in wanted if not _UNNAMED.fullmatch(name)]
    if wanted and not named:
        return False
    for place, field in enumerate(first):
        if field in named and not any(fields[place : place + 1] == [field] for fields in rest[:1]):
            recurs = sum(fields[place : place + 1] == [field] for fields in rest)
            if not (recurs and any(map(_NUMERIC.fullmatch, first))):
                return True
    return not any(map(_NUMERIC.fullmatch, first))
