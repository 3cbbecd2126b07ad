"""The ways in which text can spell a number, a Boolean or a time. Each gives null for the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.jit import Array, index, kernel
from oss_spark.core.table.values import MISSING_WORDS, PADDING, from_serial_days

TEXT = "text"
NUMBERS = ("integer", "point", "comma")
ORDERS = ("day-first", "month-first")
TIMES = ("date", *ORDERS)
SERIAL_DAYS = "serial days"  # a spreadsheet's numbers, in a column that a model knows as a time

_PLAIN_TYPES = pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")
_HEAD_ROWS = 16  # a cast that fails is slow, so each is tried on these first
_MOST_DIGITS = 18  # of a whole number that is sure to fit 64 bits
_MOST_EXACT_DIGITS = 15  # of one that a double is sure to hold
_PLUS, _POINT, _ZERO, _NINE = b"+.09"
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_CLOCK = r"(?:,?[ T]\s*(\d{1,2}:\d\d.*))?"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WITH_NAME = (
    rf"^([a-z]+,? )?(\d\d?[- /]{_MONTH_NAME}[- /,]+|{_MONTH_NAME} \d\d?,? )\d\d(\d\d)?{_CLOCK}$"
)


def _where(values: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, pattern, ignore_case=True), values, None)


def _rewrite(values: pa.Array, *steps: tuple[str, str]) -> pa.Array:
    for pattern, replacement in steps:
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _integers(values: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(_where(values, r"^[+-]?\d{1,18}$"), "+").cast(pa.int64())


def _decimals(mark: str, values: pa.Array) -> pa.Array:
    """With thousands marks, a currency sign, a percent sign or an accountant's minus."""
    gap = "[ '\u2019\u00a0\u202f" + ("," if mark == "." else ".") + "]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({gap}\d\d\d?)*{gap}\d{{3}})([{mark}]\d*)?|[{mark}]\d+"
    values = _rewrite(
        values, (r"\pZ?\p{Sc}\pZ?", ""), ("\u2212", "-"), (r"^\((.*)\)$|^(.+)-$", r"-\1\2")
    )
    values = _where(values, rf"^[+-]?(({digits})(e[+-]?\d+|\pZ?%)?|inf(inity)?)$")
    return _rewrite(values, (gap, ""), (",", "."), ("%", "e-2")).cast(pa.float64())


def _booleans(values: pa.Array) -> pa.Array:
    return _where(values, "^(true|false)$").cast(pa.bool_())


def _dates(values: pa.Array) -> pa.Array:
    """Year first, or with the month's name. A time with no zone is in UTC."""
    numeric = _where(values, rf"^\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}{_CLOCK}$")
    values = pc.coalesce(numeric, _where(values, _WITH_NAME))
    stored = pa.timestamp("us", "UTC")
    if values.null_count == len(values):
        return pa.nulls(len(values), stored)
    import pandas as pd  # slow to import, and most tables have no dates

    texts = values.to_pandas()
    moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    rest = moments.isna() & texts.notna()
    moments[rest] = pd.to_datetime(texts[rest], format="mixed", utc=True, errors="coerce")
    return pa.array(moments).cast(stored, safe=False)


def _ordered_dates(is_day_first: bool, values: pa.Array) -> pa.Array:
    start = rf"^{_DAY}[-/.]{_MONTH}[-/.]" if is_day_first else rf"^{_MONTH}[-/]{_DAY}[-/]"
    pattern = rf"{start}(\d{{4}}|\d\d){_CLOCK}$"
    is_version = pc.match_substring_regex(values, r"^(\d\.\d+|\d+\.\d)\.\d\d$")  # such as 1.2.10
    values = _where(pc.if_else(is_version, None, values), pattern)
    year_first = (pattern, r"\3-\2-\1 \4" if is_day_first else r"\3-\1-\2 \4")
    return _dates(
        _rewrite(values, year_first, (r"^([0-6]\d-)", r"20\1"), (r"^(\d\d-)", r"19\1"), (" $", ""))
    )


# In order of preference, where several fit every value of a column.
READINGS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "integer": _integers,
    "point": partial(_decimals, "."),
    "comma": partial(_decimals, ","),
    "boolean": _booleans,
    "date": _dates,
    "day-first": partial(_ordered_dates, True),
    "month-first": partial(_ordered_dates, False),
}
TYPES = {
    TEXT: pa.string(),
    "integer": pa.int64(),
    "point": pa.float64(),
    "comma": pa.float64(),
    "boolean": pa.bool_(),
} | dict.fromkeys([*TIMES, SERIAL_DAYS], pa.timestamp("us", "UTC"))


def present(values: pa.Array, missing: list[str]) -> pa.Array:
    """Without surrounding spaces, and with null for the words that mean it."""
    values = pc.utf8_trim(values, PADDING)
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(missing, values.type)), None, values)


def read_plainly(values: pa.Array, missing: list[str]) -> pa.Array | None:
    """The quick way, which fits most columns: numbers or times as programs write them.

    Gives what "integer", "point" or "date" would, or None unless that reading is beyond doubt.
    """
    if not set(missing) <= set(MISSING_WORDS):  # such as -999, which would pass for a number
        values = _without(values, missing)
    for has_words in (False, True):
        attempt = _without(values, missing) if has_words else values
        if attempt.null_count == len(attempt):
            return None
        head = attempt[:_HEAD_ROWS].drop_null()
        head = head if len(head) else attempt.drop_null()[:_HEAD_ROWS]
        for stored in _PLAIN_TYPES:
            if _cast(head, stored) is not None and (typed := _cast(attempt, stored)) is not None:
                if _is_beyond_doubt(attempt, typed):
                    return typed.cast(TYPES["date"]) if pa.types.is_timestamp(stored) else typed
                break
    return None


def read(values: pa.Array, reading: str, missing: list[str]) -> pa.Array:
    """``values`` are text, or what `read_plainly` made of it."""
    if reading == SERIAL_DAYS:
        return from_serial_days(read(values, "point", missing))
    if values.type == pa.string() and reading in ("integer", "point", "date"):
        plain = read_plainly(values, missing)
        values = values if plain is None else plain
    if values.type != pa.string():
        return values.cast(TYPES[reading], safe=False)
    encoded = values.dictionary_encode()
    distinct = present(encoded.dictionary, missing)
    return (distinct if reading == TEXT else READINGS[reading](distinct)).take(encoded.indices)


def _without(values: pa.Array, words: list[str]) -> pa.Array:
    spellings = pa.array([*words, *(word.upper() for word in words), "NaN", "NaT"])
    return values.filter(
        pc.if_else(pc.is_in(values, spellings), None, True), null_selection_behavior="emit_null"
    )


def _cast(values: pa.Array, stored: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(stored)
    except pa.ArrowInvalid:
        return None


def _is_beyond_doubt(texts: pa.Array, typed: pa.Array) -> bool:
    """Arrow's casts also take codes such as 007 and 0x1F, "nan", and 1.234 that may mean 1234.

    They take an hour with no minutes too, and years that `_dates` cannot hold.
    """
    if pa.types.is_timestamp(typed.type):
        has_hour_alone = pc.match_substring_regex(texts[:_HEAD_ROWS], r"^.{13}($|[^:])")
        years = pc.min_max(pc.year(typed)).as_py()
        return not pc.any(has_hour_alone).as_py() and years["min"] > 1677 and years["max"] < 2262
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return _are_plain(starts, np.frombuffer(data, np.uint8), pa.types.is_integer(typed.type))


@kernel
def _are_plain(starts: Array, data: Array, are_whole: bool) -> bool:
    """Of texts that are numbers: that none may be a code, and a point can only be a decimal one."""
    is_decimal, has_padding = are_whole, False
    fewest_decimals, most_decimals = 99, 0
    for text in range(len(starts) - 1):
        start, stop = int(starts[text]), int(starts[text + 1])
        if start == stop:
            continue
        point, has_letter = start, False
        while point < stop and data[index(point)] != _POINT:
            has_letter |= data[index(point)] > _NINE
            point += 1
        first, last = data[index(start)], data[index(stop - 1)]
        is_code = has_letter and data[index(max(stop - 3, start))] >= _ZERO  # unlike 1e-05
        if is_code or last > _NINE or first == _PLUS or (first == _ZERO and point > start + 1):
            return False
        if point == stop and stop - start > (_MOST_DIGITS if are_whole else _MOST_EXACT_DIGITS):
            return False
        n_decimals = max(stop - point - 1, 0)
        is_decimal |= point < stop and (n_decimals != 3 or first == _ZERO)
        has_padding |= (
            n_decimals > 1 and last == _ZERO and data[index(max(stop - 4, start))] <= _NINE
        )
        fewest_decimals = min(fewest_decimals, n_decimals)
        most_decimals = max(most_decimals, n_decimals)
    return is_decimal and not (has_padding and fewest_decimals < most_decimals)


def would_change(texts: pa.Array) -> bool:
    """Whether reading these as numbers would lose what tells them apart, as in +1415, 12E3 or 1.10."""

    def has(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    if has(r"^\+\d{7,}$|^\d+[eE]\d+$") or (has(r"^-?\d{16,}$") and has(r"\.")):
        return True
    decimals = pc.replace_substring_regex(texts, r"^[^.]*", "")
    return has(r"^\d+\.\d+0$") and len(pc.utf8_length(decimals).unique()) > 1
