"""How far new rows are from the training rows, from 0 (alike) to 1 (nothing in common).

Each figure leaves out what chance alone would give, so that a small batch raises no alarm.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oss_spark.core.features.binning import MISSING, N_BINS
from oss_spark.core.features.encoding import POOLED
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import alert_rate
from oss_spark.core.scoring.model import Model

_N_GROUPS = 10
_SAMPLED_ROWS = 8000  # the training shares come from a sample, so more new rows are no surer


@dataclass(frozen=True, eq=False)
class Seen:
    """What scoring saw. Those of a table's parts add up to the table's."""

    n_rows: int = 0
    n_alerts: int = 0
    by_bin: Array | int = 0  # (features, bins): rows

    @classmethod
    def of(cls, bins: Array, is_alert: Array) -> "Seen":
        by_bin = np.array([np.bincount(feature, minlength=N_BINS) for feature in bins])
        return cls(len(is_alert), int(is_alert.sum()), by_bin)

    def __add__(self, other: "Seen") -> "Seen":
        return Seen(
            self.n_rows + other.n_rows, self.n_alerts + other.n_alerts, self.by_bin + other.by_bin
        )


def measure(model: Model, seen: Seen) -> list[dict[str, Any]]:
    """One entry for each column and one for the alert rate, the largest drift first."""
    if not seen.n_rows:
        return []
    entries = []
    if model.held_out.has_both_classes:
        entries.append(_alert_rate(model, seen.n_rows, seen.n_alerts))
    shares, n_counted = np.asarray(seen.by_bin) / seen.n_rows, min(seen.n_rows, _SAMPLED_ROWS)
    for column, span in model.encoding.spans:
        found, pairs = [], (model.frequencies[span], shares[span])
        if model.history and column.name in model.history.features:
            # The first training rows had a short past, so only more gaps than then mean anything.
            before, now = (own[0, MISSING] for own in pairs)
            entry = _share("nulls", before, now, n_counted)
            entries.append(
                {"column": column.name} | entry | ({} if now > before else {"drift": 0.0})
            )
            continue
        if column.kind == "text":
            pairs = _by_category(pairs[0]), _by_category(pairs[1])
        for before, now in zip(*pairs, strict=True):
            found.append(_share("nulls", before[MISSING], now[MISSING], n_counted))
            if column.kind == "text":
                found.append(
                    _share("rare or unseen levels", before[POOLED], now[POOLED], n_counted)
                )
            if column.kind != "time":  # any one run covers only part of the calendar
                found.append(_distribution(before, now, n_counted, column.kind == "text"))
        entries.append({"column": column.name} | max(found, key=lambda entry: entry["drift"]))
    return sorted(entries, key=lambda entry: -entry["drift"])


def describe(entry: dict[str, Any]) -> str:
    subject = f"the {entry['what']}" + (f" of {entry['column']!r}" if entry["column"] else "")
    change = f" from {entry['before']:.2%} to {entry['now']:.2%}" if "now" in entry else ""
    return f"{subject} changed{change} (drift {entry['drift']:.2f})"


def _by_category(shares: Array) -> Array:
    """The features of one text column, as if they were a single one."""
    nulls, named = shares[0, MISSING], shares[:, POOLED + 1 :].ravel()
    return np.array([[nulls, max(1 - nulls - named.sum(), 0), *named]])


def _share(what: str, before: float, now: float, n_rows: int) -> dict[str, Any]:
    drift = max(abs(now - before) - 3 * np.sqrt(before * abs(1 - before) / n_rows), 0)
    return {"what": what, "before": float(before), "now": float(now), "drift": float(drift)}


def _distribution(before: Array, now: Array, n_rows: int, is_text: bool) -> dict[str, Any]:
    """The share of rows that would have to move: between categories, or between tenths of a number."""
    if not is_text:
        tenths = ((before.cumsum() - before / 2) * _N_GROUPS).astype(np.int64)
        before, now = np.bincount(tenths, before), np.bincount(tenths, now)
    noise = (np.sqrt(before).sum() / 2 + 1) / np.sqrt(n_rows)
    return {"what": "distribution", "drift": float(max(abs(now - before).sum() / 2 - noise, 0))}


def _alert_rate(model: Model, n_rows: int, n_alerts: int) -> dict[str, Any]:
    """Relative, since alerts are rare: half or twice as many is a drift of 0.5."""
    before = alert_rate(model.held_out, model.threshold)
    expected = before * n_rows
    excess = abs(n_alerts - expected) - 3 * np.sqrt(expected + 1)
    drift = float(max(excess, 0) / max(n_alerts, expected, 1))
    return {
        "column": None,
        "what": "alert rate",
        "before": before,
        "now": n_alerts / max(n_rows, 1),
        "drift": drift,
    }
