"""The quick way to read a column of text must agree with the slow one wherever it answers."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from oss_spark.core.table.values import MISSING_WORDS
from oss_spark.io.text.census import ColumnCensus
from oss_spark.io.text.readings import READINGS, present, read_plainly

ODD = [
    "007",
    "0x1F",
    "-0X1",
    "1e5",
    "nan",
    "NA",
    "inf",
    "-999",
    "+5",
    "0",
    "1.234",
    ".5",
    "5.",
    "9" * 19,
]
NUMBERS = st.integers(-(10**19), 10**19).map(str) | st.floats().map(repr) | st.sampled_from(ODD)
TIMES = (
    st.datetimes().map(str)
    | st.dates().map(str)
    | st.sampled_from(["2024-01-01T10", "2024-01-01 10:00Z"])
)


@settings(max_examples=600)
@given(
    st.lists(st.none() | NUMBERS, min_size=1, max_size=3) | st.lists(TIMES, min_size=1, max_size=2),
    st.sampled_from([[], ["-999"]]),
)
def test_plain_reading_equals_the_general_one(texts, more_missing):
    values, missing = pa.array(texts, pa.string()), [*MISSING_WORDS, *more_missing]
    if (plain := read_plainly(values, missing)) is None:
        return
    files = pa.array(["f"] * len(texts))
    quick, slow = (ColumnCensus.of(own, files, missing, 99) for own in (plain, values))
    assert (quick.n_values, quick.n_codes) == (slow.n_values, slow.n_codes)
    assert fitting(quick) == fitting(slow)
    assert plain.equals(READINGS[fitting(quick)[0]](present(values, missing)))


def fitting(census):
    return [reading for reading in READINGS if census.fits[reading] == census.n_values]


def test_the_usual_columns_are_read_the_quick_way():
    for texts in (["1", None, "-20"], ["1.5", "NA", "2"], ["0.125"], ["2024-01-01 10:00:00"]):
        assert read_plainly(pa.array(texts), list(MISSING_WORDS)) is not None
