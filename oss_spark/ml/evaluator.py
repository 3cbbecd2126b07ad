"""A pyspark.ml Evaluator for the figures that suit a rare class."""

from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.functions import vector_to_array
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from oss_spark.core.scoring.metrics import summarise
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.params import Keywords
from oss_spark.workflows.tallying import Labelling, tally_scores


class RareEventEvaluator(
    Keywords, Evaluator, HasLabelCol, HasProbabilityCol, HasPredictionCol, HasWeightCol,
    DefaultParamsReadable["RareEventEvaluator"], DefaultParamsWritable,
):  # fmt: skip
    """Average precision (the default), ROC AUC or g-mean of any classifier with labels 0 and 1.

    ``metricLabel`` is the class of interest. Ties are handled as in scikit-learn.
    """

    metricName = Param(
        Params._dummy(),
        "metricName",
        "average_precision, roc_auc or g_mean",
        TypeConverters.toString,
    )
    metricLabel = Param(Params._dummy(), "metricLabel", "0 or 1", TypeConverters.toInt)

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(metricName="average_precision", metricLabel=1)
        self.setParams(**values)

    def _evaluate(self, dataset: DataFrame) -> float:
        metric, wanted, frame = (
            self.getOrDefault("metricName"),
            self.getOrDefault("metricLabel"),
            SparkDataset(dataset),
        )
        if metric not in ("average_precision", "roc_auc", "g_mean"):
            raise InputError(f"metricName is {metric!r}, but must be {self.metricName.doc}.")
        source = self.getPredictionCol() if metric == "g_mean" else self.getProbabilityCol()
        require_columns([self.getLabelCol(), source], frame.names, "to evaluate")
        column = frame[source]
        score = (
            column.cast("double") == wanted
            if metric == "g_mean"
            else vector_to_array(column)[wanted]
        )
        weight = frame[self.getWeightCol()] if self.isSet("weightCol") else F.lit(1)
        label = frame[self.getLabelCol()].cast("double") == wanted
        judged = frame.with_expressions({"score": score, "label": label, "weight": weight}, [])
        whole, *_ = tally_scores(judged, "score", Labelling("label", bool, "weight"), 0.5)
        figure = summarise(whole.tally, 0.5)[metric]
        return float("nan") if figure is None else figure
