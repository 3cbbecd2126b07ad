"""Which columns get learned features. The driver decides from the profile's sample.

A category deserves a rate if rows that share it also share what the pilot gets wrong about them.
That finds whole numbers that are really codes, and pairs of columns that matter only together.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import N_BINS
from oss_spark.core.features.category_rates import joint_hash
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.sample import Sample
from oss_spark.core.features.sources import CODE_BITS, BatchSource
from oss_spark.core.features.words import is_prose
from oss_spark.core.jit import Array, kernel
from oss_spark.core.table.hashing import minority_of, positions
from oss_spark.core.training.boosting import Pilot
from oss_spark.core.training.forward import Forward
from oss_spark.core.training.learned import Learned
from oss_spark.core.training.rates import distinct_hashes

Parents = tuple[int, ...]

_N_RANDOM_FOLDS = 64  # so many that nearly any two rows are compared


class _Test(NamedTuple):
    """Of one column or pair."""

    agreement: float  # in standard errors
    variance: float  # of the categories' log-odds around the pilot's
    n_categories: int

    def beats(self, rival: float) -> bool:
        return (
            self.agreement >= rival + tuning.MIN_AGREEMENT
            and self.variance >= tuning.MIN_VARIANCE_OF_RATES
            and self.n_categories >= tuning.MIN_CATEGORIES_FOR_RATES
        )


def choose_learned(
    encoding: Encoding,
    sample: Sample,
    pilot: Pilot,
    forward: Forward | None,
    sizes: Array,
    unrated: list[str],
    directions: Array,
) -> Learned:
    """The columns ``unrated`` belong to entities, whose state a model must not keep.

    A feature that has one of the ``directions`` gets no rates either, since they would follow no order.
    """
    if pilot.settings.preset:
        return Learned([], [], sizes, text_bytes=0)
    source = encoding.source(sample.rows)
    texts = [span.start for column, span in encoding.spans if column.kind == "text"]
    prose = {feature: own for feature in texts if is_prose(own := source.texts(feature))}
    text_bytes = sum(own.nbytes for own in prose.values()) // len(sample.keys)

    candidates = [feature for feature in texts if feature not in prose]
    candidates += [own for own in _whole_numbers(encoding, source) if not directions[own]]
    candidates = [own for own in candidates if encoding.slots[own].column.name not in unrated]
    rated = []
    if candidates and _leaves_much_unexplained(pilot):
        codes = {feature: source.codes(feature) for feature in sorted(candidates)}
        rated = _choose_rated(codes, pilot, _folds(sample, forward))
    return Learned(rated, list(prose), sizes, text_bytes)


def _whole_numbers(encoding: Encoding, sample: BatchSource) -> list[int]:
    """The plain features that have many different values, and no fractions."""
    return [
        feature
        for feature, (column, _) in enumerate(encoding.slots)
        if column.kind != "time"
        and len(encoding.edges[feature]) >= tuning.MIN_CATEGORIES_FOR_RATES
        and not (np.floor(values := sample.numbers(feature)) < values).any()
    ]


def _leaves_much_unexplained(pilot: Pilot) -> bool:
    unexplained = np.mean(pilot.residuals() ** 2) / np.var(minority_of(pilot.keys))
    return bool(unexplained >= tuning.MIN_UNEXPLAINED_FOR_RATES)


def _folds(sample: Sample, forward: Forward | None) -> Array:
    """In a log, a category must carry over from one era to another."""
    if forward and forward.column in sample.rows.schema.names:
        return forward.eras(sample.rows)
    return (positions(sample.keys) * _N_RANDOM_FOLDS).astype(np.int64)


def _choose_rated(codes: dict[int, Array], pilot: Pilot, folds: Array) -> list[Parents]:
    """``codes`` and ``folds`` are by row of the sample."""
    order = folds.argsort(kind="stable")
    fold_starts = folds[order].searchsorted(np.arange(folds.max() + 2))

    def by_agreement(tried: Iterable[Parents], residuals: Array) -> dict[Parents, _Test]:
        tests = {}
        for parents in tried:
            hashes = joint_hash(codes[parent] for parent in parents)[order]
            first, places = distinct_hashes(hashes, CODE_BITS)
            total, squares = _products(places, len(first), residuals, fold_starts)
            tests[parents] = _Test(round(total / squares**0.5, 3), total / squares, len(first))
        return dict(sorted(tests.items(), key=lambda item: -item[1].agreement))

    # The whole pilot has learned part of what a column tells, so its first trees rank the columns.
    early, final = (pilot.residuals(n)[order] for n in (tuning.RANKING_PILOT_TREES, None))
    ranked = list(by_agreement([(feature,) for feature in codes], early))
    singles = by_agreement(ranked[: tuning.MAX_RATED_COLUMNS], final)
    rated = [single for single, test in singles.items() if test.beats(0)]
    wide = {feature for (feature,) in rated if singles[feature,].n_categories >= N_BINS}

    def to_beat(pair: Parents) -> float:
        """Trees can pair narrow columns themselves, so their pair must tell more than either."""
        return 0 if wide.intersection(pair) else max(0, *(singles[own,].agreement for own in pair))

    leading = sorted(feature for (feature,) in ranked[: tuning.MAX_COLUMNS_IN_PAIRS])
    pairs = by_agreement(combinations(leading, 2), final)
    return rated + [
        pair
        for pair, test in pairs.items()
        if test.beats(to_beat(pair))
        # A column that follows from the other makes no new categories.
        and test.n_categories
        > tuning.MIN_GROWTH_OF_PAIR * max(singles[own,].n_categories for own in pair)
    ]


@kernel
def _products(
    places: Array, n_categories: int, residuals: Array, fold_starts: Array
) -> tuple[float, float]:
    """Over pairs of rows that share a category but no fold: the sum of their residuals' products.

    And the sum of those products' squares. It is the first sum's variance where the category tells
    nothing, since each product's sign is then random.
    """
    sums, squares = np.zeros(n_categories), np.zeros(n_categories)  # over the folds so far
    total, variance = 0.0, 1e-30
    for fold in range(len(fold_starts) - 1):
        for row in range(fold_starts[fold], fold_starts[fold + 1]):
            total += residuals[row] * sums[places[row]]
            variance += residuals[row] ** 2 * squares[places[row]]
        for row in range(fold_starts[fold], fold_starts[fold + 1]):
            sums[places[row]] += residuals[row]
            squares[places[row]] += residuals[row] ** 2
    return total, variance
