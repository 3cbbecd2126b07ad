"""A made-up table of loan applications."""

import numpy as np
import pandas as pd


def applicants(n_rows, seed=0):
    """About 9% default. Income and utilisation each have a bump that goes against their trend."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({
        "income": rng.lognormal(8, 0.6, n_rows).round(-1),
        "utilisation": rng.beta(1, 2, n_rows).round(3),
        "late_payments": rng.poisson(0.5, n_rows),
        "age": rng.integers(20, 80, n_rows),
        "region": rng.choice(["north", "south", "east", "west"], n_rows),
    })  # fmt: skip
    income, used = np.log(table["income"]) - 8, table["utilisation"]
    log_odds = -4.5 - 1.5 * income + np.sin(6 * income) + 3 * used + 1.5 * (used < 0.05)
    log_odds += 0.7 * table["late_payments"] + income * (table["region"] == "west") * 2.5
    table.loc[rng.random(n_rows) < 0.1, "income"] = np.nan
    return table.assign(default=(rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))).astype(int))
