"""The controls that choose a threshold, and the numbers that page.js needs for them."""

import json
import shlex
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.goals import parse_goal
from oss_spark.core.scoring.metrics import Tally, from_the_top
from oss_spark.report.curves import well_spaced
from oss_spark.report.markup import el, section
from oss_spark.report.subject import Subject
from oss_spark.workflows.tallying import GRID

_N_POINTS = 200  # for each of three spacings
_DEFAULT_COSTS = 1, 10  # of a false alarm, and of a miss
_EIGHT_DIGITS = Context(prec=8, rounding=ROUND_FLOOR)
_READOUTS = "Threshold", "Alerts", "Precision", "Recall", "Cost"


def chooser(subject: Subject) -> Element:
    def box(id_: str, label: str, step: str) -> Element:
        field = el("input", id=id_, type="number", min=0, step=step, autocomplete="off")
        return el("label", label, field)

    readouts = (el("div", el("dt", name), el("dd", id=name.lower())) for name in _READOUTS)
    slider = el("input", id="slider", type="range", autocomplete="off", aria_label="Threshold")
    return section(
        "chooser",
        "Choose a threshold",
        subject.source,
        _caveat(subject),
        el("noscript", "This section needs JavaScript."),
        el("div.slider", slider, el("span", "more alerts"), el("span", "fewer alerts")),
        el("dl.tiles", *readouts),
        el(
            "div.controls",
            box("most-alerts", f"Alerts allowed in {subject.figures['rows']:,} rows", "1"),
            box("alarm-cost", "A false alarm costs", "any"),
            box("miss-cost", "A miss costs", "any"),
            el("button", "Go to the cheapest", id="to-cheapest", type="button"),
            el("button", "Go to the model's", id="to-saved", type="button"),
        ),
        el("p.warning", id="problem", role="alert"),
        el("p", id="cheapest"),
        el("p", "To apply the chosen threshold:"),
        el("pre", id="command"),
        el("pre", id="python"),
    )


def _caveat(subject: Subject) -> str | None:
    if column := subject.model.decision.amount_col:
        return (
            "One threshold for all rows, with one cost for every miss. It would replace the model's "
            f"goal, which weighs each row by {column}."
        )
    return "These figures ignore the capacity." if "capacity" in subject.figures else None


def chooser_data(subject: Subject) -> dict[str, Any]:
    """By threshold, ascending: what it flags. The last flags nothing."""
    model, tally = subject.model, subject.tally
    saved = model.decision.probability
    thresholds = np.union1d(_thresholds(tally), [1.0] if saved is None else [saved, 1.0])
    hits, alarms, rows = _flagged(tally, thresholds)
    kind, amounts = parse_goal(model.decision.goal)
    path = subject.origin.get("model") or "MODEL"
    path = f"./{path}" if path.startswith("-") else path
    return {
        "thresholds": thresholds.tolist(),
        "hits": _compact(hits),
        "alarms": _compact(alarms),
        "alerts": _compact(np.rint(rows / rows[0] * subject.figures["rows"])),
        "saved": None if saved is None else int(thresholds.searchsorted(saved)),
        "costs": amounts if kind == "cost" else _DEFAULT_COSTS,
        "goal": {
            "shell": shlex.quote(model.decision.goal),
            "python": json.dumps(model.decision.goal, ensure_ascii=False),
        },
        "command": shlex.join(
            ["oss-spark", "retune", "--model", path, "--output", f"{path.rstrip('/')}-retuned"]
        ),
    }


def _thresholds(tally: Tally) -> Array:
    """A few hundred, among which is the cheapest of all for any costs."""
    # A tally is exact at these. Between them it has pooled rows of different scores.
    exact = np.unique([tally.scores[0], *tally.scores[tally.positives > 0], *GRID])
    exact = exact[(exact >= tally.scores[0]) & (exact <= tally.scores[-1])]
    hits, alarms, _ = _flagged(tally, exact)
    kept = exact[np.union1d(well_spaced(hits, alarms, _N_POINTS), _convex_hull(alarms, hits))]
    short = np.array([float(_EIGHT_DIGITS.plus(Decimal(own))) for own in kept.tolist()])
    is_alike = tally.scores.searchsorted(short) == tally.scores.searchsorted(kept)
    return np.where(is_alike, short, kept)


def _flagged(tally: Tally, thresholds: Array) -> list[Array]:
    """The weight of the positives and of the negatives, and the rows, at or above each."""
    first = tally.scores.searchsorted(thresholds)
    amounts = tally.positives, tally.negatives, tally.rows
    return [np.append(from_the_top(own), 0)[first] for own in amounts]


def _convex_hull(alarms: Array, hits: Array) -> list[int]:
    """The places of the ROC curve's corners: no other point is the cheapest for any costs."""
    x, y = alarms.tolist(), hits.tolist()
    hull: list[int] = []
    for new in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if (x[b] - x[a]) * (y[new] - y[a]) > (y[b] - y[a]) * (x[new] - x[a]):
                break
            hull.pop()
        hull.append(new)
    return hull


def _compact(amounts: Array) -> list[float]:
    """Whole numbers without a point, and others without digits that cannot matter."""
    return [int(own) if own.is_integer() else float(f"{own:.9g}") for own in amounts.tolist()]
