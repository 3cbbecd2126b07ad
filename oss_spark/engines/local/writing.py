"""Write a stream of batches as part files, laid out as Spark lays them out."""

import json
from base64 import b64encode
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oss_spark.core.table.columns import describe, is_spark_vector, numbers, starts_and_bytes
from oss_spark.core.threads import map_in_order
from oss_spark.engines.dataset import Batches
from oss_spark.engines.file_format import (
    FORMULA_START,
    NULL_PARTITION,
    PACKERS,
    SIGNED_NUMBER,
    FileFormat,
    header_line,
    partition_text,
)

PART_BYTES = 2**25  # in memory; threads write parts side by side
_ESCAPED_IN_PATHS = set("\"#%'*/:=?\\{[]^\x7f") | set(map(chr, range(32)))


def write_parts(
    batches: Batches, schema: pa.Schema, folder: str, form: FileFormat, n_jobs: int | None
) -> None:
    def write(numbered: tuple[int, pa.Table]) -> None:
        number, rows = numbered
        ending = ".".join(filter(None, [form.name, form.packing]))
        for place, part in _partitions(rows, Path(folder), list(form.partition_by)):
            place.mkdir(parents=True, exist_ok=True)
            _write_file(part, place / f"part-{number:05}.{ending}", form)

    Path(folder).mkdir()
    for _ in map_in_order(write, enumerate(_gathered(batches, schema)), n_jobs):
        pass
    Path(folder, "_SUCCESS").touch()


def _gathered(batches: Batches, schema: pa.Schema) -> Iterator[pa.Table]:
    """At least one table, so that even an empty output has its columns."""
    pending: list[pa.RecordBatch] = []
    n_bytes = 0
    for batch in batches:
        if n_bytes >= PART_BYTES:
            yield pa.Table.from_batches(pending, schema)
            pending, n_bytes = [], 0
        pending.append(batch if batch.schema == schema else batch.cast(schema))
        n_bytes += batch.nbytes
    yield pa.Table.from_batches(pending, schema)


def _partitions(rows: pa.Table, folder: Path, names: list[str]) -> Iterator[tuple[Path, pa.Table]]:
    if not names:
        yield folder, rows
        return
    values = partition_text(rows[names[0]].combine_chunks()).fill_null("")
    for value in values.unique().to_pylist():
        part = rows.filter(pc.equal(values, value)).drop_columns(names[0])
        place = folder / f"{_escaped(names[0])}={_escaped(value) or NULL_PARTITION}"
        yield from _partitions(part, place, names[1:])


def _escaped(text: str) -> str:
    return "".join(f"%{ord(own):02X}" if own in _ESCAPED_IN_PATHS else own for own in text)


def _write_file(rows: pa.Table, path: Path, form: FileFormat) -> None:
    if form.name == "parquet":
        # A dictionary of measurements only takes time to give up on.
        coded = [field.name for field in rows.schema if not _is_varied(rows[field.name])]
        pq.write_table(_with_vectors_marked(rows), path, use_dictionary=coded)
    elif form.name == "orc":
        from pyarrow import orc

        orc.write_table(pa.table(list(map(_plain, rows.columns)), rows.column_names), path)
    else:
        header = header_line(rows.column_names, form) if form.has_header else b""
        lines = (_lines(batch, form) for batch in rows.to_batches() if len(batch))
        path.write_bytes(PACKERS[form.packing](b"".join([header, *lines])))


def _is_varied(values: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(values.type) and len(values[:1000].unique()) > 900


def _with_vectors_marked(rows: pa.Table) -> pa.Table:
    """Spark tells a vector from a struct by its own copy of the schema."""
    vectors = {field.name for field in rows.schema if is_spark_vector(field.type)}
    if not vectors:
        return rows
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructType

    schema = StructType()
    for field in rows.schema:
        stored = VectorUDT() if field.name in vectors else from_arrow_type(field.type, True)
        schema.add(field.name, stored)
    return rows.replace_schema_metadata(
        {"org.apache.spark.sql.parquet.row.metadata": schema.json()}
    )


def _plain(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        return values.cast(values.type.value_type)
    return values.cast(pa.string()) if pa.types.is_null(values.type) else values


def _lines(batch: pa.RecordBatch, form: FileFormat) -> bytes:
    if form.delimiter is None:
        return "".join(f"{_as_json(row)}\n" for row in batch.to_pylist()).encode()
    fields = [_as_field(_plain(values), form.delimiter) for values in batch.columns]
    fields[-1] = pc.binary_join_element_wise(fields[-1].fill_null(""), "\n", "")
    lines = pc.binary_join_element_wise(*fields, form.delimiter, null_handling="replace")
    starts, data = starts_and_bytes(lines.cast(pa.large_string()))
    return bytes(data[starts[0] : starts[-1]])


def _as_field(values: pa.Array, delimiter: str) -> pa.Array:
    """Arrow's own writer would quote all text, and so change what a user's file had."""
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring(values.cast(pa.string()), " ", "T")
    if "binary" in str(values.type) and not pa.types.is_nested(values.type):
        return pa.array(
            [None if own is None else own.hex().upper() for own in values.to_pylist()], pa.string()
        )
    if pa.types.is_nested(values.type):
        values = pa.array(
            [None if own is None else _as_json(own) for own in _nested_values(values)], pa.string()
        )
    elif "string" not in str(values.type):
        return values.cast(pa.string())
    text = values.cast(pa.string())
    if not _may_need_care(text, delimiter):
        return text
    is_formula = pc.and_not(_matches(text, FORMULA_START), _matches(text, SIGNED_NUMBER))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(_matches(text, f'^$|["\r\n{delimiter}]'), quoted, text)


def _may_need_care(text: pa.Array, delimiter: str) -> bool:
    """Most columns hold only plain numbers and words, and a look at their bytes shows it."""
    starts, data = starts_and_bytes(text.cast(pa.large_string()))
    content = data[starts[0] : starts[-1]].tobytes()
    if any(own in content for own in f'"\r\n\t=+@{delimiter}'.encode()):
        return True
    if np.count_nonzero(np.diff(starts) == 0) > text.null_count:
        return True
    return b"-" in content and bool(
        content.translate(None, b"0123456789.-") or not _are_numbers(text)
    )


def _are_numbers(text: pa.Array) -> bool:
    try:
        text.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def _nested_values(values: pa.Array) -> list[Any]:
    if not is_spark_vector(values.type):
        return values.to_pylist()
    (column,) = describe(pa.record_batch({"vector": values}))
    dense = numbers(column, values).tolist()
    return [
        row if is_valid.as_py() else None
        for row, is_valid in zip(dense, values.is_valid(), strict=True)
    ]


def _as_json(value: Any) -> str:
    return json.dumps(_finite(value), ensure_ascii=False, separators=(",", ":"), default=_spelled)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become text, as Spark has them."""
    if isinstance(value, dict):
        return {key: _finite(own) for key, own in value.items()}
    if isinstance(value, list):
        return [_finite(own) for own in value]
    return json.dumps(value) if isinstance(value, float) and value - value != 0 else value


def _spelled(value: Any) -> Any:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, Decimal):  # as text only where a double would change it
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value.isoformat() if isinstance(value, date) else str(value)
