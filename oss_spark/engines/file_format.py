"""What both engines' writers agree on."""

import bz2
import csv
import gzip
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs text that starts like a formula, unless it is only a number.
FORMULA_START = r"^[=+\-@\t\r]"
SIGNED_NUMBER = r"(?i)^[+-]([\d.,]*(e[+-]?\d+)?%?|inf(inity)?)\s*$"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
PACKERS: dict[str | None, Any] = {"gz": gzip.compress, "bz2": bz2.compress, None: bytes}


@dataclass(frozen=True)
class FileFormat:
    name: str  # parquet, orc, csv, tsv or json
    packing: str | None  # gz or bz2
    has_header: bool  # in each part
    partition_by: Sequence[str]

    @property
    def delimiter(self) -> str | None:
        return {"csv": ",", "tsv": "\t"}.get(self.name)


def as_spreadsheet_text(text: str) -> str:
    is_formula = re.search(FORMULA_START, text) and not re.search(SIGNED_NUMBER, text)
    return f"'{text}" if is_formula else text


def header_line(names: Sequence[str], form: FileFormat) -> bytes:
    line = io.StringIO()
    if form.delimiter:
        writer = csv.writer(line, delimiter=form.delimiter, lineterminator="\n")
        writer.writerow(map(as_spreadsheet_text, names))
    return line.getvalue().encode()


def partition_text(values: pa.Array) -> pa.Array:
    """As Spark spells it, so that either engine replaces the other's partitions."""
    if pa.types.is_timestamp(values.type):
        text = values.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if pa.types.is_floating(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)$", r"\1.0")
    return values.cast(pa.string())
