"""scikit-learn estimators: the same plan, map and reduce as on Spark, on threads."""

from oss_spark.sklearn.classifier import AdaBoostBalanceClassifier
from oss_spark.sklearn.samplers import CondensedNearestNeighbour, OneSidedSelection, TomekLinks

__all__ = [
    "AdaBoostBalanceClassifier",
    "CondensedNearestNeighbour",
    "OneSidedSelection",
    "TomekLinks",
]
