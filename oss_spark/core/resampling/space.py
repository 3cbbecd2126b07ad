"""What the samplers that look for neighbours learn from the profile's sample."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from oss_spark.core.features.sample import Sample
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.blocks import Cuts
from oss_spark.core.neighbours.distance import Metric, stacked
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.slabs import Cloud
from oss_spark.core.resampling import sampling
from oss_spark.core.table.hashing import canonical, minority_of


@dataclass(frozen=True, eq=False)
class Space:
    metric: Metric
    anchor: Points  # x0: the majority row with the lowest hash
    regions: Cuts

    @classmethod
    def learn(cls, job: sampling.Sampling, sample: Sample) -> "Space":
        columns, sizes = job.inputs.columns, (job.classes.n_majority, job.classes.n_minority)
        values = stacked(sample.rows, columns)
        metric = Metric.learn(columns, values, sample, sizes, job.options.scale)
        cloud = Cloud(
            metric, sample.keys, sample.counts, partial(metric.values(values).take, axis=0)
        )
        majority = np.flatnonzero(~minority_of(sample.keys))
        region_rows = max(sampling.REGION_VALUES // values.shape[1], 16 * job.options.block_rows)
        regions = Cuts.learn(
            cloud.values(majority), metric, len(majority) * region_rows / sum(sizes)
        )
        return cls(metric, cloud.points(majority[:1]), regions)

    def values(self, batch: pa.RecordBatch) -> Array:
        return self.metric.values(stacked(batch, self.metric.columns))

    def cloud(self, batch: pa.RecordBatch, keys: Array, counts: Array) -> Cloud:
        """A shard's values are gathered when they are needed, and so stay in cache."""
        by_column = [canonical(own, batch.column(own.name)) for own in self.metric.columns]

        def values(rows: Array) -> Array:
            parts = [matrix.take(rows, axis=0) for matrix in by_column]
            return self.metric.values(np.hstack(parts) if parts[1:] else parts[0])

        return Cloud(self.metric, keys, counts.astype(np.float64), values)
