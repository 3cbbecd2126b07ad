"""Everything that `train` and `evaluate` say about one tally of scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oss_spark.core.scoring.intervals import intervals
from oss_spark.core.scoring.metrics import Tally, confusion, from_the_top, summarise


def assess(
    tally: Tally, threshold: float | None, tops: Sequence[float] = (), *, is_held_out: bool = False
) -> dict[str, Any]:
    """The figures, and what they rest on. Each of ``tops`` is a number of rows, or a share."""
    n_rows = round(tally.rows.sum())
    figures: dict[str, Any] = {"rows": n_rows, "positives": round(tally.positive_rows.sum())}
    figures |= summarise(tally, threshold)
    figures["average_precision_of_guessing"] = tally.base_rate
    figures["intervals"] = (
        intervals(tally, threshold, is_held_out) if tally.has_both_classes else {}
    )
    if threshold is not None:
        figures["alerts"] = round(figures["alert_rate"] * n_rows)
        figures["confusion"] = confusion(tally, threshold)
    sizes = [top if top >= 1 else np.ceil(top * n_rows) for top in tops]
    figures["top"] = [in_top(tally, size) for size in dict.fromkeys(sizes) if size <= n_rows]
    return figures


def with_decisions(figures: dict[str, Any], alerts: Tally) -> dict[str, Any]:
    """``figures`` of a ranking, and those of its decisions: in ``alerts``, a flagged row scores 1."""
    decided = assess(alerts, 0.5)
    return decided | figures | {"intervals": decided["intervals"] | figures["intervals"]}


def in_top(tally: Tally, k: float) -> dict[str, float | None]:
    """Among the ``k`` highest rows, whatever they weigh. Ties at the boundary count in proportion."""
    rows = np.append(0.0, from_the_top(tally.rows)[::-1])
    hits = np.append(0.0, from_the_top(tally.positive_rows)[::-1])
    found, positives = float(np.interp(k, rows, hits)), float(hits[-1])
    return {
        "k": int(k),
        "precision": found / k,
        "recall": found / positives if positives else None,
        "lift": float(found / k * rows[-1] / positives) if positives else None,
    }
