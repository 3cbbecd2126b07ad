"""What the profile learns about the columns that may hold the time of each row's event."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.sample import SampleCollector
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, kind_of, numbers
from oss_spark.core.table.hashing import with_values
from oss_spark.errors import InputError


@dataclass
class Timeline:
    sample: SampleCollector  # rows that differ only in time are distinct here
    earliest: dict[str, float]  # by column, as `read_moments` gives them
    latest: dict[str, float]
    n_missing: dict[str, int]

    @classmethod
    def empty(cls, columns: Sequence[Column], names: Sequence[str]) -> "Timeline":
        return cls(
            SampleCollector(columns),
            earliest=dict.fromkeys(names, np.inf),
            latest=dict.fromkeys(names, -np.inf),
            n_missing=dict.fromkeys(names, 0),
        )

    def add(self, batch: pa.RecordBatch, keys: Array) -> None:
        for name in self.n_missing:
            moments = read_moments(batch, name)
            self.earliest[name] = np.fmin.reduce(moments, initial=self.earliest[name])
            self.latest[name] = np.fmax.reduce(moments, initial=self.latest[name])
            self.n_missing[name] += int(np.isnan(moments).sum())
            keys = with_values(keys, moments)
        self.sample.add(batch, keys)

    def merge(self, other: "Timeline") -> None:
        self.sample.merge(other.sample)
        for name in self.n_missing:
            self.earliest[name] = min(self.earliest[name], other.earliest[name])
            self.latest[name] = max(self.latest[name], other.latest[name])
            self.n_missing[name] += other.n_missing[name]


def read_moments(batch: pa.RecordBatch, name: str) -> Array:
    """A time column as numbers, with NaN for null. Dates become microseconds since 1970."""
    values = batch.column(name)
    if kind_of(name, values.type) != "number":
        try:
            values = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"The time column {name!r} does not hold times ({error}); "
                "convert it to dates, timestamps or numbers."
            ) from None
    return numbers(Column(name, "number"), values)[:, 0]
