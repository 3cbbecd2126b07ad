"""The samplers, in place of imbalanced-learn's of the same names."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from oss_spark.core.table.columns import describe, numbers
from oss_spark.core.table.labels import find_value
from oss_spark.core.threads import single_threaded_blas
from oss_spark.errors import InputError, python_messages, warn
from oss_spark.options import ResampleOptions, checked
from oss_spark.sklearn.inputs import LABEL, as_dataset, index_note, read_labels, read_table, seed_of
from oss_spark.workflows.resampling import DOUBT_COLUMN, KIND_COLUMN, resampled

_OURS = "\x1f"  # starts the names of our own columns, so that X may have any
_ROW = _OURS + "row"  # each row's position in the input
_KIND, _DOUBT = _OURS + KIND_COLUMN, _OURS + DOUBT_COLUMN


@dataclass(kw_only=True, eq=False, repr=False)
class _Sampler(ResampleOptions, BaseEstimator):
    _method: ClassVar[str]
    _sampling_type = "clean-sampling"  # imbalanced-learn's ensembles ask for this

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Set ``sample_indices_``, the rows of the result, and ``summary_``, an account of it.

        With ``annotate`` every row stays, and has an entry in ``kinds_`` and in ``doubt_``.
        """
        rows = self._resample(X, y, [_ROW, _KIND, _DOUBT] if self.annotate else [_ROW])
        self.sample_indices_ = np.asarray(rows[_ROW])
        if self.annotate:
            self.kinds_, self.doubt_ = np.array(rows[_KIND]), np.array(rows[_DOUBT])
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The rows that stay, in their order and in the types that they came in; then any copies."""
        kept = self.fit(X, y).sample_indices_
        return _take(X, kept), _take(y, kept)

    @python_messages()
    def _resample(self, X: Any, y: Any, wanted: list[str] | None) -> pa.Table:
        table, options = read_table(self, X, fitting=True), self._options(y)
        table = replace(table, columns=table.columns | {_ROW: np.arange(table.n_rows)})
        rows = as_dataset(table, y, options, self.n_jobs)[0].stored()  # it is read many times
        resampling = resampled(rows, LABEL, self._method, options, {_ROW: None}, prefix=_OURS)
        result: Any
        with single_threaded_blas, resampling as (result, self.summary_):
            batches = result.select(wanted or rows.names).batches(lambda batch: pa.table(batch))
            output = pa.concat_tables(batches, promote_options="permissive")
        warn([*index_note(X, y), *self.summary_["notes"]])
        return output

    def _options(self, y: Any) -> ResampleOptions:
        values = {
            declared.name: getattr(self, declared.name) for declared in fields(ResampleOptions)
        }
        values["seed"], strategy = seed_of(self.random_state, self.seed), self.sampling_strategy
        if isinstance(strategy, Real):
            values["ratio"] = float(strategy)
        elif isinstance(strategy, list):
            values["positive"] = _other_classes(y, strategy)
        elif strategy not in ("auto", "majority", "not minority"):
            raise InputError(
                f"sampling_strategy is {strategy!r}, but only majority rows are ever removed; "
                "pass 'auto', the majority's labels as a list, or a ratio."
            )
        return checked(ResampleOptions, values)


def _other_classes(y: Any, to_clean: list[Any]) -> list[Any]:
    counts = Counter(read_labels(y).drop_null().to_pylist())
    named = {find_value(name, list(counts)) for name in to_clean}
    if 2 * sum(counts[value] for value in named) < counts.total():
        raise InputError(f"sampling_strategy names {to_clean}, the minority; name the majority.")
    return [value for value in counts if value not in named] or to_clean


def _take(data: Any, rows: Any) -> Any:
    if hasattr(data, "nbytes") and hasattr(data, "take") and not hasattr(data, "shape"):
        return data.take(rows)  # an Arrow array
    if isinstance(data, np.ndarray) and data.flags.c_contiguous:
        return data.take(rows, axis=0)  # several times faster than indexing
    return _safe_indexing(data.tocsr() if hasattr(data, "tocsr") else data, rows)


class OneSidedSelection(_Sampler):
    """Removes redundant majority rows, then those in Tomek links (Kubát and Matwin 1997).

    >>> X, y = [[0.0], [5.0], [5.1], [9.0], [-1.0]], [0, 0, 1, 1, 0]
    >>> [5.0] in OneSidedSelection().fit_resample(X, y)[0]
    False
    """

    _method = "oss"


class TomekLinks(_Sampler):
    """Removes each majority row that is the mutual nearest neighbour of a minority row."""

    _method = "tomek"


@dataclass(kw_only=True, eq=False, repr=False)
class CondensedNearestNeighbour(_Sampler):
    """Keeps the majority rows that the 1-nearest-neighbour rule needs (Hart 1968)."""

    _method = "cnn"

    condense: Any = "sequential"  # as in imbalanced-learn


class RandomUnderSampler(_Sampler):
    """Removes majority rows at random."""

    _method = "random-under"


class RandomOverSampler(_Sampler):
    """Adds copies of minority rows."""

    _method = "random-over"


class SMOTE(_Sampler):
    """Adds minority rows between near neighbours (Chawla et al. 2002). They have no indices."""

    _method = "smote"

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The labelled rows, then the new ones, in the kind of table that they came in."""
        rows = self._resample(X, y, None)
        labels = rows[LABEL].to_numpy()
        if hasattr(y, "iloc") and y.ndim == 1:
            labels = type(y)(labels, name=y.name, dtype=y.dtype)
        if not hasattr(X, "columns"):
            batch = rows.select([0]).combine_chunks().to_batches()[0]
            matrix = np.array(numbers(describe(batch)[0], batch.column(0)))
            return sparse.csr_matrix(matrix) if sparse.issparse(X) else matrix, labels
        names = self.feature_names_in_
        # The one column that is not among the rows is y itself.
        rows = pa.table(
            {name: rows[name if name in rows.column_names else LABEL] for name in names}
        )
        if hasattr(X, "iloc"):
            return rows.to_pandas().set_axis(X.columns, axis=1), labels
        return rows if isinstance(X, pa.Table) else type(X)(rows), labels
