"""From the held-out scores of single tasks to those that the merged vote would have given.

No row is unseen by every task, so each held-out score comes from one task. The merged vote spreads
its scores differently: a threshold that flags 1% of rows by one task may flag half as many by all.
Quantile matching corrects that. A task's score becomes the merged score that as many rows exceed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.training.held_out import GRID
from oss_spark.core.training.settings import on_log_scale
from oss_spark.core.trees.gradients import MINORITY


def pool_held_out(tallies: Sequence[Tally], n_eligible: Array) -> Tally:
    """The tasks' tallies as one, in the classes' true ratio, with no row counted twice.

    ``n_eligible`` is the number of majority, and of minority, rows that could be held out.
    """
    tally = Tally.merge(tallies)
    if not tally.has_both_classes:
        return tally
    factors = n_eligible / [tally.negative_rows.sum(), tally.positive_rows.sum()]
    negative, positive = factors / max(
        factors[MINORITY], 1
    )  # only part of a huge minority is held out
    # A row that several tasks scored is still one row; one that stands for others is a heavy one.
    return replace(
        tally,
        positives=tally.positives * positive,
        negatives=tally.negatives * negative,
        positive_rows=tally.positive_rows * positive,
        negative_rows=tally.negative_rows * negative,
        positive_squares=tally.positive_squares * positive,
        negative_squares=tally.negative_squares * negative * max(negative, 1),
    )


def mix_rows(
    bins: Sequence[Array], counts: Sequence[Array], sizes: Array, seed: int
) -> tuple[Array, Array]:
    """Rows that are like the table's, but that no task can have learned by heart, and their weights.

    Each class has its sample's ``bins`` (features, rows), their ``counts``, and its table's size.
    """
    rng = np.random.default_rng(seed)
    chances = [own / own.sum() for own in counts]
    hosts = [
        own.take(rng.choice(len(chance), n_rows, p=chance), axis=1)
        for own, chance, n_rows in zip(bins, chances, tuning.N_MIXED_ROWS, strict=True)
    ]
    mixed = np.concatenate(hosts, axis=1)
    weights = np.repeat(sizes / tuning.N_MIXED_ROWS, tuning.N_MIXED_ROWS)
    donors = mixed.take(rng.choice(len(weights), len(weights), p=weights / weights.sum()), axis=1)
    share = on_log_scale(tuning.MIXED_SHARE_BY_MINORITY, sizes[MINORITY])
    np.copyto(
        mixed,
        donors,
        where=rng.integers(256, size=mixed.shape, dtype=np.uint8) < round(256 * share),
    )
    return mixed, weights


def on_merged_scale(tally: Tally, by_task: Sequence[Array], merged: Array, weights: Array) -> Tally:
    """``by_task`` and ``merged`` are margins of the same unseen rows, which have ``weights``."""
    task_margins, task_weights = _distribution(
        np.rint(np.concatenate(by_task) * GRID) / GRID, np.tile(weights, len(by_task))
    )
    order = merged.argsort(kind="stable")
    matches = np.interp(_mid_ranks(task_weights), _mid_ranks(weights[order]), merged[order])
    inside = tally.scores.clip(task_margins[0], task_margins[-1])
    return tally.rescored(np.interp(inside, task_margins, matches) + (tally.scores - inside))


def _distribution(margins: Array, weights: Array) -> tuple[Array, Array]:
    distinct, places = np.unique(margins, return_inverse=True)
    return distinct, np.bincount(places, weights)


def _mid_ranks(weights: Array) -> Array:
    return (weights.cumsum() - weights / 2) / weights.sum()
