"""AdaBoost.Balance as a pyspark.ml Estimator and Model."""

from dataclasses import replace
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector
from pyspark.ml.param.shared import (
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLReadable, MLWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from oss_spark.core.scoring.amounts import no_amount_note
from oss_spark.core.scoring.model import Model as Trained
from oss_spark.core.scoring.queues import Capacity
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.errors import InputError, python_messages, require_columns, warn
from oss_spark.ml.params import OptionParams
from oss_spark.ml.persistence import ModelReader, ModelWriter, ParamsWriter
from oss_spark.ml.slots import Slots
from oss_spark.options import TrainOptions
from oss_spark.workflows.comparison import Evaluation, compare
from oss_spark.workflows.history import Log, history_for_scoring
from oss_spark.workflows.queueing import only_alerts, shortlist_of, with_alerts, with_places
from oss_spark.workflows.scoring import (
    AMOUNT,
    REASONS,
    SCORE,
    count_without_amount,
    drift,
    explain,
    require_free,
    score,
    with_amounts,
)
from oss_spark.workflows.training import train

_HIDDEN = "\x1fhidden "


class _ClassifierParams(
    OptionParams,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasWeightCol,
    HasValidationIndicatorCol,
):
    declared = TrainOptions


class AdaBoostBalanceClassifier(
    _ClassifierParams,
    Estimator["AdaBoostBalanceModel"],
    DefaultParamsReadable["AdaBoostBalanceClassifier"],
    DefaultParamsWritable,
):
    """Ranks a rare class, with calibrated probabilities (Gu and Song 2015).

    ``featuresCol`` is a vector column or a list of plain columns. Without one, every column but
    the label is a feature. The other options are those of ``oss-spark train``::

        model = AdaBoostBalanceClassifier(labelCol="fraud", exclude=["id"]).fit(payments)
        model.transform(new_payments).select("id", "probability", "prediction")
    """

    @python_messages()
    def _fit(self, dataset: DataFrame) -> "AdaBoostBalanceModel":
        options = self._options(dataset.columns)
        rows, slots = SparkDataset(dataset), Slots.of_only_feature(dataset, options.features)
        if slots and options.entity:
            raise InputError(
                "entity needs plain columns; give featuresCol a list of them, not a vector."
            )
        if slots and slots.has_categories:
            rows, options.features = slots.as_columns(rows), slots.names
        elif slots:
            rows = slots.without_assembler(dataset)
            options.increasing = slots.by_place(options.increasing)
            options.decreasing = slots.by_place(options.decreasing)
        trained = train(rows, self.getLabelCol(), options)
        if slots:
            trained = replace(trained, input_columns=slots.names, vector_col=slots.column)
        warn(trained.notes)
        model = AdaBoostBalanceModel(trained)
        return model._set(**{param.name: value for param, value in self._paramMap.items()})

    def write(self) -> ParamsWriter:
        return ParamsWriter(self)


class AdaBoostBalanceModel(
    _ClassifierParams, Model, MLReadable["AdaBoostBalanceModel"], MLWritable
):
    """Adds ``rawPrediction`` (log-odds), ``probability`` and ``prediction``, in label order.

    Setting ``goal`` moves the threshold, without retraining.
    """

    numClasses = 2

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self._trained = trained
        self._log = Log()

    def withHistory(self, earlier: DataFrame) -> "AdaBoostBalanceModel":
        """A copy for which ``earlier`` holds the log's rows from before any table that it is given."""
        model = self.copy()
        model._log = Log(earlier=lambda *_: SparkDataset(earlier))
        return model

    @property
    def trained(self) -> Trained:
        """The model itself, which scores without Spark."""
        goal = self.getOrDefault("goal")
        return self._trained.with_goal(goal) if goal else self._trained

    @property
    def summary(self) -> dict[str, Any]:
        return self.trained.summary

    @property
    def numFeatures(self) -> int:
        return len(self.featureImportances)

    @property
    def featureImportances(self) -> DenseVector:
        """Each feature's share of how far the features move the scores."""
        trained = self._trained
        if not trained.vector_col:
            return DenseVector(trained.importances)
        return DenseVector(list(map(trained.summary["importances"].get, trained.input_columns)))

    def getThreshold(self) -> float:
        return self.trained.threshold

    def setThreshold(self, value: float) -> "AdaBoostBalanceModel":
        return self.setParams(goal=f"threshold={value}")

    def evaluate(
        self,
        dataset: DataFrame,
        by: str | None = None,
        capacity: str | int | None = None,
        score_col: str | None = None,
    ) -> Evaluation:
        """What ``oss-spark evaluate --json`` prints, for rows that have the label.

        ``score_col`` holds a rival's scores. ``oss_spark.report.write_report`` draws the result.
        """
        label = self.getLabelCol() if self.isSet("labelCol") else None
        rows, notes = self._inputs_and_notes(SparkDataset(dataset))
        # A column that a vector was assembled from is hidden from the model, but may be judged by.
        for name in filter(None, [by, score_col]):
            if _HIDDEN + name in rows.names:
                rows = rows.with_expressions({name: rows[_HIDDEN + name]})
        with python_messages():
            limit = Capacity.parse(capacity)
            return compare(
                rows, self.trained, label, by=by, capacity=limit, rival=score_col, notes=notes
            )

    @python_messages()
    def queue(
        self, dataset: DataFrame, capacity: str | int | None = None, k: int | None = None
    ) -> DataFrame:
        """The rows to review, as `transform` gives them: by period, and then the best first.

        A ``capacity`` such as "100/day" keeps at most so many of each period. That takes a job at
        once, so ``dataset`` must give the same rows on every read. ``k`` adds so many ``reasons``.
        """
        if dataset.isStreaming:
            raise InputError(
                "A stream has no best rows; make a queue of each batch in foreachBatch."
            )
        trained, rows, limit = self.trained, SparkDataset(dataset), Capacity.parse(capacity)
        label = self.getLabelCol() if self.isSet("labelCol") else None
        placed = with_places(score(self._inputs(rows), trained), trained, limit, label)
        shortlist = shortlist_of(placed, limit)
        warn(shortlist.notes if shortlist else [])
        warn(no_amount_note(trained.decision.amount_col, count_without_amount(placed)))
        alerts = only_alerts(with_alerts(placed, trained, shortlist), shortlist)
        return self._with_outputs(explain(alerts, trained, k) if k else alerts, rows.names, trained)

    def explain(self, dataset: DataFrame, k: int = 3) -> DataFrame:
        """With the column ``reasons``, as ``oss-spark predict --explain`` adds it."""
        rows = SparkDataset(dataset)
        require_free(["reasons"], rows.names, "rename that column")
        explained = explain(self._inputs(rows), self.trained, k)
        kept = [*explained.names[: len(rows.names)], REASONS]
        return explained.select(kept, [*rows.names, "reasons"]).named()

    def drift(self, dataset: DataFrame) -> list[dict[str, Any]]:
        """How far each column, and the alert rate, is from training."""
        return drift(self._inputs(SparkDataset(dataset)), self.trained)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        trained, rows = self.trained, SparkDataset(dataset)
        return self._with_outputs(score(self._inputs(rows), trained), rows.names, trained)

    def _with_outputs(
        self, with_score: SparkDataset, names: list[str], trained: Trained
    ) -> DataFrame:
        """The user's columns, which lead ``with_score`` and were called ``names``, and then ours."""
        positive, order = with_score[SCORE], 1 if trained.classes.positive_index else -1
        log_odds = F.log(positive / (1 - positive))
        outcomes = trained.classes.outcomes
        amounts = with_score[AMOUNT] if trained.decision.amount_col else None
        is_alert = trained.decision.flags(positive, amounts)
        predicted = F.when(is_alert, outcomes[1]).otherwise(outcomes[0])
        is_number = not isinstance(outcomes[0], bool | str)
        outputs = {
            self.getRawPredictionCol(): array_to_vector(F.array(*[-log_odds, log_odds][::order])),
            self.getProbabilityCol(): array_to_vector(F.array(*[1 - positive, positive][::order])),
            self.getPredictionCol(): predicted.cast("double") if is_number else predicted,
        }
        outputs.pop("", None)
        require_free(outputs, names, "set predictionCol, probabilityCol or rawPredictionCol")
        if REASONS in with_score.names:
            require_free(["reasons"], [*names, *outputs], "rename that column")
            outputs["reasons"] = with_score[REASONS]
        named = with_score.select(with_score.names[: len(names)], names)
        return named.with_expressions(outputs, names).named()

    def _inputs(self, rows: SparkDataset) -> SparkDataset:
        return self._inputs_and_notes(rows)[0]

    @python_messages()
    def _inputs_and_notes(self, rows: SparkDataset) -> tuple[SparkDataset, list[str]]:
        """``rows``, and then any amounts of the goal, and columns that the model derives from history."""
        if self._trained.history and rows.named().isStreaming:
            raise InputError(
                "A stream cannot look at an entity's earlier rows, which this model needs; score "
                "each batch in foreachBatch, with model.withHistory(earlier_rows)."
            )
        rows = self._with_vector(with_amounts(rows, self.trained))
        rows, notes = history_for_scoring(rows, self._trained, self._log, keeps_order=True)
        warn(notes)
        return rows, notes

    def _with_vector(self, rows: SparkDataset) -> SparkDataset:
        """``rows``, with ``featuresCol`` standing in for the one vector that the model knows."""
        trained, (first, *others) = self._trained, self._trained.encoding.columns
        known = trained.vector_col or (
            first.name if first.kind == "vector" and not others else None
        )
        if known is None:
            return rows
        name = self.getFeaturesCol() if self.isSet("featuresCol") else known
        if trained.vector_col and (slots := Slots.of(rows.named(), name)):
            slots.require_order(trained.input_columns)
        # A column that a slot was made from, such as an index, must not stand in for the slot.
        hidden = [known, *trained.input_columns] if trained.vector_col else [known]
        renamed = {own: _HIDDEN + own for own in hidden} | {name: known}
        require_columns([name], rows.names, "the features")
        return rows.select(rows.names, [renamed.get(own, own) for own in rows.names])

    def write(self) -> ModelWriter:
        return ModelWriter(self, self.trained)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)
