"""AdaBoost.Balance as a scikit-learn classifier."""

from collections import Counter
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

import oss_spark
from oss_spark.core.jit import Array
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import Capacity
from oss_spark.core.table.tables import UNNAMED, Table
from oss_spark.core.threads import single_threaded_blas
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.errors import python_messages, warn
from oss_spark.options import TrainOptions, subset
from oss_spark.sklearn.inputs import LABEL, as_dataset, index_note, read_table, seed_of, with_column
from oss_spark.sklearn.persistence import SavedAsModelFormat
from oss_spark.workflows.comparison import Evaluation, compare
from oss_spark.workflows.in_memory import with_inputs
from oss_spark.workflows.scoring import drift
from oss_spark.workflows.training import train


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostBalanceClassifier(SavedAsModelFormat, TrainOptions, ClassifierMixin, BaseEstimator):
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
        recipe = model.history and replace(model.history, label=label or "label")
        return self._adopt(replace(model, label=label, input_columns=given, history=recipe))

    def predict_proba(self, X: Any, history: Any = None) -> Array:
        """Both classes' probabilities, in the order of ``classes_``.

        With ``entity``, ``history`` holds the log's rows from before the first of ``X``.
        """
        table = self._table(X)
        return self.model_.predict_proba(table, self.n_jobs, history)

    def predict(self, X: Any, history: Any = None, capacity: str | int | None = None) -> Array:
        """The positive class wherever the goal flags a row, and a ``capacity`` has room for it."""
        table = self._table(X)
        return self.model_.predict(table, self.n_jobs, history, capacity)

    def queue(self, X: Any, capacity: str | int | None = None, history: Any = None) -> Array:
        """The positions of the rows to review: by period, and then the best first.

        A ``capacity`` such as "100/day" keeps at most so many of each period.
        """
        table = self._table(X)
        return self.model_.queue(table, capacity, self.n_jobs, history)

    @python_messages()
    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        history: Any = None,
        capacity: str | int | None = None,
        by: Any = None,
        score_col: Any = None,
    ) -> Evaluation:
        """What ``oss-spark evaluate --json`` prints; ``oss_spark.report.write_report`` draws it.

        ``by`` splits the figures, and ``score_col`` holds a rival's scores. Each is the name of a
        column of ``X``, or has a value for each row.
        """
        table = with_column(self._table(X), LABEL, y)
        labels = table.columns.pop(LABEL)
        if recipe := self.model_.history:
            table.columns[recipe.label] = labels
        table, notes = with_inputs(self.model_, table, self.n_jobs, history)
        table = with_column(table, LABEL, labels)
        if weight := None if sample_weight is None else "(sample_weight)":
            table = with_column(table, weight, sample_weight)
        table, by = _as_column(table, by, "by")
        table, rival = _as_column(table, score_col, "score_col")
        rows, limit = LocalDataset.of(table, self.n_jobs), Capacity.parse(capacity)
        return compare(
            rows, self.model_, LABEL, weight, by, capacity=limit, rival=rival, notes=notes
        )

    def explain(self, X: Any, k: int = 3, history: Any = None) -> list[list[dict[str, Any]]]:
        """Each row's reasons, as ``oss-spark predict --explain`` gives them."""
        table = self._table(X)
        return self.model_.reasons(table, k, self.n_jobs, history)

    @python_messages()
    def drift(self, X: Any, history: Any = None) -> list[dict[str, Any]]:
        """How far each column, and the alert rate, is from training."""
        inputs, _ = with_inputs(self.model_, self._table(X), self.n_jobs, history)
        return drift(LocalDataset.of(inputs, self.n_jobs), self.model_)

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
            shares = Counter(self.summary_["importances"])
            if recipe := self.model_.history:  # an entity's columns share its history's
                for entity, names in zip(recipe.entities, recipe.names_by_entity, strict=True):
                    share = sum(shares[name] for name in names) / len(entity.columns)
                    shares.update(dict.fromkeys(entity.columns, share))
            return np.array([shares[name] for name in self.feature_names_in_], np.float64)
        return self.model_.importances

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return read_table(self, X, fitting=False)

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_ = model, model.classes_
        self.threshold_, self.summary_ = model.decision.probability, model.summary
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _as_column(table: Table, given: Any, role: str) -> tuple[Table, str | None]:
    """The table with the column that ``given`` names or holds, and that column's name."""
    if given is None or isinstance(given, str):
        return table, given
    values = with_column(table, f"({role})", given).columns[f"({role})"]
    name = own if isinstance(own := getattr(given, "name", None), str) else role
    while name in table.columns:  # whose values may differ
        name += " (given)"
    return replace(table, columns=table.columns | {name: values}), name
