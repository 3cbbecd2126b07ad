"""The result, the notes, and the record of the data and the training."""

from operator import itemgetter
from typing import Any
from xml.etree.ElementTree import Element

from oss_spark.core.scoring.model_file import model_id
from oss_spark.core.scoring.rounding import with_interval
from oss_spark.core.scoring.wording import difference_in_words
from oss_spark.io.secrets import without_people, without_secrets
from oss_spark.report.markup import (
    amount,
    bounds,
    el,
    facts,
    figure,
    is_defined,
    percent,
    section,
    table,
)
from oss_spark.report.subject import FROM_TRAINING, Subject

_FIGURES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "precision": "Precision",
    "recall": "Recall",
    "brier": "Brier score",
}


def title(subject: Subject) -> str:
    positive = ", ".join(map(str, subject.model.classes.positive))
    return f"Finding {subject.model.label or 'label'} = {positive}"


def heading(subject: Subject) -> Element:
    id_ = subject.origin.get("id") or model_id(subject.model)
    return el("header", el("h1", title(subject)), el("p", "Model ", el("code", id_, id="model-id")))


def result(subject: Subject) -> Element:
    figures = subject.figures

    def tile(key: str) -> Element:
        interval = bounds(figures, key) if is_defined(figures, key) else "no alerts"
        parts = el("dt", _FIGURES[key]), el("dd", figure(figures, key)), el("dd.interval", interval)
        return el("div", *parts, id=f"result-{key}")

    return section(
        "result",
        "Result",
        subject.source,
        f"{_count(figures)}. {_decisions(subject)}",
        _money(figures),
        el("dl.tiles", *(tile(key) for key in _FIGURES if key in figures)),
        el(
            "p",
            "Under each figure is its 95% interval. Guessing gives an average precision of "
            f"{figures['average_precision_of_guessing']:.2g} and a ROC AUC of 0.5.",
        ),
        _ranking(subject),
    )


def _decisions(subject: Subject) -> str:
    figures, decision = subject.figures, subject.model.decision
    rule = f"its probability is at least {decision.threshold:.{8 if decision.threshold > 0.99 else 3}g}"
    if decision.amount_col:
        rule = f"its probability times {decision.amount_col} is at least {decision.threshold:g}"
    text = f"For the goal {decision.goal}, a row is flagged if {rule}."
    if "capacity" in figures:
        text += f" A capacity of {figures['capacity']} leaves {figures['over_capacity']:,} of those out."
    if "alerts" not in figures:
        return f"{text} The held-out rows keep no amounts, so only evaluate can judge these alerts."
    caught, missed = (figures["confusion"][key] for key in ("true_positives", "false_negatives"))
    return (
        f"{text} That gives {figures['alerts']:,} alerts ({percent(figures['alert_rate'])} of the "
        f"rows), which catch {amount(caught)} positives and miss {amount(missed)}"
        f"{', by weight' if subject.is_weighted else ''}."
    )


def _money(figures: dict[str, Any]) -> Element | None:
    if "saved" not in figures:
        return None
    caught, at_stake, reviews = (
        amount(figures["money"][key]) for key in ("caught", "at_stake", "reviews")
    )
    return el(
        "p",
        "They save ",
        el("strong", amount(figures["saved"]), id="saved"),
        f": they catch {caught} of the {at_stake} at stake, and their reviews cost {reviews}.",
    )


def _ranking(subject: Subject) -> Element | None:
    """The top rows; and with a rival, its figures beside the model's."""
    rival = subject.rival
    both = [subject.figures, rival] if rival else [subject.figures]
    rows = [
        [
            f"Precision in the top {tops[0]['k']:,} rows",
            *(percent(top["precision"]) for top in tops),
        ]
        for tops in zip(*(sorted(own["top"], key=itemgetter("k")) for own in both), strict=True)
    ]
    if not rival:
        return table(["", "Model"], rows) if rows else None
    keys = "average_precision", "roc_auc"
    rows = [[_FIGURES[key], *(figure(own, key) for own in both)] for key in keys] + rows
    return el(
        "div.whole",
        el("h3", f"Against the rival, {rival['name']}"),
        el("p", difference_in_words(rival), id="difference"),
        table(["", "Model", "Rival"], rows),
    )


def notes(subject: Subject) -> Element | None:
    of_training = subject.model.notes
    own = [note for note in subject.figures.get("notes", []) if note not in of_training]
    items = [el("li", note) for note in own]
    items += [el("li", el("span.source", FROM_TRAINING), " ", note) for note in of_training]
    if not items:
        return None
    return el("section", el("header", el("h2", "What to check")), el("ul", *items), id="notes")


def evaluated_rows(subject: Subject) -> Element | None:
    if subject.is_held_out:
        return None
    names, unit = (
        [own["period"] for own in subject.figures.get("periods", [])],
        subject.figures.get("period_unit"),
    )
    known = {
        "Input": subject.origin.get("input"),
        "Filter": subject.origin.get("where"),
        "Rows": _count(subject.figures),
        "Dates": f"{names[0]} to {names[-1]}, by {unit} of {subject.model.event_time}"
        if names
        else None,
        "Weights": "Rows are weighted in all but the counts of rows, positives and alerts"
        if subject.is_weighted
        else None,
    }
    return section("evaluated", "Evaluated data", subject.source, None, facts(known))


def training(subject: Subject) -> Element:
    summary = subject.summary
    times, held_out, history = (
        summary.get("validation_times"),
        summary["held_out"],
        summary["history"],
    )
    known = {
        "Input": without_secrets(summary.get("input") or ""),
        "Filter": without_people(summary.get("where") or ""),  # format 1 saved it whole
        "Rows": _count(summary),
        "Dates": times and "{first} to {last}, by {column}".format(**times),
        "Weights": summary["weight_col"],
        "History": history and _history(history),
        "Validation": summary["validation"],
        "Held out": held_out
        and f"{_count(held_out)}; average precision {with_interval(held_out, 'average_precision')}",
        "Method": f"AdaBoost.Balance: {summary['trees']:,} trees, merged from "
        f"{summary['n_partitions']:,} partitions, with calibrated probabilities",
        "Selection": _selection(summary),
        "Seed": str(summary["settings"]["seed"]),
        "Versions": ", ".join(map(" ".join, summary.get("versions", {}).items())),
    }
    return section("training", "Training data and method", FROM_TRAINING, None, facts(known))


def _count(figures: dict[str, Any]) -> str:
    rows, positives = figures["rows"], figures["positives"]
    return f"{rows:,} rows, of which {positives:,} positive ({percent(positives / rows)})"


def _history(history: dict[str, Any]) -> str:
    windows = "; ".join(f"{name} over {', '.join(own)}" for name, own in history["windows"].items())
    delay = history["label_delay"]
    return f"{windows}; labels are known after {delay}" if delay else windows


def _selection(summary: dict[str, Any]) -> str:
    redundant, noisy, easy = (
        summary[key] for key in ("removed_by_cnn", "removed_by_tomek", "shed_as_easy")
    )
    seen = sum(part["majority_rows"] for part in summary["partitions"])
    text = "removed no rows"
    if redundant or noisy:
        text = (
            f"removed {percent(redundant / seen)} of the partitions' majority rows as redundant, and "
            f"{percent(noisy / seen)} as borderline or noisy"
        )
    return f"{text}; before it, {easy:,} easy majority rows were left out" if easy else text
