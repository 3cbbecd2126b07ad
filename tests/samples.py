"""Made-up tables."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01", tz="UTC")


def payments(n_rows, seed=0):
    """Numbers, text, a Boolean, times and nulls, with about 6% fraud that each helps to find."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({
        "amount": rng.lognormal(4, 1.5, n_rows).round(2),
        "age": rng.integers(18, 90, n_rows),
        "risk": rng.normal(size=n_rows).round(5),
        "channel": rng.choice(["web", "shop", "phone", "café"], n_rows),
        "abroad": rng.random(n_rows) < 0.2,
        "at": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(0, 120 * 86400, n_rows), "s"),
    })  # fmt: skip
    log_odds = -5.5 + 2 * table["risk"] + 1.5 * (table["channel"] == "web") + 1.5 * table["abroad"]
    log_odds += 1.5 * (table["at"].dt.hour < 5)
    table.loc[rng.random(n_rows) < 0.05, "amount"] = np.nan
    table.loc[rng.random(n_rows) < 0.05, "channel"] = None
    return table.assign(fraud=(rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))).astype(int))


def claims(n_rows, seed=0):
    """Fraud that only derived features find: by codes, by the gap between two dates, and by prose."""
    rng, traits = np.random.default_rng(seed), np.random.default_rng(99)
    shops, clerks = rng.integers(600, size=n_rows), rng.integers(300, size=n_rows)
    waited, is_suspect = rng.integers(400, size=n_rows), rng.random(n_rows) < 0.05
    words = rng.choice(np.array([f"wörd{number}" for number in range(500)], object), (n_rows, 6))
    words[is_suspect, 2] = "whiplash"
    at = START + pd.to_timedelta(rng.integers(120 * 86400, size=n_rows), "s")
    table = pd.DataFrame({
        "at": at,
        "opened": at - pd.to_timedelta(waited, "D"),
        "shop": shops * 7919 - 10**6,
        "clerk": [f"clerk-{number}" for number in clerks],
        "note": [" ".join(row) for row in words],
    })  # fmt: skip
    for name in ("opened", "clerk", "note"):
        table[name] = table[name].mask(rng.random(n_rows) < 0.03)
    is_bad_shop, is_bad_clerk = traits.random(600) < 0.06, traits.random(300) < 0.06
    signs = is_bad_shop[shops] * 1 + is_bad_clerk[clerks] + is_suspect + (waited < 20)
    return table.assign(fraud=(rng.random(n_rows) < 1 / (1 + np.exp(4.5 - 4 * signs))).astype(int))


def card_log(n_rows, seed=0, n_days=100):
    """Fraud that only history finds: a card's unusual amount, and a terminal that stays bad."""
    rng = np.random.default_rng(seed)
    days, cards = np.sort(rng.random(n_rows)) * n_days, rng.integers(n_rows // 50, size=n_rows)
    terminals, is_stolen = rng.integers(n_rows // 100, size=n_rows), rng.random(n_rows) < 0.02
    usual = np.exp(3 + 2 * rng.normal(size=n_rows))[cards]
    bad_from = rng.random(n_rows)[terminals] * 8 * n_days
    return pd.DataFrame({
        "at": START + pd.to_timedelta(days, "D").round("s"),
        "card": [f"card-{number:05}" for number in cards],
        "terminal": terminals,
        "amount": (usual * rng.uniform(0.5, 1.5, n_rows) * np.where(is_stolen, 6, 1)).round(2),
        "fraud": (is_stolen | (bad_from < days) & (days < bad_from + 25)).astype(int),
    })  # fmt: skip


def blobs(n_rows, n_columns, share=0.1, seed=0):
    """Two overlapping classes with no ties."""
    rng = np.random.default_rng(seed)
    y = (np.arange(n_rows) < share * n_rows).astype(int)
    rng.shuffle(y)
    return rng.normal(size=(n_rows, n_columns)) + 1.5 * y[:, None] / np.sqrt(n_columns), y


def grid(n_rows, seed):
    """Few distinct values, so ties, twins and clashes abound. It has text and nulls too."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 12)
    table = pd.DataFrame({
        "a": rng.integers(size, size=n_rows).astype(float),
        "b": rng.integers(size, size=n_rows),
        "c": rng.choice(np.array(["x", "y", "z", None], object), n_rows),
    })  # fmt: skip
    return table, (np.arange(n_rows) % 5 == 0).astype(int)
