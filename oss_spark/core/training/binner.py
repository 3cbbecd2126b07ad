"""The map's first step: from a batch of the user's table to the rows that travel to the tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import count_bins, transposed
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.input_schema import InputSchema
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import checksum, minority_of
from oss_spark.core.training.forward import Forward
from oss_spark.core.training.importance_sampling import ImportanceSampler
from oss_spark.core.training.learned import Learned
from oss_spark.core.training.rows import N_CLUSTERS, Period, Rows
from oss_spark.core.training.sparse import Sparsity


@dataclass(frozen=True, eq=False)
class Receipt:
    """What the map saw. Those of a table's parts add up to the table's."""

    checksum: Array  # of the rows that the profile saw too
    n_dropped: int  # by importance sampling
    n_late: Array  # rows of the majority, and of the minority
    by_bin: Array | int  # (features, bins): rows, if the binner counts them

    def __add__(self, other: "Receipt") -> "Receipt":
        return Receipt(
            self.checksum + other.checksum,
            self.n_dropped + other.n_dropped,
            self.n_late + other.n_late,
            self.by_bin + other.by_bin,
        )


@dataclass(frozen=True, eq=False)
class Binner:
    inputs: InputSchema
    encoding: Encoding
    learned: Learned
    forward: Forward | None
    sampler: ImportanceSampler | None
    sparsity: Sparsity | None
    counts_bins: bool  # whether the sample cannot be trusted with the bins' frequencies

    def rows(self, batch: pa.RecordBatch) -> tuple[Rows, Receipt]:
        inputs = self.inputs
        bins, keys, weights = self.encoding.bin(batch), inputs.keys(batch), inputs.weights(batch)
        periods, clusters = self._place(batch)
        is_late = periods == Period.LATE
        profiled = keys[~is_late] if "validation_col" in inputs.roles else keys
        n_late = np.bincount(minority_of(keys[is_late]), minlength=2)
        by_bin = count_bins(bins) if self.counts_bins else 0
        factors, kept = np.ones(len(keys)), np.arange(len(keys))
        if self.sampler:
            factors = self.sampler.factors(bins, keys)
            kept = np.flatnonzero(factors)
            bins = bins.take(kept, axis=1)
        rows = Rows.of(transposed(bins), keys[kept], (weights * factors)[kept])
        rows = self.sparsity.packed(rows) if self.sparsity else rows
        rows.represented = factors[kept]
        rows = rows.placed(periods[kept], clusters[kept], self._eras(batch)[kept])
        rows = self.learned.with_parents(rows, self.encoding.source(batch), kept)
        return rows, Receipt(checksum(profiled), batch.num_rows - len(rows), n_late, by_bin)

    def _eras(self, batch: pa.RecordBatch) -> Array:
        if self.forward and self.learned.n_features:
            return self.forward.eras(batch)
        return np.zeros(batch.num_rows, np.uint8)

    def _place(self, batch: pa.RecordBatch) -> tuple[Array, Array]:
        """Each row's period and cluster."""
        periods = np.full(batch.num_rows, Period.EARLY, np.uint8)
        clusters = np.zeros(batch.num_rows, np.uint16)
        if self.forward:
            periods, clusters = self.forward.place(batch)
        if "validation_col" in self.inputs.roles:
            periods[self.inputs.is_validation(batch)] = Period.LATE
        if "group_col" in self.inputs.roles:
            clusters = (self.inputs.group_positions(batch) * N_CLUSTERS).astype(np.uint16)
        return periods, clusters
