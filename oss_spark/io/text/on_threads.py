"""Split local delimited text, JSON Lines and LIBSVM with Arrow."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow import json as arrow_json

from oss_spark.core.table.tables import sparse_vectors
from oss_spark.engines.dataset import Batch
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.engines.local.store import Load
from oss_spark.errors import InputError, NeedsSpark
from oss_spark.io.listing import Listing
from oss_spark.io.local_files import conformed, read_files
from oss_spark.io.options import ReadOptions
from oss_spark.io.text.census import FILE, data_rows
from oss_spark.io.text.conversion import Conversion, EarlyReading, Needs
from oss_spark.io.text.layout import Layout, find_line, opened
from oss_spark.io.text.splitting import BLOCK_BYTES, arrow_options

_PADDED_BATCH_ROWS = 10_000


def read_delimited(
    files: Listing, layout: Layout, options: ReadOptions, needs: Needs
) -> LocalDataset:
    """The text is split once, unless a column's own text is needed after it was read as numbers."""
    if not layout.is_ascii:
        raise NeedsSpark("a delimiter or quote that is not ASCII")
    text = _as_text(
        files, partial(_split, layout), pa.schema(dict.fromkeys(layout.names, pa.string()))
    )
    reading = EarlyReading.of(layout.names, needs, options)
    early = text.derive(text.types, lambda names: names, lambda _, own: reading.apply(own)).stored()
    conversion = Conversion.learn(
        early,
        layout.names,
        options,
        needs,
        lambda file, *found: layout.find_value(Path(file), *found),
    )
    names = layout.columns_among(text.names, conversion.empty, needs.names)
    return _converted(
        text if conversion.needs_lost_text(needs) else early, names, conversion, needs
    )


def read_json(files: Listing, options: ReadOptions, needs: Needs) -> LocalDataset:
    """JSON has no dates, so its text is read as a CSV file's is."""
    blocks = _as_text(
        files, partial(_blocks_of_lines, _json_schema), pa.schema({"schema": pa.binary()})
    )
    schemas = blocks.select(["schema"]).batches(lambda batch: batch.column(0)[0].as_buffer())
    try:
        schema = pa.unify_schemas(
            list(map(pa.ipc.read_schema, schemas)), promote_options="permissive"
        )
    except pa.ArrowException:
        raise NeedsSpark("JSON whose values change their type") from None
    schema = pa.schema(_as_spark_infers(pa.struct(list(schema))))
    rows = _as_text(files, partial(_blocks_of_lines, partial(_json_rows, schema)), schema).stored()
    texts = [name for name in schema.names if rows.types[name] == pa.string() and needs.uses(name)]
    conversion = Conversion.learn(
        rows, texts, options, needs, lambda file, *parts: find_line(Path(file), *parts)
    )
    needs = replace(needs, keeps=needs.keeps and "all")
    return _converted(rows, [name for name in rows.names if name != FILE], conversion, needs)


def read_libsvm(files: Listing, width: int | None) -> LocalDataset:
    types = {
        "label": pa.float64(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    rows = _as_text(files, partial(_blocks_of_lines, _libsvm_rows), pa.schema(types)).stored()
    found = max(rows.batches(lambda batch: pc.max(batch["indices"].flatten()).as_py() or 0)) + 1
    if width and found > width:
        raise InputError(f"A LIBSVM line has feature {found}, but the model has {width}; mend it.")

    def as_vectors(batch: Batch) -> list[pa.Array]:
        return [sparse_vectors(width or found, batch["indices"], batch["values"])]

    stored = sparse_vectors(0, *(pa.array([], types[name]) for name in ("indices", "values"))).type
    rows = rows.map_batches(as_vectors, ["indices", "values"], pa.schema({"features": stored}))
    return rows.select(["label", "features", *files.partitions])


def _as_text(
    files: Listing, split: Callable[[Path], Iterator[Load]], schema: pa.Schema
) -> LocalDataset:
    """The columns of ``schema``, then those of the partitions, then each row's ``FILE``."""

    def with_file(path: Path, load: Load) -> Batch:
        batch = load()
        codes = np.zeros(len(batch), np.int8)
        return batch.append_column(FILE, pa.DictionaryArray.from_arrays(codes, [str(path)]))

    rows = read_files(
        files, schema, lambda path, _: (partial(with_file, path, own) for own in split(path))
    )
    return replace(rows, types=rows.types | {FILE: pa.dictionary(pa.int8(), pa.string())})


def _converted(
    rows: LocalDataset, names: list[str], conversion: Conversion, needs: Needs
) -> LocalDataset:
    """A pass converts only the columns that it wants."""
    sources = conversion.sources(names, needs)
    return rows.derive(
        {name: conversion.type_of(name) or rows.types[own] for name, own in sources.items()},
        lambda wanted: [sources[name] for name in wanted],
        lambda wanted, batch: conversion.apply({name: sources[name] for name in wanted}, batch),
    )


def _split(layout: Layout, path: Path) -> Iterator[Load]:
    """The file's rows of data. Arrow finds that it has a fault, and the audit finds the line."""
    is_audited = False
    try:
        for number, whole in enumerate(
            _padded(layout, path) if layout.is_padded else _parsed(layout, path)
        ):
            batch, is_header = data_rows(whole, layout)
            if number == 0 and len(batch) and layout.header and not is_header.any():
                raise layout.other_header(path)
            # A quote left open in the last column swallows rows, and Arrow does not mind.
            if not is_audited and pc.any(pc.match_substring(batch.columns[-1], "\n")).as_py():
                layout.audit(path)
                is_audited = True
            yield partial(batch.slice, 0)
    except (pa.ArrowInvalid, UnicodeError):
        layout.audit(path)
        raise layout.unsplittable(path) from None


def _parsed(layout: Layout, path: Path) -> Iterator[Batch]:
    def on_wrong_width(row: csv.InvalidRow) -> str:
        return "skip" if layout.is_title_or_empty(row.text) else "error"

    with opened(path) as file:
        yield from csv.open_csv(file, *arrow_options(layout, on_wrong_width))


def _padded(layout: Layout, path: Path) -> Iterator[Batch]:
    """Arrow takes a quote that follows a space for part of the text."""
    records = (fields for _, fields in layout.records(path))
    while rows := list(islice(records, _PADDED_BATCH_ROWS)):
        columns = ([field or None for field in column] for column in zip(*rows, strict=True))
        yield pa.record_batch([pa.array(own, pa.string()) for own in columns], layout.names)


def _blocks_of_lines(parse: Callable[[Path, list[bytes]], Batch], path: Path) -> Iterator[Load]:
    with opened(path) as file:
        while lines := file.readlines(BLOCK_BYTES):
            if lines := [line for line in lines if line.strip()]:
                yield partial(parse, path, lines)


def _json_schema(path: Path, lines: list[bytes]) -> Batch:
    return pa.record_batch(
        {"schema": [_parse_json(path, lines, None).schema.serialize().to_pybytes()]}
    )


def _json_rows(schema: pa.Schema, path: Path, lines: list[bytes]) -> Batch:
    return conformed(_parse_json(path, lines, schema).combine_chunks().to_batches()[0], schema)


def _parse_json(path: Path, lines: list[bytes], schema: pa.Schema | None) -> pa.Table:
    data = b"".join(lines)
    whole = arrow_json.ReadOptions(block_size=len(data) + 1)
    try:
        return arrow_json.read_json(io.BytesIO(data), whole, arrow_json.ParseOptions(schema))
    except pa.ArrowInvalid:
        pass
    for line in lines:
        try:
            json.loads(line)
        except ValueError:
            place = find_line(path, line.decode(errors="ignore").strip())
            raise InputError(f"The record at {place} is not valid JSON; mend it.") from None
    raise NeedsSpark("JSON whose values change their type")


def _as_spark_infers(stored: pa.DataType) -> pa.DataType:
    """Fields in order of name, and text for times and for what is always null."""
    if pa.types.is_struct(stored):
        return pa.struct(sorted((field.name, _as_spark_infers(field.type)) for field in stored))
    if pa.types.is_list(stored):
        return pa.list_(_as_spark_infers(stored.value_type))
    return pa.string() if pa.types.is_timestamp(stored) or pa.types.is_null(stored) else stored


def _libsvm_rows(path: Path, lines: list[bytes]) -> Batch:
    malformed = InputError(
        f"A LIBSVM line of {path} is malformed; write each as a label, then index:value pairs "
        "whose indices rise from 1."
    )
    try:
        texts = pa.array([line.strip() for line in lines if not line.startswith(b"#")], pa.string())
        words = pc.ascii_split_whitespace(texts)
        labels, entries = pc.list_element(words, 0).cast(pa.float64()), pc.list_slice(words, 1)
        pairs = pc.split_pattern(entries.flatten(), ":", max_splits=1)
        indices = np.asarray(pc.list_element(pairs, 0).cast(pa.int32())) - 1
        values = pc.list_element(pairs, 1).cast(pa.float64())
    except pa.ArrowInvalid:
        raise malformed from None
    is_same_row = np.diff(pc.list_parent_indices(entries)) == 0
    if (indices < 0).any() or (np.diff(indices)[is_same_row] <= 0).any():
        raise malformed
    lists = (pa.ListArray.from_arrays(entries.offsets, own) for own in (indices, values))
    return pa.record_batch([labels, *lists], ["label", "indices", "values"])
