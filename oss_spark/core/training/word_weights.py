"""Learn the weights of a prose column's tokens, in a task, and merge the tasks' weights.

It is logistic regression with an L1 penalty, by AdaGrad's dual averaging (Duchi et al. 2011). Steps
are larger for rare tokens, much as tf-idf weighs them, and a token with little evidence weighs nothing.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING
from oss_spark.core.features.words import (
    N_TOKENS,
    WEIGHT_UNIT,
    Tokens,
    WordScore,
    score_bins,
    tokenise,
)
from oss_spark.core.jit import Array, helper, kernel
from oss_spark.core.training.inner_folds import InnerFolds

_WEIGHT, _GRADIENTS, _SQUARES = 0, 1, 2  # what AdaGrad keeps for each token and fit
_N_FITS = (
    tuning.N_INNER_FOLDS + 2
)  # a constant, so that the loops over them become vector operations


def cross_fit_words(texts: Array, inner: InnerFolds, order: Array) -> tuple[Array, Array]:
    """Each row's bin, from rows of other folds, and the task's weights. ``order`` is a random one."""
    tokens = tokenise(pa.array(texts, pa.large_string()))
    majority, minority = inner.class_weights[:, -2]
    # A compromise between the true ratio, at which little is learned, and a balance, which is noisy.
    boost = (majority / minority) ** tuning.WORDS_BALANCE
    boosted = inner._replace(weights=np.where(inner.is_minority, 1, 1 / boost) * inner.weights)
    intercept = np.log(minority * boost / majority)
    scores, weights = _fit(tokens, boosted, np.tile(order, tuning.WORDS_EPOCHS), intercept)
    bins = score_bins(tokens, scores)
    if not _predicts(scores, inner):  # then no tree splits on it, and the model drops it
        bins[:] = MISSING
    return bins[None], weights


def merge_words(parents: tuple[int, ...], by_task: Sequence[Array]) -> WordScore:
    units = np.rint(np.mean(by_task, axis=0) / WEIGHT_UNIT)
    return WordScore(parents, units.clip(-(2**15), 2**15 - 1).astype(np.int16))


def _predicts(scores: Array, inner: InnerFolds) -> bool:
    """Whether the training rows' scores part the classes by more than chance would."""
    means, variances = [], []
    for of_class in (~inner.is_minority, inner.is_minority):
        rows = np.flatnonzero(of_class & (inner.folds < tuning.N_INNER_FOLDS))
        shares = inner.weights[rows] / inner.weights[rows].sum()
        means.append((shares * scores[rows]).sum())
        variances.append(((shares * (scores[rows] - means[-1])) ** 2).sum())
    return bool(means[1] - means[0] > tuning.WORDS_STANDARD_ERRORS * np.sqrt(sum(variances)))


@kernel
def _fit(tokens: Tokens, inner: InnerFolds, visits: Array, intercept: float) -> tuple[Array, Array]:
    """Each row's score by its own fit, and the last fit's weights. All fits share each pass."""
    step, damping = np.float32(tuning.WORDS_STEP), np.float32(tuning.WORDS_DAMPING)
    l1 = np.float32(tuning.WORDS_L1)
    state = np.zeros((N_TOKENS, 3, _N_FITS), np.float32)
    margins, gradients = np.empty(_N_FITS, np.float32), np.empty(_N_FITS, np.float32)
    for row in visits:
        own = tokens.hashes[tokens.starts[row] : tokens.starts[row + 1]]
        size = _add_up(own, state, margins)
        for fit in range(_N_FITS):
            error = inner.is_minority[row] - 1 / (1 + np.exp(-(margins[fit] + intercept)))
            gradients[fit] = error * size * inner.weights[row] * inner.sees[inner.folds[row], fit]
        for token in own:
            for fit in range(_N_FITS):
                state[token, _SQUARES, fit] += gradients[fit] * gradients[fit]
                root = np.sqrt(state[token, _SQUARES, fit] + damping)
                state[token, _GRADIENTS, fit] += gradients[fit]
                total = state[token, _GRADIENTS, fit]
                state[token, _WEIGHT, fit] = step * (total - min(max(total, -l1), l1)) / root
    scores = np.empty(len(inner.folds))
    for row in range(len(scores)):
        _add_up(tokens.hashes[tokens.starts[row] : tokens.starts[row + 1]], state, margins)
        scores[row] = margins[inner.folds[row]]
    return scores, state[:, _WEIGHT, _N_FITS - 1].copy()


@helper
def _add_up(tokens: Array, state: Array, margins: Array) -> np.float32:
    """Overwrite ``margins`` with one text's score in each fit. Returns what a token counts for."""
    size = np.float32(1 / np.sqrt(max(len(tokens), 1)))
    for fit in range(_N_FITS):
        margins[fit] = 0
    for token in tokens:
        for fit in range(_N_FITS):
            margins[fit] += state[token, _WEIGHT, fit] * size
    return size
