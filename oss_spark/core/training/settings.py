"""The options that the user left open, settled by the preset or the data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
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
    "is_small_table": False,
    "l2": 1e-6,
    "linear_weight": 0.0,
}
# The fields that have another name in a model's summary, whose keys are public.
_SUMMARY_KEYS = {
    "rows_per_tree": "sample_rows",
    "is_small_table": "is_careful",
    "linear_weight": "trend_share",
    "l2": "smoothing",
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
    scale: bool  # whether distances are between standardised numbers
    seed: int
    goal: str = "f1"
    stops_early: bool
    rows_per_tree: int | None  # that each tree is grown on; None for all rows and all features
    is_small_table: bool  # splits by least squares with noise, and leaves shrunk to their parents
    linear_weight: float  # of the linear term beside the trees
    l2: float  # added to a leaf's hessian, in mean minority rows; small tables' splits use 1

    @property
    def needs_values(self) -> bool:
        """Whether some step of a task works on values, and not on bins alone."""
        return self.selection != "none" or self.oversampling == "smote" or self.linear_weight > 0

    def summary(self) -> dict[str, Any]:
        return {_SUMMARY_KEYS.get(name, name): value for name, value in asdict(self).items()}


def settle(
    options: TrainOptions, sizes: tuple[int, int], n_distinct: float, is_category: Array
) -> Settings:
    """``sizes`` are the majority's and the minority's, and ``n_distinct`` the majority's different rows."""
    n_majority, _ = sizes
    defaults = _defaults(sizes, n_distinct, len(is_category))
    if options.n_rounds is not None:  # the user gets exactly that many trees from each task
        defaults |= {"stops_early": False, "linear_weight": 0.0}
    given = {
        field.name: value
        for field in fields(Settings)
        if (value := getattr(options, field.name, None)) is not None
    }
    settings = Settings(**defaults | (PAPER if options.preset else {}) | given)
    if settings.selection == "auto" and not _suits_selection(n_majority, n_distinct, is_category):
        return replace(settings, selection="none")
    return settings


def _defaults(sizes: tuple[int, int], n_distinct: float, n_features: int) -> dict[str, Any]:
    _, n_minority = sizes
    from_majority = n_distinct / tuning.MAJORITY_ROWS_PER_MINORITY_ROW
    n_for_steps = max(n_minority, min(from_majority, tuning.MAX_MINORITY_ROWS_FROM_MAJORITY))
    defaults: dict[str, Any] = {
        "n_rounds": round(_by_size(tuning.N_ROUNDS, n_for_steps)),
        "learning_rate": _by_size(tuning.LEARNING_RATE, n_for_steps),
        "max_depth": round(_by_size(tuning.MAX_DEPTH, n_minority)),
        "rows_per_tree": round(_by_size(tuning.ROWS_PER_TREE, n_minority)),
        "l2": _by_size(tuning.L2, n_minority),
        "stops_early": True,
        "is_small_table": False,
        "linear_weight": 0.0,
    }
    if n_minority < tuning.SMALL_MINORITY and n_distinct < tuning.SMALL_MAJORITY:
        by_width = on_log_scale(tuning.SMALL_DEPTH_BY_FEATURES, n_features)
        by_rows = float(np.log2(sum(sizes) / tuning.SMALL_ROWS_PER_LEAF))
        defaults |= {
            "max_depth": round(min(by_width, max(tuning.SMALL_MIN_DEPTH, by_rows))),
            "rows_per_tree": round(_by_size(tuning.SMALL_ROWS_PER_TREE, n_minority)),
            "is_small_table": True,
            "linear_weight": tuning.LINEAR_TERM_WEIGHT,
        }
    return defaults


def _suits_selection(n_majority: int, n_distinct: float, is_category: Array) -> bool:
    return bool(
        n_distinct >= tuning.MIN_ROWS_TO_SELECT
        and n_distinct >= n_majority / tuning.MAX_MEAN_COPIES_TO_SELECT
        and len(is_category) <= tuning.MAX_FEATURES_TO_SELECT
        and is_category.mean() <= tuning.MAX_CATEGORY_SHARE_TO_SELECT
    )


def _by_size(setting: tuning.BySize, size: float) -> float:
    return float(np.exp(np.interp(np.log(size), np.log(tuning.MINORITY_SIZES), np.log(setting))))


def on_log_scale(by_size: Mapping[int, float], size: float) -> float:
    """Interpolate between the values at the given sizes, and hold the ends beyond them."""
    return float(np.interp(np.log(size), np.log(list(by_size)), list(by_size.values())))
