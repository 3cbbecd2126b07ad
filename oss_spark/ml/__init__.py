"""pyspark.ml estimators. They use DataFrames and Arrow only, so Spark Connect works too."""

from oss_spark.ml.classifier import AdaBoostBalanceClassifier, AdaBoostBalanceModel
from oss_spark.ml.evaluation import RareEventEvaluator

__all__ = ["AdaBoostBalanceClassifier", "AdaBoostBalanceModel", "RareEventEvaluator"]
