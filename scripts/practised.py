"""LightGBM as a practised user runs it, with no search, and the features that peers are given."""

from typing import Any, Self

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.model_selection import train_test_split


def for_peers(X: pd.DataFrame, codes: list[str]) -> pd.DataFrame:
    """With the hour and weekday in place of each time, and with ``codes`` as categories."""
    times = list(X.select_dtypes(["datetime", "datetimetz"]))
    parts = {f"{name}_{p}": getattr(X[name].dt, p) for name in times for p in ("hour", "weekday")}
    return X.drop(columns=times).assign(**parts).astype(dict.fromkeys(codes, "category"))


class PractisedLightGBM:
    """Stops early on 15% of the rows, then trains on all for 1.1 times as many rounds.

    The rows of a log must come in order of time: its latest are held out.
    """

    def __init__(self, is_log: bool = False) -> None:
        self.is_log = is_log

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        settings: dict[str, Any] = {
            "learning_rate": 0.05,
            "num_leaves": 63 if len(y) > 50_000 else 15,
            "colsample_bytree": 0.5,
            "subsample": 0.8,
            "subsample_freq": 1,
            "reg_lambda": 5,
            "min_child_weight": 0.5,
            "verbose": -1,
            "n_jobs": -1,
        }
        how = {"shuffle": False} if self.is_log else {"stratify": y, "random_state": 0}
        X_early, X_late, y_early, y_late = train_test_split(X, y, test_size=0.15, **how)
        trial = LGBMClassifier(n_estimators=3000, **settings)
        stop = early_stopping(50, verbose=False)
        trial.fit(X_early, y_early, eval_X=X_late, eval_y=y_late, callbacks=[stop])
        n_rounds = round(1.1 * trial.best_iteration_)
        self.model = LGBMClassifier(n_estimators=n_rounds, **settings).fit(X, y)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(X)
