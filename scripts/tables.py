"""The tables and folds that every benchmark shares.

A data folder holds Parquet files, at any depth, each with a 0/1 column named ``label``.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold

Fold = tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]


def read(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A file by its stem, or synthetic rows by a name such as ``1000000x30``.

    With ``-text`` after it, the columns are categories; with ``-sparse``, 95% of values are 0.
    """
    if name[0].isdigit():
        shape, _, kind = name.partition("-")
        X, y = synthetic(*map(int, shape.split("x")))
        if kind == "text":
            X = X.apply(
                lambda column: (column * 8).round().map("level {:g}".format).astype("category")
            )
        return (
            sparse.csr_matrix(X.where(abs(X) > abs(X).quantile(0.95), 0)) if kind == "sparse" else X
        ), y
    table = pd.read_parquet(next(data.rglob(f"{name}.parquet")))
    # As categories, text reaches every booster's native support.
    texts = dict.fromkeys(table.select_dtypes(["object", "string"]), "category")
    return table.drop(columns="label").astype(texts), table["label"].to_numpy()


def synthetic(n_rows: int, n_columns: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """About 1% positives, in overlapping clusters."""
    X, y = make_classification(
        n_rows,
        n_columns,
        n_informative=min(15, max(4, n_columns // 2)),
        n_redundant=min(5, n_columns // 6),
        n_clusters_per_class=4,
        weights=[0.99],
        flip_y=0.002,
        random_state=seed,
    )
    return pd.DataFrame(X).add_prefix("x"), y


def folds(X: pd.DataFrame, y: np.ndarray, seed: int = 0) -> Iterator[Fold]:
    """Of four stratified folds: all, the first two above 15,000 rows, or one above 100,000."""
    n_folds = 1 if len(y) > 100_000 else 2 if len(y) > 15_000 else 4
    splits = list(StratifiedKFold(4, shuffle=True, random_state=seed).split(X, y))
    for train, test in splits[:n_folds]:
        rows = getattr(X, "iloc", X)
        yield rows[train], y[train], rows[test], y[test]


def megabytes(X: Any) -> float:
    if isinstance(X, pd.DataFrame):
        return X.memory_usage(index=False).sum() / 2**20
    return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 2**20


def print_table(frame: pd.DataFrame, digits: int = 3) -> None:
    formats = [
        ".0f" if name.endswith(("MB", "rows")) else ".1f" if name == "ratio" else f".{digits}f"
        for name in ["", *frame]
    ]
    print(
        frame.astype(object).where(frame.notna(), None).to_markdown(floatfmt=formats),
        end="\n\n",
        flush=True,
    )
