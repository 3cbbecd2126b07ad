"""Made-up tables whose true probabilities are known, to check printed figures against."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from oss_spark.sklearn import AdaBoostBalanceClassifier

N_FRESH_ROWS = 300_000
# By goal: the figure that it is about, and the floor that it sets.
GOALS = {
    "f1": ("f1", 0.0),
    "precision=0.5": ("precision", 0.5),
    "recall=0.7": ("recall", 0.7),
    "top=0.01": ("alert_rate", 0.0),
}
LOG_ODDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: 2 * x[0] + x[1] - x[2] - 5.5,
    "weak": lambda x: 0.7 * x[0] + 0.4 * x[1] - 3.8,
    "wide": lambda x: 3 * x[0] + 1.5 * x[1] * x[2] - 7,
    "correlated": lambda x: 2 * x[0] * x[1] + x[2] ** 2 + x[3] - 7,
}
_WIDTHS = {"linear": 8, "weak": 20, "wide": 60, "correlated": 6}


def simulate(kind: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, _WIDTHS[kind]), np.float32)
    chances = 1 / (1 + np.exp(-LOG_ODDS[kind](X.T.astype(float))))
    if kind == "correlated":  # the model sees only twenty noisy blends of the six causes
        X = X @ np.random.default_rng(0).normal(size=(6, 20)) + rng.normal(0, 0.3, (n_rows, 20))
    return X, rng.random(n_rows) < chances, chances


def check_goals(kind: str, n_rows: int, seeds: Iterable[int]) -> pd.DataFrame:
    """For each fit and goal: whether fresh rows bear out the printed interval, and the goal."""
    fresh, _, truth = simulate(kind, N_FRESH_ROWS, seed=2**31)
    records = []
    for seed in seeds:
        model = AdaBoostBalanceClassifier().fit(*simulate(kind, n_rows, seed)[:2]).model_
        scores = model.probability(fresh)
        for goal, (figure, floor) in (GOALS | {"sign": ("average_precision", 0.0)}).items():
            tuned = model.with_goal(goal)
            real = _expected_figures(scores, truth, tuned.threshold)[figure]
            low, high = tuned.summary["held_out"]["intervals"][figure]
            records.append({
                "rows": n_rows,
                "goal": goal if goal in GOALS else "average precision",
                "within interval": low <= real <= high,
                "below it": real < low,
                "noted": bool(tuned.decision.notes),
                "met or noted": real >= floor or bool(tuned.decision.notes),
            })  # fmt: skip
    return pd.DataFrame(records)


def _expected_figures(scores: np.ndarray, truth: np.ndarray, threshold: float) -> dict[str, float]:
    """Each row counts as a positive by its true probability, which spares the noise of labels."""
    ranked, n_flagged = truth[np.argsort(-scores)], np.count_nonzero(scores >= threshold)
    hits = ranked[:n_flagged].sum()
    precisions = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    return {
        "average_precision": ranked @ precisions / truth.sum(),
        "precision": hits / max(n_flagged, 1),
        "recall": hits / truth.sum(),
        "f1": 2 * hits / (n_flagged + truth.sum()),
        "alert_rate": n_flagged / len(truth),
    }
