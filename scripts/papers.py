"""Reproduces the tables of Gu and Song (2015) and of Kubát and Matwin (1997), beside theirs."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from oss_spark.sklearn import (
    AdaBoostBalanceClassifier,
    CondensedNearestNeighbour,
    OneSidedSelection,
)
from tables import print_table, read

N_REPEATS = 5
GU_AND_SONG = {  # AUC of BSR and BSS
    "wdbc": (0.9954, 0.9870),
    "ionosphere": (0.9716, 0.9709),
    "pima": (0.8339, 0.8156),
    "car": (0.9999, 0.9999),
    "haberman": (0.6812, 0.6614),
    "wpbc": (0.7480, 0.7573),
    "mf-zernike": (0.9011, 0.9113),
    "mf-morph": (0.9216, 0.9258),
    "mf-kar": (0.9956, 0.9957),
    "balance": (0.6417, 0.6707),
    "abalone": (0.8769, 0.8815),
}
KUBAT_AND_MATWIN = {  # folds, then g of 1-NN and of C4.5 on S, C and T
    "glass7": (7, "95.2, 96.6, 96.6", "92.6, 92.6, 84.5"),
    "vowel0": (5, "83.4, 90.8, 90.9", "88.4, 84.1, 84.0"),
    "vehicle1": (4, "52.1, 55.4, 66.8", "57.6, 62.0, 69.4"),
    "oil-spill": (8, "44.3, 66.6, 90.6", "82.9, 79.1, 84.3"),
}


def splits(y: np.ndarray, n_folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(
        RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=N_REPEATS, random_state=0).split(y, y)
    )


def balance_table(data: Path) -> pd.DataFrame:
    rows: dict[str, dict[str, float]] = {}
    for name, published in GU_AND_SONG.items():
        (X, y), rows[name] = read(data, name), {}
        for variant, oversampling, theirs in zip(
            ("BSR", "BSS"), ("random", "smote"), published, strict=True
        ):
            model = AdaBoostBalanceClassifier(
                preset="paper", oversampling=oversampling, positive=[1]
            )
            areas = [
                roc_auc_score(
                    y[test], model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
                )
                for train, test in splits(y, 10)
            ]
            rows[name] |= {f"{variant}, ours": np.mean(areas), f"{variant}, paper": theirs}
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def selection_table(data: Path) -> pd.DataFrame:
    rows = {}
    for name, (n_folds, *published) in KUBAT_AND_MATWIN.items():
        X, y = read(data, name)
        X, sizes, recalls = X.to_numpy(), [], []
        learners = (
            make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
            DecisionTreeClassifier(criterion="entropy", random_state=0),
        )
        for seed, (train, test) in enumerate(splits(y, n_folds)):
            samplers = (
                CondensedNearestNeighbour(condense="batch", seed=seed),
                OneSidedSelection(seed=seed),
            )
            sets = [
                train,
                *(train[sampler.fit(X[train], y[train]).sample_indices_] for sampler in samplers),
            ]
            sizes.append([len(kept) for kept in sets])
            recalls.append([
                [recall_score(y[test], learner.fit(X[kept], y[kept]).predict(X[test]), average=None) for kept in sets]
                for learner in learners
            ])  # fmt: skip
        nearest, tree = 100 * np.sqrt(np.mean(recalls, axis=0).prod(axis=-1))
        rows[name] = {
            "rows in S, C, T": ", ".join(f"{size:.0f}" for size in np.mean(sizes, axis=0)),
            "1-NN, ours": ", ".join(f"{g:.1f}" for g in nearest),
            "1-NN, paper": published[0],
            "tree, ours": ", ".join(f"{g:.1f}" for g in tree),
            "C4.5, paper": published[1],
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    print_table(balance_table(folder), 4)
    print_table(selection_table(folder))
