"""What a task's fold is for: to stop the boosting, and to tally the scores of unseen rows."""

from collections.abc import Iterator

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.ensemble import Ensemble

_GRID = 128  # held-out margins are tallied in steps of 1 / _GRID
_WIDEST_MARGIN = 400
_LOSSES = np.logaddexp(0, np.arange(-30 * _GRID, 30 * _GRID) / _GRID)  # by log-odds of a mistake
_NEGLIGIBLE = 0.005  # a gain in log loss, for each held-out minority row
_TEMPER = 0.7  # calibration will undo a member's overconfidence, so stopping forgives some


def while_it_helps(
    stages: Iterator[Ensemble], held_out: Rows, bins: Array, settings: Settings
) -> tuple[Ensemble, Array]:
    """Take trees until the held-out rows have long stopped improving."""
    margins, is_minority = np.zeros(len(held_out)), held_out.is_minority
    majority_weight, minority_weight = held_out.by_class(held_out.weights)
    is_judged = settings.stops_early and majority_weight and minority_weight
    taken, losses, negligible = [], [], _NEGLIGIBLE * minority_weight
    signs = np.where(is_minority, -_GRID, _GRID)
    slopes = signs * _TEMPER
    shifts = (
        signs * np.log(minority_weight / majority_weight if is_judged else 1) + len(_LOSSES) / 2
    )
    for trees in stages:
        taken.append(trees)
        margins += trees.margins(bins)
        if is_judged:
            steps = (margins * slopes + shifts).astype(np.intp)
            losses.append(float((_LOSSES.take(steps, mode="clip") * held_out.weights).sum()))
            # The merged vote averages away much of what a lone member overfits, so be patient.
            enough = min(losses) + negligible
            n_best = next(n for n, loss in enumerate(losses, 1) if loss <= enough)
            if len(losses) - n_best >= max(3, n_best / 2):
                break
    return Ensemble.join(taken), margins


def tally_of(rows: Rows, margins: Array | None) -> Tally:
    if margins is None or not len(rows):
        return Tally(np.empty(0), np.empty(0), np.empty(0))
    steps = np.rint(margins.clip(-_WIDEST_MARGIN, _WIDEST_MARGIN) * _GRID).astype(np.int64)
    lowest = steps.min()
    steps -= lowest
    n_majority, size = len(rows) - np.count_nonzero(rows.is_minority), steps.max() + 1
    negatives = np.bincount(steps[:n_majority], rows.weights[:n_majority], size)
    positives = np.bincount(steps[n_majority:], rows.weights[n_majority:], size)
    seen = np.flatnonzero(negatives + positives)
    return Tally((seen + lowest) / _GRID, positives[seen], negatives[seen])
