"""scikit-learn estimators: the same plan, map and reduce as on Spark, on threads."""

from oss_spark.sklearn.classifier import AdaBoostBalanceClassifier
from oss_spark.sklearn.samplers import (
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
    "CondensedNearestNeighbour",
    "OneSidedSelection",
    "RandomOverSampler",
    "RandomUnderSampler",
    "TomekLinks",
]
