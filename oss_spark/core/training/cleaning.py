"""One-sided selection in a task, over the few features that part the classes best.

Over many features all distances are alike, and the search is slow. So a row stands at its ranks in
a few, and its hash places it within each bin: only identical rows tie.
"""

from functools import partial

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.binning import N_BINS
from oss_spark.core.jit import Array
from oss_spark.core.neighbours.distance import Metric
from oss_spark.core.neighbours.slabs import Cloud, select_in_blocks
from oss_spark.core.training.dequantising import BIN_RANGE, dequantise
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings


def clean(
    rows: Rows, shares: Array, is_category: Array, separations: Array, settings: Settings
) -> tuple[Rows, dict[str, int]]:
    """The rows that stay, and how many each step removed. ``shares`` is as `bin_shares` gives it."""
    features = np.argsort(-separations, kind="stable")[: tuning.SELECTION_FEATURES]
    ranges = _rank_ranges(shares[:, features], is_category[features])
    values = partial(dequantise, rows.bins.take(features, axis=1), rows.keys, ranges)
    copies = rows.represented
    cloud = Cloud(Metric.euclidean(len(features)), rows.keys, copies, values)
    condensed, linked = select_in_blocks(
        cloud, settings.block_rows, settings.selection, settings.condense
    )
    # A row that stands for several is condensed already, and its number is evidence of a rate.
    condensed = np.where(copies > 1, copies, condensed)
    if linked.sum() == rows.by_class(condensed)[0]:  # there would be nothing left to learn from
        linked[:] = 0
    removed = {
        "removed_by_cnn": round((copies - condensed).sum()),
        "removed_by_tomek": round(linked.sum()),
    }
    return rows.scaled((condensed - linked) / copies), removed


def _rank_ranges(shares: Array, is_category: Array) -> Array:
    """(features, bins): each bin's range of ranks, from 0 to 1. Categories go by their rates."""
    both = shares.mean(axis=0) + 1e-9
    order = np.where(is_category[:, None], shares[1] / both, np.arange(N_BINS)).argsort(
        kind="stable"
    )
    ends = np.empty_like(both)
    np.put_along_axis(ends, order, np.take_along_axis(both, order, axis=1).cumsum(axis=1), axis=1)
    ranges = np.empty(both.shape, BIN_RANGE)
    ranges["middle"], ranges["half_width"] = ends - both / 2, both / 2
    return ranges
