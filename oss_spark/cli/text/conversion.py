"""Choose one reading for each column from its census, and apply it on the executors."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.cli.declarations import Reading
from oss_spark.cli.text.census import MANY_VALUES, Census, ColumnCensus, data_rows
from oss_spark.cli.text.layout import Layout
from oss_spark.cli.text.readings import MISSING_WORDS, NUMBERS, ORDERS, READINGS, TEXT, TIMES, read
from oss_spark.core.training.shipping import Batches
from oss_spark.errors import InputError

_BY_KIND = {"number": (*NUMBERS, "boolean"), "time": TIMES}
_MANY_STRAYS = 0.05
_MANY_CODES = 0.01  # one padded value does not make a column of numbers into text


@dataclass(frozen=True)
class Needs:
    """What a command will do with a table's columns."""

    names: Collection[str]  # that it will ask for
    uses: Callable[[str], bool]  # whether a misread value in a column could change the result
    label: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)  # that a model was trained on
    levels: Mapping[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Conversion:
    readings: dict[str, str]
    missing: dict[str, list[str]]
    label: str | None
    spellings: dict[str, str]  # the label's commonest spelling, by its lower case
    plain: set[str]  # columns of numbers as programs write them, which lose nothing once typed

    @classmethod
    def choose(
        cls, census: Census, needs: Needs, options: Reading, place: Callable[[str, str, str], str]
    ) -> "Conversion":
        """``place`` says where a file has a column's value."""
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
                readings[name] = _settled(name, fits, habits, needs.uses(name), column)
            else:
                if needs.uses(name):
                    _refuse_strays(name, column, allowed, kind is not None, place)
                readings[name] = TEXT
        words = missing_words(options)
        missing = {
            name: sorted(set(words) - {level.lower() for level in needs.levels.get(name, [])})
            for name in readings
        }
        spellings = census.columns[needs.label].spellings if needs.label in readings else {}
        commonest = {
            text.lower(): text for text in sorted(spellings, key=lambda t: (spellings[t], t))
        }
        plain = {
            name
            for name, reading in readings.items()
            if reading in NUMBERS and not census.columns[name].n_codes
        }
        return cls(readings, missing, needs.label, commonest, plain)

    def apply(
        self, names: list[str], originals: list[str], layout: Layout | None, batches: Batches
    ) -> Batches:
        """Yields the columns ``names`` typed, then the columns ``originals`` as they were."""
        for whole in batches:
            batch, _ = data_rows(whole, layout)
            arrays = [
                *(self._typed(name, batch.column(name)) for name in names),
                *map(batch.column, originals),
            ]
            yield pa.RecordBatch.from_arrays(arrays, [f"c{place}" for place in range(len(arrays))])

    def _typed(self, name: str, values: pa.Array) -> pa.Array:
        if name not in self.readings:
            return values
        values = read(values, self.readings[name], self.missing[name])
        if name == self.label and self.readings[name] == TEXT:
            found = pc.index_in(pc.utf8_lower(values), pa.array(list(self.spellings), values.type))
            return pc.coalesce(pa.array(self.spellings.values(), values.type).take(found), values)
        return values


def missing_words(options: Reading) -> list[str]:
    return [*MISSING_WORDS, *(word.strip().lower() for word in options.missing or [])]


def _fitting(column: ColumnCensus) -> list[str]:
    return [reading for reading in READINGS if column.fits[reading] == column.n_values]


def _is_overruled(reading: str, options: Reading) -> bool:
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
    place: Callable[[str, str, str], str],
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
