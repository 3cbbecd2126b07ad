"""Other libraries' classifiers at their defaults, on every core, with native categories."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from catboost import CatBoostClassifier
from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier


def _texts(X: Any) -> list[str]:
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


def _catboost(X: pd.DataFrame) -> Any:
    texts = _texts(X)
    without_nulls = FunctionTransformer(lambda rows: rows.astype(dict.fromkeys(texts, str)))
    model = CatBoostClassifier(cat_features=texts, verbose=False, allow_writing_files=False)
    return make_pipeline(without_nulls, model)


def _on_numbers(X: pd.DataFrame, model: Any) -> Any:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    filled = SimpleImputer(strategy="median")
    return make_pipeline(make_column_transformer((one_hot, _texts(X)), remainder=filled), model)


PEERS: dict[str, Callable[[Any], Any]] = {
    "CatBoost": _catboost,
    "XGBoost": lambda X: XGBClassifier(enable_categorical=bool(_texts(X))),
    "LightGBM": lambda X: LGBMClassifier(verbose=-1, n_jobs=-1),
    "EasyEnsemble": lambda X: _on_numbers(X, EasyEnsembleClassifier(n_jobs=-1, random_state=0)),
    "balanced forest": lambda X: _on_numbers(
        X, BalancedRandomForestClassifier(n_jobs=-1, random_state=0)
    ),
}
