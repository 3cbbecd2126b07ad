"""The options that the user left open, settled by the preset or the data."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.options import TrainOptions

# Where selection was measured to hurt, `auto` leaves it out. On a small table, each majority row
# near the border is needed. Where rows repeat, one removal takes a whole cell of the table.
FEWEST_TO_SELECT = 160_000  # distinct majority rows
MOST_COPIES = 1.1  # of the average one
# Over many features, or mostly levels, distances are all alike: the search only takes longer.
MOST_FEATURES, MOST_TEXT = 100, 0.5

# Only a table that is small in both classes gains from careful trees; others lose much by them.
SMALL_MINORITY, SMALL_MAJORITY = 1000, 6000

PAPER: dict[str, Any] = {
    "n_partitions": 4,
    "n_rounds": 10,
    "max_depth": 3,
    "learning_rate": 1.0,
    "algorithm": "discrete",
    "selection": "none",
    "goal": "sign",
    "stops_early": False,
    "sample_rows": None,
    "is_careful": False,
    "smoothing": 1e-6,
    "trend_share": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    preset: str | None = None
    n_partitions: int | None = None
    n_rounds: int
    max_depth: int
    learning_rate: float
    algorithm: str = "logistic"
    oversampling: str
    selection: str = "auto"
    condense: str
    block_rows: int
    scale: bool
    seed: int
    goal: str = "f1"
    stops_early: bool
    sample_rows: int | None  # that each tree is grown on; None for all rows and all features
    is_careful: bool  # choose splits by least squares with some luck, and shrink leaves to parents
    trend_share: float  # the weight of a straight-line vote beside the trees
    smoothing: float  # added to a leaf's curvature


def settle(
    options: TrainOptions, sizes: tuple[int, int], n_distinct: float, is_category: Array
) -> Settings:
    """``n_distinct`` is about how many different rows the majority has."""
    n_majority, n_minority = sizes

    def by_size(few: float, many: float, size: float = n_minority) -> float:
        """Few positives call for small, careful steps; many can support bold ones."""
        return float(np.exp(np.interp(np.log(size), np.log([200, 5000]), np.log([few, many]))))

    # Beside a large majority, small steps gain nothing, and every tree is one more to score.
    pace = max(n_minority, min(n_distinct / 100, 2000))
    is_small = n_minority < SMALL_MINORITY and n_distinct < SMALL_MAJORITY
    # There, deep levels find only noise among many features, or with too few rows for the leaves.
    by_width = np.interp(np.log(len(is_category)), np.log([25, 80]), [7, 5])
    careful_depth = min(float(by_width), max(5.0, float(np.log2(sum(sizes))) - 3))
    from_data: dict[str, Any] = {
        "n_rounds": round(by_size(300, 100, pace)),
        "max_depth": round(careful_depth if is_small else by_size(6, 8)),
        "learning_rate": by_size(0.1, 0.4, pace),
        "stops_early": options.n_rounds is None,
        "sample_rows": round(by_size(1500 if is_small else 3000, 10000)),
        "is_careful": is_small,
        "trend_share": 0.3 if is_small and options.n_rounds is None else 0.0,
        "smoothing": by_size(0.3, 2.0),
    }
    given = {
        f.name: value
        for f in fields(Settings)
        if (value := getattr(options, f.name, None)) is not None
    }
    settings = Settings(**from_data | (PAPER if options.preset else {}) | given)
    is_safe = n_distinct >= max(FEWEST_TO_SELECT, n_majority / MOST_COPIES)
    is_safe &= len(is_category) <= MOST_FEATURES and is_category.mean() <= MOST_TEXT
    return (
        settings if is_safe or settings.selection != "auto" else replace(settings, selection="none")
    )
