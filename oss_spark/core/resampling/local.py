"""One-sided selection of a table in memory, on threads."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.blocks import order_by_block
from oss_spark.core.neighbours.search import Points
from oss_spark.core.neighbours.selection import STEPS, condense_in_batch, find_links
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.resampling.sampling import Sampling, hashable, tickets, tiebreaks
from oss_spark.core.table.hashing import find_distinct, minority_of
from oss_spark.core.table.tables import Table
from oss_spark.core.threads import count_threads, map_on_threads, single_threaded_blas
from oss_spark.core.training.local import survey, take_in
from oss_spark.options import SamplerOptions


def select_rows(
    table: Table,
    labels: pa.Array,
    label: str | None,
    method: str,
    options: SamplerOptions,
    n_jobs: int | None,
) -> tuple[Array, dict[str, Any]]:
    """The positions of the rows that stay, and an account of the others."""
    used, inputs, classes = take_in(table, labels, label, options)
    sampling = Sampling.prepare(
        method, inputs, classes, partial(survey, used, n_jobs=n_jobs), options
    )
    rows = np.arange(table.n_rows) if used.is_used is None else np.flatnonzero(used.is_used)
    keys = np.concatenate(
        map_on_threads(lambda span: sampling.inputs.keys(used.batch(span)), used.spans(), n_jobs)
    )
    first, places = find_distinct(keys)
    keys, first, counts = keys[first], rows[first], np.bincount(places).astype(np.float64)
    cloud = Cloud(sampling.metric, keys, counts, lambda own: sampling.values(used.take(first[own])))
    with single_threaded_blas():
        condensed, is_linked = _judge(cloud, sampling, n_jobs)
    n_staying = np.where(is_linked, 0, condensed)
    account = sampling.account(round((counts - condensed).sum()), round(condensed[is_linked].sum()))

    is_parted = (
        (counts > 1) & (n_staying > 0) & ((n_staying < counts) | (options.ratio is not None))
    )
    copies, serials = np.flatnonzero(is_parted[places]), np.zeros(len(rows), np.int64)
    if len(copies):
        others = [name for name in table.columns if name not in [*sampling.inputs.names, label]]
        copies = copies[
            np.lexsort((_tiebreaks(table.select(others))[rows[copies]], places[copies]))
        ]
        serials[copies] = np.arange(len(copies)) - places[copies].searchsorted(places[copies])
    stays = serials < n_staying[places]
    if account["removed_at_random"]:
        drawn = np.flatnonzero(stays & ~minority_of(keys)[places])
        by_ticket = drawn[tickets(keys[places[drawn]], serials[drawn]).argsort()]
        stays[by_ticket[account["majority_after"] :]] = False
    return rows[stays], account


def _tiebreaks(others: Table) -> Array:
    batch = others.batch(slice(None))
    names = hashable(batch.schema)
    return tiebreaks(batch.select(names)) if names else np.zeros(others.n_rows, np.int64)


def _judge(cloud: Cloud, sampling: Sampling, n_jobs: int | None) -> tuple[Array, Array]:
    """Each point's count after CNN, and whether it is then in a Tomek link."""
    method, options = sampling.method, sampling.options
    if sampling.is_judged_in_shards:
        return _judge_in_shards(cloud, sampling, n_jobs)
    everyone = np.arange(len(cloud.keys))
    parts = [everyone]
    if options.block_rows:
        regions = np.concatenate(
            map_on_threads(
                lambda rows: sampling.regions.locate(cloud.values(rows)),
                cloud.shards(everyone),
                n_jobs,
            )
        )
        order = order_by_block(regions)
        parts = np.split(order, np.flatnonzero(np.diff(regions[order])) + 1)
    counts, is_linked = np.empty(len(everyone)), np.empty(len(everyone), bool)

    def judge(rows: Array) -> None:
        counts[rows], is_linked[rows] = select_in_blocks(
            cloud.take(rows), options.block_rows, method, options.condense
        )

    map_on_threads(judge, parts, n_jobs)
    return counts, is_linked


def _judge_in_shards(cloud: Cloud, sampling: Sampling, n_jobs: int | None) -> tuple[Array, Array]:
    is_minority, counts = minority_of(cloud.keys), cloud.counts.copy()
    minority, majority = cloud.points(np.flatnonzero(is_minority)), np.flatnonzero(~is_minority)

    def condense(rows: Array) -> None:
        counts[rows] = condense_in_batch(cloud.points(rows), minority, sampling.anchor)

    if "cnn" in STEPS[sampling.method]:
        map_on_threads(condense, cloud.shards(majority), n_jobs)
    if "tomek" not in STEPS[sampling.method]:
        return counts, np.zeros(len(counts), bool)
    condensed = replace(cloud, counts=counts)
    shares = np.array_split(majority[counts[majority] > 0], count_threads(n_jobs))

    def over_majority(
        function: Callable[[Iterable[Points]], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        def on_share(rows: Array) -> Any:
            return function(map(condensed.points, cloud.shards(rows)))

        return reduce(merge, map_on_threads(on_share, shares, n_jobs))

    is_linked = np.zeros(len(counts), bool)
    is_linked[cloud.keys.searchsorted(find_links(over_majority, minority))] = True
    return counts, is_linked
