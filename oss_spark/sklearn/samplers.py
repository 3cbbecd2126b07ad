"""Exact one-sided selection, in place of imbalanced-learn's samplers of the same names."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from oss_spark.core.resampling.local import select_rows
from oss_spark.errors import InputError
from oss_spark.options import SamplerOptions, subset
from oss_spark.sklearn.inputs import label_name, read_labels, read_table, seed_of


@dataclass(kw_only=True, eq=False, repr=False)
class _Selector(SamplerOptions, BaseEstimator):
    _method: ClassVar[str]

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Set ``sample_indices_``, the rows that stay, and ``summary_``, an account of the rest."""
        table, labels = read_table(self, X, fitting=True), read_labels(y)
        strategy, options = self.sampling_strategy, subset(SamplerOptions, self)
        options.seed = seed_of(self.random_state, options.seed)
        if isinstance(strategy, Real):
            options.ratio = subset(SamplerOptions, SamplerOptions(ratio=float(strategy))).ratio
        elif isinstance(strategy, list):
            options.positive = strategy  # naming either side parts the classes alike
        elif strategy not in ("auto", "majority", "not minority"):
            raise InputError(
                f"sampling_strategy is {strategy!r}, but only majority rows are ever removed; "
                "pass 'auto', the majority's labels as a list, or a ratio."
            )
        kept, self.summary_ = select_rows(
            table, labels, label_name(y, labels, table), self._method, options, self.n_jobs
        )
        if isinstance(strategy, list):
            n_named = np.isin(labels.to_numpy(zero_copy_only=False), strategy).sum()
            if n_named != self.summary_["majority_before"]:
                raise InputError(
                    f"sampling_strategy names {strategy}, the minority; name the majority."
                )
        self.sample_indices_ = kept
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The rows that stay, in their order and in the types that they came in."""
        kept = self.fit(X, y).sample_indices_
        return _take(X, kept), _take(y, kept)


def _take(data: Any, rows: Any) -> Any:
    if hasattr(data, "nbytes") and hasattr(data, "take") and not hasattr(data, "shape"):
        return data.take(rows)  # an Arrow array
    return _safe_indexing(data.tocsr() if hasattr(data, "tocsr") else data, rows)


class OneSidedSelection(_Selector):
    """Removes redundant majority rows, then those in Tomek links (Kubát and Matwin 1997).

    >>> X, y = [[0.0], [5.0], [5.1], [9.0], [-1.0]], [0, 0, 1, 1, 0]
    >>> [5.0] in OneSidedSelection().fit_resample(X, y)[0]
    False
    """

    _method = "oss"


class TomekLinks(_Selector):
    """Removes each majority row that is the mutual nearest neighbour of a minority row."""

    _method = "tomek"


@dataclass(kw_only=True, eq=False, repr=False)
class CondensedNearestNeighbour(_Selector):
    """Keeps the majority rows that the 1-nearest-neighbour rule needs (Hart 1968)."""

    _method = "cnn"

    condense: Any = "sequential"  # as in imbalanced-learn
