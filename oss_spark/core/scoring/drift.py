"""How far new rows are from the training rows, from 0 (alike) to 1 (nothing in common).

A column's drift is the larger of two figures. One is the share of its rows that would have to move. The
other is its population stability index (PSI) on the same scale, which notices smaller shifts and new nulls.
Both leave out what chance alone would give, so that a small batch raises no alarm.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oss_spark.core.features.binning import MISSING, count_bins
from oss_spark.core.features.encoding import POOLED
from oss_spark.core.features.sample import sample_size
from oss_spark.core.jit import Array
from oss_spark.core.scoring.metrics import alert_rate
from oss_spark.core.scoring.model import Model

Entry = dict[str, Any]

_N_GROUPS = 10
_COMMON_SHARE = 0.01  # a category with this share of the rows is a group of its own in the index
_SMALLEST_SHARE = (
    0.001  # stands in for a smaller one, or an empty group would make the index infinite
)
_MAJOR_PSI, MAJOR_DRIFT = 0.25, 0.3  # the usual mark of a major shift, and the drift that it gives
_STANDARD_ERRORS = 3.5  # so many, since a table may have hundreds of columns


class _Sizes(NamedTuple):
    """The rows behind the training shares, and behind the new ones."""

    before: float
    now: float


@dataclass(frozen=True, eq=False)
class Seen:
    """What scoring saw. Those of a table's parts add up to the table's."""

    n_rows: int = 0
    n_alerts: int = 0
    by_bin: Array | int = 0  # (features, bins): rows

    @classmethod
    def of(cls, bins: Array, is_alert: Array) -> "Seen":
        return cls(len(is_alert), int(is_alert.sum()), count_bins(bins))

    def __add__(self, other: "Seen") -> "Seen":
        return Seen(
            self.n_rows + other.n_rows, self.n_alerts + other.n_alerts, self.by_bin + other.by_bin
        )


def measure(model: Model, seen: Seen) -> list[Entry]:
    """One entry for each column and one for the alert rate, the largest drift first."""
    if not seen.n_rows:
        return []
    entries = []
    # The held-out rows keep no amounts, so a goal that uses them has no alert rate to compare.
    if model.held_out.has_both_classes and model.decision.probability is not None:
        entries.append(_alert_rate(model, seen.n_rows, seen.n_alerts))
    shares = np.asarray(seen.by_bin) / seen.n_rows
    n_trained = model.classes.n_positive + model.classes.n_negative
    # The training shares come from a sample, so more new rows than it has are no surer.
    n_sampled = sample_size(model.encoding.columns)
    sizes = _Sizes(min(n_trained, n_sampled), min(seen.n_rows, n_sampled))
    for column, span in model.encoding.spans:
        found, pairs = [], (model.frequencies[span], shares[span])
        if model.history and column.name in model.history.features:
            # The first training rows had a short past, so only more gaps than then mean anything.
            before, now = (own[0, MISSING] for own in pairs)
            entry = _share("nulls", before, now, sizes)
            entries.append(
                {"column": column.name} | entry | ({} if now > before else {"drift": 0.0})
            )
            continue
        if column.kind == "text":
            pairs = _by_category(pairs[0]), _by_category(pairs[1])
        for before, now in zip(*pairs, strict=True):
            found.append(_share("nulls", before[MISSING], now[MISSING], sizes))
            if column.kind == "text":
                found.append(_share("rare or unseen levels", before[POOLED], now[POOLED], sizes))
            if column.kind != "time":  # any one run covers only part of the calendar
                found.append(_distribution(before, now, sizes, column.kind == "text"))
        # Where nothing drifts, the index of the whole distribution says most.
        leading = max(found, key=lambda entry: (entry["drift"], entry["psi"]))
        entries.append({"column": column.name} | leading)
    entries.sort(key=lambda entry: -entry["drift"])
    # A refusal quotes only the first entry, and must still say if the decisions have changed.
    for entry in entries[1:]:
        if entry["column"] is None and entry["drift"] > MAJOR_DRIFT:
            entries[0]["alert_rate"] = {"before": entry["before"], "now": entry["now"]}
    return entries


def describe(entry: Entry) -> str:
    subject = f"the {entry['what']}" + (f" of {entry['column']!r}" if entry["column"] else "")
    figures = f"drift {entry['drift']:.2f}, PSI {entry['psi']:.2f}"
    alerts = f", and the alert rate{_change(entry['alert_rate'])}" if "alert_rate" in entry else ""
    return f"{subject} changed{_change(entry)} ({figures}){alerts}"


def _change(entry: Entry) -> str:
    return f" from {entry['before']:.2%} to {entry['now']:.2%}" if "now" in entry else ""


def _by_category(shares: Array) -> Array:
    """The features of one text column, as if they were a single one."""
    nulls, named = shares[0, MISSING], shares[:, POOLED + 1 :].ravel()
    return np.array([[nulls, max(1 - nulls - named.sum(), 0), *named]])


def _share(what: str, before: float, now: float, sizes: _Sizes) -> Entry:
    moved = abs(now - before) - 3 * np.sqrt(before * abs(1 - before) / sizes.now)
    stability = _stability(np.array([before, 1 - before]), np.array([now, 1 - now]), sizes)
    return {"what": what, "before": float(before), "now": float(now)} | _figures(moved, *stability)


def _distribution(before: Array, now: Array, sizes: _Sizes, is_text: bool) -> Entry:
    """Between categories, or between tenths of a number."""
    # The index leaves out nulls and unseen levels, which have entries of their own.
    known = slice((POOLED if is_text else MISSING) + 1, None)
    known_before, known_now = before[known], now[known]
    psi = beyond_chance = 0.0
    if known_before.any() and known_now.any():
        total_before, total_now = known_before.sum(), known_now.sum()
        known_before, known_now = known_before / total_before, known_now / total_now
        groups = _common_categories(known_before) if is_text else _tenths(known_before)
        psi, beyond_chance = _stability(
            np.bincount(groups, known_before),
            np.bincount(groups, known_now),
            _Sizes(sizes.before * total_before, sizes.now * total_now),
        )
        # As they would in the index of the whole column, those rows count by their share of it.
        psi, beyond_chance = (own * min(total_before, total_now) for own in (psi, beyond_chance))

    if not is_text:
        tenths = _tenths(before)
        before, now = np.bincount(tenths, before), np.bincount(tenths, now)
    noise = (np.sqrt(before).sum() / 2 + 1) / np.sqrt(sizes.now)
    moved = abs(now - before).sum() / 2 - noise
    return {"what": "distribution"} | _figures(moved, psi, beyond_chance)


def _tenths(shares: Array) -> Array:
    """Each bin's group."""
    return ((shares.cumsum() - shares / 2) * _N_GROUPS).astype(np.int64).clip(max=_N_GROUPS - 1)


def _common_categories(shares: Array) -> Array:
    """Each category's group. The uncommon ones share the first."""
    is_common = shares >= _COMMON_SHARE
    return is_common * is_common.cumsum()


def _stability(before: Array, now: Array, sizes: _Sizes) -> tuple[float, float]:
    """The population stability index of two sets of shares, and the part of it beyond chance."""
    n_groups = np.count_nonzero((before > 0) | (now > 0))
    before, now = before.clip(min=_SMALLEST_SHARE), now.clip(min=_SMALLEST_SHARE)
    log_ratios = np.log(now / before)
    psi = float((now - before) @ log_ratios)
    # Where nothing has changed, the G statistic is about chi-squared, even on few rows.
    g = 2 * (now @ log_ratios - (now - before).sum()) / (1 / sizes.before + 1 / sizes.now)
    by_chance = (np.sqrt(n_groups - 1) + _STANDARD_ERRORS) ** 2
    return psi, psi * (1 - by_chance / g) if g > by_chance else 0.0


def _figures(moved: float, psi: float, beyond_chance: float) -> Entry:
    by_index = 1 - (1 - MAJOR_DRIFT) ** (beyond_chance / _MAJOR_PSI)
    return {"drift": float(max(moved, by_index)), "psi": float(psi)}


def _alert_rate(model: Model, n_rows: int, n_alerts: int) -> Entry:
    """Relative, since alerts are rare: half or twice as many is a drift of 0.5."""
    before = alert_rate(model.held_out, model.threshold)
    expected = before * n_rows
    excess = abs(n_alerts - expected) - 3 * np.sqrt(expected + 1)
    drift = float(max(excess, 0) / max(n_alerts, expected, 1))
    entry = _share("alert rate", before, n_alerts / n_rows, _Sizes(n_rows, n_rows))
    return {"column": None} | entry | {"drift": drift}
