"""Choose one reading for each column from its census, and apply it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.table.columns import is_time
from oss_spark.core.table.values import MISSING_WORDS
from oss_spark.engines.dataset import Batch, Dataset
from oss_spark.errors import InputError
from oss_spark.io.options import ReadOptions
from oss_spark.io.text.census import FILE, MANY_VALUES, Census, ColumnCensus, take_census
from oss_spark.io.text.readings import (
    NUMBERS,
    ORDERS,
    READINGS,
    SERIAL_DAYS,
    TEXT,
    TIMES,
    TYPES,
    read,
    read_plainly,
)

ORIGINAL = "\x1foriginal "  # before a column's name: its text as the file has it

Place = Callable[[str, str, str], str]  # says where a file has a column's value

_BY_KIND = {"number": (*NUMBERS, "boolean"), "time": TIMES}
_TWO_WAYS = ("point", "comma", *ORDERS)  # of each pair, a text may fit both
_MANY_STRAYS = 0.05
_MANY_CODES = 0.01  # one padded value does not make a column of numbers into text


@dataclass(frozen=True)
class Needs:
    """What a command will do with a table's columns."""

    names: Collection[str]  # that it will ask for
    uses: Callable[[str], bool]  # whether a misread value in a column could change the result
    label: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)  # that a model was trained on
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    vector_width: int | None = None  # of the model, for LIBSVM
    keeps: str | None = None  # the own text of "all" columns, or of those whose typing is "lossy"
    is_read_once: bool = False  # then a cache would be wasted
    ordered_bytes: float = 0  # up to this size of input, Spark must keep the order of the files
    # How a model's training text was read: `Conversion.choose` follows the one, and fills the other.
    remembered: Mapping[str, Any] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)

    def missing_words(self, options: ReadOptions) -> list[str]:
        given = (word.strip().lower() for word in options.missing or [])
        return list(dict.fromkeys([*MISSING_WORDS, *self.remembered.get("missing", []), *given]))

    def texts(self, options: ReadOptions) -> set[str]:
        """The columns whose spelling matters, whatever they hold."""
        by_model = (name for name, kind in self.kinds.items() if kind == "text")
        return {*by_model, *(options.text or []), *filter(None, [self.label])}


@dataclass(frozen=True)
class EarlyReading:
    """Reads plain numbers and times before the census, so that the text is split only once."""

    names: set[str]
    missing: list[str]
    reads_times: bool  # not if there is an output, which needs each time's own text

    @classmethod
    def of(cls, names: list[str], needs: Needs, options: ReadOptions) -> "EarlyReading":
        allowed = set(names) - needs.texts(options) if needs.keeps != "all" else set()
        return cls(allowed, needs.missing_words(options), reads_times=not needs.keeps)

    def apply(self, batch: Batch) -> Batch:
        """A column that is not plain throughout this batch stays text."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in self.names & columns.keys():
            values = read_plainly(columns[name], self.missing)
            if values is not None and (self.reads_times or not is_time(values.type)):
                columns[name] = values
        return pa.record_batch(columns)


@dataclass(frozen=True)
class Conversion:
    readings: dict[str, str]
    missing: dict[str, list[str]]
    label: str | None
    spellings: dict[str, str]  # the label's commonest spelling, by its lower case
    plain: set[str]  # columns of numbers as programs write them, which lose nothing once typed
    empty: set[str]  # columns with no value
    read_early: set[str]  # columns whose text an `EarlyReading` has replaced, in some batch

    @classmethod
    def learn(
        cls, rows: Dataset, names: list[str], options: ReadOptions, needs: Needs, place: Place
    ) -> "Conversion":
        """For the columns ``names``, of rows that are all data."""
        count = partial(take_census, names, needs.label, None, needs.missing_words(options))
        return cls.choose(
            rows.select([*names, FILE]).fold(count, Census.merge), needs, options, place
        )

    @classmethod
    def choose(
        cls, census: Census, needs: Needs, options: ReadOptions, place: Place
    ) -> "Conversion":
        fitting = {name: _fitting(column) for name, column in census.columns.items()}
        # What one column settles about the file's habits holds for the columns that leave it open.
        habits = {options.decimal, options.date_order} | {
            own[0]
            for own in fitting.values()
            if len(own) == 1 and not _is_overruled(own[0], options)
        }
        readings = {}
        for name, column in census.columns.items():
            kind = "text" if name in (options.text or []) else needs.kinds.get(name)
            allowed = [
                r for r in _BY_KIND.get(kind or "", READINGS) if not _is_overruled(r, options)
            ]
            if name == needs.label:  # its values come back as they were typed
                allowed = list(NUMBERS)
            fits = [reading for reading in fitting[name] if reading in allowed]
            if kind == "text" or (kind is None and column.n_codes > _MANY_CODES * column.n_values):
                readings[name] = TEXT
            elif fits:
                usual = (
                    habits
                    if habits.intersection(fits)
                    else _habits_of(needs.remembered, name, fits)
                )
                readings[name] = _settled(name, fits, usual, needs.uses(name), column)
            elif kind == "time" and column.fits[SERIAL_DAYS] == column.n_values:
                readings[name] = SERIAL_DAYS
            else:
                if needs.uses(name):
                    _refuse_strays(name, column, allowed, kind is not None, place)
                readings[name] = TEXT
        words = needs.missing_words(options)
        missing = {
            name: sorted(
                set(words) - {category.lower() for category in needs.categories.get(name, [])}
            )
            for name in readings
        }
        spellings = census.columns[needs.label].spellings if needs.label in readings else {}
        commonest = {
            text.lower(): text for text in sorted(spellings, key=lambda t: (spellings[t], t))
        }
        plain = {
            name
            for name, reading in readings.items()
            if reading in NUMBERS
            and not census.columns[name].n_codes
            and (name in needs.kinds or not census.columns[name].is_fragile)
        }
        needs.learned.update(
            missing=[word for word in words if word not in MISSING_WORDS],
            habits=sorted(filter(None, habits.intersection(_TWO_WAYS))),
            columns={
                name: own for name, own in readings.items() if own in _TWO_WAYS and needs.uses(name)
            },
        )
        empty = {name for name, column in census.columns.items() if not column.n_values}
        read_early = {name for name, column in census.columns.items() if column.has_lost_text}
        return cls(readings, missing, needs.label, commonest, plain, empty, read_early)

    @property
    def is_slow(self) -> bool:
        """Whether some column, such as one of decimal commas, is left to be parsed from text."""
        quick = {*self.read_early, *self.empty, self.label}
        return any(reading != TEXT and name not in quick for name, reading in self.readings.items())

    def needs_lost_text(self, needs: Needs) -> bool:
        """Whether the files must be split again, for the text of a column that was read early."""
        texts = [name for name, reading in self.readings.items() if reading == TEXT]
        return not self.read_early.isdisjoint([*texts, *self.originals(needs)])

    def originals(self, needs: Needs) -> list[str]:
        """The columns whose own text is kept beside their values."""
        lossless = {"all": set(), "lossy": self.plain}.get(needs.keeps or "", self.readings)
        return [name for name in self.readings if name not in lossless]

    def sources(self, names: list[str], needs: Needs) -> dict[str, str]:
        """By column of the result, the column that it is made from."""
        originals = {ORIGINAL + name: name for name in self.originals(needs) if name in names}
        return {name: name for name in names} | originals

    def type_of(self, name: str) -> pa.DataType | None:
        """None for a column that stays as it is."""
        return TYPES[self.readings[name]] if name in self.readings else None

    def apply(self, sources: dict[str, str], batch: Batch) -> Batch:
        columns = {name: self._typed(name, batch.column(own)) for name, own in sources.items()}
        return pa.record_batch(columns)

    def _typed(self, name: str, values: pa.Array) -> pa.Array:
        if name not in self.readings:
            return values
        values = read(values, self.readings[name], self.missing[name])
        if name == self.label and self.readings[name] == TEXT:
            found = pc.index_in(pc.utf8_lower(values), pa.array(list(self.spellings), values.type))
            return pc.coalesce(pa.array(self.spellings.values(), values.type).take(found), values)
        return values


def _habits_of(remembered: Mapping[str, Any], name: str, fits: list[str]) -> set[str | None]:
    """How the model's training text had this column, or else its others."""
    own = remembered.get("columns", {}).get(name)
    return {own} if own in fits else set(remembered.get("habits", []))


def _fitting(column: ColumnCensus) -> list[str]:
    return [reading for reading in READINGS if column.fits[reading] == column.n_values]


def _is_overruled(reading: str, options: ReadOptions) -> bool:
    if reading in ("point", "comma"):
        return options.decimal not in (None, reading)
    return reading in ORDERS and options.date_order not in (None, reading)


def _settled(
    name: str, fits: list[str], habits: set[str | None], is_used: bool, column: ColumnCensus
) -> str:
    if fits[0] == "integer" or len(fits) == 1 or not column.n_values:
        return fits[0]
    usual = [reading for reading in fits if reading in habits]
    if len(usual) == 1:
        return usual[0]
    if fits[0] == "point" and not usual and not any("," in text for text in column.spellings):
        return "point"
    if not is_used:
        return TEXT
    flag = "--decimal" if fits[0] == "point" else "--date-order"
    raise InputError(
        f"Column {name!r} holds values such as {min(column.spellings)!r}, which can be read in two "
        f"ways; pass {flag} {fits[0]} or {flag} {fits[1]}."
    )


def _refuse_strays(
    name: str,
    column: ColumnCensus,
    allowed: list[str],
    is_required: bool,
    place: Place,
) -> None:
    reading = max(allowed, key=column.fits.__getitem__)
    n_strays = column.n_values - column.fits[reading]
    is_rare = n_strays == 1 or n_strays < _MANY_STRAYS * column.n_values
    if not is_required and (
        n_strays >= column.fits[reading] or not (is_rare or len(column.spellings) >= MANY_VALUES)
    ):
        return
    file, value = column.misfits.get(reading) or next(iter(column.misfits.values()))
    holds = "numbers" if reading in NUMBERS else "times" if reading in TIMES else "true and false"
    raise InputError(
        f"Column {name!r} {'must hold' if is_required else 'holds'} {holds}, but {place(file, name, value)} has "
        f"{value[:40]!r}; mend it, or name it with --missing"
        + ("." if is_required else ", or read the column with --text.")
    )


def as_given(rows: Dataset) -> Dataset:
    """The user's columns as their file had them."""
    names = [name for name in rows.names if not name.startswith(ORIGINAL)]
    kept = set(rows.names)
    return rows.select([ORIGINAL + n if ORIGINAL + n in kept else n for n in names], names)
