"""One pass over a table's text: which readings fit each column, and any faults."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.table.values import from_serial_days
from oss_spark.engines.dataset import Batches
from oss_spark.io.text.layout import Layout, tidy
from oss_spark.io.text.readings import (
    NUMBERS,
    READINGS,
    SERIAL_DAYS,
    present,
    read_plainly,
    would_change,
)

FILE, MALFORMED = "\x1ffile", "\x1fmalformed"
MANY_VALUES = 13  # a column with fewer may well be text whose values look like numbers
_MOST_SPELLINGS = 2000
_SPELLED_ROWS = 200
_CODE = r"^(0\d+|\d{19,})$"  # as a number, it would lose digits


@dataclass
class ColumnCensus:
    n_values: int = 0
    fits: Counter[str] = field(default_factory=Counter)
    misfits: dict[str, tuple[str, str]] = field(default_factory=dict)  # by reading: a file, a value
    spellings: Counter[str] = field(default_factory=Counter)  # all of the label's; some of others'
    n_codes: int = 0
    is_fragile: bool = False  # as numbers, its values would not be what they were
    has_lost_text: bool = False  # some batch came with it already read as numbers or times

    @classmethod
    def of(
        cls, values: pa.Array, files: pa.Array, missing: list[str], limit: int
    ) -> "ColumnCensus":
        """``values`` are text, or what `read_plainly` made of it."""
        if values.type != pa.string():
            return replace(cls._of_plain(values, files[0].as_py()), has_lost_text=True)
        if limit == MANY_VALUES and (plain := read_plainly(values, missing)) is not None:
            return cls._of_plain(plain, files[0].as_py())
        texts, counts = pc.value_counts(values).flatten()
        tidied = present(texts, missing)
        texts, tidied, counts = (a.filter(tidied.is_valid()) for a in (texts, tidied, counts))
        counts = np.asarray(counts)
        is_code = np.asarray(pc.match_substring_regex(tidied, _CODE))
        census = cls(int(counts.sum()), n_codes=int(counts[is_code].sum()))
        census.is_fragile = would_change(tidied)
        for text, count in zip(tidied[:limit].to_pylist(), counts.tolist(), strict=False):
            census.spellings[text] += count
        for reading, convert in READINGS.items():
            fits = np.asarray(convert(tidied).is_valid())
            census.fits[reading] = int(counts[fits].sum())
            if not fits.all():
                row = pc.index(values, texts[fits.argmin()]).as_py()
                census.misfits[reading] = files[row].as_py(), tidied[fits.argmin()].as_py()
        days = from_serial_days(READINGS["point"](tidied))
        census.fits[SERIAL_DAYS] = int(counts[np.asarray(days.is_valid())].sum())
        return census

    @classmethod
    def _of_plain(cls, typed: pa.Array, file: str) -> "ColumnCensus":
        fitting = {pa.int64(): NUMBERS, pa.float64(): ("point",)}.get(typed.type, ("date",))
        n_values = len(typed) - typed.null_count
        some = typed[:_SPELLED_ROWS] if typed[0].is_valid else typed.drop_null()[:_SPELLED_ROWS]
        spellings = some.unique().drop_null()[:MANY_VALUES].cast(pa.string()).to_pylist()
        misfits = {reading: (file, spellings[0]) for reading in READINGS if reading not in fitting}
        fits = Counter(dict.fromkeys(fitting, n_values))
        if (
            "point" in fitting
            and from_serial_days(some.cast(pa.float64(), safe=False)).null_count == some.null_count
        ):
            fits[SERIAL_DAYS] = (
                len(typed) - from_serial_days(typed.cast(pa.float64(), safe=False)).null_count
            )
        return cls(n_values, fits, misfits, Counter(spellings))

    def merge(self, other: "ColumnCensus") -> "ColumnCensus":
        self.n_values += other.n_values
        self.n_codes += other.n_codes
        self.is_fragile |= other.is_fragile
        self.has_lost_text |= other.has_lost_text
        self.fits.update(other.fits)
        self.misfits = other.misfits | self.misfits
        if len(self.spellings) < _MOST_SPELLINGS:
            self.spellings.update(other.spellings)
        return self


@dataclass
class Census:
    columns: dict[str, ColumnCensus]
    files: set[str] = field(default_factory=set)
    headed: set[str] = field(default_factory=set)  # files that hold the header
    malformed: set[str] = field(default_factory=set)
    doubtful: set[str] = field(
        default_factory=set
    )  # files that may hold bad bytes or an open quote

    def merge(self, other: "Census") -> "Census":
        return Census(
            {name: own.merge(other.columns[name]) for name, own in self.columns.items()},
            self.files | other.files, self.headed | other.headed, self.malformed | other.malformed,
            self.doubtful | other.doubtful,
        )  # fmt: skip


def take_census(
    names: list[str], label: str | None, layout: Layout | None, missing: list[str], batches: Batches
) -> Census:
    """Given a ``layout``, the batches are Spark's raw records, and its faults are looked for."""
    total = Census({name: ColumnCensus() for name in names})
    for whole in batches:
        batch, is_header = data_rows(whole, layout)
        files, columns, doubtful = batch.column(FILE), {}, set()
        for name in names:
            values, limit = batch.column(name), _MOST_SPELLINGS if name == label else MANY_VALUES
            column = columns[name] = ColumnCensus.of(values, files, missing, limit)
            if layout and column.fits["point"] < column.n_values:
                doubtful |= _holding("\ufffd", values, files)
        if layout:  # a quote left open in the last column swallows rows, and Spark does not mind
            doubtful |= _holding("\n", batch.column(names[-1]), files)
        malformed = _distinct(files, batch.column(MALFORMED)) if layout else set()
        seen = _distinct(files, files.is_valid()), _distinct(whole.column(FILE), is_header)
        total = total.merge(Census(columns, *seen, malformed, doubtful))
    return total


def data_rows(batch: pa.RecordBatch, layout: Layout | None) -> tuple[pa.RecordBatch, Any]:
    """The batch without empty rows, titles and headers; and which of its rows were headers."""
    is_header, is_data = np.zeros(batch.num_rows, bool), np.ones(batch.num_rows, bool)
    width = len(layout.names) if layout else 0
    # A batch that has been read early has had those rows removed already.
    if layout is None or set(batch.schema.types[:width]) != {pa.string()}:
        return batch, is_header
    skipped = [
        (fields + [""] * width)[:width] for fields in [[], *layout.titles, layout.header or []]
    ]
    rows = np.arange(batch.num_rows)
    for place in range(width):  # narrows down, within a few columns, to the rows worth comparing
        fields = pc.utf8_trim(batch.column(place).take(rows).fill_null(""), ' \t\r\n\u00a0\ufeff"')
        rows = rows[
            np.asarray(pc.is_in(fields, pa.array([own[place].strip('"') for own in skipped])))
        ]
        if not len(rows):
            return batch, is_header
    for row in rows:
        fields = [tidy(column[row].as_py()).strip('"') for column in batch.columns[:width]]
        matches = [fields == [text.strip('"') for text in own] for own in skipped]
        is_header[row], is_data[row] = matches[-1] and any(fields), not any(matches)
    return batch.filter(is_data), is_header


def _holding(part: str, values: pa.Array, files: pa.Array) -> set[str]:
    """The files in which a value's text has this part."""
    if values.type != pa.string():
        return set()
    return _distinct(files, pc.match_substring(values, part))


def _distinct(files: pa.Array, chosen: Any) -> set[str]:
    return set(files.filter(chosen).unique().to_pylist())
