"""Each column's effect on the log-odds, from the model alone.

A feature's effect is its partial dependence: the mean log-odds of rows that have one of its bins,
less the mean of all rows. The other features are drawn independently, as often as in training.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oss_spark.core.features.binning import MISSING
from oss_spark.core.features.category_rates import UNSEEN, CategoryRates
from oss_spark.core.features.elapsed import Elapsed
from oss_spark.core.features.encoding import POOLED, Derived, Encoding
from oss_spark.core.features.sources import RecordSource
from oss_spark.core.jit import Array
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.columns import TIME_PARTS, Column

# The quantiles at which a number is cut into ranges. Rare events tend to lie in the tails.
_QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98
_QUANTILES_OF_UNNAMED = 0.1, 0.3, 0.7, 0.9  # the same for values that are shown by rank alone
_MAX_CATEGORIES = 8  # that are listed; the others are pooled
_MIN_STRENGTH = 0.25  # of a curve that is kept, relative to its column's strongest
_MAX_CURVES = 3
_MAX_DIGITS = 6
_DAY = 86_400
_CALENDAR = {
    "month": dict(enumerate(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], 1)),
    "day": {day: str(day) for day in range(1, 32)},
    "weekday": dict(enumerate(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])),
    "hour": {hour: f"{hour:02} h" for hour in range(24)},
}  # fmt: skip

# From the first bin of each range to the ranges' names.
Namer = Callable[[Array], Sequence[str]]


class Step(NamedTuple):
    name: str
    share: float  # of the training rows
    log_odds: float


@dataclass(frozen=True)
class Curve:
    """The effect of a column's value, or of one thing that the model derives from it."""

    subject: str | None  # None for the value itself
    steps: list[Step]
    missing: Step | None
    is_ordered: bool  # whether the steps run from low values to high

    @property
    def all_steps(self) -> list[Step]:
        return self.steps + ([self.missing] if self.missing else [])

    @property
    def strength(self) -> float:
        return sum(step.share * abs(step.log_odds) for step in self.all_steps)


class ColumnEffect(NamedTuple):
    name: str
    importance: float
    curves: list[Curve]  # the strongest first
    constraint: str | None  # "increasing" or "decreasing"


def column_effects(model: Model) -> list[ColumnEffect]:
    """The most important first. Each slot of a vector counts as a column."""
    reader = _Reader(model.encoding, _shares(model), partial_dependence(model))
    settings, found = model.training["settings"], []
    constraints = {
        name: way for way in ("increasing", "decreasing") for name in settings.get(way, [])
    }
    for name, feature_name, column, span in _columns(model):
        curves = sorted(reader.curves(column, span), key=lambda curve: -curve.strength)
        kept = [own for own in curves if own.strength >= _MIN_STRENGTH * curves[0].strength]
        importance = float(model.importances[span].sum())
        found.append(
            ColumnEffect(name, importance, kept[:_MAX_CURVES], constraints.get(feature_name))
        )
    return sorted(found, key=lambda effect: -effect.importance)


def _columns(model: Model) -> Iterator[tuple[str, str, Column, slice]]:
    """The name to show, the name that options use, the column, and the plain features of each."""
    for name, column, slot, features in model.parts:
        yield name, column.name if slot is None else f"{column.name}[{slot}]", column, features


def partial_dependence(model: Model) -> Array:
    """(features, bins): the effect of each bin, in log-odds."""
    trees, shares = model.trees, _shares(model)
    effects = np.zeros(shares.shape)
    leaves, bits = np.arange(1 << trees.depth), 1 << np.arange(trees.depth)
    for features, sides, values in zip(trees.features, trees.sides, trees.leaf_values, strict=True):
        used = np.unique(features)
        # A feature decides some bits of the leaf: those of the depths at which it is split.
        own_bits = (features == used[:, None]) * bits
        by_bin, by_leaf = own_bits @ sides, own_bits.sum(axis=1)[:, None] & leaves
        chances = np.array([
            np.bincount(of_bins, shares[feature], len(leaves))[of_leaves]
            for feature, of_bins, of_leaves in zip(used, by_bin, by_leaf, strict=True)
        ])  # fmt: skip
        for place, feature in enumerate(used):
            of_others = chances[:place].prod(axis=0) * chances[place + 1 :].prod(axis=0)
            means = np.bincount(by_leaf[place], values * of_others, len(leaves))
            effects[feature] += means[by_bin[place]]
    effects -= (effects * shares).sum(axis=1, keepdims=True)
    return effects * model.calibration.slope


def _shares(model: Model) -> Array:
    """The frequencies, which were rounded, so that each feature's add up to 1 again."""
    return model.frequencies / model.frequencies.sum(axis=1, keepdims=True).clip(min=1e-300)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Groups bins into steps that a person can read. It names only what the model names."""

    encoding: Encoding
    shares: Array  # (features, bins)
    effects: Array  # the same

    def curves(self, column: Column, span: slice) -> Iterator[Curve]:
        edges, first = self.encoding.edges, span.start
        derived = [
            (own, at.start) for own, at in self.encoding.derived_spans if first in own.parents
        ]
        if column.kind == "time":
            for feature, part in enumerate(TIME_PARTS, first):
                namer = partial(_calendar_names, _CALENDAR[part], edges[feature])
                yield replace(self._ranges(feature, f"its {part}", namer), is_ordered=False)
        elif column.kind != "text":
            yield self._ranges(first, None, partial(_range_names, edges[first], _number))
        elif self._has_names(column):
            rated = [pair for pair in derived if _is_rate_of_one(pair[0])]
            derived = [pair for pair in derived if pair not in rated]
            yield self._named_categories(column, first, rated)
        else:
            yield self._unnamed_categories(span)
        for own, feature in derived:
            yield from self._derived(own, feature, first)

    def _has_names(self, column: Column) -> bool:
        categories = self.encoding.categories[column.name]
        is_named = any(isinstance(own, str) for own in categories)
        return is_named and column.width == 1

    def _derived(self, derived: Derived, feature: int, parent: int) -> Iterator[Curve]:
        names = [self.encoding.slots[own].column.name for own in derived.parents]
        if isinstance(derived, Elapsed) and len(names) == 1:
            yield self._ranges(feature, "its date", partial(_range_names, derived.edges, _date))
        elif isinstance(derived, Elapsed):
            namer = partial(_range_names, derived.edges / _DAY, _number)
            yield self._ranges(feature, f"the days from {names[1]} to {names[0]}", namer)
        elif isinstance(derived, CategoryRates):
            others = [n for n, own in zip(names, derived.parents, strict=True) if own != parent]
            whose = f"its pair with {others[0]}" if others else "its category"
            yield self._ranges(feature, f"the rate of positives of {whose}", None)
            yield self._ranges(feature + 1, f"the number of rows of {whose}", None)
        else:
            yield self._ranges(feature, "the score of its words", None)

    def _ranges(self, feature: int, subject: str | None, namer: Namer | None) -> Curve:
        """Without a ``namer``, ranges are named by their ranks."""
        shares, effects = self.shares[feature], self.effects[feature]
        bins = np.flatnonzero(shares[MISSING + 1 :]) + MISSING + 1
        steps = _in_ranges(bins, shares[bins], effects[bins], namer)
        return Curve(subject, steps, _missing(shares, effects), is_ordered=True)

    def _named_categories(
        self, column: Column, feature: int, rated: list[tuple[Derived, int]]
    ) -> Curve:
        """The effects of the column's own rates are added to that of its plain feature."""
        categories = enumerate(self.encoding.categories[column.name], POOLED + 1)
        names = {bin_: name for bin_, name in categories if isinstance(name, str)}
        shares, effects = self.shares[feature], self.effects[feature].copy()
        for rates, first in rated:
            bins = np.tile(UNSEEN, (len(effects), 1))
            for bin_, name in [*names.items(), (MISSING, None)]:
                record = RecordSource(self.encoding.slots, {column.name: name})
                bins[bin_] = rates.bin_record(record)
            effects += self.effects[first + np.arange(CategoryRates.width), bins].sum(axis=1)
        # A category earns its place by how much of the column's variance it accounts for.
        by_variance = sorted(names, key=lambda bin_: -shares[bin_] * effects[bin_] ** 2)
        listed = sorted(by_variance[:_MAX_CATEGORIES], key=lambda bin_: -effects[bin_])
        steps = [Step(names[bin_], shares[bin_], effects[bin_]) for bin_ in listed]
        if len(rest := np.setdiff1d(np.flatnonzero(shares), [MISSING, *listed])):
            steps.append(_pooled("all others", shares[rest], effects[rest]))
        return Curve(None, steps, _missing(shares, effects), is_ordered=False)

    def _unnamed_categories(self, span: slice) -> Curve:
        """How far the categories differ, from the safest to the riskiest."""
        shares, effects = self.shares[span], self.effects[span]
        # A category has its own bin in one feature, and is pooled in the column's other features.
        pooled = effects[:, POOLED]
        by_category = (effects - pooled[:, None] + pooled.sum())[:, POOLED + 1 :].ravel()
        sizes = shares[:, POOLED + 1 :].ravel()
        rare = round(shares[0, POOLED] - shares[1:, POOLED + 1 :].sum(), 4)
        by_category, sizes = np.append(by_category, pooled.sum()), np.append(sizes, rare)
        order = by_category.argsort(kind="stable")
        order = order[sizes[order] > 0]
        steps = [
            step._replace(name=f"{step.name} risk")
            for step in _in_ranges(order, sizes[order], by_category[order], None)
        ]
        missing = _missing(shares[0], effects.sum(axis=0))
        return Curve("its categories, which are not named", steps, missing, is_ordered=False)


def _is_rate_of_one(derived: Derived) -> bool:
    return isinstance(derived, CategoryRates) and len(derived.parents) == 1


def _missing(shares: Array, effects: Array) -> Step | None:
    return Step("missing", shares[MISSING], effects[MISSING]) if shares[MISSING] else None


def _pooled(name: str, shares: Array, effects: Array) -> Step:
    return Step(name, float(shares.sum()), float(np.average(effects, weights=shares)))


def _in_ranges(bins: Array, shares: Array, effects: Array, namer: Namer | None) -> list[Step]:
    if not len(bins):
        return []
    below = (shares.cumsum() - shares) / shares.sum()
    starts = np.arange(len(bins))
    if not namer or len(bins) > len(_QUANTILES) + 1:
        groups = np.searchsorted(
            _QUANTILES if namer else _QUANTILES_OF_UNNAMED, below + shares / shares.sum() / 2
        )
        starts = np.unique(groups, return_index=True)[1]
    names = namer(bins[starts]) if namer else _rank_names(len(starts))
    parts = zip(names, np.split(shares, starts[1:]), np.split(effects, starts[1:]), strict=True)
    return [_pooled(*part) for part in parts]


def _rank_names(n_ranges: int) -> list[str]:
    if n_ranges == 1:
        return ["middle"]
    return [
        "lowest",
        *[[], ["middle"], ["low", "high"], ["low", "middle", "high"]][n_ranges - 2],
        "highest",
    ]


def _range_names(edges: Array, as_text: Callable[[Array, int], str], firsts: Array) -> list[str]:
    if not (cuts := [as_text(edges, bin_ - 2) for bin_ in firsts[1:]]):  # b starts at edge b - 2
        return ["any value"]
    between = [f"{low} to {high}" for low, high in pairwise(cuts)]
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} and up"]


def _calendar_names(names: dict[int, str], edges: Array, firsts: Array) -> list[str]:
    starts = np.searchsorted(list(names), edges[firsts[1:] - 2])
    ranges = np.split(np.array(list(names.values())), starts)
    return [" to ".join(dict.fromkeys([*own[:1], *own[-1:]])) for own in ranges]


def _number(edges: Array, place: int) -> str:
    """With the fewest digits that set it apart from the next edges, and never all of a card number's."""
    edge, gaps = edges[place], np.diff(edges[max(place - 1, 0) : place + 2])
    for digits in range(2, _MAX_DIGITS + 1):
        rounded = float(f"{edge:.{digits}g}")
        if len(gaps) and abs(rounded - edge) < gaps.min() / 4:
            break
    return f"{rounded:,.9g}" if abs(rounded) >= 10_000 else f"{rounded:g}"  # a year has no comma


def _date(edges: Array, place: int) -> str:
    return str(np.datetime64(int(edges[place] // _DAY), "D"))
