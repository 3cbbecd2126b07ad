"""Every sampler: the table with majority rows removed, or with minority rows added."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.neighbours.smote import Parents, shortage
from oss_spark.core.resampling.sampling import (
    OVERSAMPLERS,
    SELECTIONS,
    Sampling,
    require_possible,
)
from oss_spark.core.resampling.space import Space
from oss_spark.core.resampling.synthesis import Synthesis
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.table.labels import ProtectedPositives, unlabelled_note
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.options import ResampleOptions
from oss_spark.workflows.compiling import compile_once
from oss_spark.workflows.doubt import with_doubt
from oss_spark.workflows.lottery import (
    KEY,
    SERIAL,
    keys_of,
    last_winning_ticket,
    range_of_last_ticket,
    tickets_of,
    with_tickets,
)
from oss_spark.workflows.profiling import find_classes, profile_columns, without_row_ids
from oss_spark.workflows.selection import (
    BORDERLINE,
    KIND,
    KINDS,
    REDUNDANT,
    SAFE,
    collect_minority,
    judged,
)

log = logging.getLogger(__name__)

KIND_COLUMN, DOUBT_COLUMN, SYNTHETIC_COLUMN = "kind", "doubt", "synthetic"  # that the user sees

Account = dict[str, Any]


@contextmanager
def resampled(
    source: Dataset,
    label: str,
    method: str,
    options: ResampleOptions,
    carried: Mapping[str, str | None] | None = None,
    inherited: Sequence[str] = (),
    prefix: str = "",
) -> Iterator[tuple[Dataset, Account]]:
    """The new table, to be used inside the block, and an account of it.

    ``source`` must give the same rows on every read. The ``carried`` columns only pass through.
    Each comes with the column whose values it spells as a file had them, if there is one.
    In a made-up row, the ``inherited`` columns, such as weights, are those of its nearer parent.
    The names of the added columns start with ``prefix``.
    """
    kind, doubt, synthetic = (prefix + n for n in (KIND_COLUMN, DOUBT_COLUMN, SYNTHETIC_COLUMN))
    added = [kind, doubt] if options.annotate else [synthetic] if method in OVERSAMPLERS else []
    _require_sense(source, method, options, added)
    compile_once()
    carried = carried or {}
    require_columns(inherited, source.names, "the weights")
    own = source.select([name for name in source.names if name not in carried])
    inputs, classes = find_classes(own, label, options)
    classes = ProtectedPositives(**vars(classes))
    inputs = replace(inputs, minority=classes.minority)
    require_possible(method, options, classes)
    sampling = Sampling(method, options, classes, inputs, unlabelled_note(classes.n_unlabelled))
    if method in (*SELECTIONS, "smote"):  # these look for neighbours
        profile = profile_columns(own, inputs, classes)
        inputs, profile = without_row_ids(own, inputs, classes, profile, options, ready={})
        sampling = replace(sampling, inputs=inputs, notes=profile.notes)
        space = Space.learn(sampling, profile.collector.sample())
    log.info("Resampling")
    # Of several copies, these columns decide which stay.
    tiebreaks = [*sorted(set(own.names) - {*inputs.names, label}), label]
    labelled = source
    if classes.n_unlabelled:
        labelled = source.where_among(label, classes.positive + classes.negative)

    with ExitStack() as stack:
        if method in OVERSAMPLERS:
            account = sampling.account(0, 0)
            if method == "smote":
                account["notes"] = account["notes"] + shortage(classes.n_minority)
                new = _synthesised(source, sampling, space, account["added"], inherited)
            else:
                new = stack.enter_context(_copied(source, sampling, tiebreaks, account["added"]))
            new = _spelled(new, carried).with_constant(synthetic, True)
            yield labelled.with_constant(synthetic, False).union(new), account
        elif method == "random-under":
            account = sampling.account(0, 0)
            kept = _under_sampled(labelled, sampling, tiebreaks, account["majority_after"])
            yield stack.enter_context(kept), account
        else:
            rows = stack.enter_context(judged(source, sampling, space, tiebreaks))
            by_kind = rows.select([KIND]).fold(_count_kinds, add, is_small=True)
            if options.annotate:
                yield _annotated(rows, source.names, sampling, by_kind, kind, doubt)
            else:
                account = sampling.account(int(by_kind[REDUNDANT]), int(by_kind[BORDERLINE]))
                yield _selected(rows, account).select(source.names), account


def _require_sense(
    source: Dataset, method: str, options: ResampleOptions, added: list[str]
) -> None:
    if options.annotate and (method not in SELECTIONS or options.ratio):
        raise InputError(
            "annotate explains a selection; use it with oss, tomek or cnn, and no ratio."
        )
    if taken := [name for name in source.names if name.lower() in added]:
        adder = "annotate" if options.annotate else method
        raise InputError(
            f"The input already has a column {taken[0]!r}, which {adder} adds; rename it."
        )


def _annotated(
    rows: Dataset, names: list[str], sampling: Sampling, by_kind: Array, kind: str, doubt: str
) -> tuple[Dataset, Account]:
    result, notes = with_doubt(rows, sampling.inputs, doubt)
    result = result.map_batches(_name_kinds, [KIND], pa.schema({kind: pa.string()}))
    kinds = {name: int(n) for name, n in zip(KINDS, by_kind, strict=True) if name}
    return result.select([*names, kind, doubt]), sampling.annotation(kinds, notes)


def _selected(rows: Dataset, account: Account) -> Dataset:
    """The safe rows, less those that go at random to reach a ratio."""
    if not account["removed_at_random"]:
        return rows.repeat(_is_safe, [KIND])
    n_kept = account["majority_after"]
    n_safe = n_kept + account["removed_at_random"]
    verdicts = [KEY, SERIAL, KIND]
    last = last_winning_ticket(
        rows.select(verdicts), lambda batch: _is_safe(batch) & _is_majority(batch), n_kept, n_safe
    )
    return rows.repeat(lambda batch: _is_safe(batch) & _wins_or_is_minority(last, batch), verdicts)


@contextmanager
def _under_sampled(
    labelled: Dataset, sampling: Sampling, tiebreaks: list[str], n_kept: int
) -> Iterator[Dataset]:
    n_majority = sampling.classes.n_majority
    _, max_ticket = range_of_last_ticket(n_kept, n_majority)
    with with_tickets(labelled, sampling.inputs, sampling.n_rows, tiebreaks, max_ticket) as rows:
        last = last_winning_ticket(rows.select([KEY, SERIAL]), _is_majority, n_kept, n_majority)
        yield rows.repeat(partial(_wins_or_is_minority, last), [KEY, SERIAL]).select(labelled.names)


@contextmanager
def _copied(
    source: Dataset, sampling: Sampling, tiebreaks: list[str], n_new: int
) -> Iterator[Dataset]:
    """As many copies of every minority row, and one more of some."""
    inputs, n_minority = sampling.inputs, sampling.classes.n_minority
    each, remainder = divmod(n_new, n_minority)
    minority = source.where_among(inputs.label, inputs.minority)
    # The groups are sized for the copies too. There is no majority row for a ticket to drop.
    with with_tickets(minority, inputs, n_minority + n_new, tiebreaks, max_ticket=-1) as rows:
        last = last_winning_ticket(
            rows.select([KEY, SERIAL]), lambda batch: ~_is_majority(batch), remainder, n_minority
        )
        copies = rows.repeat(lambda batch: each + (tickets_of(batch) <= last), [KEY, SERIAL])
        yield copies.select(source.names)


def _synthesised(
    source: Dataset, sampling: Sampling, space: Space, n_new: int, inherited: Sequence[str]
) -> Dataset:
    """The new rows have only the features, the label and the ``inherited`` columns."""
    sampling.require_shareable_minority("use random-over")
    minority, cloud = collect_minority(source, sampling, space, inherited)
    options = sampling.options
    parents = Parents.find(cloud, np.arange(len(minority)), options.block_rows)
    synthesis = Synthesis(minority, sampling.inputs.columns, parents, n_new, options.seed)
    return source.generate(synthesis.n_chunks, synthesis.chunk, minority.schema.names)


def _spelled(new: Dataset, carried: Mapping[str, str | None]) -> Dataset:
    """Made-up values have no spelling of their own, so they get the plain one."""
    lacking = {
        own: name
        for own, name in carried.items()
        if own not in new.names and name and name in new.names
    }
    if not lacking:
        return new
    return new.map_batches(
        lambda batch: list(map(_as_text, batch.columns)),
        list(lacking.values()),
        pa.schema(dict.fromkeys(lacking, pa.string())),
    )


def _as_text(values: pa.Array) -> pa.Array:
    is_instant = pa.types.is_timestamp(values.type) and values.type.tz
    return (values.cast(pa.timestamp("us", "UTC")) if is_instant else values).cast(pa.string())


def _count_kinds(batches: Batches) -> Any:
    kinds = (np.asarray(batch.column(KIND)) for batch in batches)
    return sum(np.bincount(own, minlength=len(KINDS)) for own in kinds)


def _name_kinds(batch: Batch) -> list[pa.Array]:
    return [pa.array(KINDS).take(batch.column(KIND))]


def _is_safe(batch: Batch) -> Array:
    return np.asarray(batch.column(KIND)) == SAFE


def _is_majority(batch: Batch) -> Array:
    return ~minority_of(keys_of(batch))


def _wins_or_is_minority(last_ticket: int, batch: Batch) -> Array:
    return ~_is_majority(batch) | (tickets_of(batch) <= last_ticket)
