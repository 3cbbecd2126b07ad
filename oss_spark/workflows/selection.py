"""Judge which majority rows one-sided selection removes.

One shuffle brings identical rows, or whole regions of space, together. The majority stays in the
tasks. Only the minority, and the majority rows that are nearest to it, reach the driver.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.selection import STEPS, condense_in_batch, find_links
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.resampling.sampling import Sampling, number_copies
from oss_spark.core.resampling.space import Space
from oss_spark.core.table.hashing import find_distinct, minority_of
from oss_spark.core.table.labels import read_labels
from oss_spark.engines.dataset import Batch, Batches, Dataset, Grouping
from oss_spark.workflows.lottery import KEY, SERIAL, by_copies, keys_of

KIND = "\x1fkind"  # a place in KINDS
UNLABELLED, SAFE, REDUNDANT, BORDERLINE = range(4)
KINDS = None, "safe", "redundant", "borderline or noisy"

_STAYING = "\x1fstaying"  # in a majority row's first copy: how many are left after condensing
_OUTPUTS = pa.schema({KEY: pa.int64(), SERIAL: pa.int64(), KIND: pa.int8(), _STAYING: pa.int64()})


@contextmanager
def judged(
    rows: Dataset, sampling: Sampling, space: Space, tiebreak_columns: list[str]
) -> Iterator[Dataset]:
    """``rows`` with ``KEY``, ``SERIAL`` and ``KIND``. ``tiebreak_columns`` decide which of several copies stay."""
    minority = None
    if sampling.is_exact:
        sampling.require_shareable_minority("search in blocks with --block-rows 4096")
        _, cloud = collect_minority(rows, sampling, space)
        minority = cloud.points(np.arange(len(cloud.keys)))
    compute = partial(_judge_group, sampling, space, minority, tiebreak_columns)
    with rows.map_groups(_grouping(rows, sampling, space), compute, _OUTPUTS) as result:
        if minority is not None and "tomek" in STEPS[sampling.method]:
            result = _with_links(result, sampling, space, minority)
        yield result


def collect_minority(
    rows: Dataset, sampling: Sampling, space: Space, others: Sequence[str] = ()
) -> tuple[Batch, Cloud]:
    """Its distinct rows in key order: their features, label and ``others``; and the same as points."""
    inputs = sampling.inputs
    names = list(dict.fromkeys([*sampling.inputs.needed, *others]))
    minority = rows.select(names).where_among(inputs.label, inputs.minority)
    batch = inputs.labelled(pa.concat_batches(minority.fold(_compact, add, is_small=True)))
    keys = inputs.keys(batch)
    first, places = find_distinct(keys)
    if sampling.method == "smote":  # rows with one key can differ, as two times within an hour do
        chosen = np.flatnonzero(number_copies(batch, places, names) == 0)
        first[places[chosen]] = chosen
    distinct = batch.select(names).take(first)
    return distinct, space.cloud(distinct, keys[first], np.bincount(places))


def _compact(batches: Batches) -> list[Batch]:
    """Their columns may be slices of one buffer, all of which would be pickled with each."""
    return [batch.take(np.arange(len(batch))) for batch in batches]


def _grouping(rows: Dataset, sampling: Sampling, space: Space) -> Grouping:
    if sampling.is_exact:
        return by_copies(rows, sampling.inputs, sampling.n_rows)
    # Half of the tree's nodes are leaves, which are the regions.
    leaves = np.cumsum(space.regions.children == 0) - 1

    def region_of(batch: Batch) -> Array:
        return leaves[space.regions.locate(space.values(batch))]

    return Grouping(region_of, sampling.inputs.names, int(leaves[-1]) + 1)


def _judge_group(
    sampling: Sampling,
    space: Space,
    minority: Points | None,
    tiebreak_columns: list[str],
    group: Batch,
) -> list[Array]:
    batch = sampling.inputs.labelled(group)
    keys = sampling.inputs.keys(batch)
    first, places = find_distinct(keys)
    counts, linked = np.bincount(places).astype(np.float64), np.zeros(len(first))
    staying, steps = counts, STEPS[sampling.method]
    if len(batch) and (minority is None or "cnn" in steps):
        cloud = space.cloud(batch.select(sampling.inputs.names).take(first), keys[first], counts)
        if minority is None:
            options = sampling.options
            staying, linked = select_in_blocks(
                cloud, options.block_rows, sampling.method, options.condense
            )
        else:
            staying = counts.copy()
            for part in cloud.shards(np.flatnonzero(~minority_of(cloud.keys))):
                staying[part] = condense_in_batch(cloud.points(part), minority, space.anchor)
    serials = number_copies(batch, places, tiebreak_columns)
    kinds = np.where(serials < linked[places], BORDERLINE, SAFE)
    kinds[serials >= staying[places]] = REDUNDANT
    in_first_copy = (staying[places] * ((serials == 0) & ~minority_of(keys))).astype(np.int64)
    columns = [keys.view(np.int64), serials, kinds.astype(np.int8), in_first_copy]
    is_labelled = np.asarray(read_labels(group.column(sampling.inputs.label)).is_valid())
    spread = [np.zeros(len(group), column.dtype) for column in columns]
    for whole, column in zip(spread, columns, strict=True):
        whole[is_labelled] = column
    return spread


def _with_links(rows: Dataset, sampling: Sampling, space: Space, minority: Points) -> Dataset:
    """The exact Tomek links, found by a few passes over what condensing left of the majority."""
    majority = rows.select([*sampling.inputs.names, KEY, _STAYING])

    def over_majority(
        function: Callable[[Iterable[Points]], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        return majority.fold(partial(_on_points, space, function), merge)

    links = find_links(over_majority, minority)

    def mark(batch: Batch) -> list[Array]:
        kinds, keys = np.array(batch.column(KIND)), keys_of(batch)
        own = np.flatnonzero(np.isin(keys, links.keys) & (kinds == SAFE))
        n_linked = links.copies[links.keys.searchsorted(keys[own])]
        kinds[own[np.asarray(batch.column(SERIAL))[own] < n_linked]] = BORDERLINE
        return [kinds]

    return rows.map_batches(mark, [KEY, SERIAL, KIND], pa.schema({KIND: pa.int8()}))


def _on_points(space: Space, function: Callable[[Iterable[Points]], Any], batches: Batches) -> Any:
    def shards() -> Iterator[Points]:
        for batch in batches:
            staying = np.asarray(batch.column(_STAYING))
            if len(kept := np.flatnonzero(staying)):
                cloud = space.cloud(batch, keys_of(batch), staying)
                yield from map(cloud.points, cloud.shards(kept))

    return function(shards())
