"""Whether fresh rows bear out the figures that `train` prints.

python scripts/bench_figures.py             # simulations with a known truth
python scripts/bench_figures.py --data DIR  # real logs, judged on their last quarter in time
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

from oss_spark.sklearn import AdaBoostBalanceClassifier
from simulations import LOG_ODDS, check_goals
from tables import print_table

N_FITS = {1000: 50, 10_000: 25, 100_000: 10, 1_000_000: 5}  # of each kind of table, by its rows
# By table: its time, and the ids to pass as text.
LOGS = {
    "ieee-fraud": ("TransactionDT", []),
    "handbook-payments": ("at", ["customer", "terminal"]),
    "appointment-no-shows": ("AppointmentDay", []),
    "kick": ("PurchDate", []),
}


def simulations() -> None:
    found = pd.concat(
        check_goals(kind, n_rows, range(100, 100 + n_fits))
        for n_rows, n_fits in N_FITS.items()
        for kind in LOG_ODDS
    )
    print_table(found.groupby(["goal", "rows"]).mean().reset_index("rows"), 2)


def real_logs(data: Path) -> None:
    records = {}
    for name, (time, ids) in LOGS.items():
        rows = pd.read_parquet(next(data.rglob(f"{name}.parquet")))
        rows = rows.sort_values(time, kind="stable").astype(dict.fromkeys(ids, str))
        early, late = rows[: len(rows) * 3 // 4], rows[len(rows) * 3 // 4 :]
        model = AdaBoostBalanceClassifier().fit(early, early["label"])
        by_folds = AdaBoostBalanceClassifier(random_folds=True).fit(early, early["label"])
        held_out, chances = model.summary_["held_out"], model.predict_proba(late)[:, 1]
        records[name] = {
            "printed": held_out["average_precision"],
            "interval": "{:.2f} to {:.2f}".format(*held_out["intervals"]["average_precision"]),
            "last quarter": average_precision_score(late["label"], chances),
            "printed with random folds": by_folds.summary_["held_out"]["average_precision"],
            "predicted / true rate": chances.mean() / late["label"].mean(),
        }
    print_table(pd.DataFrame(records).T, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    real_logs(data) if data else simulations()


if __name__ == "__main__":
    main()
