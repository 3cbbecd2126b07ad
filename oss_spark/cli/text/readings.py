"""The ways in which text can spell a number, a Boolean or a time. Each gives null for the rest."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "<na>", "nat")
TEXT = "text"
NUMBERS = ("integer", "point", "comma")
ORDERS = ("day-first", "month-first")
TIMES = ("date", *ORDERS)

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
SPARK_TYPES = {
    TEXT: "string",
    "integer": "long",
    "point": "double",
    "comma": "double",
    "boolean": "boolean",
}
SPARK_TYPES |= dict.fromkeys(TIMES, "timestamp")


def present(values: pa.Array, missing: list[str]) -> pa.Array:
    """Without surrounding spaces, and with null for the words that mean it."""
    values = pc.utf8_trim(values, " \t\r\n\u00a0\ufeff")
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(missing, values.type)), None, values)


def as_plain_numbers(values: pa.Array) -> pa.Array | None:
    """The quick way, which fits most columns: every value is a number as programs write them."""
    try:
        values[:16].cast(pa.float64())  # failing is slow, so fail early
        numbers = values.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.is_nan(numbers)).as_py() else numbers


def read(values: pa.Array, reading: str, missing: list[str]) -> pa.Array:
    may_be_plain = reading == "point" and set(missing) <= set(MISSING_WORDS)  # not with -999
    if may_be_plain and (numbers := as_plain_numbers(values)) is not None:
        return numbers
    encoded = values.dictionary_encode()
    distinct = present(encoded.dictionary, missing)
    return (distinct if reading == TEXT else READINGS[reading](distinct)).take(encoded.indices)
