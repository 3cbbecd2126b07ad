"""Every sampler: the table with majority rows removed, or with minority rows added."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
    tickets,
)
from oss_spark.core.resampling.synthesis import Synthesis
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.table.labels import ProtectedPositives
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.options import ResampleOptions
from oss_spark.workflows.doubt import with_doubt
from oss_spark.workflows.profiling import find_classes, profile_columns
from oss_spark.workflows.selection import (
    BORDERLINE,
    KEY,
    KIND,
    KINDS,
    REDUNDANT,
    SAFE,
    SERIAL,
    collect_minority,
    judged,
    keys_of,
)

log = logging.getLogger(__name__)

KIND_COLUMN, DOUBT_COLUMN, SYNTHETIC_COLUMN = "kind", "doubt", "synthetic"  # that the user sees
_VERDICT = [KEY, SERIAL, KIND]
_N_COPIES = "\x1fcopies"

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
    carried = carried or {}
    require_columns(inherited, source.names, "the weights")
    own = source.select([name for name in source.names if name not in carried])
    inputs, classes = find_classes(own, label, options)
    classes = ProtectedPositives(**vars(classes))
    inputs = replace(inputs, minority=classes.minority)
    require_possible(method, options, classes)
    inputs, profile = profile_columns(own, inputs, classes, options)
    sampling = Sampling.prepare(method, inputs, classes, profile, options)
    log.info("Resampling")
    others = sorted(set(own.names) - {*inputs.names, label})
    with judged(source, sampling, [*others, label]) as rows:
        by_kind = np.zeros(len(KINDS), np.int64)
        if method in SELECTIONS:
            by_kind = rows.select([KIND]).fold(_count_kinds, add, is_small=True)
        if options.annotate:
            result, notes = with_doubt(rows, inputs, doubt)
            result = result.map_batches(_name_kinds, [KIND], pa.schema({kind: pa.string()}))
            kinds = {name: int(n) for name, n in zip(KINDS, by_kind, strict=True) if name}
            yield result.select([*source.names, *added]), sampling.annotation(kinds, notes)
            return
        account = sampling.account(int(by_kind[REDUNDANT]), int(by_kind[BORDERLINE]))
        if method in OVERSAMPLERS:
            new = _spelled(_new_rows(rows, source, sampling, account, inherited), carried)
            new = new.with_constant(synthetic, True)
            old = _repeated(rows, _is_safe).select(source.names)
            yield old.with_constant(synthetic, False).union(new), account
        else:
            yield _staying(rows, sampling, account).select(source.names), account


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


def _staying(rows: Dataset, sampling: Sampling, account: Account) -> Dataset:
    if not account["removed_at_random"]:
        return _repeated(rows, _is_safe)
    last = _last_winning_ticket(rows, _is_safe_majority, account["majority_after"], sampling.n_rows)
    return _repeated(
        rows,
        lambda batch: _is_minority(batch) | _is_safe_majority(batch) & (_tickets(batch) <= last),
    )


def _new_rows(
    rows: Dataset, source: Dataset, sampling: Sampling, account: Account, inherited: Sequence[str]
) -> Dataset:
    if sampling.method == "smote":
        account["notes"] = account["notes"] + shortage(sampling.classes.n_minority)
        return _synthesised(source, sampling, account["added"], inherited)
    # As many copies of every minority row, and one more of some.
    each, remainder = divmod(account["added"], sampling.classes.n_minority)
    last = _last_winning_ticket(rows, _is_minority, remainder, sampling.n_rows)
    copies = _repeated(rows, lambda batch: _is_minority(batch) * (each + (_tickets(batch) <= last)))
    return copies.select(source.names)


def _synthesised(
    source: Dataset, sampling: Sampling, n_new: int, inherited: Sequence[str]
) -> Dataset:
    """The new rows have only the features, the label and the ``inherited`` columns."""
    sampling.require_shareable_minority("use random-over")
    minority, cloud = collect_minority(source, sampling, inherited)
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


def _repeated(rows: Dataset, n_copies: Callable[[Batch], Array]) -> Dataset:
    """Each row as often as its verdict says, which may be never."""
    counted = rows.map_batches(
        lambda batch: [n_copies(batch).astype(np.int64)],
        _VERDICT,
        pa.schema({_N_COPIES: pa.int64()}),
    )
    return counted.repeat(_N_COPIES)


def _last_winning_ticket(
    rows: Dataset, takes_part: Callable[[Batch], Array], n_winners: int, n_rows: int
) -> int:
    """The highest of the ``n_winners`` lowest tickets, found in two passes with no sort."""
    if not n_winners:
        return -1
    n_buckets = 1 << n_rows.bit_length() // 2  # about as many as each has rows
    width = 2**63 // n_buckets

    def drawn(batches: Batches) -> Iterator[Array]:
        return (_tickets(batch)[takes_part(batch)] for batch in batches)

    def count(batches: Batches) -> Any:
        return sum(np.bincount(own // width, minlength=n_buckets) for own in drawn(batches))

    def in_bucket(bucket: int, batches: Batches) -> list[int]:
        return [ticket for own in drawn(batches) for ticket in own[own // width == bucket].tolist()]

    sizes = rows.select(_VERDICT).fold(count, add, is_small=True)
    bucket = int(sizes.cumsum().searchsorted(n_winners))
    inside = rows.select(_VERDICT).fold(partial(in_bucket, bucket), add, is_small=True)
    return sorted(inside)[n_winners - sizes[:bucket].sum() - 1]


def _count_kinds(batches: Batches) -> Any:
    kinds = (np.asarray(batch.column(KIND)) for batch in batches)
    return sum(np.bincount(own, minlength=len(KINDS)) for own in kinds)


def _name_kinds(batch: Batch) -> list[pa.Array]:
    return [pa.array(KINDS).take(batch.column(KIND))]


def _is_safe(batch: Batch) -> Array:
    return np.asarray(batch.column(KIND)) == SAFE


def _is_minority(batch: Batch) -> Array:
    return minority_of(keys_of(batch))


def _is_safe_majority(batch: Batch) -> Array:
    return _is_safe(batch) & ~_is_minority(batch)


def _tickets(batch: Batch) -> Array:
    return tickets(keys_of(batch), np.asarray(batch.column(SERIAL)))
