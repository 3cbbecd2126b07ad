"""Target encoding: a category's rate of positives and its number of rows, as two features.

The category is that of one column, or of a pair of columns together. The tasks learn the table
(`training/rates.py`), and the model keeps it under short hashes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from oss_spark.core.features.binning import signed_bins
from oss_spark.core.features.short_hashes import Hashes, shorten
from oss_spark.core.features.sources import CODE_BITS, BatchSource, RecordSource
from oss_spark.core.jit import Array, kernel

MULTIPLIER = 1_583_458_089  # mixes codes; with it, no product passes 63 bits
# The bins of a category that training has not seen: the whole table's rate, and no rows.
UNSEEN = int(signed_bins(np.zeros(1))[0]), 1


@dataclass(frozen=True, eq=False)
class CategoryRates:
    parents: tuple[int, ...]
    hash_bits: int
    hashes: Array  # uint32, ascending: the short hash of each category
    bins: Array  # uint8, (categories, 2): the bin of its rate, and of its count
    width: ClassVar[int] = 2

    def bin(self, source: BatchSource) -> Array:
        wanted = shorten(joint_hash(map(source.codes, self.parents)), self.hash_bits)
        return self._bins_then_unseen.take(_find(self.hashes, *self._index, wanted), axis=1)

    def bin_record(self, source: RecordSource) -> list[int]:
        wanted = shorten(joint_hash(map(source.code, self.parents)), self.hash_bits)
        return self._by_hash.get(wanted) or list(UNSEEN)

    @cached_property
    def _bins_then_unseen(self) -> Array:
        return np.vstack([self.bins, np.array(UNSEEN, np.uint8)]).T.copy()

    @cached_property
    def _index(self) -> tuple[Array, int]:
        """Where the hashes of each prefix start, and the bits that follow a prefix."""
        shift = max(self.hash_bits - len(self.hashes).bit_length(), 0)
        prefixes = np.arange((1 << self.hash_bits - shift) + 1)
        return self.hashes.searchsorted(prefixes << shift).astype(np.uint32), shift

    @cached_property
    def _by_hash(self) -> dict[int, list[int]]:
        return dict(zip(self.hashes.tolist(), self.bins.tolist(), strict=True))


def joint_hash(codes: Iterable[Hashes]) -> Hashes:
    """Of one code, or of several together. It is plain arithmetic, so that ONNX can do it too."""
    joint: Any = 0
    for code in codes:
        product = (joint + code) * MULTIPLIER
        joint = shorten(product + (product >> CODE_BITS), CODE_BITS)  # so that high bits count too
    return cast(Hashes, joint)


@kernel
def _find(hashes: Array, starts: Array, shift: int, wanted: Array) -> Array:
    """The place of each of ``wanted`` among ``hashes``, or the place after the last."""
    places = np.empty(len(wanted), np.int64)
    for row, own in enumerate(wanted):
        places[row] = len(hashes)
        for place in range(starts[own >> shift], starts[(own >> shift) + 1]):
            if hashes[place] == own:
                places[row] = place
    return places
