"""What a task's fold is for: to stop the boosting, and to tally the scores of unseen rows."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import MISSING, N_BINS, transposed
from oss_spark.core.features.encoding import POOLED
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.ensemble import Ensemble

GRID = 128  # held-out margins are tallied in steps of 1 / GRID
_WIDEST_MARGIN = 400
# The logistic loss, by the log-odds of a mistake in steps of 1 / GRID, with 0 in the middle.
_LOSSES = np.logaddexp(0, np.arange(-30 * GRID, 30 * GRID) / GRID)


def stop_early(
    stages: Iterator[Ensemble], held_out: Rows, bins: Array, settings: Settings
) -> tuple[Ensemble, Array]:
    """Take stages until the held-out loss has long stopped falling. Those after the best stay.

    Returns their trees, and the margins of the held-out rows, whose ``bins`` are (features, rows).
    """
    majority_weight, minority_weight = held_out.by_class(held_out.weights)
    can_stop = settings.stops_early and majority_weight and minority_weight
    loss_of = _log_loss(held_out, minority_weight / majority_weight) if can_stop else None
    if settings.stops_early and not can_stop:
        stages = islice(stages, tuning.BLIND_ROUNDS // tuning.ROUNDS_PER_STAGE)
    margins = np.zeros(len(held_out))
    taken, losses = [], []
    for trees in stages:
        taken.append(trees)
        margins += trees.margins(bins)
        if loss_of:
            losses.append(loss_of(margins))
            if _has_stalled(losses, tuning.NEGLIGIBLE_LOSS * minority_weight, settings.caution):
                break
    return Ensemble.join(taken), margins


def _log_loss(rows: Rows, prior_odds: float) -> Callable[[Array], float]:
    """The rows' weighted loss at their true class ratio, as a function of their margins."""
    signs = np.where(rows.is_minority, -GRID, GRID)
    slopes = signs * tuning.STOPPING_MARGIN_FACTOR
    shifts = signs * np.log(prior_odds) + len(_LOSSES) / 2

    def loss_of(margins: Array) -> float:
        steps = (margins * slopes + shifts).astype(np.intp)
        return float((_LOSSES.take(steps, mode="clip") * rows.weights).sum())

    return loss_of


def _has_stalled(losses: list[float], negligible: float, caution: float) -> bool:
    good_enough = min(losses) + negligible
    n_best = next(n for n, loss in enumerate(losses, 1) if loss <= good_enough)
    patience = max(tuning.PATIENCE_STAGES * (1 + caution), tuning.PATIENCE_SHARE * n_best)
    return len(losses) - n_best >= patience


def with_new_categories_pooled(held_out: Rows, training: Rows, is_category: Array) -> Array:
    """The held-out bins, (features, rows), as a model of the training rows alone would have them.

    A category that only held-out rows have owes its bin to them. On fresh rows it would have none.
    """
    bins = transposed(held_out.bins)
    for feature in np.flatnonzero(is_category):
        is_known = np.bincount(training.bins[:, feature], minlength=N_BINS) > 0
        is_known[MISSING] = True
        if not is_known[bins[feature]].all():
            bins[feature, ~is_known[bins[feature]]] = POOLED
    return bins


def tally_of(rows: Rows, n_events: Array, margins: Array) -> Tally:
    """``rows`` has the majority first. Each stands for ``n_events`` that are independent."""
    steps = np.rint(margins.clip(-_WIDEST_MARGIN, _WIDEST_MARGIN) * GRID).astype(np.int64)
    lowest = steps.min()
    steps -= lowest
    size = steps.max() + 1
    n_majority = rows.end_of_majority()
    squares = rows.weights**2 / n_events

    def by_step(of_class: slice) -> list[Array]:
        effect = _design_effect(steps[of_class], rows.take(of_class), squares[of_class])
        amounts = rows.weights, rows.represented, squares * effect
        return [np.bincount(steps[of_class], own[of_class], size) for own in amounts]

    negatives, negative_rows, negative_squares = by_step(slice(n_majority))
    positives, positive_rows, positive_squares = by_step(slice(n_majority, None))
    tally = Tally(
        (np.arange(size) + lowest) / GRID,
        positives,
        negatives,
        positive_rows,
        negative_rows,
        positive_squares,
        negative_squares,
    )
    return tally.take(np.flatnonzero(tally.rows))


def _design_effect(steps: Array, rows: Rows, squares: Array) -> float:
    """How many times less the rows tell than independent ones, since a cluster's score alike."""
    if not rows.clusters.any():
        return 1.0
    by_step = np.bincount(steps, rows.weights)
    ranks = ((by_step.cumsum() - by_step / 2) / by_step.sum() - 0.5)[steps]
    by_cluster = np.bincount(rows.clusters, rows.weights * ranks)
    independent = (squares * ranks**2).sum()
    return max(float((by_cluster**2).sum() / independent), 1.0) if independent else 1.0
