"""95% intervals for the figures of a tally: where each would fall on many more rows of the kind.

Each is Wilson's interval, which stays sound with few rows and near 0 and 1. Its number of trials
is that of independent rows of equal weight that would make the figure as certain.
"""

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import Tally, from_the_top, summarise

Z_95 = 1.96
_TINY = 1e-300  # stands in for 0 as a divisor


def intervals(tally: Tally, threshold: float | None, is_held_out: bool) -> dict[str, list[float]]:
    """The bounds of each figure that ``summarise`` gives. The tally must have both classes."""
    figures = summarise(tally, threshold)
    n_positives = tally.positives.sum() ** 2 / tally.positive_squares.sum()
    bounds = {}
    for name, (by_positive, by_negative) in _influences(tally, figures).items():
        figure = figures[name] or 0.0
        variance = tally.positive_squares @ by_positive**2 + tally.negative_squares @ by_negative**2
        # A perfect ranking shows no variance, yet it rests on only so many positives.
        n_trials = figure * (1 - figure) / variance if variance > 1e-20 else n_positives
        bounds[name] = _wilson(np.array(figure), np.array(n_trials))
        if is_held_out:
            bounds[name] = _with_merging_gain(name, bounds[name])
    if threshold is not None:
        at = held_out_bounds if is_held_out else _bounds
        bounds |= {name: both[:, 0] for name, both in at(tally, np.array([threshold])).items()}
    return {name: both.tolist() for name, both in bounds.items()}


def held_out_bounds(tally: Tally, thresholds: Array) -> dict[str, Array]:
    """By figure: the low and the high bound at each threshold, for the merged vote."""
    shifts = np.array([[-tuning.THRESHOLD_ERROR], [0], [tuning.THRESHOLD_ERROR]])
    bounds = {}
    for name, both in _bounds(tally, _shifted(thresholds, shifts)).items():
        widest = np.array([both[0].min(axis=0), both[1].max(axis=0)])
        bounds[name] = _with_merging_gain(name, widest)
    return bounds


def influence_on_average_precision(tally: Tally) -> tuple[Array, Array]:
    """How far it moves with one more unit of positive, and of negative, weight at each score."""
    return _influences(tally, summarise(tally, None))["average_precision"]


def _with_merging_gain(name: str, bounds: Array) -> Array:
    low, high = bounds
    if name == "brier":  # lower is better, and it moves little
        return np.array([_shifted(low, -tuning.MERGING_GAIN / 4), high])
    return bounds if name == "alert_rate" else np.array([low, _shifted(high, tuning.MERGING_GAIN)])


def _shifted(share: Array, log_odds: Array | float) -> Array:
    part = share * np.exp(log_odds)
    return part / (part + (1 - share))


def _bounds(tally: Tally, thresholds: Array) -> dict[str, Array]:
    """By figure: the low and the high bound at each threshold."""
    first = tally.scores.searchsorted(thresholds)
    hits = _Count.at_or_above(tally.positives, tally.positive_squares)
    alarms = _Count.at_or_above(tally.negatives, tally.negative_squares)
    misses, passes = hits.below(), alarms.below()
    recall, specificity = _share(hits, misses, first), _share(passes, alarms, first)
    jaccard = _share(hits, misses.plus(alarms), first)
    rows = _Count.at_or_above(tally.rows, _squared_rows(tally))
    return {
        "precision": _share(hits, alarms, first),
        "recall": recall,
        "specificity": specificity,
        "g_mean": np.sqrt(recall * specificity),
        "f1": 2 * jaccard / (1 + jaccard),
        "alert_rate": _share(rows, rows.below(), first),
    }


class _Count:
    """A weight of rows at each threshold, with the sum of their squared weights."""

    def __init__(self, weight: Array, squares: Array) -> None:
        self.weight = weight
        self.squares = squares

    @classmethod
    def at_or_above(cls, weights: Array, squares: Array) -> "_Count":
        return cls(np.append(from_the_top(weights), 0), np.append(from_the_top(squares), 0))

    def below(self) -> "_Count":
        return _Count(self.weight[0] - self.weight, self.squares[0] - self.squares)

    def plus(self, other: "_Count") -> "_Count":
        return _Count(self.weight + other.weight, self.squares + other.squares)

    def trials(self, places: Array) -> tuple[Array, Array]:
        """The number of trials, and the weight of one: with no row yet, that of the first to come."""
        known = np.flatnonzero((self.weight > 0) & (self.squares > 0))
        if not len(known):
            return np.zeros(places.shape), np.ones(places.shape)
        nearest = places.clip(known[0], known[-1])
        unit = (self.squares[nearest] + _TINY) / (self.weight[nearest] + _TINY)
        return self.weight[places] / unit, unit


def _share(part: _Count, rest: _Count, places: Array) -> Array:
    """The bounds of part / (part + rest), whose rows may differ much in weight."""
    (n_part, part_unit), (n_rest, rest_unit) = part.trials(places), rest.trials(places)
    n_trials = n_part + n_rest + _TINY
    bounds = _wilson(n_part / n_trials, n_trials)
    return bounds * part_unit / (bounds * part_unit + (1 - bounds) * rest_unit)


def _wilson(share: Array, n_trials: Array) -> Array:
    centre = n_trials * share + Z_95**2 / 2
    reach = Z_95 * np.sqrt(n_trials * abs(share * (1 - share)) + Z_95**2 / 4)
    return (np.array([centre - reach, centre + reach]) / (n_trials + Z_95**2)).clip(0, 1)


def _squared_rows(tally: Tally) -> Array:
    """The sums of squares as they would be if every row weighed 1."""
    positive_weight = (tally.positives + _TINY) / (tally.positive_rows + _TINY)
    negative_weight = (tally.negatives + _TINY) / (tally.negative_rows + _TINY)
    return tally.positive_squares / positive_weight**2 + tally.negative_squares / negative_weight**2


def _influences(tally: Tally, figures: dict[str, float | None]) -> dict[str, tuple[Array, Array]]:
    """How far a figure moves with one more unit of positive, and of negative, weight at each score."""
    hits, alarms = tally.flagged()
    flagged = hits + alarms + _TINY
    precision = hits / flagged
    # A row also changes the precision at every positive that scores no higher.
    gain = (tally.positives * (1 - precision) / flagged).cumsum()
    loss = (tally.positives * precision / flagged).cumsum()
    negatives_below = 1 - (alarms - tally.negatives / 2) / alarms[0]
    positives_above = (hits - tally.positives / 2) / hits[0]
    influences = {
        "average_precision": (
            (precision + gain - figures["average_precision"]) / hits[0],
            -loss / hits[0],
        ),
        "roc_auc": (
            (negatives_below - figures["roc_auc"]) / hits[0],
            (positives_above - figures["roc_auc"]) / alarms[0],
        ),
    }
    if (brier := figures["brier"]) is not None:
        errors = (1 - tally.scores) ** 2, tally.scores**2
        influences["brier"] = (errors[0] - brier) / flagged[0], (errors[1] - brier) / flagged[0]
    return influences
