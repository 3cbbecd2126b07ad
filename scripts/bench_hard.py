"""Ranking and speed against practised peers, on tables that are close to production.

python scripts/bench_hard.py --data DIR [--tables ...] [--models ...]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from hard_tables import COMPARED, HARD, Hard, read_hard, splits
from oss_spark.sklearn import AdaBoostBalanceClassifier
from peers import PEERS
from practised import PractisedLightGBM, for_peers
from tables import print_table
from timing import OURS, race

PRACTISED, CATBOOST = "practised LightGBM", "CatBoost"


def measure(data: Path, name: str, models: list[str]) -> Iterator[dict[str, Any]]:
    (X, y), table = read_hard(data, name), HARD.get(name, Hard())
    prepared = for_peers(X, list(table.codes))
    makers = {
        OURS: AdaBoostBalanceClassifier,
        PRACTISED: partial(PractisedLightGBM, is_log=bool(table.time)),
        CATBOOST: partial(PEERS[CATBOOST], prepared),
    }
    for train, test in splits(name, y):
        for model in models:
            given = X if model == OURS else prepared
            fit = race({model: partial(makers[model]().fit, given.iloc[train], y[train])})[model]
            score = race({model: partial(fit.result.predict_proba, given.iloc[test])})[model]
            chances = score.result[:, 1]
            yield {
                "table": name,
                "model": model,
                "average precision": average_precision_score(y[test], chances),
                "standard error": standard_error(y[test], chances),
                "fit, s": fit.seconds,
                "score, s": score.seconds,
            }


def standard_error(y: np.ndarray, chances: np.ndarray) -> float:
    """Of one fold's average precision, by a bootstrap of its rows."""
    weights = np.random.default_rng(0).poisson(size=(30, len(y)))
    return float(np.std([average_precision_score(y, chances, sample_weight=w) for w in weights]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=COMPARED)
    models = [OURS, PRACTISED, CATBOOST]
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    args = parser.parse_args()
    records = []
    for name in args.tables:
        for record in measure(args.data, name, args.models):
            print(record, flush=True)
            records.append(record)
    means = pd.DataFrame(records).groupby(["table", "model"], sort=False).mean()
    for figure in means:
        print(figure)
        print_table(means[figure].unstack().reindex(args.tables)[args.models])


if __name__ == "__main__":
    main()
