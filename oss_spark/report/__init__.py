"""One offline HTML page. It holds aggregates only, so its size does not grow with the rows."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from oss_spark.core.scoring.assessment import assess
from oss_spark.core.scoring.calibration import MAX_LOG_ODDS, sigmoid
from oss_spark.core.scoring.goals import parse_goal
from oss_spark.core.scoring.metrics import Tally, from_the_top
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.rounding import with_interval
from oss_spark.errors import InputError

_N_POINTS = 200


def write_page(path: Path, model: Model, tally: Tally, is_held_out: bool) -> None:
    from plotly.offline import get_plotlyjs

    if not tally.has_both_classes:
        raise InputError(
            "A report needs held-out rows of both classes, and there are none; drop --report."
        )
    # With no "<" left, no name in the data can end the script element.
    data = json.dumps(_aggregates(model, tally, is_held_out)).replace("<", "\\u003c")
    template, script = (
        files(__name__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.js")
    )
    with path.open("wb") as file:
        file.write(
            Template(template).substitute(plotly=get_plotlyjs(), data=data, script=script).encode()
        )


def _aggregates(model: Model, tally: Tally, is_held_out: bool) -> dict[str, Any]:
    summary, (kind, amounts) = model.summary, parse_goal(model.decision.goal)
    hits, alarms = tally.flagged()
    # Thresholds that are close together in recall, in false alarms and in the share flagged.
    steps, shares = np.linspace(0, 1, _N_POINTS), np.geomspace(1e-6, 1, _N_POINTS)
    places = [(-hits).searchsorted(-steps * hits[0])]
    places += [(-alarms).searchsorted(-grid * alarms[0]) for grid in (steps, shares)]
    chosen = np.concatenate([[0], *places]).clip(max=len(hits) - 1)
    thresholds = np.union1d(tally.scores[chosen], [model.threshold])
    above = tally.scores.searchsorted(thresholds)
    return {
        "subject": _describe(model, tally, is_held_out),
        "label": summary["label"],
        "positive": model.classes.positive,
        "goal": model.decision.goal,
        "costs": amounts if kind == "cost" else [1, 10],
        "thresholds": thresholds.tolist(),
        "saved": int(thresholds.searchsorted(model.threshold)),
        "hits": np.append(hits, 0)[above].tolist(),
        "alarms": np.append(alarms, 0)[above].tolist(),
        "alerts": np.append(from_the_top(tally.rows), 0)[above].tolist(),
        "importances": list(summary["importances"].items())[:15],
        "selection": {
            "seen": sum(part["majority_rows"] for part in summary["partitions"]),
            "shed": summary["shed_as_easy"],
            "cnn": summary["removed_by_cnn"],
            "tomek": summary["removed_by_tomek"],
        },
        "notes": summary["notes"],
    } | _by_score(tally)


def _describe(model: Model, tally: Tally, is_held_out: bool) -> str:
    figures = assess(tally, None, is_held_out=is_held_out)
    rows = f"Held-out rows, {model.training['validation']}" if is_held_out else "Evaluated rows"
    return (
        f"{rows}: {figures['positives']:,} positive of {figures['rows']:,}. "
        f"Average precision {with_interval(figures, 'average_precision')}, where guessing gives "
        f"{figures['average_precision_of_guessing']:.2g}. "
        f"ROC AUC {with_interval(figures, 'roc_auc')}. Brier score {with_interval(figures, 'brier')}."
    )


def _by_score(tally: Tally) -> dict[str, Any]:
    scores = tally.scores.clip(*sigmoid(np.array([-MAX_LOG_ODDS, MAX_LOG_ODDS])))
    log_odds, totals = np.log(scores / (1 - scores)), tally.positives + tally.negatives
    positives, edges = np.histogram(log_odds, 40, weights=tally.positives)
    negatives, _ = np.histogram(log_odds, edges, weights=tally.negatives)
    # Calibration is judged in groups that each expect a tenth of the positives.
    expected = totals * scores
    groups = ((expected.cumsum() - expected / 2) / expected.sum() * 10).astype(np.int64)
    sizes = np.bincount(groups, totals)
    predicted, observed = (
        np.bincount(groups, part)[sizes > 0] / sizes[sizes > 0]
        for part in (expected, tally.positives)
    )
    return {
        "histogram": {
            "logOdds": ((edges[1:] + edges[:-1]) / 2).tolist(),
            "positives": (positives / positives.sum()).tolist(),
            "negatives": (negatives / negatives.sum()).tolist(),
        },
        "calibration": {"predicted": predicted.tolist(), "observed": observed.tolist()},
    }
