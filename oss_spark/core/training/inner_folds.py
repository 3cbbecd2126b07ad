"""Cross-fitting inside a task, so that no row's label goes into that row's own learned features.

Every learned feature is fitted several times side by side, and each fit sees only some of the rows:

    fit 0 to K - 1   gives the feature to the training rows of that inner fold, and never sees them
    fit K            sees all training rows, and gives the feature to the held-out rows
    fit K + 1        sees all that the model may learn from, and goes to the reduce
"""

from typing import NamedTuple

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import positions
from oss_spark.core.training.plan import Scheme
from oss_spark.core.training.rows import Rows

_POSITIONS = 2**24


class InnerFolds(NamedTuple):
    folds: Array  # uint8, by row, which is also the fit that serves the row; K if it is held out
    sees: Array  # bool, (folds, fits)
    is_minority: Array
    weights: Array  # by row, such that a minority row weighs 1 on average
    class_weights: Array  # (class, fit): the weight of the rows that the fit sees

    @classmethod
    def deal(cls, rows: Rows, n_training: int, scheme: Scheme) -> "InnerFolds":
        """``rows`` has the training rows first. Folds part them as validation parts the table."""
        n_folds = tuning.N_INNER_FOLDS
        if scheme.by_group:
            folds = rows.clusters % n_folds
        elif scheme.is_forward:
            folds = rows.eras.copy()
        else:  # identical rows share a position, whatever their class
            folds = (positions(rows.keys) * _POSITIONS).astype(np.int64) % n_folds
        folds[n_training:] = n_folds
        fold, fit = np.ogrid[: n_folds + 1, : n_folds + 2]
        is_ordered = scheme.is_forward and not scheme.by_group
        sees = fold < fit if is_ordered else fold != fit
        sees[n_folds] = False
        sees[n_folds, -1] = not scheme.has_late_rows
        unit = rows.take(slice(n_training)).weight_unit
        is_minority, weights = rows.is_minority, rows.weights / unit
        by_fold = np.bincount(is_minority * len(sees) + folds, weights, 2 * len(sees))
        class_weights = (by_fold.reshape(2, -1, 1) * sees).sum(axis=1)
        return cls(folds.astype(np.uint8), sees, is_minority, weights, class_weights)
