"""What 100 reviews a day, at 5 each, save on ieee-fraud: trained to April, and judged on May.

python scripts/bench_money.py --data DIR [--seeds 3]
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from hard_tables import read_hard
from oss_spark.sklearn import AdaBoostBalanceClassifier
from tables import print_table

GOAL, CAPACITY = "cost=5:TransactionAmt", "100/day"
MODELS: dict[str, dict[str, Any]] = {
    "raw columns": {},
    "with history": {"entity": ["card1", "card1+addr1", "DeviceInfo"], "label_delay": "7d"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    X, y = read_hard(arguments.data, "ieee-fraud")
    log = X.assign(label=y)
    is_may = log["TransactionDT"] >= "2018-05-01"
    early, may, found = log[~is_may], log[is_may], {}
    for name, options in MODELS.items():
        for seed in range(arguments.seeds):
            model = AdaBoostBalanceClassifier(goal=GOAL, seed=seed, **options)
            model.fit(early, early["label"])
            figures = model.evaluate(may, may["label"], history=early, capacity=CAPACITY)
            found[f"{name}, seed {seed}"] = {
                "saved, in thousands": figures["saved"] / 1000,
                "precision": figures["precision"],
                "average precision": figures["average_precision"],
                "fullest day, rows": max(day["alerts"] for day in figures["periods"]),
            }
    print_table(pd.DataFrame(found).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # a fit's notes
    main()
