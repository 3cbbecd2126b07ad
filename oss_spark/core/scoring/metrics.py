"""Quality figures from a tally of scores. Ties are handled as scikit-learn handles them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array


@dataclass(frozen=True, eq=False)
class Tally:
    """How many rows of each class have each score. Scores are distinct and ascending."""

    scores: Array
    positives: Array
    negatives: Array

    @classmethod
    def of(cls, scores: Array, positives: Array, negatives: Array) -> "Tally":
        distinct, places = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(places, amounts) for amounts in (positives, negatives)))

    @classmethod
    def merge(cls, parts: Sequence["Tally"]) -> "Tally":
        return cls.of(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def scaled(self, factor: float) -> "Tally":
        return Tally(self.scores, self.positives * factor, self.negatives * factor)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def flagged(self) -> tuple[Array, Array]:
        """The positives and the negatives at or above each score."""
        return self.positives[::-1].cumsum()[::-1], self.negatives[::-1].cumsum()[::-1]


def cells_between(cuts: Array, batch: pa.RecordBatch) -> Array:
    """For a batch of scores: 2i + 1 where one equals cut i, and 2i where it is just below."""
    scores = np.asarray(batch.column(0))
    cells: Array = cuts.searchsorted(scores, "left") + cuts.searchsorted(scores, "right")
    return cells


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
    }


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
