"""Arrow's splitting of the lines that Spark reads, against Python's csv module."""

import csv

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from oss_spark.io.text.census import MALFORMED, data_rows
from oss_spark.io.text.layout import Layout
from oss_spark.io.text.splitting import LINE, split_lines

LAYOUT = Layout("rows.csv", "utf-8", ",", '"', '"', ["a", "b"], None, [], False, False)
FIELDS = st.sampled_from(["", "7", "é", '"x,y"', '"x""y"', '5" disk'])
ROWS = st.tuples(FIELDS, FIELDS).map(",".join)


def split(lines, size):
    batches = pa.table({LINE: pa.array(lines, pa.string())}).to_batches(size)
    return list(split_lines(LAYOUT, iter(batches)))


@given(st.lists(ROWS | st.just("")), st.integers(1, 5))
def test_whole_rows_are_split_alike_wherever_a_batch_ends(lines, size):
    found = [tuple(row.values()) for batch in split(lines, size) for row in batch.to_pylist()]
    assert found == [(a or None, b or None, False) for a, b in filter(None, csv.reader(lines))]


@given(st.lists(ROWS), st.sampled_from(["7", "7,7,7", '7,"x', '"x,7']), st.data())
def test_a_line_that_is_no_row_is_noticed_wherever_it_is(lines, fault, data):
    lines = [line for line in lines if '"' not in line]
    lines.insert(data.draw(st.integers(0, len(lines))), fault)
    batches = split(lines, data.draw(st.integers(1, 5)))
    assert any(any(data_rows(own, LAYOUT)[0][MALFORMED].to_pylist()) for own in batches)


def test_a_delimiter_that_arrow_cannot_take_is_read_by_spark(cli, table, saved):
    table[:20].to_csv("rows.csv", index=False, sep="¦")
    flags = "--read-option", "sep=¦", "--model", saved, "--output", "out.csv"
    assert cli("predict", "rows.csv", *flags, engine="spark")["rows"] == 20
