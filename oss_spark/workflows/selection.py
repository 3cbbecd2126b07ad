"""Number the copies of each row, and judge which majority rows one-sided selection removes.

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

from oss_spark.core.features.input_schema import IS_MINORITY
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.selection import STEPS, condense_in_batch, find_links
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.resampling.sampling import REGION_VALUES, SELECTIONS, Sampling, number_copies
from oss_spark.core.table.hashing import find_distinct, minority_of, row_keys
from oss_spark.core.table.labels import read_labels
from oss_spark.engines.dataset import Batch, Batches, Dataset

# The columns that `judged` adds. They hold no null, which Spark 3.5 would hand over as a float.
KEY = "\x1fkey"  # the row hash, with the class
SERIAL = "\x1fserial"  # the row's place among its copies
KIND = "\x1fkind"  # a place in KINDS
UNLABELLED, SAFE, REDUNDANT, BORDERLINE = range(4)
KINDS = None, "safe", "redundant", "borderline or noisy"

_STAYING = "\x1fstaying"  # in a majority row's first copy: how many are left after condensing
_OUTPUTS = pa.schema({KEY: pa.int64(), SERIAL: pa.int64(), KIND: pa.int8(), _STAYING: pa.int64()})


@contextmanager
def judged(rows: Dataset, sampling: Sampling, tiebreak_columns: list[str]) -> Iterator[Dataset]:
    """``rows`` with their verdicts. ``tiebreak_columns`` decide which of several copies stay."""
    is_exact = sampling.method in SELECTIONS and sampling.is_exact
    minority = None
    if is_exact:
        sampling.require_shareable_minority("search in blocks with --block-rows 4096")
        _, cloud = collect_minority(rows, sampling)
        minority = cloud.points(np.arange(len(cloud.keys)))
    group_of, n_groups = _grouping(rows, sampling)
    compute = partial(_judge_group, sampling, minority, tiebreak_columns)
    with rows.map_groups(group_of, sampling.inputs.names, n_groups, compute, _OUTPUTS) as result:
        if minority is not None and "tomek" in STEPS[sampling.method]:
            result = _with_links(result, sampling, minority)
        yield result


def collect_minority(
    rows: Dataset, sampling: Sampling, others: Sequence[str] = ()
) -> tuple[Batch, Cloud]:
    """Its distinct rows in key order: their features, label and ``others``; and the same as points."""
    inputs = sampling.inputs
    names = list(dict.fromkeys([*sampling.inputs.needed, *others]))

    def pick(batches: Batches) -> list[Batch]:
        return [own.filter(own.column(IS_MINORITY)) for own in map(inputs.labelled, batches)]

    batch = pa.concat_batches(rows.select(names).fold(pick, add))
    keys = inputs.keys(batch)
    first, places = find_distinct(keys)
    if sampling.method == "smote":  # rows with one key can differ, as two times within an hour do
        chosen = np.flatnonzero(number_copies(batch, places, names) == 0)
        first[places[chosen]] = chosen
    distinct = batch.select(names).take(first)
    return distinct, _cloud(sampling, distinct, keys[first], np.bincount(places))


def keys_of(batch: Batch) -> Array:
    return np.asarray(batch.column(KEY)).view(np.uint64).copy()


def _grouping(rows: Dataset, sampling: Sampling) -> tuple[Callable[[Batch], Array], int]:
    if sampling.method in SELECTIONS and not sampling.is_exact:
        # Half of the tree's nodes are leaves, which are the regions.
        leaves = np.cumsum(sampling.regions.children == 0) - 1
        return lambda batch: leaves[sampling.regions.locate(sampling.values(batch))], int(
            leaves[-1]
        ) + 1
    n_values = sampling.n_rows * (len(rows.names) + len(sampling.metric.scales)) // 2
    n_groups = rows.parallelism + n_values // REGION_VALUES

    def by_hash(batch: Batch) -> Array:
        keys = row_keys(batch, sampling.inputs.columns, np.zeros(len(batch), bool), seed=0)
        return (keys >> np.uint64(32)).astype(np.int64) % n_groups

    return by_hash, n_groups


def _judge_group(
    sampling: Sampling, minority: Points | None, tiebreak_columns: list[str], group: Batch
) -> list[Array]:
    batch = sampling.inputs.labelled(group)
    keys = sampling.inputs.keys(batch)
    first, places = find_distinct(keys)
    counts, linked = np.bincount(places).astype(np.float64), np.zeros(len(first))
    staying, steps = counts, STEPS.get(sampling.method, ())
    if len(batch) and steps and (minority is None or "cnn" in steps):
        cloud = _cloud(
            sampling, batch.select(sampling.inputs.names).take(first), keys[first], counts
        )
        if minority is None:
            options = sampling.options
            staying, linked = select_in_blocks(
                cloud, options.block_rows, sampling.method, options.condense
            )
        else:
            staying = counts.copy()
            for part in cloud.shards(np.flatnonzero(~minority_of(cloud.keys))):
                staying[part] = condense_in_batch(cloud.points(part), minority, sampling.anchor)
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


def _with_links(rows: Dataset, sampling: Sampling, minority: Points) -> Dataset:
    """The exact Tomek links, found by a few passes over what condensing left of the majority."""
    majority = rows.select([*sampling.inputs.names, KEY, _STAYING])

    def over_majority(
        function: Callable[[Iterable[Points]], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        return majority.fold(partial(_on_points, sampling, function), merge, n_rows=sampling.n_rows)

    links = find_links(over_majority, minority)

    def mark(batch: Batch) -> list[Array]:
        kinds, keys = np.array(batch.column(KIND)), keys_of(batch)
        own = np.flatnonzero(np.isin(keys, links.keys) & (kinds == SAFE))
        n_linked = links.copies[links.keys.searchsorted(keys[own])]
        kinds[own[np.asarray(batch.column(SERIAL))[own] < n_linked]] = BORDERLINE
        return [kinds]

    return rows.map_batches(mark, [KEY, SERIAL, KIND], pa.schema({KIND: pa.int8()}))


def _on_points(
    sampling: Sampling, function: Callable[[Iterable[Points]], Any], batches: Batches
) -> Any:
    def shards() -> Iterator[Points]:
        for batch in batches:
            staying = np.asarray(batch.column(_STAYING))
            if len(kept := np.flatnonzero(staying)):
                cloud = _cloud(sampling, batch, keys_of(batch), staying)
                yield from map(cloud.points, cloud.shards(kept))

    return function(shards())


def _cloud(sampling: Sampling, batch: Batch, keys: Array, counts: Array) -> Cloud:
    values = partial(sampling.values(batch).take, axis=0)
    return Cloud(sampling.metric, keys, counts.astype(np.float64), values)
