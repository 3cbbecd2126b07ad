"""The hash under which a model keeps a category that it must not name.

It is 32-bit MurmurHash3 of the UTF-8 text with seed 0, because ONNX Runtime can compute that too.
A model keeps only its lowest bits: enough to tell the column's categories apart, and too few to
single out one card number among all that are possible.
"""

from math import ceil, log2
from typing import TypeVar

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.jit import Array, frozen, helper, kernel
from oss_spark.core.table.columns import starts_and_bytes

Hashes = TypeVar("Hashes", Array, int)

MAX_HASH_BITS = 24


def bits_for(n_categories: int) -> int:
    return min(ceil(log2(max(n_categories, 1))) + tuning.SPARE_HASH_BITS, MAX_HASH_BITS)


def hash_texts(texts: pa.Array) -> Array:
    """The whole hash of each text, as int64. That of a null is meaningless."""
    return _murmur3(*starts_and_bytes(texts))


def hash_text(text: str) -> int:
    data = np.frombuffer(text.encode(), np.uint8)
    return int(_murmur3(frozen(np.array([0, len(data)]), np.int64), data)[0])


def shorten(hashes: Hashes, bits: int) -> Hashes:
    return hashes & (1 << bits) - 1


@kernel
def _murmur3(starts: Array, data: Array) -> Array:
    hashes = np.empty(len(starts) - 1, np.int64)
    for text in range(len(hashes)):
        start, stop = starts[text], starts[text + 1]
        state = 0
        for first in range(start, stop, 4):
            word = 0
            for byte in range(min(4, stop - first)):
                word |= int(data[first + byte]) << 8 * byte
            state ^= _low_half(_rotate(_low_half(word * 0xCC9E2D51), 15) * 0x1B873593)
            if stop - first >= 4:
                state = _low_half(_rotate(state, 13) * 5 + 0xE6546B64)
        state ^= _low_half(stop - start)
        state = _low_half((state ^ state >> 16) * 0x85EBCA6B)
        state = _low_half((state ^ state >> 13) * 0xC2B2AE35)
        hashes[text] = state ^ state >> 16
    return hashes


@helper
def _low_half(word: int) -> int:
    return word & 0xFFFFFFFF


@helper
def _rotate(word: int, bits: int) -> int:
    return _low_half(word << bits | word >> 32 - bits)
