"""Tables that are close to production, and how each is split into training and test rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold

from tables import read

Split = tuple[np.ndarray, np.ndarray]  # the places of the training rows, and of the test rows


class Hard(NamedTuple):
    time: str | None = None  # of the event, in a log
    row_id: str | None = None
    codes: tuple[str, ...] = ()  # whole numbers that the peers are told are categories


AMAZON_CODES = (
    "RESOURCE", "MGR_ID", "ROLE_ROLLUP_1", "ROLE_ROLLUP_2", "ROLE_DEPTNAME", "ROLE_TITLE",
    "ROLE_FAMILY_DESC", "ROLE_FAMILY", "ROLE_CODE",
)  # fmt: skip
HARD = {
    "ieee-fraud": Hard("TransactionDT", "TransactionID"),
    "kick": Hard("PurchDate", codes=("BYRNO", "VNZIP1", "WheelTypeID")),
    "appointment-no-shows": Hard("AppointmentDay", "AppointmentID"),
    "device-failure": Hard("date"),
    "amazon-access": Hard(codes=AMAZON_CODES),
    "clothing-reviews": Hard(),
    "polish-bankruptcy": Hard(),
    "hr-job-change": Hard(),
    "poker": Hard(),
    "clusters": Hard(),
}
COMPARED = list(HARD)
HARD["handbook-payments"] = Hard("at", "transaction_id")  # without history, no model can rank it
_N_MADE, _N_MADE_TO_TRAIN = 1_200_000, 1_000_000


def read_hard(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A log comes in order of time. Any other name is read as `tables.read` does."""
    if name == "poker":
        return poker_hands(_N_MADE)
    if name == "clusters":
        return clusters(_N_MADE)
    (X, y), table = read(data, name), HARD.get(name, Hard())
    if table.time:
        order = X[table.time].argsort(kind="stable").to_numpy()
        X, y = X.iloc[order], y[order]
    return X.drop(columns=table.row_id or []), y


def splits(name: str, y: np.ndarray, seed: int = 0) -> Iterator[Split]:
    """A log's last quarter; or of four folds, all below 15,000 rows, two below 50,000, else one."""
    rows = np.arange(len(y))
    if name in ("poker", "clusters"):
        yield rows[:_N_MADE_TO_TRAIN], rows[_N_MADE_TO_TRAIN:]
    elif HARD.get(name, Hard()).time:
        yield rows[: len(y) * 3 // 4], rows[len(y) * 3 // 4 :]
    else:
        n_folds = 4 if len(y) < 15_000 else 2 if len(y) < 50_000 else 1
        yield from list(StratifiedKFold(4, shuffle=True, random_state=seed).split(y, y))[:n_folds]


def poker_hands(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Five random cards as rank and suit. Three of a kind or better is positive."""
    cards = np.random.default_rng(seed).random((n_rows, 52), np.float32).argsort(axis=1)[:, :5]
    ranks, suits = cards % 13, cards // 13
    ordered = np.sort(ranks, axis=1)
    has_three = (ordered[:, :3] == ordered[:, 2:]).any(axis=1)
    is_run = (np.diff(ordered) == 1).all(axis=1) | (ordered == [0, 9, 10, 11, 12]).all(axis=1)
    is_flush = (suits == suits[:, :1]).all(axis=1)
    X = pd.DataFrame(ranks).add_prefix("rank").join(pd.DataFrame(suits).add_prefix("suit"))
    return X, (has_three | is_run | is_flush).astype(int)


def clusters(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """2% positives, in 24 of 48 clusters."""
    X, y = make_classification(
        n_rows,
        30,
        n_informative=16,
        n_redundant=0,
        n_clusters_per_class=24,
        weights=[0.98],
        flip_y=0,
        class_sep=1.2,
        random_state=3,
    )
    return pd.DataFrame(X).add_prefix("x"), y
