"""What the samplers decide, the same on Spark and on threads.

Identical rows are judged once, as one point with a count. Their copies are numbered from 0 by a
hash of the other columns, and a rule that keeps n of them keeps the first n.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.input_schema import InputSchema, Profile, first_pass
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.blocks import Cuts
from oss_spark.core.neighbours.distance import Metric, stacked
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.slabs import Cloud
from oss_spark.core.table.columns import describe, kind_of
from oss_spark.core.table.hashing import ONE, minority_of, row_keys, scramble
from oss_spark.core.table.labels import Classes
from oss_spark.errors import InputError
from oss_spark.options import SamplerOptions

SELECTIONS = ("oss", "tomek", "cnn")
OVERSAMPLERS = ("smote", "random-over")
MAX_PAIRS = 10**13  # of a minority and a majority row, in an exact search
MAX_SHARED_VALUES = 2**25  # of a minority that every task gets whole
_REGION_VALUES = 2**23  # in a region: the blocks that one task holds at a time


@dataclass(frozen=True, eq=False)
class Sampling:
    method: str
    options: SamplerOptions
    classes: Classes
    inputs: InputSchema
    metric: Metric
    anchor: Points  # x0: the majority row with the lowest hash
    regions: Cuts
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        method: str,
        inputs: InputSchema,
        classes: Classes,
        scan: Callable[[InputSchema], Profile],
        options: SamplerOptions,
    ) -> "Sampling":
        sizes = classes.n_majority, classes.n_minority
        target_sizes(method, options.ratio, *sizes)  # refuses the impossible before any work
        if method in SELECTIONS and not options.block_rows and sizes[0] * sizes[1] > MAX_PAIRS:
            raise InputError(
                f"Exact selection would compare {sizes[1]:,} rows with {sizes[0]:,}, over the limit "
                f"of {MAX_PAIRS:.0e} pairs; search in blocks with --block-rows 4096."
            )
        inputs, profile = first_pass(inputs, classes, scan, options)
        notes = profile.notes
        sample = profile.collector.sample()
        values = stacked(sample.rows, inputs.columns)
        metric = Metric.learn(inputs.columns, values, sample, sizes, options.scale)
        cloud = Cloud(
            metric, sample.keys, sample.counts, partial(metric.values(values).take, axis=0)
        )
        majority = np.flatnonzero(~minority_of(sample.keys))
        region_rows = max(_REGION_VALUES // values.shape[1], 16 * options.block_rows)
        regions = Cuts.learn(
            cloud.values(majority), metric, len(majority) * region_rows / sum(sizes)
        )
        return cls(
            method, options, classes, inputs, metric, cloud.points(majority[:1]), regions, notes
        )

    @property
    def n_rows(self) -> int:
        return self.classes.n_majority + self.classes.n_minority

    @property
    def is_judged_in_shards(self) -> bool:
        """Whether any split of the majority gives the same verdicts. Blocks and Hart's walk do not."""
        is_walk = self.options.condense == "sequential" and self.method != "tomek"
        return not (self.options.block_rows or is_walk)

    def values(self, batch: pa.RecordBatch) -> Array:
        return self.metric.values(stacked(batch, self.inputs.columns))

    def require_shareable_minority(self, remedy: str) -> None:
        if self.classes.n_minority * len(self.metric.scales) > MAX_SHARED_VALUES:
            raise InputError(
                f"The minority has {self.classes.n_minority:,} rows of {len(self.metric.scales):,} "
                f"features, over the limit of {MAX_SHARED_VALUES:,} values; {remedy}."
            )

    def account(self, by_cnn: int, by_tomek: int) -> dict[str, Any]:
        """What each step did, given the rows that selection removed."""
        classes = self.classes
        selected = classes.n_majority - by_cnn - by_tomek
        majority, minority = target_sizes(
            self.method, self.options.ratio, selected, classes.n_minority
        )
        return {
            "method": self.method,
            "positive": classes.positive,
            "majority_before": classes.n_majority,
            "minority_before": classes.n_minority,
            "removed_by_cnn": by_cnn,
            "removed_by_tomek": by_tomek,
            "removed_at_random": selected - majority,
            "added": minority - classes.n_minority,
            "majority_after": majority,
            "minority_after": minority,
            "notes": self.notes,
        }


def target_sizes(
    method: str, ratio: float | None, n_majority: int, n_minority: int
) -> tuple[int, int]:
    """The classes' sizes once ``ratio`` is reached, by adding minority or removing majority rows."""
    if ratio is None and method in SELECTIONS:
        return n_majority, n_minority
    ratio = ratio or 1.0
    if method in OVERSAMPLERS:
        majority, minority = n_majority, round(ratio * n_majority)
    else:
        majority, minority = round(n_minority / ratio), n_minority
    if not 0 < majority <= n_majority or minority < n_minority:
        raise InputError(
            f"{method} cannot reach a ratio of {ratio:g} from {n_minority:,} minority and "
            f"{n_majority:,} majority rows; ask for a {'higher' if majority else 'lower'} one."
        )
    return majority, minority


def tickets(keys: Array, serials: Array) -> Array:
    """A lottery number for each row, so that a random choice is the same in any layout."""
    return (scramble(keys + scramble(serials.astype(np.uint64))) >> ONE).view(np.int64)


def hashable(fields: Iterable[pa.Field]) -> list[str]:
    """The columns, among those that are not features, whose values can tell copies apart."""
    names = []
    for field in fields:
        with suppress(InputError):
            names += [field.name] if kind_of(field.name, field.type) != "vector" else []
    return names


def tiebreaks(batch: pa.RecordBatch) -> Array:
    """A hash of ``hashable`` columns."""
    columns = sorted(describe(batch), key=lambda column: column.name)
    return row_keys(batch, columns, np.zeros(batch.num_rows, bool), 0).view(np.int64)
