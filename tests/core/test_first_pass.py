"""One pass with guesses must give the profile that three passes with no guess give."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from oss_spark.core import tuning
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.options import TrainOptions
from oss_spark.workflows.profiling import (
    count_and_profile,
    find_classes,
    profile_columns,
    without_row_ids,
)
from samples import payments

ROWS = payments(3000, seed=5).assign(id=np.arange(3000))
ROWS.loc[::7, ["amount", "age", "risk", "channel", "abroad", "at"]] = ROWS.iloc[1, :6].tolist()
IS_RARE = ROWS.pop("fraud").to_numpy() == 1
LABELS = {
    "text": (np.where(IS_RARE, "fraud", "fine"), None),
    "a rare zero": (np.where(IS_RARE, 0, 1), None),
    "one and two": (np.where(IS_RARE, 2, 1), None),
    "the common class named": (np.where(IS_RARE, 1, 0), ["0"]),
    "a group": (np.where(IS_RARE, 7 + ROWS["id"] % 2, ROWS["id"] % 3), ["7", "8.0"]),
}


class OneTaskForEachBatch(LocalDataset):
    def fold(self, function, merge, is_small=False):
        total = function(iter([]))
        for batch in list(self.batches()):
            total = merge(total, function(iter([batch[:400], batch[400:]])))
        return total


def counted_reads(table, ends):
    batch, reads = pa.record_batch(table.reset_index(drop=True)), []

    def read(names):
        reads.append(names)
        return [partial(batch.slice, start, stop - start) for start, stop in pairwise([0, *ends])]

    types = dict(zip(batch.schema.names, batch.schema.types, strict=True))
    return OneTaskForEachBatch(types, read), reads


def in_three_passes(rows, options):
    inputs, classes = find_classes(rows, "y", options)
    return without_row_ids(
        rows, inputs, classes, profile_columns(rows, inputs, classes), options, ready={}
    )


def assert_same(found, expected):
    assert (found.checksum == expected.checksum).all()
    assert found.notes == expected.notes
    for own, other in [
        (found.collector, expected.collector),
        (found.timeline.sample, expected.timeline.sample),
    ]:
        assert own.sample().rows.to_pandas().equals(other.sample().rows.to_pandas())
        assert (own.sample().keys == other.sample().keys).all()
        assert (own.sample().counts == other.sample().counts).all()
        assert (own.bucket_counts == other.bucket_counts).all()


@pytest.fixture(autouse=True)
def a_sample_that_overflows(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_SAMPLE_ROWS", 150)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("rare_rows_first", [False, True])
def test_any_label_takes_one_pass_in_any_order(kind, rare_rows_first):
    labels, named = LABELS[kind]
    table = ROWS.assign(y=labels).iloc[np.argsort(~IS_RARE) if rare_rows_first else slice(None)]
    rows, reads = counted_reads(table, [IS_RARE.sum(), 1500, 3000])
    options = TrainOptions(positive=named, exclude=["id"])
    inputs, _, profile = count_and_profile(rows, "y", options, None, drops_ids=True)
    assert len(reads) == 1
    expected_inputs, expected = in_three_passes(rows, options)
    assert inputs == replace(expected_inputs, monotone=inputs.monotone)
    assert_same(profile, expected)


@pytest.mark.parametrize(("ends", "n_reads"), [([1000, 2000, 3000], 1), ([2990, 3000], 2)])
def test_row_ids_cost_a_pass_only_if_a_task_has_too_few_rows_to_tell(ends, n_reads):
    rows, reads = counted_reads(ROWS.assign(y=LABELS["text"][0]), ends)
    inputs, _, profile = count_and_profile(rows, "y", TrainOptions(), None, drops_ids=True)
    assert len(reads) == n_reads
    assert "id" not in inputs.names
    assert_same(profile, in_three_passes(rows, TrainOptions())[1])


def test_labels_that_differ_only_in_case_are_profiled_again():
    labels = np.where(IS_RARE, "Yes", np.where(ROWS["id"] % 2, "yes", "no"))
    rows, reads = counted_reads(ROWS.assign(y=labels), [3000])
    options = TrainOptions(positive=["Yes"], exclude=["id"])
    _, classes, profile = count_and_profile(rows, "y", options, None, drops_ids=True)
    assert (len(reads), classes.n_positive) == (2, IS_RARE.sum())
    assert_same(profile, in_three_passes(rows, options)[1])
