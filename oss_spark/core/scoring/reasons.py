"""A row's leading contributions, each with its value and a sentence that a reviewer can read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core.history.recipe import VALUE, Feature
from oss_spark.core.jit import Array
from oss_spark.core.scoring.explanation import Part
from oss_spark.core.table.columns import Column, numbers
from oss_spark.core.table.values import as_kind, tidy_texts

REASON = pa.struct({
    "column": pa.string(),
    "contribution": pa.float64(),
    "value": pa.string(),
    "sentence": pa.string(),
})  # fmt: skip
_MOST_CHARACTERS = 80  # of a text that a reason quotes
_DIGITS_OF_HISTORY = 3


def reasons(
    batch: pa.RecordBatch,
    parts: list[Part],
    history: dict[str, Feature],
    contributions: Array,
    is_alert: Array,
    k: int,
) -> pa.Array:
    """Each row's ``k`` contributions that most support its prediction, then one for all the rest.

    ``contributions`` is (rows, parts), and then the baseline.
    """
    against = np.where(is_alert[:, None], -1, 1) * contributions[:, :-1]
    leading = against.argsort(axis=1, kind="stable")[:, :k]
    amounts = np.take_along_axis(contributions, leading, axis=1)
    amounts = np.column_stack([amounts, contributions.sum(axis=1) - amounts.sum(axis=1)]).ravel()
    n_entries = leading.shape[1] + 1
    owners = np.column_stack([leading, np.full(len(leading), len(parts))]).ravel()

    # Entries are worded one column at a time, and then put back in their rows' order.
    by_owner = owners.argsort(kind="stable")
    values, statements = [], []
    for owner, entries in zip(*_runs(owners, by_owner), strict=True):
        if owner == len(parts):
            values.append(pa.nulls(len(entries), pa.string()))
            statements.append(pa.nulls(len(entries), pa.string()))
            continue
        name, column, slot, _ = parts[owner]
        own = batch.column(column.name).take(entries // n_entries)
        if slot is not None:
            own, column = pa.array(numbers(column, own)[:, slot]), Column(name, "number")
        values.append(_as_text(column, own, is_rounded=column.name in history))
        statements.append(_statements(column, values[-1], history.get(column.name)))
    places = by_owner.argsort()
    effects = pa.array([", which lowers the risk", "", ", which raises the risk"])
    sentences = pc.binary_join_element_wise(
        _joined(statements).take(places), effects.take(np.sign(amounts).astype(np.int64) + 1), ""
    )
    names = pa.array([*(part.name for part in parts), None], pa.string()).take(owners)
    fields = [names, amounts, _joined(values).take(places), sentences]
    starts = np.arange(len(leading) + 1, dtype=np.int32) * n_entries
    return pa.ListArray.from_arrays(starts, pa.StructArray.from_arrays(fields, REASON.names))


def _runs(owners: Array, by_owner: Array) -> tuple[Array, list[Array]]:
    distinct, starts = np.unique(owners[by_owner], return_index=True)
    return distinct, np.split(by_owner, starts)[1:]


def _joined(parts: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays([pa.nulls(0, pa.string()), *parts])


def _as_text(column: Column, values: pa.Array, is_rounded: bool) -> pa.Array:
    """As the model read it, so that any form of a value gives the same words."""
    values = as_kind(column.name, column.kind, values)
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.string())
    if column.kind == "text":
        return pc.utf8_slice_codeunits(tidy_texts(values.cast(pa.string())), 0, _MOST_CHARACTERS)
    if column.kind == "time":
        moments = values.cast(pa.timestamp("us"), safe=False).cast(pa.timestamp("s"), safe=False)
        return pc.replace_substring(moments.cast(pa.string()), " 00:00:00", "")
    found = numbers(column, values)[:, 0]
    if is_rounded:
        sizes = np.floor(np.log10(np.where(np.isfinite(found) & (found != 0), abs(found), 1)))
        steps = 10 ** np.minimum(sizes + 1 - _DIGITS_OF_HISTORY, 0)
        found = (np.rint(found / steps) * steps).astype(np.float32)
    return as_kind(column.name, "text", pa.array(found, from_pandas=True)).cast(pa.string())


def _statements(column: Column, values: pa.Array, of_history: Feature | None) -> pa.Array:
    before, after, if_missing = f"{column.name} is ", "", f"{column.name} is missing"
    if of_history:
        before, _, after = of_history.sentence.partition(VALUE)
        if_missing = of_history.if_missing
    return pc.binary_join_element_wise(before, values, after, "").fill_null(if_missing)
