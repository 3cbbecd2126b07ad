"""The samplers on Spark. The majority stays on the cluster, and the user's columns in the JVM."""

import logging
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from oss_spark.core.features.input_schema import IS_MINORITY
from oss_spark.core.neighbours.selection import STEPS, find_links
from oss_spark.core.neighbours.smote import Parents, shortage
from oss_spark.core.resampling import shipping as remote
from oss_spark.core.resampling.sampling import (
    OVERSAMPLERS,
    SELECTIONS,
    Sampling,
    hashable,
    tiebreaks,
)
from oss_spark.core.resampling.shipping import COPIES, KEY, REGION, SERIAL
from oss_spark.core.resampling.synthesis import Synthesis
from oss_spark.errors import InputError
from oss_spark.ml.frames import Frame, cached, plain_errors
from oss_spark.ml.intake import empty_batch, survey, take_in
from oss_spark.options import ResampleOptions

log = logging.getLogger(__name__)

KIND, SYNTHETIC = "kind", "synthetic"
SAFE, REDUNDANT, BORDERLINE = "safe", "redundant", "borderline or noisy"
SEQUENTIAL_BLOCK_ROWS = 50_000  # Hart's walk cannot be shared among tasks, so Spark needs blocks
_FEWEST_PARTITIONS, _PARTITION_VALUES = 2, 2**23
_KIND, _TICKET = "\x1fkind", "\x1fticket"


@contextmanager
def resampled(
    source: Frame, label: str, method: str, options: ResampleOptions
) -> Iterator[tuple[Frame, dict[str, Any]]]:
    """The new table and an account of it. Use the table inside the block, while it is cached."""
    _require_sense(source, method, options)
    with ExitStack() as caches, plain_errors():
        log.info("Counting the classes")
        frame, inputs, classes = take_in(caches.enter_context(cached(source)), label, options)
        log.info("Profiling the columns")
        sampling = Sampling.prepare(
            method, inputs, classes, partial(survey, frame, classes), options
        )
        log.info("Resampling")
        rows = caches.enter_context(cached(_numbered(frame, label, sampling)))
        removed: dict[str, int] = {}
        if method in SELECTIONS:
            rows = _judged(rows, sampling, caches)
            removed = dict(rows.df.groupBy(rows[_KIND]).count().collect())
        account = sampling.account(removed.get(REDUNDANT, 0), removed.get(BORDERLINE, 0))
        if options.annotate:
            unlabelled = frame.where(frame[IS_MINORITY].isNull()).select(
                source.names, {KIND: F.lit(None)}
            )
            result = rows.select(source.names, {KIND: rows[_KIND]}).union(unlabelled)
        elif method in OVERSAMPLERS:
            minority = rows.where(rows[IS_MINORITY])
            if method == "smote":
                new = _synthesised(minority, source, label, sampling, account)
            else:
                new = _copied(minority, classes.n_minority, account["added"])
            result = rows.select(source.names, {SYNTHETIC: F.lit(False)})
            result = result.union(new.select(source.names, {SYNTHETIC: F.lit(True)}))
        else:
            result = rows.where(rows[_KIND] == SAFE) if method in SELECTIONS else rows
            if account["removed_at_random"]:
                result = _ticketed(result)
                wins = _lowest(
                    result.where(~result[IS_MINORITY]),
                    account["majority_after"],
                    classes.n_majority,
                )
                result = result.where(result[IS_MINORITY] | wins)
            result = result.select(source.names)
        yield result, account


def _require_sense(source: Frame, method: str, options: ResampleOptions) -> None:
    if options.annotate and (method not in SELECTIONS or options.ratio):
        raise InputError(
            "annotate explains a selection; use it with oss, tomek or cnn, and no ratio."
        )
    added = KIND if options.annotate else SYNTHETIC if method in OVERSAMPLERS else None
    if added in [name.lower() for name in source.names]:
        raise InputError(
            f"The input already has a column {added!r}, which {method} adds; rename it."
        )


def _numbered(frame: Frame, label: str, sampling: Sampling) -> Frame:
    """The labelled rows, each with its key, the number of its copies, and its place among them."""
    frame, features = frame.where(frame[IS_MINORITY].isNotNull()), sampling.inputs.names
    others = [name for name in frame.names if name not in [*features, label, IS_MINORITY]]
    frame = frame.computing(
        KEY, partial(remote.keys_of, sampling), [*features, IS_MINORITY], "long"
    )
    if names := hashable(empty_batch(frame, others).schema):
        frame = frame.computing(SERIAL, tiebreaks, names, "long")
    else:
        frame = frame.adding({SERIAL: F.lit(0)})
    # Left to Spark, a cached shuffle has 200 partitions, and each costs a Python task in each pass.
    n_values = sampling.n_rows * (len(others) + len(sampling.metric.scales))
    n_partitions = _FEWEST_PARTITIONS + n_values // _PARTITION_VALUES
    frame = Frame(frame.df.repartition(n_partitions, frame[KEY]), frame.names)
    copies = Window.partitionBy(frame[KEY])
    # Where the core's hash sees no difference, the text of the remaining columns decides.
    order = copies.orderBy(
        frame[SERIAL], *(frame[name].cast("string") for name in [label, *others])
    )
    everyone = order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    return frame.adding(
        {SERIAL: F.row_number().over(order) - 1, COPIES: F.count("*").over(everyone)}
    )


def _judged(rows: Frame, sampling: Sampling, caches: ExitStack) -> Frame:
    """``rows`` with each one's kind."""
    points = rows.where(rows[SERIAL] == 0).select(
        [*sampling.inputs.names, KEY, COPIES, IS_MINORITY]
    )
    if sampling.is_judged_in_shards:
        verdicts = _judge_exactly(points, sampling, caches)
    else:
        verdicts = _judge_in_blocks(points, sampling)
    verdicts = caches.enter_context(cached(Frame(verdicts))).named()
    kind = F.when(rows[SERIAL] >= F.col("condensed"), REDUNDANT).when(F.col("linked"), BORDERLINE)
    joined = rows.df.join(verdicts, rows[KEY] == F.col("key"), "left")
    return Frame(joined.select(*rows.df.columns, kind.otherwise(SAFE)), [*rows.names, _KIND])


def _judge_in_blocks(points: Frame, sampling: Sampling) -> DataFrame:
    points = points.computing(
        REGION, partial(remote.regions_of, sampling), sampling.inputs.names, "long"
    )
    grouped = points.df.repartition(2 * len(sampling.regions.children), points[REGION])
    block_rows = sampling.options.block_rows or SEQUENTIAL_BLOCK_ROWS
    judge = partial(remote.judge_regions, sampling, block_rows)
    return Frame(grouped.sortWithinPartitions(points[REGION]), points.names).map(
        judge, remote.VERDICTS
    )


def _judge_exactly(points: Frame, sampling: Sampling, caches: ExitStack) -> DataFrame:
    sampling.require_shareable_minority("search in blocks with --block-rows 4096")
    minority = remote.points_of(sampling, _collected(points.where(points[IS_MINORITY])))
    majority, linked = points.where(~points[IS_MINORITY]), np.empty(0, np.uint64)
    if "cnn" in STEPS[sampling.method]:
        condense = partial(remote.condensed_counts, sampling, minority)
        majority = caches.enter_context(
            cached(majority.computing(COPIES, condense, majority.names, "long"))
        )

    def over_majority(function: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        on_partition = partial(remote.on_points, sampling, function)
        return majority.where(majority[COPIES] > 0).gather(
            on_partition, merge, sampling.classes.n_majority
        )

    if "tomek" in STEPS[sampling.method]:
        linked = find_links(over_majority, minority)
    majority = majority.computing("\x1flinked", partial(remote.is_among, linked), [KEY], "boolean")
    return majority.select([KEY, COPIES, "\x1flinked"]).df.toDF("key", "condensed", "linked")


def _collected(minority: Frame) -> pa.RecordBatch:
    return remote.in_key_order(minority.gather(list, operator.add))


def _ticketed(rows: Frame) -> Frame:
    return rows.computing(_TICKET, remote.tickets_of, [KEY, SERIAL], "long")


def _lowest(rows: Frame, n_rows: int, n_all: int) -> Column:
    """Whether a ticket is among the ``n_rows`` lowest of ``rows``, found without sorting them."""
    if not n_rows:
        return F.lit(False)
    bucket = F.shiftright(rows[_TICKET], 63 - n_all.bit_length() // 2)  # as many as each has rows
    buckets, sizes = np.array(sorted(rows.df.groupBy(bucket).count().collect())).T
    last = sizes.cumsum().searchsorted(n_rows)
    inside = sorted(rows.df.where(bucket == int(buckets[last])).select(rows[_TICKET]).collect())
    return rows[_TICKET] <= inside[n_rows - sizes[:last].sum() - 1][0]


def _copied(minority: Frame, n_rows: int, n_new: int) -> Frame:
    """As many copies of every row, and one more of some."""
    minority, (each, remainder) = _ticketed(minority), divmod(n_new, n_rows)
    n_copies = each + _lowest(minority, remainder, n_rows).cast("int")
    return minority.adding({COPIES: F.explode(F.array_repeat(F.lit(0), n_copies))})


def _synthesised(
    minority: Frame, source: Frame, label: str, sampling: Sampling, account: dict[str, Any]
) -> Frame:
    """New rows. Columns that are not features, such as ids, are null in them."""
    sampling.require_shareable_minority("use random-over")
    account["notes"] = account["notes"] + shortage(sampling.classes.n_minority)
    made, options = [*sampling.inputs.names, label], sampling.options
    batch = _collected(minority.where(minority[SERIAL] == 0).select([*made, KEY, COPIES]))
    parents = Parents.find(
        remote.cloud_of(sampling, batch), np.arange(batch.num_rows), options.block_rows
    )
    synthesis = Synthesis(
        batch.select(made), sampling.inputs.columns, parents, account["added"], options.seed
    )
    schema = StructType([StructField(f"c{i}", source.types[name]) for i, name in enumerate(made)])
    new = Frame(
        Frame(source.df.sparkSession.range(synthesis.n_chunks)).map(synthesis.chunks, schema), made
    )
    return new.adding(
        {name: F.lit(None).cast(source.types[name]) for name in source.names if name not in made}
    )
