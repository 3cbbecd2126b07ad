"""Ranking, calibration and fit time of every model at its defaults, on the same folds.

python scripts/bench_quality.py --data DIR            # against the peers
python scripts/bench_quality.py --data DIR --ablation # what each step adds
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import average_precision_score, brier_score_loss

from oss_spark.sklearn import AdaBoostBalanceClassifier
from peers import PEERS
from tables import folds, print_table, read
from timing import OURS

MAIN_TABLES = [
    "adult", "bank-marketing", "caravan", "give-me-some-credit", "hypothyroid", "letter-z",
    "mammography", "optical-digits", "ozone", "page-blocks", "satimage", "shuttle", "us-crime",
    "wine-quality", "yeast-me2", "creditcard", "covtype-4-vs-2",
]  # fmt: skip
OTHER_TABLES = ["donors", "flights-cancelled", "kdd99-http", "kdd99-probe", "skin"]
ABLATIONS: dict[str, dict[str, Any]] = {
    "no selection": {"selection": "none"},
    "no oversampling": {"oversampling": "none"},
    "smote": {"oversampling": "smote"},
    "M = 1": {"n_partitions": 1},
    "M = 16": {"n_partitions": 16},
    "discrete": {"algorithm": "discrete"},
    "paper": {"preset": "paper"},
}


def ours(**options: Any) -> Callable[[Any], Any]:
    return lambda _: AdaBoostBalanceClassifier(**options)


def measure(models: dict[str, Callable[[Any], Any]], data: Path, names: list[str]) -> pd.DataFrame:
    records = []
    for name in names:
        for X, y, X_test, y_test in folds(*read(data, name)):
            for label, make in models.items():
                if not records:  # compiles our kernels and starts the peers' threads
                    for warm in models.values():
                        warm(X).fit(X[:2000], y[:2000])
                model, start = make(X), time.perf_counter()
                model.fit(X, y)
                seconds = time.perf_counter() - start
                chances = model.predict_proba(X_test)[:, 1]
                held_out = getattr(model, "summary_", {}).get("held_out") or {}
                records.append({
                    "table": name,
                    "model": label,
                    "positives": y.sum() + y_test.sum(),
                    "average precision": average_precision_score(y_test, chances),
                    "held out": held_out.get("average_precision"),
                    "brier": brier_score_loss(y_test, chances),
                    "predicted / true rate": chances.mean() / y_test.mean(),
                    "seconds": seconds,
                })  # fmt: skip
    return pd.DataFrame(records).astype({"held out": float})


def report(records: pd.DataFrame) -> None:
    means = records.groupby(["table", "model"], sort=False).mean()
    precision = means["average precision"].unstack()[records["model"].unique()]
    main = precision.index.isin(MAIN_TABLES)
    shown = precision.copy()
    if OURS in precision:
        shown["against the best other"] = precision[OURS] - precision.drop(columns=OURS).max(axis=1)
    print_table(shown)
    totals = pd.DataFrame({
        f"average precision, {main.sum()} main tables": precision[main].mean(),
        "Brier score, all tables": means["brier"].unstack().mean(),
        "fit seconds, all folds": records.groupby("model", sort=False)["seconds"].sum(),
    })  # fmt: skip
    print_table(totals, 4)
    if OURS in precision:
        own = means.xs(OURS, level="model")
        optimism = (own["held out"] - own["average precision"]).mean()
        rates = own["predicted / true rate"][own["positives"] >= 1000]
        print(f"Held-out minus test average precision, mean: {optimism:+.4f}")
        print(
            f"Predicted / true rate, 1,000 positives or more: {rates.min():.3f} to {rates.max():.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=MAIN_TABLES + OTHER_TABLES)
    parser.add_argument("--models", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--records", type=Path, help="also save every fold's figures as CSV")
    args = parser.parse_args()
    models = {name: ours() if name == OURS else PEERS[name] for name in args.models}
    if args.ablation:
        models = {OURS: ours()} | {name: ours(**options) for name, options in ABLATIONS.items()}
    records = measure(models, args.data, args.tables)
    if args.records:
        records.to_csv(args.records, index=False)
    report(records)


if __name__ == "__main__":
    main()
