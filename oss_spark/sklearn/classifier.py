"""AdaBoost.Balance as a scikit-learn classifier."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

import oss_spark
from oss_spark.core.jit import Array
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.tables import UNNAMED
from oss_spark.core.threads import single_threaded_blas
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.errors import python_messages, warn
from oss_spark.options import TrainOptions, subset
from oss_spark.sklearn.inputs import LABEL, as_dataset, index_note, read_table, seed_of, with_column
from oss_spark.workflows.evaluation import evaluate
from oss_spark.workflows.scoring import REASONS, drift, explain
from oss_spark.workflows.training import train


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostBalanceClassifier(TrainOptions, ClassifierMixin, BaseEstimator):
    """Ranks a rare class, with calibrated probabilities (Gu and Song 2015).

    Takes arrays, sparse matrices, pandas, Polars and Arrow, with text, dates and nulls as they
    are. The options are those of ``oss-spark train``, plus ``n_jobs`` (every core by default)
    and ``random_state``, which stands in for ``seed``.

    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(2000, weights=[0.95], random_state=0)
    >>> AdaBoostBalanceClassifier().fit(X, y).predict_proba(X).shape
    (2000, 2)
    """

    n_jobs: int | None = None
    random_state: Any = None

    @python_messages()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        options = subset(TrainOptions, self)
        options.seed = seed_of(self.random_state, options.seed)
        table = read_table(self, X, fitting=True)
        warn(index_note(X, y))
        for role, name, values in [
            ("weight_col", "sample_weight", sample_weight),
            ("group_col", "groups", groups),
        ]:
            if values is not None:
                table = with_column(table, f"({name})", values)
                setattr(options, role, f"({name})")
        rows, label = as_dataset(table, y, options, self.n_jobs)
        with single_threaded_blas:
            model = train(rows, LABEL, options)
        warn(model.notes)
        given = list(map(str, getattr(self, "feature_names_in_", [])))
        return self._adopt(replace(model, label=label, input_columns=given))

    def predict_proba(self, X: Any) -> Array:
        """Both classes' probabilities, in the order of ``classes_``."""
        check_is_fitted(self)
        return self.model_.predict_proba(read_table(self, X, fitting=False), self.n_jobs)

    def predict(self, X: Any) -> Array:
        """The positive class wherever its probability reaches ``threshold_``."""
        check_is_fitted(self)
        return self.model_.predict(read_table(self, X, fitting=False), self.n_jobs)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, Any]:
        """What ``oss-spark evaluate --json`` prints."""
        weight = None if sample_weight is None else "(sample_weight)"
        added = {LABEL: y} | ({weight: sample_weight} if weight else {})
        return evaluate(self._rows(X, added), self.model_, LABEL, weight)[0]

    def explain(self, X: Any, k: int = 3) -> list[list[dict[str, Any]]]:
        """Each row's reasons, as ``oss-spark predict --explain`` gives them."""
        explained = explain(self._rows(X, {}), self.model_, k).select([REASONS])
        return [row for own in explained.batches(lambda batch: batch[0].to_pylist()) for row in own]

    def drift(self, X: Any) -> list[dict[str, Any]]:
        """How far each column, and the alert rate, is from training."""
        return drift(self._rows(X, {}), self.model_)

    def set_goal(self, goal: str) -> Self:
        """Choose the threshold anew, without retraining."""
        check_is_fitted(self)
        self._adopt(self.model_.with_goal(goal)).goal = goal
        warn(self.model_.decision.notes)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model folder that Spark, the commands and ``oss_spark.load`` read."""
        check_is_fitted(self)
        oss_spark.save(self.model_, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        model = oss_spark.load(path)
        loaded, names = cls()._adopt(model), [column.name for column in model.encoding.columns]
        if names == [UNNAMED] and model.encoding.columns[0].kind == "vector":
            loaded.n_features_in_ = model.encoding.columns[0].width
        else:
            loaded.feature_names_in_ = np.array(model.input_columns or names, object)
            loaded.n_features_in_ = len(loaded.feature_names_in_)
        return loaded

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share of how far the columns move the scores."""
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_") and UNNAMED not in self.summary_["importances"]:
            return np.array(
                [self.summary_["importances"].get(n, 0.0) for n in self.feature_names_in_]
            )
        return self.model_.importances

    def _rows(self, X: Any, added: dict[str, Any]) -> LocalDataset:
        check_is_fitted(self)
        table = read_table(self, X, fitting=False).matching(
            self.model_.encoding.columns, self.model_.input_columns
        )
        for name, values in added.items():
            table = with_column(table, name, values)
        return LocalDataset.of(table, self.n_jobs)

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_ = model, model.classes_
        self.threshold_, self.summary_ = model.threshold, model.summary
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
