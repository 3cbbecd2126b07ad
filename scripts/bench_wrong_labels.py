"""The share of planted wrong labels that `kind` finds, and that `doubt` finds in as many rows.

python scripts/bench_wrong_labels.py DATA [TABLE ...]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from oss_spark.sklearn import TomekLinks
from tables import print_table, read

TABLES = ["adult", "shuttle", "mammography", "satimage", "optical-digits", "caravan"]
N_SEEDS = 3


def shares_found(X: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, float]:
    """A tenth of the positives are labelled negative, and as many negatives positive."""
    rng, n_each = np.random.default_rng(seed), y.sum() // 10
    missed, false = (rng.choice(np.flatnonzero(y == own), n_each, replace=False) for own in (1, 0))
    planted, labels = np.r_[missed, false], y.copy()
    labels[planted] ^= 1
    sampler = TomekLinks(annotate=True).fit(X, labels)
    by_kind = np.flatnonzero(sampler.kinds_ == "borderline or noisy")
    by_doubt = np.argsort(-sampler.doubt_, kind="stable")[: len(by_kind)]
    return {
        "planted rows": len(planted),
        "checked rows": len(by_kind),
        "kind": np.isin(planted, by_kind).mean(),
        "doubt": np.isin(planted, by_doubt).mean(),
        "doubt, of missed positives": np.isin(missed, by_doubt).mean(),
        "doubt, of false positives": np.isin(false, by_doubt).mean(),
    }


def main(data: str, *names: str) -> None:
    means = {}
    for name in names or TABLES:
        X, y = read(Path(data), name)
        means[name] = pd.DataFrame([shares_found(X, y, seed) for seed in range(N_SEEDS)]).mean()
    print_table(pd.DataFrame(means).T, digits=2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # a fit's notes
    main(*sys.argv[1:])
