"""The curves: precision and recall, ROC, calibration, and the scores of each class."""

from xml.etree.ElementTree import Element

import numpy as np

from oss_spark.core.jit import Array
from oss_spark.core.scoring.calibration import MAX_LOG_ODDS, sigmoid
from oss_spark.core.scoring.metrics import Tally
from oss_spark.report.charts import Axis, Line, chart, tick_percent
from oss_spark.report.markup import el, section
from oss_spark.report.subject import Subject
from oss_spark.workflows.tallying import GRID

_N_POINTS = 100  # of a curve, for each of three spacings
_N_BINS = 30
_POSITIVES_PER_GROUP = 5  # the fewest by which calibration is judged
_LEAST_RATE = 1e-6  # on an axis of probabilities


def curves(subject: Subject) -> Element:
    tally, rate = subject.tally, subject.tally.base_rate
    rankings = [("model", "model", tally)]
    if subject.rival and subject.rival_tally:
        rankings.append(("rival", subject.rival["name"], subject.rival_tally))
    by_recall, by_alarms = [], []
    for style, name, own in rankings:
        hits, alarms = own.flagged()
        kept = well_spaced(hits, alarms)
        hits, alarms = hits[kept], alarms[kept]
        recalls = np.append(hits / hits[0], 0)
        by_recall.append(Line(style, name, recalls[:-1], hits / (hits + alarms)))
        by_alarms.append(Line(style, name, np.append(alarms / alarms[0], 0), recalls))
    by_recall.append(Line("guide", "guessing", [0, 1], [rate, rate]))
    by_alarms.append(Line("guide", "guessing", [0, 1], [0, 1]))
    recall, precision, flagged = map(Axis.of_shares, ["Recall", "Precision", "Negatives flagged"])
    charts = [
        chart("precision-recall", "Precision and recall", recall, precision, *by_recall, has_dot=True),
        chart("roc", "ROC", flagged, recall, *by_alarms, has_dot=True),
        _calibration(tally),
        _scores_by_class(tally),
    ]  # fmt: skip
    return section("curves", "Curves", subject.source, None, el("div.charts", *charts))


def well_spaced(hits: Array, alarms: Array, n_points: int = _N_POINTS) -> Array:
    """The places of thresholds that are close together in recall and in false alarms."""
    steps, shares = np.linspace(0, 1, n_points), np.geomspace(1e-6, 1, n_points)
    places = [(-hits).searchsorted(-steps * hits[0], "right") - 1]
    places += [(-alarms).searchsorted(-grid * alarms[0]) for grid in (steps, shares)]
    return np.unique(np.concatenate([[0], *places]).clip(max=len(hits) - 1))


def _calibration(tally: Tally) -> Element:
    """It is judged in groups of rows that each expect as many positives."""
    totals = tally.positives + tally.negatives
    expected = totals * tally.scores
    n_groups = np.clip(tally.positive_rows.sum() // _POSITIVES_PER_GROUP, 2, 10)
    groups = ((expected.cumsum() - expected / 2) / expected.sum() * n_groups).astype(np.int64)
    sizes = np.bincount(groups, totals)
    predicted, observed = (
        np.bincount(groups, part)[sizes > 0] / sizes[sizes > 0]
        for part in (expected, tally.positives)
    )
    # On logarithmic axes, which suit a rare event. A group with no positive lies on the edge.
    rates = np.append(predicted, observed[observed > 0]).clip(_LEAST_RATE)
    high = np.ceil(np.log10(rates.max()))
    low = min(np.floor(np.log10(rates.min())), high - 1)
    step = np.ceil((high - low) / 3)
    ticks = {power: tick_percent(10**power) for power in np.arange(high, low - 0.5, -step)}
    x, y = (Axis(title, low, high, ticks) for title in ("Predicted rate", "Observed rate"))
    x_values, y_values = np.log10(np.clip([predicted, observed], _LEAST_RATE, 1))
    found = Line("model", "model", x_values, y_values, has_points=True)
    ideal = Line("guide", "ideal", [low, high], [low, high])
    return chart("calibration", "Calibration", x, y, found, ideal)


def _scores_by_class(tally: Tally) -> Element:
    # The tally has pooled rows within each step of its grid and beyond its ends, so bins follow it.
    grid = _log_odds(GRID)
    log_odds = _log_odds(tally.scores).clip(grid[0], grid[-1] - 1e-9)
    first, last = grid.searchsorted(log_odds[[0, -1]], "right")
    width = -(-(last - first + 1) // _N_BINS)
    edges = grid[0] + (grid[1] - grid[0]) * np.arange(first - 1, last + width, width)
    lines, top = [], 0
    for style, name, weights in [
        ("model", "negative rows", tally.negatives),
        ("accent", "positive rows", tally.positives),
    ]:
        shares = (
            np.histogram(log_odds.clip(*edges[[0, -1]]), edges, weights=weights)[0] / weights.sum()
        )
        lines.append(Line(style, name, edges.repeat(2), np.pad(shares.repeat(2), 1)))
        top = max(top, shares.max())
    ticks: dict[float, str] = {}
    for rate in (0.5, 0.1, 0.9, 0.01, 0.99, 1e-3, 1e-4, 0.9999, 1e-5, 1e-6, 1e-8):
        at, room = float(_log_odds(np.array(rate))), np.ptp(edges) / 5
        if edges[0] <= at <= edges[-1] and all(abs(at - other) > room for other in ticks):
            ticks[at] = tick_percent(rate)
    if len(ticks) < 2:
        ticks = {at: tick_percent(float(f"{sigmoid(at):.2g}")) for at in edges[[0, -1]]}
    x, y = (
        Axis("Probability", edges[0], edges[-1], ticks),
        Axis.of_shares("Share of the class", top),
    )
    return chart("scores", "Scores by class", x, y, *lines)


def _log_odds(scores: Array) -> Array:
    scores = scores.clip(*sigmoid(np.array([-MAX_LOG_ODDS, MAX_LOG_ODDS])))
    return np.log(scores / (1 - scores))
