from itertools import count
from threading import Event

import pyarrow as pa
import pytest

from oss_spark.engines.spark import stalls

BATCHES = [pa.record_batch({"n": [n]}) for n in range(5)]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(stalls, "_PATIENCE", 0.01)


def test_input_is_read_during_a_long_write_and_nothing_is_lost():
    is_drained = Event()

    def given():
        yield from BATCHES
        is_drained.set()

    results = stalls.without_stalls(iter, given())
    first = next(results)
    assert is_drained.wait(30)
    assert [first, *results] == BATCHES


def test_ever_less_is_read_the_longer_a_write_takes(monkeypatch):
    monkeypatch.setattr(stalls, "_STEP_BYTES", 8)
    numbers = count()
    results = stalls.without_stalls(iter, (BATCHES[0] for _ in numbers))
    next(results)
    Event().wait(0.2)
    results.close()
    assert next(numbers) < 20  # which would take hours


def test_a_fault_that_is_met_while_reading_ahead_is_raised():
    has_failed = Event()

    def given():
        yield BATCHES[0]
        has_failed.set()
        raise EOFError

    results = stalls.without_stalls(iter, given())
    assert (next(results), has_failed.wait(30)) == (BATCHES[0], True)
    with pytest.raises(EOFError):
        next(results)
