"""Where a delimited file's table is: its dialect, its header and the titles above it."""

import bz2
import codecs
import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from oss_spark.errors import InputError, first_line

_HEAD_BYTES = 2**20
_UNNAMED = re.compile(r"_c\d+")
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?|\?", re.I)
csv.field_size_limit(2**30)


@dataclass(frozen=True)
class Layout:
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
        head = read_head(path, encoding)
        delimiter, quote, escape = _sniff(head)
        delimiter = given.get("sep", given.get("delimiter", delimiter)).replace("\\t", "\t")
        dialect = delimiter, given.get("quote", quote), given.get("escape", escape)
        if any(len(character) != 1 for character in dialect):
            raise InputError("The read options sep, quote and escape must each be one character.")
        found = islice(_records(io.StringIO(head, newline=""), *dialect), 2000)
        records = [cells for _, cells in found if any(cells)]
        if not records:
            raise InputError(f"{path} has no rows; give a table.")
        width = sorted(map(len, records))[len(records) // 2]
        if width == 1 and len(records[-1][0].split()) > 2:
            raise InputError(
                f"The columns of {path} seem to be separated by spaces; save it with commas or tabs."
            )
        start = next(
            (i for i, cells in enumerate(records) if not _is_title(cells, width, wanted)), 0
        )
        has_header = _is_header(records[start], records[start + 1 :], wanted)
        if given.get("header", str(has_header)).lower() == "true":
            header, titles = records[start], records[:start]
        else:
            header, titles = None, []  # with no header to end them, titles cannot be told from data
        names = [name or f"_c{place}" for place, name in enumerate(header or [""] * width)]
        spellings = {name.casefold(): name for name in wanted if name not in names}
        names = [name if name in wanted else spellings.get(name.casefold(), name) for name in names]
        has_breaks = any("\n" in cell or "\r" in cell for cells in records for cell in cells)
        gap, mark = map(re.escape, dialect[:2])
        is_padded = bool(
            re.search(rf"{gap} +{mark}[^{mark}{gap}]|[^{mark}{gap}]{mark} +{gap}", head)
        )
        return cls(encoding, *dialect, names, header, titles, has_breaks, is_padded)

    def audit(self, path: Path, stray: tuple[str, str] | None = None) -> int | None:
        """Read a whole file strictly, and raise its first fault with the line.

        Returns the line on which ``stray``, a column and a value, is found.
        """
        try:
            with (
                _opened(path) as raw,
                io.TextIOWrapper(raw, _codec(self.encoding), newline="") as file,
            ):
                for line, cells in _records(
                    file, self.delimiter, self.quote, self.escape, not self.is_padded
                ):
                    if not any(cells) or cells in self.titles:
                        continue
                    if len(cells) != len(self.names):
                        raise InputError(
                            f"Line {line:,} of {path} has {len(cells)} fields where the table has "
                            f"{len(self.names)}, from {self.names[0]!r} to {self.names[-1]!r}; mend that line."
                        )
                    if stray and cells[self.names.index(stray[0])] == stray[1]:
                        return line
        except UnicodeError:
            raise _undecodable(path, self.encoding) from None
        except csv.Error as error:
            raise InputError(
                f"Line {error.args[0]:,} of {path} has a stray quote; mend that line."
            ) from None
        return None


def read_head(path: Path, encoding: str) -> str:
    """A file's first whole lines."""
    try:
        with _opened(path) as file:
            raw = file.read(_HEAD_BYTES)
        text = codecs.getincrementaldecoder(_codec(encoding))().decode(raw)
    except UnicodeError:
        raise _undecodable(path, encoding) from None
    except LookupError:
        raise InputError(
            f"There is no encoding {encoding!r}; try utf-8, utf-16 or windows-1252."
        ) from None
    if "\0" in text:
        raise _undecodable(path, encoding)
    return (
        text
        if len(raw) < _HEAD_BYTES
        else text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    )


def find_line(path: Path, *parts: str) -> str:
    """The place of the first line that holds all the parts."""
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            if all(part.encode() in line for part in parts):
                return f"line {number:,} of {path}"
    return str(path)


def tidy(cell: str | None) -> str:
    return (cell or "").strip().strip("\ufeff")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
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


def _sniff(head: str) -> tuple[str, str, str]:
    """The delimiter, quote and escape."""
    import duckdb

    with (
        NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file,
        duckdb.connect() as database,
    ):
        file.write("\n".join(re.split("\r\n|\r|\n", head)[:500]) + "\n")
        file.flush()
        found: Any = (",", "", "", 0)
        for is_lenient in (False, True):
            query = "select Delimiter, Quote, Escape, len(Columns) from sniff_csv(?, all_varchar=true, ignore_errors=?)"
            try:
                found = database.execute(query, [file.name, is_lenient]).fetchone()
            except duckdb.Error:
                continue
            if found[3] > 1:
                break
    delimiter, quote, escape, _ = found
    # Two apostrophes on different lines can pass for quotes, and would swallow the rows between.
    is_paired = all(line.count("'") % 2 == 0 for line in head.splitlines()[:500])
    quote = "'" if quote == "'" and is_paired else '"'
    return delimiter, quote, "\\" if escape == "\\" else quote


def _records(
    file: IO[str], delimiter: str, quote: str, escape: str, is_strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    reader = csv.reader(
        file, delimiter=delimiter, quotechar=quote, escapechar=None if escape == quote else escape,
        skipinitialspace=True, strict=is_strict,
    )  # fmt: skip
    line = 1
    try:
        for cells in reader:
            yield line, [tidy(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _is_title(cells: list[str], width: int, wanted: Collection[str]) -> bool:
    if any(cell in wanted for cell in cells) and len(cells) == width:
        return False
    filled = sum(map(bool, cells))
    return width > 1 and (
        filled == 1 or filled < width / 2 or (cells[0].startswith("#") and len(cells) != width)
    )


def _is_header(first: list[str], rest: list[list[str]], wanted: Collection[str]) -> bool:
    named = [name for name in wanted if not _UNNAMED.fullmatch(name)]
    if wanted and not named:
        return False
    for place, cell in enumerate(first):
        if cell in named and not any(cells[place : place + 1] == [cell] for cells in rest[:1]):
            recurs = sum(cells[place : place + 1] == [cell] for cells in rest)
            if not (recurs and any(map(_NUMERIC.fullmatch, first))):
                return True
    return not any(map(_NUMERIC.fullmatch, first))
