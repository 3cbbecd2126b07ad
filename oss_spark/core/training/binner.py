"""The map's first step: from a batch of the user's table to the rows that travel to the tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import transposed
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.intake import Intake
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import checksum
from oss_spark.core.training.rows import GROUP_STEPS, LATE, Rows
from oss_spark.core.training.thinning import Thinning


@dataclass(frozen=True, eq=False)
class Binner:
    intake: Intake
    encoding: Encoding
    first_late_moment: float | None
    thinning: Thinning | None

    def rows(self, batch: pa.RecordBatch) -> tuple[Rows, Array]:
        """With a receipt: the checksum of the rows that the first pass saw too, and how many were shed."""
        intake, tags = self.intake, np.zeros(batch.num_rows, np.uint16)
        bins, keys, weights = self.encoding.bin(batch), intake.keys(batch), intake.weights(batch)
        receipt = np.append(checksum(keys), np.uint64(0))
        if "group_col" in intake.roles:
            tags |= (intake.group_positions(batch) * GROUP_STEPS).astype(np.uint16)
        if self.first_late_moment is not None:
            tags |= LATE * (intake.moments(batch) >= self.first_late_moment)
        if "validation_col" in intake.roles:
            tags |= LATE * intake.is_validation(batch)
            receipt[:-1] = checksum(keys[tags < LATE])
        if self.thinning:
            weights = weights * self.thinning.factors(bins, keys)
            kept = np.flatnonzero(weights)
            bins, keys, weights, tags = (
                array.take(kept, axis=-1) for array in (bins, keys, weights, tags)
            )
            receipt[-1] = batch.num_rows - len(kept)
        return Rows.of(transposed(bins), keys, weights, tags), receipt
