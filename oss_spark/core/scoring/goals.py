"""Choose the threshold that best meets a goal on held-out rows."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.scoring.intervals import held_out_bounds
from oss_spark.core.scoring.metrics import Tally, from_the_top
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
_COST_BY_COLUMN = re.compile(rf" *cost *= *{_NUMBER} *:(.+)", re.I | re.S)
_FIGURES_ONLY = re.compile(r"[-+\d.,: ]*(\de[-+]?\d+ *)?", re.I)  # a slip, and no column's name


@dataclass(frozen=True)
class Decision:
    goal: str
    # A row is flagged when its priority is at least this. That is its probability; or, where the
    # goal names a column of amounts, its expected loss, and the threshold is a review's cost.
    threshold: float
    shortfall: str | None = None  # why the goal could not be met

    @property
    def amount_col(self) -> str | None:
        return _amount_col(self.goal)

    @property
    def probability(self) -> float | None:
        """The probability from which every row is flagged, if there is one."""
        return None if self.amount_col else self.threshold

    def priorities(self, chances: Any, amounts: Any) -> Any:
        """Of NumPy's arrays or Spark's columns. ``amounts`` matter only with an `amount_col`."""
        return chances * amounts if self.amount_col else chances

    def flags(self, chances: Any, amounts: Any) -> Any:
        return self.priorities(chances, amounts) >= self.threshold

    def ranks(self, chances: Array, amounts: Array | None) -> Array:
        """The lowest is the first to review. A row that is not flagged has infinity."""
        return np.where(self.flags(chances, amounts), -self.priorities(chances, amounts), np.inf)

    @property
    def notes(self) -> list[str]:
        return [self.shortfall] if self.shortfall else []


def parse_goal(goal: str) -> tuple[str, list[float]]:
    """Its kind and its numbers."""
    if _amount_col(goal):
        return "amount", [float(goal.partition("=")[2].partition(":")[0])]
    for kind, form in _FORMS.items():
        if match := re.fullmatch(form, goal.lower().replace(" ", "")):
            amounts = [float(text) for text in match.groups()]
            if all(amount > 0 and (kind in ("f", "cost") or amount <= 1) for amount in amounts):
                return kind, amounts
    raise InputError(
        f"goal is {goal!r}, but must look like f1, f2, g-mean, precision=0.9, recall=0.8, "
        "top=0.01, cost=1:20 (a false alarm against a miss), cost=5:COLUMN (a review against "
        "the row's amount), threshold=0.5 or sign."
    )


def _amount_col(goal: str) -> str | None:
    """All that follows the colon, as it is spelled."""
    match = _COST_BY_COLUMN.fullmatch(goal)
    if not match or _FIGURES_ONLY.fullmatch(match[2]) or not 0 < float(match[1]) < np.inf:
        return None
    return match[2]


def decide(goal: str, held_out: Tally, tied_vote: float) -> Decision:
    """``held_out`` tallies probabilities; ``tied_vote`` is that of a row whose margin is 0."""
    kind, amounts = parse_goal(goal)
    by_sign = float(np.nextafter(tied_vote, 1))
    if kind in ("sign", "threshold", "cost", "amount"):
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
    shortfall = None
    if kind == "f":
        first = _best_f(held_out, amounts[0])
    elif kind == "g-mean":
        first = int(np.argmax(hits * (alarms[0] - alarms)))
    elif kind == "top":
        first, shortfall = _flag_share(held_out, amounts[0])
    else:
        first, shortfall = _meet_floor(held_out, kind, amounts[0])
    if shortfall:
        shortfall = f"The held-out rows cannot support the goal {goal}: {shortfall}"
    return Decision(goal, float(_thresholds(held_out)[first]), shortfall)


def _thresholds(held_out: Tally) -> Array:
    """Each is halfway to the next lower score, so that new rows clear it by the widest margin."""
    return (held_out.scores + np.append(0.0, held_out.scores[:-1])) / 2


def _best_f(held_out: Tally, beta: float) -> int:
    """Of the thresholds that are within two rows of the best, the nearest to the ideal one.

    For calibrated probabilities the ideal is the best F-beta over 1 + beta ** 2 (Lipton et al. 2014).
    """
    hits, alarms = held_out.flagged()
    scaled = hits / (hits + alarms + beta**2 * hits[0])  # F-beta over 1 + beta ** 2
    one_row = 1 / ((1 + beta**2) * held_out.positive_rows.sum())
    near_best = np.flatnonzero(scaled >= scaled.max() * (1 - 2 * one_row))
    return int(near_best[abs(_thresholds(held_out)[near_best] - scaled.max()).argmin()])


def _flag_share(held_out: Tally, share: float) -> tuple[int, str | None]:
    """The place of the lowest score to flag, and what speaks against it."""
    flagged = from_the_top(held_out.rows)
    first = int(np.argmin(abs(flagged / flagged[0] - share)))
    low, high = held_out_bounds(held_out, _thresholds(held_out))["alert_rate"][:, first]
    if low <= share <= high and high <= tuning.MAX_ALERT_RATIO * low:
        return first, None
    return first, (
        f"the nearest threshold flags {flagged[first]:,.0f} of them, and so between {low:.2%} and "
        f"{high:.2%} of new rows. There are too few rows, or too many with the same score."
    )


def _meet_floor(held_out: Tally, figure: str, floor: float) -> tuple[int, str | None]:
    """The best threshold whose whole interval meets the floor, so that new rows will meet it too."""
    lows, highs = held_out_bounds(held_out, _thresholds(held_out))[figure]
    meets = np.flatnonzero(lows >= floor)
    if len(meets):
        return int(meets[-1] if figure == "recall" else meets[0]), None
    hits, alarms = held_out.flagged()
    if figure == "recall":
        first = int(np.flatnonzero(hits == hits[0])[-1])
        found = 1.0
    else:
        precision = hits / (hits + alarms)
        # The surest of the thresholds that reach the floor here, or else the surest of all.
        first = int(np.argmax(lows + (precision >= floor)))
        found = precision[first]
    return first, (
        f"the threshold chosen gives a {figure} of {found:.2f} on them, and between "
        f"{lows[first]:.2f} and {highs[first]:.2f} on new rows. Lower the goal, or give more positives."
    )
