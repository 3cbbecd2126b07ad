"""Wide tables that are mostly zeros. Rows travel as their few entries, and a task uses few features.

An *entry* is a feature whose bin is not its usual one. A task unpacks only the features that tell
most about its own training rows, so that held-out labels play no part in the choice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.settings import Settings
from oss_spark.core.trees.ensemble import Ensemble

TASK_FEATURES = 1024
MIN_TASKS = 8  # each chooses other features, so the vote gains from more tasks than usual
_COMMONEST_FEATURES = 256  # of those. They may tell by their values, and not by having one.
# Shrinks a rare feature's lean, or those that one positive row happens to have would lead.
_PRIOR_POSITIVES = 5.0
_MAX_DENSITY = 0.05  # of a table that counts as sparse
_ENTRY = np.dtype([("feature", np.uint16), ("bin", np.uint8)])
_BLOCK_ROWS = 2048  # unpacked at a time


@dataclass(frozen=True, eq=False)
class Sparsity:
    usual: Array  # uint8, by feature: its commonest bin
    entry_bytes: int  # of a row, on average

    @classmethod
    def find(cls, shares: Array, settings: Settings) -> "Sparsity | None":
        """``shares`` is (features, bins), of the majority. Values decide, and not how they are stored."""
        # The papers' settings and SMOTE need every feature.
        if len(shares) <= 2 * TASK_FEATURES or settings.preset or settings.oversampling == "smote":
            return None
        densities = 1 - shares.max(axis=1)
        n_entries = densities.sum()
        # A dense feature tells by its value, which `choose_features` cannot see, so all must have a place.
        if n_entries > _MAX_DENSITY * len(shares) or (densities > 0.5).sum() > _COMMONEST_FEATURES:
            return None
        return cls(shares.argmax(axis=1).astype(np.uint8), round(n_entries * _ENTRY.itemsize))

    @property
    def row_bytes(self) -> int:
        return TASK_FEATURES + self.entry_bytes

    def packed(self, rows: Rows) -> Rows:
        """With entries in place of their bins."""
        places = np.flatnonzero(rows.bins != self.usual)
        owners, features = np.divmod(places, len(self.usual))
        found = np.empty(len(places), _ENTRY)
        found["feature"], found["bin"] = features, rows.bins.take(places)
        flat, starts = found.tobytes(), owners.searchsorted(range(len(rows) + 1)) * _ENTRY.itemsize
        entries = np.empty((len(rows), 1), object)
        entries[:, 0] = [flat[start:stop] for start, stop in pairwise(starts.tolist())]
        return replace(rows, bins=np.empty((len(rows), 0), np.uint8), entries=entries)

    def unpacked(self, rows: Rows, features: Array) -> Rows:
        """With the bins of these features."""
        columns = np.full(len(self.usual), -1)
        columns[features] = np.arange(len(features))
        bins = np.tile(self.usual[features], (len(rows), 1))
        for owners, found in _blocks(rows):
            own = columns[found["feature"]]
            bins[owners[own >= 0], own[own >= 0]] = found["bin"][own >= 0]
        return replace(rows, bins=bins)

    def choose_features(self, rows: Rows) -> Array:
        """The commonest, and then those whose entries lean most to one class, in standard errors."""
        is_minority, weights = rows.is_minority, rows.represented
        totals = np.where(is_minority, *rows.by_class(weights)[::-1])
        signed = np.where(is_minority, 1, -1) * weights / totals
        n_features = len(self.usual)
        counts, gaps = np.zeros(n_features), np.zeros(n_features)
        for owners, found in _blocks(rows):
            counts += np.bincount(found["feature"], minlength=n_features)
            gaps += np.bincount(found["feature"], signed[owners], n_features)
        scores = gaps**2 / (counts + _PRIOR_POSITIVES * len(rows) / is_minority.sum())
        scores[np.argsort(-counts, kind="stable")[:_COMMONEST_FEATURES]] = np.inf
        return np.sort(np.argsort(-scores, kind="stable")[:TASK_FEATURES])


def narrowed(ensembles: Sequence[Ensemble]) -> tuple[Array, list[Ensemble]]:
    """The features that any of them splits, and each one as it scores the bins of only those."""
    used = np.unique(np.concatenate([trees.features for trees in ensembles]))
    return used, [trees.among(used) for trees in ensembles]


def _blocks(rows: Rows) -> Iterator[tuple[Array, Array]]:
    """The entries of some rows at a time, after the row that each belongs to."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        own = rows.entries[start : start + _BLOCK_ROWS, 0]
        sizes = [len(row) // _ENTRY.itemsize for row in own]
        yield start + np.arange(len(own)).repeat(sizes), np.frombuffer(b"".join(own), _ENTRY)
