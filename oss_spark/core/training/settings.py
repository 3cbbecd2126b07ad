"""The options that the user left open, settled by the preset or the data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from oss_spark.core import tuning
from oss_spark.options import TrainOptions

PAPER: dict[str, Any] = {
    "n_partitions": 4,
    "n_rounds": 10,
    "max_depth": 3,
    "learning_rate": 1.0,
    "algorithm": "discrete",
    "selection": "none",
    "goal": "sign",
    "stops_early": False,
    "rows_per_tree": None,
    "caution": 0.0,
    "block_rows": 512,
    "l2": 1e-6,
    "linear_weight": 0.0,
}
# The fields that have another name in a model's summary, whose keys are public.
_SUMMARY_KEYS = {
    "rows_per_tree": "sample_rows",
    "linear_weight": "trend_share",
    "l2": "smoothing",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    preset: str | None = None
    n_partitions: int | None = None
    n_rounds: int
    max_depth: int
    learning_rate: float  # of the first trees
    max_learning_rate: float  # that it rises to
    algorithm: str = "logistic"
    oversampling: str
    selection: str = "oss"
    condense: str
    block_rows: int
    scale: bool  # whether distances are between standardised numbers
    seed: int
    goal: str = "f1"
    stops_early: bool
    rows_per_tree: int | None  # that each tree is grown on; None for all rows and all features
    caution: float  # from 0 to 1 as a table gets small: see `boosting`
    linear_weight: float  # of the linear term beside the trees
    l2: float  # added to a leaf's hessian, in mean minority rows

    @property
    def needs_values(self) -> bool:
        """Whether some step of a task works on values, and not on bins alone."""
        return self.oversampling == "smote" or self.linear_weight > 0

    def rate_after(self, n_trees: int) -> float:
        """The learning rate of the stage that follows this many trees."""
        doublings = min(n_trees / tuning.ROUNDS_PER_DOUBLING, 30)
        return float(min(self.learning_rate * 2**doublings, self.max_learning_rate))

    def rows_after(self, n_trees: int) -> float | None:
        """The rows for each tree of that stage. Late trees look for faint patterns, and need more."""
        growth = min(1 + (n_trees / tuning.ROUNDS_TO_DOUBLE_ROWS) ** 2, tuning.MAX_ROWS_GROWTH)
        return self.rows_per_tree and self.rows_per_tree * growth

    def summary(self) -> dict[str, Any]:
        values = asdict(self) | {"is_careful": self.caution > 0}
        return {_SUMMARY_KEYS.get(name, name): value for name, value in values.items()}


def settle(
    options: TrainOptions, sizes: tuple[int, int], n_distinct: float, n_features: int
) -> Settings:
    """``sizes`` are the majority's and the minority's, and ``n_distinct`` the majority's different rows."""
    given = {
        field.name: value
        for field in fields(Settings)
        if (value := getattr(options, field.name, None)) is not None
    }
    if options.selection == "auto":
        given["selection"] = "oss"
    if options.n_rounds is not None:
        given["stops_early"] = False
    chosen = _defaults(sizes, n_distinct, n_features) | (PAPER if options.preset else {}) | given
    if options.learning_rate or options.preset:
        chosen["max_learning_rate"] = chosen["learning_rate"]
    return Settings(**chosen)


def _defaults(sizes: tuple[int, int], n_distinct: float, n_features: int) -> dict[str, Any]:
    _, n_minority = sizes
    caution = on_log_scale(tuning.CAUTION_BY_MINORITY, n_minority)
    caution *= on_log_scale(tuning.CAUTION_BY_MAJORITY, n_distinct)
    by_width = on_log_scale(tuning.SMALL_DEPTH_BY_FEATURES, n_features)
    by_rows = float(np.log2(sum(sizes) / tuning.SMALL_ROWS_PER_LEAF))
    small_depth = min(by_width, max(tuning.SMALL_MIN_DEPTH, by_rows))
    depth = caution * small_depth + (1 - caution) * _by_size(tuning.MAX_DEPTH, n_minority)
    block_rows = tuning.MINORITY_PER_BLOCK * (1 + n_distinct / n_minority)
    return {
        "n_rounds": tuning.MAX_ROUNDS,
        "learning_rate": _by_size(tuning.FIRST_LEARNING_RATE, n_minority),
        "max_learning_rate": tuning.MAX_LEARNING_RATE,
        "max_depth": round(depth),
        "rows_per_tree": round(_by_size(tuning.ROWS_PER_TREE, n_minority)),
        "l2": _by_size(tuning.L2, n_minority),
        "block_rows": min(round(block_rows), tuning.MAX_BLOCK_ROWS),
        "stops_early": True,
        "caution": caution,
        "linear_weight": caution * tuning.LINEAR_TERM_WEIGHT,
    }


def _by_size(setting: tuning.BySize, size: float) -> float:
    return float(np.exp(np.interp(np.log(size), np.log(tuning.MINORITY_SIZES), np.log(setting))))


def on_log_scale(by_size: Mapping[int, float], size: float) -> float:
    """Interpolate between the values at the given sizes, and hold the ends beyond them."""
    return float(np.interp(np.log(size), np.log(list(by_size)), list(by_size.values())))
