"""scikit-learn estimators: the same plan, map and reduce as on Spark, on threads."""

from oss_spark.sklearn.classifier import AdaBoostBalanceClassifier

__all__ = ["AdaBoostBalanceClassifier"]
