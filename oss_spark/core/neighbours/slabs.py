"""Work through many rows a few whole blocks at a time, so that little is held as float64."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.blocks import Cuts, order_by_block
from oss_spark.core.neighbours.distance import Metric
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.selection import select
from oss_spark.core.table.hashing import minority_of

_SLAB_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Cloud:
    """Distinct rows, each class in key order, whose values are made on demand."""

    metric: Metric
    keys: Array
    counts: Array
    values: Callable[[Array], Array]

    def blocks(self, rows: Array, block_rows: int) -> Array:
        if not 0 < block_rows < len(rows):
            return np.zeros(len(rows), np.uint32)
        stride = max(1, block_rows // tuning.SAMPLE_ROWS_PER_BLOCK)
        sample = rows[::stride]
        sample = sample[self.keys[sample].argsort()]
        cuts = Cuts.learn(self.values(sample), self.metric, block_rows / stride)
        return np.concatenate([cuts.locate(self.values(part)) for part in self.shards(rows)])

    def shards(self, rows: Array) -> list[Array]:
        return np.array_split(rows, 1 + len(rows) // self._slab_rows)

    def take(self, rows: Array) -> "Cloud":
        values = self.values
        return Cloud(self.metric, self.keys[rows], self.counts[rows], lambda own: values(rows[own]))

    def slabs(self, rows: Array, blocks: Array) -> Iterator[tuple[Array, Array]]:
        """``rows`` with their blocks, regrouped as runs of whole blocks."""
        order = order_by_block(blocks)
        rows, blocks = rows[order], blocks[order].astype(np.int64)
        starts = np.unique(blocks.searchsorted(blocks[:: self._slab_rows]))
        for start, stop in pairwise([*starts, len(rows)]):
            yield rows[start:stop], blocks[start:stop]

    def points(self, rows: Array, blocks: Array | None = None) -> Points:
        blocks = np.zeros(len(rows), np.int64) if blocks is None else blocks
        return Points.of(self.metric, self.values(rows), self.keys[rows], self.counts[rows], blocks)

    @property
    def _slab_rows(self) -> int:
        return max(1, _SLAB_VALUES // len(self.metric.scales))


def select_in_blocks(
    cloud: Cloud, block_rows: int, method: str, condense: str
) -> tuple[Array, Array]:
    """Each row's count after CNN, and how many of those copies Tomek links then remove.

    A block with no minority row is far from the border, and stays whole.
    """
    counts, linked = cloud.counts.copy(), np.zeros(len(cloud.keys))
    is_minority = minority_of(cloud.keys)
    blocks = cloud.blocks(np.arange(len(counts)), block_rows)
    contested = np.flatnonzero(np.bincount(blocks, is_minority)[blocks])
    for rows, row_blocks in cloud.slabs(contested, blocks[contested]):
        of_minority = is_minority[rows]
        majority = rows[~of_minority]
        counts[majority], linked[majority] = select(
            cloud.points(majority, row_blocks[~of_minority]),
            cloud.points(rows[of_minority], row_blocks[of_minority]),
            method,
            condense,
        )
    return counts, linked
