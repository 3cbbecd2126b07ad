"""Prose as one feature: a linear score over its hashed words, pairs of words and runs of characters.

The tasks learn the weights (`training/word_weights.py`). No word is kept.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, signed_bins
from oss_spark.core.features.sources import BatchSource, RecordSource
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.table.columns import starts_and_bytes

TOKEN_BITS = 18
N_TOKENS = 1 << TOKEN_BITS
WEIGHT_UNIT = 2.0**-10  # weights are whole multiples of it, so a sum is the same in any order
_RUN_BYTES = 4
_ODD = np.uint64(0x9E3779B97F4A7C15)
# Letters, digits, the apostrophe, and every character beyond ASCII.
_IS_IN_WORD = np.array([byte > 127 or chr(byte).isalnum() or byte == 39 for byte in range(256)])


class Tokens(NamedTuple):
    starts: Array  # by text, and then the end
    hashes: Array  # uint32, below N_TOKENS


@dataclass(frozen=True, eq=False)
class WordScore:
    """The sum of a text's tokens' weights, over the square root of their number, in log-odds."""

    parents: tuple[int, ...]
    weights: Array  # int16, by token: in WEIGHT_UNIT
    width: ClassVar[int] = 1

    def bin(self, source: BatchSource) -> Array:
        return self._bin(source.texts(*self.parents))

    def bin_record(self, source: RecordSource) -> list[int]:
        return [int(self._bin(pa.array([source.text(*self.parents)], pa.large_string()))[0])]

    def _bin(self, texts: pa.Array) -> Array:
        tokens = tokenise(texts)
        return score_bins(tokens, _score(tokens, self.weights))


def is_prose(texts: pa.Array) -> bool:
    """Whether a sample of a column holds mostly different texts of several words."""
    present = texts.drop_null()
    distinct = present.unique()
    if len(distinct) <= tuning.MIN_DISTINCT_SHARE_OF_PROSE * len(present):
        return False
    _, data = starts_and_bytes(distinct)
    # Chinese and Japanese leave no spaces, and take about six bytes for a word.
    n_words = len(distinct) + np.count_nonzero(data == ord(" ")) + np.count_nonzero(data > 127) / 6
    return bool(n_words >= tuning.MIN_WORDS_OF_PROSE * len(distinct))


def tokenise(texts: pa.Array) -> Tokens:
    """``texts`` is a large_string array. Case does not count, and a null has no tokens."""
    return Tokens(*_tokenise(*starts_and_bytes(pc.utf8_lower(texts.fill_null(""))), _IS_IN_WORD))


def score_bins(tokens: Tokens, scores: Array) -> Array:
    return np.where(np.diff(tokens.starts) > 0, signed_bins(scores), MISSING)


@kernel
def _tokenise(text_starts: Array, data: Array, is_in_word: Array) -> tuple[Array, Array]:
    # No byte ends more than one run, and a word's last byte also ends the word and a pair.
    hashes = np.empty(2 * (text_starts[-1] - text_starts[0]) + 2 * len(text_starts), np.uint32)
    starts = np.zeros(len(text_starts), np.int64)
    n_tokens = 0
    for text in range(len(text_starts) - 1):
        stop = text_starts[text + 1]
        word = previous_word = run = np.uint64(0)
        length = 0
        for place in range(text_starts[text], stop + 1):
            if place < stop and is_in_word[data[place]]:
                word = (word ^ np.uint64(data[place])) * _ODD
                run = np.uint64(np.uint32(run << np.uint64(8) | np.uint64(data[place])))
                length += 1
                if length >= _RUN_BYTES:
                    hashes[n_tokens] = _token(run)
                    n_tokens += 1
            elif length:
                hashes[n_tokens] = _token(word)
                n_tokens += 1
                if previous_word:
                    hashes[n_tokens] = _token(previous_word * _ODD + word)
                    n_tokens += 1
                previous_word, word, length = word, np.uint64(0), 0
        starts[text + 1] = n_tokens
    return starts, hashes[:n_tokens]


@helper
def _token(state: np.uint64) -> np.uint64:
    return (state ^ state >> np.uint64(29)) * _ODD >> np.uint64(64 - TOKEN_BITS)


@kernel
def _score(tokens: Tokens, weights: Array) -> Array:
    scores = np.empty(len(tokens.starts) - 1)
    for text in range(len(scores)):
        own = tokens.hashes[tokens.starts[text] : tokens.starts[text + 1]]
        total = 0
        for token in own:
            total += weights[token]
        scores[text] = total * WEIGHT_UNIT / np.sqrt(max(len(own), 1))
    return scores
