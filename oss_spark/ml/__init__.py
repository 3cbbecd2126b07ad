"""pyspark.ml estimators. They use DataFrames and Arrow only, so Spark Connect works too.

On a machine with no Java, importing this lets a new SparkSession use that of the ``java`` extra.
"""

from oss_spark.engines.spark.java import offer_bundled_java
from oss_spark.ml.classifier import AdaBoostBalanceClassifier, AdaBoostBalanceModel
from oss_spark.ml.evaluator import RareEventEvaluator
from oss_spark.ml.samplers import (
    SMOTE,
    CondensedNearestNeighbour,
    OneSidedSelection,
    RandomOverSampler,
    RandomUnderSampler,
    TomekLinks,
)

__all__ = [
    "SMOTE",
    "AdaBoostBalanceClassifier",
    "AdaBoostBalanceModel",
    "CondensedNearestNeighbour",
    "OneSidedSelection",
    "RandomOverSampler",
    "RandomUnderSampler",
    "RareEventEvaluator",
    "TomekLinks",
]

offer_bundled_java()
