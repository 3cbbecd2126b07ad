"""Judge a model, or a column of scores, on labelled rows."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from oss_spark.core.scoring.amounts import no_amount_note
from oss_spark.core.scoring.assessment import assess, with_decisions
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import Capacity
from oss_spark.core.table.columns import is_time
from oss_spark.core.table.labels import unlabelled_note
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.workflows.queueing import (
    IS_ALERT,
    PLACES,
    describe,
    shortlist_of,
    with_alerts,
    with_places,
)
from oss_spark.workflows.scoring import AMOUNT, SCORE, count_without_amount, score, with_amounts
from oss_spark.workflows.tallying import Labelling, Segment, tally_scores

DEFAULT_TOPS = 100, 0.01, 0.05

Figures = dict[str, Any]


def evaluate(
    rows: Dataset,
    model: Model,
    label: str | None = None,
    weight: str | None = None,
    by: str | None = None,
    tops: Sequence[float] = DEFAULT_TOPS,
    capacity: Capacity | None = None,
) -> tuple[Figures, Tally]:
    """The label, and any weights that the rows have, are by default those of training.

    A row with no label is not judged, but takes its place in a queue.
    """
    decision, labelling = model.decision, labelling_for(rows, model, label, weight, by)
    labelling = replace(labelling, time=_event_time(rows, model))
    scored, threshold = score(with_amounts(rows, model), model), decision.probability
    shortlist, notes = None, decision.notes
    with ExitStack() as stack:
        if capacity or decision.amount_col:  # then no one threshold says which rows are flagged
            amount = AMOUNT if decision.amount_col else None
            kept = {SCORE, amount, *labelling.names, *PLACES}
            require_columns(labelling.names, rows.names, "to evaluate")
            if capacity:
                scored = with_places(scored, model, capacity, labelling.label, labelling.weight)
            narrow = scored.select([name for name in scored.names if name in kept])
            scored = stack.enter_context(narrow.cached())
            shortlist = shortlist_of(scored, capacity)
            notes += shortlist.notes if shortlist else []
            notes += no_amount_note(decision.amount_col, count_without_amount(scored))
            scored = with_alerts(scored, model, shortlist)
            labelling = replace(labelling, alert=IS_ALERT, amount=amount)
        review_cost = decision.threshold if decision.amount_col else None
        unit = capacity.unit if capacity else None
        figures, tally = judge(scored, SCORE, labelling, threshold, tops, review_cost, unit)
    figures["notes"] += notes
    about = {"goal": decision.goal, "threshold": threshold} | describe(shortlist)
    return {"positive": model.classes.positive} | figures | about, tally


def judge(
    rows: Dataset,
    scores: str,
    labelling: Labelling,
    threshold: float | None = None,
    tops: Sequence[float] = DEFAULT_TOPS,
    review_cost: float | None = None,
    unit: str | None = None,
) -> tuple[Figures, Tally]:
    """The figures of the column ``scores``. ``unit`` is the period that a capacity has, if any."""
    if not all(top > 0 for top in tops):
        raise InputError("Each top must be above 0.")
    found = tally_scores(rows, scores, labelling, threshold, unit)
    figures = _figures(found.whole, threshold, tops, review_cost)
    figures["notes"] = unlabelled_note(found.n_unlabelled)
    if not found.whole.tally.has_both_classes:
        figures["notes"].append("The rows have one class only, so their ranking cannot be judged.")
    if labelling.segment:
        figures["by"] = labelling.segment
        figures["segments"] = [
            {"segment": name} | _figures(part, threshold, tops, review_cost)
            for name, part in found.segments.items()
        ]
    if found.periods:
        figures["period_unit"] = found.unit
        figures["periods"] = [
            {"period": name} | _figures(part, threshold, (), review_cost)
            for name, part in found.periods.items()
        ]
    return figures, found.whole.tally


def labelling_for(
    rows: Dataset,
    model: Model,
    label: str | None = None,
    weight: str | None = None,
    by: str | None = None,
) -> Labelling:
    saved = model.weight_col
    weight = weight or (saved if saved in rows.names else None)
    return Labelling(label_of(model, label), model.classes.is_positive, weight, by)


def label_of(model: Model | None, named: str | None = None) -> str:
    if label := named or (model and model.label):
        return str(label)
    raise InputError("There is no model that knows the label's name; pass --label.")


def _event_time(rows: Dataset, model: Model) -> str | None:
    """The model's, if the rows have it. Only one that scoring reads anyway may be in another form."""
    name = model.event_time
    if name is None or name not in rows.names:
        return None
    is_read = model.input_kinds.get(name) == "time"
    return name if is_read or is_time(rows.schema.field(name).type) else None


def _figures(
    segment: Segment, threshold: float | None, tops: Sequence[float], review_cost: float | None
) -> Figures:
    has_alerts = len(segment.alerts.scores) > 0
    figures = assess(segment.tally, None if has_alerts else threshold, tops)
    if figures["brier"] is not None:
        figures["brier"] = segment.brier
    if has_alerts:
        figures = with_decisions(figures, segment.alerts)
    if review_cost is not None:
        reviews = figures["confusion"]["true_positives"] + figures["confusion"]["false_positives"]
        figures["saved"] = segment.caught - review_cost * reviews
        figures["money"] = {
            "at_stake": segment.at_stake,
            "caught": segment.caught,
            "reviews": review_cost * reviews,
        }
    return figures
