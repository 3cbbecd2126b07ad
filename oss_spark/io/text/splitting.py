"""Split delimited text into columns of text with Arrow, which is several times faster than Spark."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from oss_spark.engines.dataset import Batch, Batches, side_by_side
from oss_spark.io.text.census import MALFORMED
from oss_spark.io.text.layout import Layout

BLOCK_BYTES = 2**23  # of text in a batch, and so the longest row
LINE = "\x1fline"


def arrow_options(
    layout: Layout, on_wrong_width: Callable[[csv.InvalidRow], str] | None = None, **reading: Any
) -> tuple[csv.ReadOptions, csv.ParseOptions, csv.ConvertOptions]:
    return (
        csv.ReadOptions(
            column_names=layout.names, encoding=layout.encoding, block_size=BLOCK_BYTES, **reading
        ),
        csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=layout.quote,
            escape_char=layout.escape != layout.quote and layout.escape,
            newlines_in_values=True,
            invalid_row_handler=on_wrong_width,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def split_lines(layout: Layout, batches: Batches) -> Batches:
    """Each ``LINE`` as its fields. Unless every line of a batch is one row, all are ``MALFORMED``."""
    for batch in batches:
        batch = batch.filter(pc.not_equal(batch.column(LINE), ""))
        if not len(batch):
            continue
        lines = batch.column(LINE)
        fields = _fields(layout, lines)
        rows = side_by_side(fields or _unsplit(layout, lines), batch.drop_columns(LINE))
        yield rows.append_column(MALFORMED, pa.array(np.full(len(batch), fields is None)))


def _fields(layout: Layout, lines: pa.Array) -> Batch | None:
    # A quote that the last line leaves open swallows this row too, and so is noticed.
    last_row = pa.array([layout.delimiter.join("0" * len(layout.names))], lines.type)
    lines = pa.concat_arrays([lines, last_row])
    newline = pa.scalar("\n", lines.type)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), newline)[0].as_buffer()
    try:
        table = csv.read_csv(pa.BufferReader(text), *arrow_options(layout, use_threads=False))
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0][:-1] if len(table) == len(lines) else None


def _unsplit(layout: Layout, lines: pa.Array) -> Batch:
    """The first field has some text, or the census would take the rows for empty ones."""
    empty = pa.nulls(len(lines), pa.string())
    return pa.record_batch(
        dict.fromkeys(layout.names, empty) | {layout.names[0]: empty.fill_null("?")}
    )
