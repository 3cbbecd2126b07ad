"""Everything that `evaluate` says about one tally of scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oss_spark.core.scoring.metrics import Tally, confusion, summarise

_N_RESAMPLES = 200


def assess(
    tally: Tally, row_weights: tuple[float, float], threshold: float | None, tops: Sequence[float]
) -> dict[str, Any]:
    """``row_weights`` is the weight that one independent positive, and negative, row carries."""
    figures: dict[str, Any] = summarise(tally, threshold)
    figures["intervals"] = (
        intervals(tally, row_weights, threshold) if tally.has_both_classes else {}
    )
    if threshold is not None:
        figures["confusion"] = confusion(tally, threshold)
    total = float((tally.positives + tally.negatives).sum())
    sizes = [top if top >= 1 else np.ceil(top * total) for top in tops]
    figures["top"] = [in_top(tally, size) for size in dict.fromkeys(sizes) if size <= total]
    return figures


def in_top(tally: Tally, k: float) -> dict[str, float | None]:
    """Among the ``k`` highest scores. Rows that tie at the boundary count in proportion."""
    hits, alarms = (np.append(0.0, amounts[::-1]) for amounts in tally.flagged())
    found, positives = float(np.interp(k, hits + alarms, hits)), float(hits[-1])
    return {
        "k": int(k),
        "precision": found / k,
        "recall": found / positives if positives else None,
        "lift": float(found / k * (hits + alarms)[-1] / positives) if positives else None,
    }


def intervals(
    tally: Tally, row_weights: tuple[float, float], threshold: float | None
) -> dict[str, list[float]]:
    """95% intervals by the Bayesian bootstrap, which needs only each score's total weight."""
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(_N_RESAMPLES):
        positives, negatives = (
            rng.gamma(amounts / weight, weight)
            for amounts, weight in zip((tally.positives, tally.negatives), row_weights, strict=True)
        )
        draws.append(summarise(Tally(tally.scores, positives, negatives), threshold))
    return {
        name: np.quantile(np.array([draw[name] for draw in draws], float), [0.025, 0.975]).tolist()
        for name, value in draws[0].items()
        if value is not None
    }
