"""A small, quick model of the profile's sample, for decisions that the driver takes."""

from dataclasses import replace
from typing import Any

import numpy as np

from oss_spark.core.features.binning import transposed
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import minority_of
from oss_spark.core.training.boosting import Booster
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.training.signals import bin_shares
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.core.trees.views import Layout

PILOT: dict[str, Any] = {
    "algorithm": "logistic",
    "is_careful": False,
    "n_rounds": 20,
    "max_depth": 6,
    "learning_rate": 0.5,
    "sample_rows": 3000,
    "smoothing": 2.0,
}


def train_pilot(bins: Array, keys: Array, is_category: Array, settings: Settings) -> Ensemble:
    """``bins`` is (features, rows), and holds both classes. They are given equal weight."""
    ones, is_minority = np.ones(len(keys)), minority_of(keys)
    layout = Layout.of(bin_shares(bins, is_minority, ones), is_category)
    rows = Rows.of(transposed(bins), keys, ones).scaled(ones)
    copies = np.count_nonzero(~is_minority) / np.count_nonzero(is_minority)
    booster = Booster(rows, copies, layout, replace(settings, **PILOT))
    return Ensemble.join(list(booster.grow(np.random.default_rng(settings.seed))))
