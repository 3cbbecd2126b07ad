"""The figures of each segment, with the weakest marked."""

from typing import Any
from xml.etree.ElementTree import Element

from oss_spark.core.scoring.rounding import with_interval
from oss_spark.report.markup import Content, amount, el, figure, section, table
from oss_spark.report.subject import Subject

_MIN_ROWS = 10  # of each class, for a segment to be called the weakest


def segments(subject: Subject) -> Element | None:
    if not (parts := subject.figures.get("segments")):
        return None
    by, weakest, rival = subject.figures["by"], _weakest(parts), subject.rival
    names: list[Content] = [
        el("span", _name(part), " ", el("span.mark", "weakest") if part is weakest else None)
        for part in parts
    ]
    lead = _about(weakest, subject.figures["roc_auc"])
    return section(
        "segments", f"By {by}", subject.source, lead, table_of_parts(by, names, parts, rival)
    )


def table_of_parts(
    heading: str,
    names: list[Content],
    parts: list[dict[str, Any]],
    rival: dict[str, Any] | None = None,
) -> Element:
    """A row for each segment, or for each period."""
    columns: dict[str, list[Content]] = {
        "Rows": [f"{part['rows']:,}" for part in parts],
        "Positives": [f"{part['positives']:,}" for part in parts],
        "Alerts": [f"{part['alerts']:,}" for part in parts],
        "Precision": [figure(part, "precision") for part in parts],
        "Recall": [figure(part, "recall") for part in parts],
        "ROC AUC": [figure(part, "roc_auc") for part in parts],
        "Average precision": [figure(part, "average_precision") for part in parts],
    }
    if rival:
        columns["Rival's average precision"] = [
            figure(part, "average_precision") for part in rival["segments"]
        ]
    if "saved" in parts[0]:
        columns["Saved"] = [amount(part["saved"]) for part in parts]
    return table([heading, *columns], zip(names, *columns.values(), strict=True))


def _weakest(parts: list[dict[str, Any]]) -> dict[str, Any] | None:
    """By ROC AUC, since average precision is lower wherever positives are rarer."""
    judged = [p for p in parts if _MIN_ROWS <= p["positives"] <= p["rows"] - _MIN_ROWS]
    return min(judged, key=lambda part: part["roc_auc"]) if len(judged) > 1 else None


def _about(weakest: dict[str, Any] | None, overall: float) -> str:
    if weakest is None:
        return f"None is marked as the weakest: that takes two with {_MIN_ROWS} rows of each class."
    is_clear = weakest["intervals"]["roc_auc"][1] < overall
    return (
        f"The weakest is {_name(weakest)}, with a ROC AUC of {with_interval(weakest, 'roc_auc')}, "
        f"{'clearly below' if is_clear else 'though not clearly below'} that of all rows. "
        f"Only segments with {_MIN_ROWS} rows of each class are ranked."
    )


def _name(part: dict[str, Any]) -> str:
    return "(missing)" if part["segment"] is None else part["segment"] or "(empty)"
