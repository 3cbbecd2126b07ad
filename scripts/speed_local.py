"""The speed benchmark's parts that run in one process."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import imblearn.under_sampling as imbalanced
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn.metrics import average_precision_score

from oss_spark import sklearn as ours
from peers import PEERS
from tables import folds, megabytes, read, synthetic
from timing import OURS, against_fastest, race

Rows = Iterator[dict[str, Any]]


def fit(data: Path, names: list[str]) -> Rows:
    makers = {OURS: lambda _: ours.AdaBoostBalanceClassifier()} | {
        n: PEERS[n] for n in ("XGBoost", "LightGBM")
    }
    for name in names:
        X, y, X_test, y_test = next(folds(*read(data, name)))
        for make in makers.values():
            make(X).fit(X[:1000], np.arange(1000) % 9 == 0)
        timings = race({n: partial(make(X).fit, X, y) for n, make in makers.items()})
        quality = {
            n: average_precision_score(y_test, t.result.predict_proba(X_test)[:, 1])
            for n, t in timings.items()
        }
        peer, row = against_fastest(timings)
        yield {"table": name, "rows": len(y)} | row | {
            "our AP": quality[OURS], "XGBoost AP": quality["XGBoost"], "LightGBM AP": quality["LightGBM"],
            "input MB": megabytes(X), "our MB": timings[OURS].megabytes, "peer MB": timings[peer].megabytes,
        }  # fmt: skip


def wide(_: Path, names: list[str]) -> Rows:
    """A fit's memory on sparse matrices. A name gives the rows, the columns and a row's entries."""
    for place, name in enumerate(["3000x3000x20", *names]):  # the first only loads the kernels
        (n_rows, width, n_entries), rng = map(int, name.split("x")), np.random.default_rng(0)
        size, starts = n_rows * n_entries, np.arange(n_rows + 1) * n_entries
        X = sparse.csr_matrix((rng.random(size), rng.integers(width, size=size), starts))
        X.sum_duplicates()
        risk = X[:, :100].sum(axis=1).A1 + rng.normal(0, 0.2, n_rows)
        fit = partial(ours.AdaBoostBalanceClassifier().fit, X, risk > np.quantile(risk, 0.98))
        timing = race({OURS: fit}, most_runs=1)[OURS]
        if place:
            yield {"table": name, "input MB": megabytes(X), "our MB": timing.megabytes}


def score(data: Path, names: list[str]) -> Rows:
    for name in names:
        X, y, *_ = next(folds(*read(data, name)))
        own, peer = ours.AdaBoostBalanceClassifier().fit(X, y), PEERS["XGBoost"](X).fit(X, y)
        record = X[:1].to_dict("records")[0]
        matrix = xgboost.DMatrix(X[:5000], enable_categorical=True)
        # XGBoost's quickest form of one row is an array, with categories already as their codes.
        one = X[:1].apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
        booster = peer.get_booster()
        jobs = {
            "score all rows": (partial(own.predict_proba, X), partial(peer.predict_proba, X)),
            "score 1,000 single records": (
                partial(_repeat, own.model_.score_record, record),
                partial(_repeat, partial(booster.inplace_predict, validate_features=False), one),
            ),
            "explain 5,000 rows": (
                partial(own.model_.contributions, X[:5000], n_jobs=1),
                partial(booster.predict, matrix, pred_contribs=True),
            ),
        }
        for job, ways in jobs.items():
            timings = race(dict(zip((OURS, "XGBoost"), ways, strict=True)), budget=1.5)
            yield {"table": name, "work": job} | against_fastest(timings)[1]


def select(data: Path, names: list[str]) -> Rows:
    """A name may start with another sampler's, as in ``TomekLinks:creditcard``."""
    ours.OneSidedSelection().fit(*synthetic(2000, 6))
    for name in names:
        sampler, _, table = name.rpartition(":")
        sampler = sampler or "OneSidedSelection"
        X, y = read(data, table)
        X = np.ascontiguousarray(X, float)
        seed = {} if sampler == "TomekLinks" else {"random_state": 0}
        own, peer = (
            getattr(ours, sampler)(scale=False),
            getattr(imbalanced, sampler)(n_jobs=-1, **seed),
        )
        timings = race(
            {
                OURS: partial(own.fit_resample, X, y),
                "imbalanced-learn": partial(peer.fit_resample, X, y),
            }
        )
        memory = {"input MB": megabytes(X), "our MB": timings[OURS].megabytes}
        yield {"table": table, "sampler": sampler} | against_fastest(timings)[1] | memory


def repeats(data: Path, names: list[str]) -> Rows:
    """Exact selection on a much repeated table, and on the same with a little noise added."""
    for name in names:
        X, y = read(data, name)
        noisy = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)
        timings = race(
            {
                n: partial(ours.OneSidedSelection().fit, rows, y)
                for n, rows in [("with", X), ("without", noisy)]
            }
        )
        yield {"table": name} | {f"{n} repeats, s": timing.seconds for n, timing in timings.items()}


def blocks(data: Path, names: list[str]) -> Rows:
    """Blocked selection: its time, and how far it agrees with the exact result."""
    for name in names:
        X, y = read(data, name)
        row: dict[str, Any] = {"table": name}
        for sampler in ("OneSidedSelection", "TomekLinks"):
            exact, blocked = (getattr(ours, sampler)(block_rows=n) for n in (0, 4096))
            timings = race(
                {"exact": partial(exact.fit, X, y), "blocked": partial(blocked.fit, X, y)}
            )
            a, b = (~np.isin(np.arange(len(y)), s.sample_indices_) for s in (exact, blocked))
            if sampler == "TomekLinks":
                row |= {
                    "exact links found": (a & b).sum() / a.sum(),
                    "blocked links true": (a & b).sum() / b.sum(),
                }
            else:
                row |= {f"{n}, s": t.seconds for n, t in timings.items()}
                row |= {
                    "exact removes": a.mean(),
                    "blocked removes": b.mean(),
                    "same fate": (a == b).mean(),
                }
        yield row


def cores(data: Path, names: list[str]) -> Rows:
    """Beside the ceiling: what two processes that share nothing get from the same two cores."""
    for name in names:
        X, y, *_ = next(folds(*read(data, name)))
        one, two = (partial(ours.AdaBoostBalanceClassifier(n_jobs=n).fit, X, y) for n in (1, 2))

        def twice(fit: Any = one) -> None:
            other = multiprocessing.get_context("fork").Process(target=fit)
            other.start()
            fit()
            other.join()

        one()
        alone, shared, apart = (
            t.seconds for t in race({"1": one, "2": two, "1 + 1": twice}).values()
        )
        yield {
            "table": name,
            "one core, s": alone,
            "two cores, s": shared,
            "ratio": alone / shared,
            "ceiling": 2 * alone / apart,
        }


def compilation(data: Path, names: list[str]) -> Rows:
    """A new process that fits and scores, with an empty cache and then with a full one."""
    program = "import sys, pandas as pd, oss_spark.sklearn as s; t = pd.read_parquet(sys.argv[1]); "
    program += "s.AdaBoostBalanceClassifier().fit(t, t['y']).predict(t)"
    for name in names:
        with TemporaryDirectory() as folder:
            X, y = read(data, name)
            pd.DataFrame(X).assign(y=y).to_parquet(f"{folder}/table")
            command, cache = (
                [sys.executable, "-c", program, f"{folder}/table"],
                {"NUMBA_CACHE_DIR": folder},
            )
            run = partial(
                subprocess.run, command, env=os.environ | cache, check=True, capture_output=True
            )
            first, later = (race({OURS: run}, most_runs=1)[OURS].seconds for _ in range(2))
        yield {
            "table": name,
            "first run, s": first,
            "second run, s": later,
            "compiling, s": first - later,
        }


def _repeat(function: Any, argument: Any) -> None:
    for _ in range(1000):
        function(argument)
