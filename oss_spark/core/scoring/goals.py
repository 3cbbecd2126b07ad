"""Choose the threshold that best meets a goal on held-out rows."""

import re
from dataclasses import dataclass

import numpy as np

from oss_spark.core.scoring.metrics import Tally
from oss_spark.errors import InputError

_NUMBER = r"(\d+\.?\d*(?:e-?\d+)?|\.\d+)"
_FORMS = {
    "f": f"f{_NUMBER}",
    "g-mean": "g[-_]?mean",
    "sign": "sign",
    "precision": f"precision>?={_NUMBER}",
    "recall": f"recall>?={_NUMBER}",
    "top": f"top={_NUMBER}",
    "threshold": f"threshold={_NUMBER}",
    "cost": f"cost={_NUMBER}:{_NUMBER}",
}


@dataclass(frozen=True)
class Decision:
    goal: str
    threshold: float  # a row is flagged when its probability is at least this
    shortfall: str | None = None  # why the goal could not be met

    @property
    def notes(self) -> list[str]:
        return [self.shortfall] if self.shortfall else []


def parse_goal(goal: str) -> tuple[str, list[float]]:
    for kind, form in _FORMS.items():
        if match := re.fullmatch(form, goal.lower().replace(" ", "")):
            amounts = [float(text) for text in match.groups()]
            if all(amount > 0 and (kind in ("f", "cost") or amount <= 1) for amount in amounts):
                return kind, amounts
    raise InputError(
        f"goal is {goal!r}, but must look like f1, f2, g-mean, precision=0.9, recall=0.8, "
        "top=0.01, cost=1:20 (a false alarm against a miss), threshold=0.5 or sign."
    )


def decide(goal: str, held_out: Tally, tied_vote: float) -> Decision:
    """``held_out`` tallies probabilities; ``tied_vote`` is that of a row whose votes cancel."""
    kind, amounts = parse_goal(goal)
    by_sign = float(np.nextafter(tied_vote, 1))
    if kind in ("sign", "threshold", "cost"):
        threshold = amounts[0] / sum(amounts) if kind == "cost" else (amounts or [by_sign])[0]
        return Decision(goal, threshold)
    if not held_out.has_both_classes:
        return Decision(
            goal,
            by_sign,
            f"No held-out rows of both classes could judge the goal {goal}, "
            "so the sign of the vote decides.",
        )
    hits, alarms = held_out.flagged()
    recall, precision, shortfall = hits / hits[0], hits / (hits + alarms), None
    if kind == "f":
        best = np.argmax(hits / (hits + alarms + amounts[0] ** 2 * hits[0]))
    elif kind == "g-mean":
        best = np.argmax(recall * (1 - alarms / alarms[0]))
    elif kind == "top":
        best = np.argmin(abs((hits + alarms) / (hits[0] + alarms[0]) - amounts[0]))
    elif kind == "recall":
        best = np.flatnonzero(recall >= amounts[0])[-1]
    elif (precision >= amounts[0]).any():
        best = np.argmax(precision >= amounts[0])
    else:
        best = np.argmax(precision)
        shortfall = (
            f"No threshold reaches the goal {goal} on held-out rows; "
            f"the one chosen gives the highest precision, {precision[best]:.3f}."
        )
    # Halfway to the next lower score, so that new rows fall on either side by the widest margin.
    below = held_out.scores[best - 1] if best else 0.0
    return Decision(goal, float((held_out.scores[best] + below) / 2), shortfall)
