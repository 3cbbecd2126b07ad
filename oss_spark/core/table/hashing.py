"""The one row hash. It assigns tasks and folds, and orders a task's rows.

A row's *key* is the hash of its features with the lowest bit replaced by its class, so sorting by
key brings identical rows together. Separate bits serve separate ends, and are named below.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array, frozen, helper, kernel
from oss_spark.core.table.columns import Column, entries, numbers, per_category, starts_and_bytes
from oss_spark.core.table.values import tidy_texts

ONE = np.uint64(1)

# The fields of a key, from the lowest bit up. The highest bits also decide the rows' order.
CLASS_BIT = ONE  # bit 0: set for the minority
_BUCKET_SHIFT, N_BUCKETS = (
    np.uint64(1),
    1 << 17,
)  # bits 1 to 17: the hash bucket that counts the row
_POSITION_MASK, _POSITION_END = np.uint64(2**42 - 2**18), 2.0**42  # bits 18 to 41: see `positions`
PERIOD_SHIFT = np.uint64(46)  # a training row's period is mixed into bits 46 and 47,
ERA_SHIFT = np.uint64(48)  # its era into bits 48 to 51,
CLUSTER_SHIFT = np.uint64(52)  # and its cluster into those above

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(0x7FF8000000000000)


def row_keys(
    batch: pa.RecordBatch, columns: Sequence[Column], is_minority: Array, seed: int
) -> Array:
    state = np.full(batch.num_rows, seed, np.uint64)
    first = 0
    for column in columns:
        values = batch.column(column.name)
        if sparse := entries(column, values):
            _absorb_entries(*sparse, first, state)
        else:
            _absorb(canonical(column, values), first, state)
        first += column.width
    keys: Array = scramble(state) & ~CLASS_BIT | is_minority
    return keys


def with_values(keys: Array, values: Array) -> Array:
    """The keys of the same rows, once these numbers too tell them apart."""
    words = np.nan_to_num(values + 0.0, nan=0.5).view(np.uint64)  # the sum turns -0.0 into 0.0
    return scramble(keys & ~CLASS_BIT ^ words) & ~CLASS_BIT | keys & CLASS_BIT


def canonical(column: Column, values: pa.Array) -> Array:
    """Any column as float64 of shape (rows, width). A text becomes a hash of itself."""
    if column.kind == "text":
        hashes = per_category(values, _text_as_numbers)[:, None]
        return frozen(
            hashes.repeat(column.width, axis=1) if column.width > 1 else hashes, np.float64
        )
    return numbers(column, values)


def minority_of(keys: Array) -> Array:
    return (keys & CLASS_BIT).astype(bool)


def rows_by_class(keys: Array) -> tuple[Array, Array]:
    """The indices of the majority's rows, and of the minority's."""
    is_minority = minority_of(keys)
    return np.flatnonzero(~is_minority), np.flatnonzero(is_minority)


def checksum(keys: Array) -> Array:
    """Rows, minority rows and a sum of keys. Those of a table's parts add up to the table's."""
    return np.array([len(keys), (keys & CLASS_BIT).sum(), keys.sum()], np.uint64)


def checksum_with_classes_swapped(sums: Array) -> Array:
    n_rows, n_minority, total = sums.tolist()
    n_majority = n_rows - n_minority
    return np.array([n_rows, n_majority, (total - n_minority + n_majority) % 2**64], np.uint64)


def positions(keys: Array) -> Array:
    """Where each row falls on a circle of length 1, whatever its class."""
    return ((keys & _POSITION_MASK).view(np.int64) * (1 / _POSITION_END)).astype(np.float32)


def buckets_of(keys: Array) -> Array:
    return ((keys >> _BUCKET_SHIFT) & np.uint64(N_BUCKETS - 1)).view(np.int64)


@kernel
def find_distinct(keys: Array) -> tuple[Array, Array]:
    """The first row of each distinct key, in key order, and each row's place in that list.

    Hashes are spread evenly, so buckets leave little for an insertion sort: it takes linear time.
    """
    n_buckets = np.uint64(len(keys) + 1)
    half = np.uint64(32)  # the high half of a key picks its bucket
    starts = np.zeros(len(keys) + 2, np.uint32)
    for key in keys:
        starts[((key >> half) * n_buckets >> half) + ONE] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    order, ordered = np.empty(len(keys), np.int64), np.empty(len(keys), np.uint64)
    for row, key in enumerate(keys):
        bucket = (key >> half) * n_buckets >> half
        order[starts[bucket]], ordered[starts[bucket]] = row, key
        starts[bucket] += 1
    for i in range(1, len(keys)):
        row, key, j = order[i], ordered[i], i
        if ordered[j - 1] > key:
            while j > 0 and ordered[j - 1] > key:
                order[j], ordered[j] = order[j - 1], ordered[j - 1]
                j -= 1
            order[j], ordered[j] = row, key
    places = np.empty(len(keys), np.int64)
    n_distinct = 0
    for i in range(len(keys)):
        row = order[i]
        if i == 0 or ordered[i] != ordered[i - 1]:
            order[n_distinct] = row
            n_distinct += 1
        places[row] = n_distinct - 1
    return order[:n_distinct], places


@kernel
def scramble(words: Array) -> Array:
    """SplitMix64's finaliser: every bit of a word affects every bit of its result."""
    out = np.empty_like(words)
    for i in range(len(words)):
        word = words[i] + _ODD
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = word ^ (word >> np.uint64(31))
    return out


@helper
def _step(state: np.uint64, word: np.uint64) -> np.uint64:
    # Round numbers differ only in their high bits, which a product alone would never move down.
    state = (state ^ word ^ (word >> np.uint64(32))) * _ODD
    return state ^ (state >> np.uint64(29))


@helper
def _mix(state: np.uint64, feature: int, value: float) -> np.uint64:
    """A zero leaves no trace, so that a sparse row equals its dense twin. All NaN are alike."""
    word = np.float64(value).view(np.uint64) if value == value else _NULL
    return _step(state + np.uint64(feature + 1) * _ODD, word) if value != 0 else state


@kernel
def _absorb(matrix: Array, first: int, state: Array) -> None:
    """Mix each row of ``matrix``, whose features count from ``first``, into its ``state``."""
    for start in range(0, len(state), 128):  # a tile's rows stay in cache and mix independently
        tile, part = matrix[start : start + 128], state[start : start + 128]
        for feature in range(matrix.shape[1]):
            for row in range(len(part)):
                part[row] = _mix(part[row], first + feature, tile[row, feature])


@kernel
def _absorb_entries(
    starts: Array, positions: Array, values: Array, first: int, state: Array
) -> None:
    for row in range(len(state)):
        own = state[row]
        for entry in range(starts[row], starts[row + 1]):
            own = _mix(own, first + positions[entry], values[entry])
        state[row] = own


def text_words(texts: pa.Array) -> Array:
    """A 64-bit hash of each text's value, and 0 for a missing one."""
    texts = tidy_texts(texts)
    words: Array = _hash_bytes(*starts_and_bytes(texts)) * np.asarray(texts.is_valid())
    return words


def _text_as_numbers(texts: pa.Array) -> Array:
    words = text_words(texts)
    return np.where(words != 0, words >> np.uint64(11), np.nan)


@kernel
def _hash_bytes(starts: Array, data: Array) -> Array:
    out = np.empty(len(starts) - 1, np.uint64)
    for text in range(len(out)):
        state = _ODD
        for byte in data[starts[text] : starts[text + 1]]:
            state = _step(state, np.uint64(byte))
        out[text] = state
    return out
