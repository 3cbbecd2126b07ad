"""One value is one value, in whatever form NumPy, pandas, Polars, Arrow, Spark or a dict gives it.

`to_arrow` brings any column into Arrow, and `as_kind` then reads it as a model's kind of column.
"""

import re
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from numbers import Number
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.errors import InputError

MISSING_WORDS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "<na>", "nat", "<null>")
PADDING = " \t\r\n\u00a0\ufeff"
# A longer text stands as its start and a digest of the whole, which bounds every job's memory.
MAX_TEXT_LENGTH = 4000
_DIGEST_LENGTH = 16
# Spreadsheets count days from the end of 1899. These are the years 1910 to 2099.
_SERIAL_DAYS, _SERIAL_OF_1970 = (3654, 73_050), 25_569
_WHOLE_NUMBER = r"^(-?\d+)\.0$"
_TIME = pa.timestamp("us", "UTC")
_CONVERSION_ERRORS = pa.ArrowException, OverflowError, TypeError, ValueError


def tidy_texts(texts: pa.Array) -> pa.Array:
    """Without padding, with null for each spelling of missing, and with 7.0 as 7 and True as true."""
    texts = pc.utf8_trim(texts, PADDING)
    if has_long_text(texts) or not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pa.array([own and _normal(own) for own in texts.to_pylist()], texts.type)
    if pc.any(pc.ends_with(texts, ".0")).as_py():
        texts = pc.replace_substring_regex(texts, _WHOLE_NUMBER, r"\1")
    lower = pc.ascii_lower(texts)
    words = pa.array([*MISSING_WORDS, "true", "false"], texts.type)
    if not (places := pc.index_in(lower, words)).null_count < len(texts):
        return texts
    is_missing = pc.less(places, len(MISSING_WORDS)).fill_null(False)
    return pc.if_else(is_missing, None, pc.if_else(places.is_valid(), lower, texts))


def tidy_text(text: str) -> str | None:
    """The same for one text, which is far quicker in plain Python."""
    text = _normal(text.strip(PADDING))
    if text.endswith(".0"):
        text = re.sub(_WHOLE_NUMBER, r"\1", text, flags=re.ASCII)
    lower = text.lower() if text.isascii() else text
    return None if lower in MISSING_WORDS else lower if lower in ("true", "false") else text


def has_long_text(texts: pa.Array) -> bool:
    return bool((pc.max(pc.binary_length(texts)).as_py() or 0) > MAX_TEXT_LENGTH)


def _normal(text: str) -> str:
    text = normalize("NFC", text)  # macOS parts accents from letters
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    digest = sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{text[: MAX_TEXT_LENGTH - _DIGEST_LENGTH - 1]} {digest}"


def as_kind(name: str, kind: str, values: pa.Array) -> pa.Array:
    """In a type that holds this kind of column."""
    stored, types = values.type, pa.types
    if kind == "vector" or values.null_count == len(values):
        return values if kind != "text" else pa.nulls(len(values), pa.string())
    if types.is_dictionary(stored):
        return _from_dictionary(name, kind, values)
    is_text = "string" in str(stored)
    is_time = types.is_date(stored) or types.is_timestamp(stored)
    with suppress(*_CONVERSION_ERRORS):
        if kind == "text":
            return values if is_text else _as_text(values)
        if is_text:
            texts = tidy_texts(values.cast(pa.string()))
            return _parse_times(texts) if kind == "time" else _parse_numbers(texts)
        if (kind == "time") == is_time:
            return values
        if kind == "time" and not types.is_boolean(stored):
            return from_serial_days(values.cast(pa.float64(), safe=False), strict=True)
    raise InputError(
        f"Column {name!r} holds values of type {stored} that do not fit, since the model was "
        f"trained on it as {kind}; convert it to that."
    )


def from_serial_days(days: pa.Array, strict: bool = False) -> pa.Array:
    """A spreadsheet's numbers as times. Any other is null, or an error if ``strict``."""
    numbers = days.to_numpy(zero_copy_only=False)
    is_date = (numbers >= _SERIAL_DAYS[0]) & (numbers <= _SERIAL_DAYS[1])
    if strict and not (is_date | np.isnan(numbers)).all():
        raise ValueError
    seconds = np.rint((np.where(is_date, numbers, 0) - _SERIAL_OF_1970) * 86_400)
    return pa.array(seconds.astype(np.int64) * 10**6, mask=~is_date).cast(_TIME)


def to_arrow(name: str, values: Any) -> pa.Array:
    """A pandas column, a NumPy array of one dimension, or a list."""
    dtype = getattr(values, "dtype", None)
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    elif isinstance(dtype, np.dtype) and not dtype.isnative:
        values = values.astype(dtype.newbyteorder("="))
    elif hasattr(values, "cat") and values.cat.categories.dtype.kind == "O":
        codes = values.cat.codes.to_numpy()
        categories = to_arrow(name, list(values.cat.categories))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    with suppress(*_CONVERSION_ERRORS):
        array = pa.array(values, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):  # such as an interval or a period
            return array
    return _from_objects(
        name, [own.item() if isinstance(own, np.generic) else own for own in values]
    )


def _from_objects(name: str, objects: list[Any]) -> pa.Array:
    """Numbers if all that are present are, and otherwise text."""
    present = [None if _is_missing(own) else own for own in objects]
    with suppress(*_CONVERSION_ERRORS):
        array = pa.array(present)
        if not isinstance(array.type, pa.BaseExtensionType):
            return array
    if any(isinstance(own, list | dict | np.ndarray) for own in present):
        raise InputError(f"Column {name!r} mixes lists with other values; give it one type.")
    present = [own.total_seconds() if isinstance(own, timedelta) else own for own in present]
    texts = pa.array([None if own is None else str(own) for own in present], pa.string())
    numbers: list[Any] = [own for own in present if isinstance(own, Number)]
    has_fractions = any(own % 1 for own in numbers)
    if has_fractions or len(numbers) == len(texts) - texts.null_count:
        try:
            # Whole numbers past 64 bits are codes, whose last digits a double would lose.
            is_code = not has_fractions and max(map(abs, numbers), default=0) >= 2**63
            return texts if is_code else _parse_numbers(tidy_texts(texts))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"Column {name!r} mixes types ({error}); convert it to numbers or to text."
            ) from None
    return texts


def _is_missing(value: Any) -> bool:
    if isinstance(value, list | dict | np.ndarray) and value is not np.ma.masked:
        return False
    return value is None or value is np.ma.masked or tidy_text(str(value)) is None


def _from_dictionary(name: str, kind: str, values: pa.DictionaryArray) -> pa.Array:
    if kind == "text":
        return pa.DictionaryArray.from_arrays(
            values.indices, as_kind(name, kind, values.dictionary)
        )
    return as_kind(name, kind, values.dictionary.take(values.indices))


def _as_text(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values.cast(pa.string())
    # Arrow would spell a long code with an exponent.
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_whole = (numbers == np.rint(numbers)) & (abs(numbers) < 2.0**63)
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64))
    return pc.if_else(is_whole, whole.cast(pa.string()), values.cast(pa.string()))


def _parse_numbers(texts: pa.Array) -> pa.Array:
    for word, number in [("true", "1"), ("false", "0")]:
        texts = pc.if_else(pc.equal(texts, word), number, texts)
    return texts.cast(pa.float64())


def _parse_times(texts: pa.Array) -> pa.Array:
    """As ISO 8601 spells them. A time with no zone is in UTC."""
    has_zone = pc.match_substring_regex(texts, r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")
    zoned = pc.if_else(has_zone, texts, None).cast(_TIME)
    return pc.coalesce(
        zoned, pc.if_else(has_zone, None, texts).cast(pa.timestamp("us")).cast(_TIME)
    )
