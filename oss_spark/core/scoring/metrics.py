"""Quality figures from a tally of scores. Ties are handled as scikit-learn handles them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from oss_spark.core.jit import Array


@dataclass(frozen=True, eq=False)
class Tally:
    """How much of each class has each score. Scores are distinct and ascending."""

    scores: Array
    positives: Array  # the rows' total weight, from which the figures of quality come
    negatives: Array
    positive_rows: Array  # their number, from which the alerts come
    negative_rows: Array
    positive_squares: Array  # the sum of independent rows' squared weights, for the intervals
    negative_squares: Array

    @classmethod
    def of(cls, scores: Array, *amounts: Array) -> "Tally":
        """From scores in any order, and each of the fields that follow."""
        distinct, places = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(places, amount) for amount in amounts))

    @classmethod
    def empty(cls) -> "Tally":
        return cls(*(np.empty(0) for _ in fields(cls)))

    @classmethod
    def merge(cls, parts: Sequence["Tally"]) -> "Tally":
        return cls.of(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def take(self, places: Array) -> "Tally":
        return Tally(*(values[places] for values in vars(self).values()))

    def rescored(self, scores: Array) -> "Tally":
        """The same rows, with a new score in place of each."""
        return Tally.of(*vars(replace(self, scores=scores)).values())

    def with_classes_swapped(self) -> "Tally":
        return Tally(
            self.scores,
            positives=self.negatives,
            negatives=self.positives,
            positive_rows=self.negative_rows,
            negative_rows=self.positive_rows,
            positive_squares=self.negative_squares,
            negative_squares=self.positive_squares,
        )

    @property
    def rows(self) -> Array:
        return self.positive_rows + self.negative_rows

    @property
    def base_rate(self) -> float:
        return float(self.positives.sum() / (self.positives + self.negatives).sum())

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def flagged(self) -> tuple[Array, Array]:
        """The weight of the positives, and of the negatives, at or above each score."""
        return from_the_top(self.positives), from_the_top(self.negatives)


def from_the_top(amounts: Array) -> Array:
    """The sum of each amount and all that follow it."""
    return amounts[::-1].cumsum()[::-1]


def alert_rate(tally: Tally, threshold: float) -> float:
    """The share of the rows that are flagged, whatever they weigh."""
    return float(tally.rows[tally.scores >= threshold].sum() / tally.rows.sum())


def average_precision(tally: Tally) -> float:
    hits, false_alarms = tally.flagged()
    return float((tally.positives * hits / (hits + false_alarms + 1e-300)).sum() / hits[0])


def roc_auc(tally: Tally) -> float:
    hits, false_alarms = tally.flagged()
    outranked = false_alarms[0] - false_alarms + tally.negatives / 2
    return float((tally.positives * outranked).sum() / (hits[0] * false_alarms[0]))


def brier(tally: Tally) -> float:
    errors = tally.positives * (1 - tally.scores) ** 2 + tally.negatives * tally.scores**2
    return float(errors.sum() / (tally.positives + tally.negatives).sum())


def confusion(tally: Tally, threshold: float) -> dict[str, float]:
    first = tally.scores.searchsorted(threshold)
    return {
        "true_positives": float(tally.positives[first:].sum()),
        "false_negatives": float(tally.positives[:first].sum()),
        "false_positives": float(tally.negatives[first:].sum()),
        "true_negatives": float(tally.negatives[:first].sum()),
    }


def summarise(tally: Tally, threshold: float | None) -> dict[str, float | None]:
    """Every figure that the rows define, and None for the others."""
    both, are_chances = tally.has_both_classes, 0 <= tally.scores[0] <= tally.scores[-1] <= 1
    figures = {
        "average_precision": average_precision(tally) if both else None,
        "roc_auc": roc_auc(tally) if both else None,
        "brier": brier(tally) if are_chances else None,
    }
    if threshold is None:
        return figures
    hits, misses, alarms, passes = confusion(tally, threshold).values()
    recall, specificity = _share(hits, misses), _share(passes, alarms)
    return figures | {
        "precision": _share(hits, alarms) or 0.0,
        "recall": recall,
        "specificity": specificity,
        "g_mean": None if recall is None or specificity is None else (recall * specificity) ** 0.5,
        "f1": _share(2 * hits, misses + alarms),
        "alert_rate": alert_rate(tally, threshold),
    }


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
