"""A pyspark.ml Evaluator for the figures that suit a rare class."""

from functools import partial
from operator import eq
from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.functions import vector_to_array
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from oss_spark.core.scoring.metrics import summarise
from oss_spark.core.table.labels import MAX_CLASSES, Classes, find_value
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.params import Keywords
from oss_spark.workflows.profiling import count_labels
from oss_spark.workflows.tallying import Labelling, tally_scores


class RareEventEvaluator(
    Keywords, Evaluator, HasLabelCol, HasProbabilityCol, HasPredictionCol, HasWeightCol,
    DefaultParamsReadable["RareEventEvaluator"], DefaultParamsWritable,
):  # fmt: skip
    """Average precision (the default), ROC AUC or g-mean of any classifier of two labels.

    ``metricLabel`` is the class of interest: by default 1 of the labels 0 and 1, and otherwise the
    rarer. Ties are handled as in scikit-learn.
    """

    metricName = Param(
        Params._dummy(),
        "metricName",
        "average_precision, roc_auc or g_mean",
        TypeConverters.toString,
    )
    metricLabel: Param[Any] = Param(Params._dummy(), "metricLabel", "the class of interest")

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(metricName="average_precision", metricLabel=None)
        self.setParams(**values)

    def _evaluate(self, dataset: DataFrame) -> float:
        metric, rows = self.getOrDefault("metricName"), SparkDataset(dataset)
        if metric not in ("average_precision", "roc_auc", "g_mean"):
            raise InputError(f"metricName is {metric!r}, but must be {self.metricName.doc}.")
        source = self.getPredictionCol() if metric == "g_mean" else self.getProbabilityCol()
        require_columns([self.getLabelCol(), source], rows.names, "to evaluate")
        wanted, place = self._class_of_interest(rows)
        score = (
            rows[source] == wanted if metric == "g_mean" else vector_to_array(rows[source])[place]
        )
        weight = rows[self.getWeightCol()] if self.isSet("weightCol") else F.lit(1)
        columns = {"score": score, "label": rows[self.getLabelCol()], "weight": weight}
        judged = rows.with_expressions(columns, [])
        whole, *_ = tally_scores(
            judged, "score", Labelling("label", partial(eq, wanted), "weight"), 0.5
        )
        figure = summarise(whole.tally, 0.5)[metric]
        return float("nan") if figure is None else figure

    def _class_of_interest(self, rows: SparkDataset) -> tuple[Any, int]:
        """Its label, and its place in the vector of probabilities, which is in label order."""
        counts, named = (
            count_labels(rows, self.getLabelCol(), {}).rows,
            self.getOrDefault("metricLabel"),
        )
        values = sorted(value for value in counts if value is not None)
        if len(values) == 2 and values != [0, 1]:
            wanted = Classes.choose(counts, None if named is None else [named]).positive[0]
            return wanted, values.index(wanted)
        # Spark's own classifiers number their classes from 0, whichever of them these rows have.
        place = int(find_value(1 if named is None else named, range(MAX_CLASSES)))
        return (bool(place) if values and isinstance(values[0], bool) else place), place
