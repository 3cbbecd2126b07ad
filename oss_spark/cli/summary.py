"""A command's result, for people. Every line shows if the result has its keys."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from oss_spark.core.scoring.rounding import rounded, with_interval
from oss_spark.core.scoring.wording import difference_in_words, printable

Result = dict[str, Any]
Line = tuple[str, str]
Section = Callable[[Result], Iterator[Line]]

FIGURES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "g_mean": "G-mean",
    "f1": "F1",
    "brier": "Brier score",
}
_LEADING_FIGURES = ("average_precision", "roc_auc")
_COUNTS = {
    "majority_before": "Majority before",
    "minority_before": "Minority before",
    "removed_by_cnn": "Removed as redundant",
    "removed_by_tomek": "Removed by Tomek links",
    "removed_at_random": "Removed at random",
    "added": "Added",
    "majority_after": "Majority after",
    "minority_after": "Minority after",
}
_LEFT_OUT = {
    "shed_as_easy": "easy",
    "removed_by_cnn": "redundant",
    "removed_by_tomek": "borderline",
}
_FACTS = {
    "engine": "Engine",
    "input": "Input",
    "where": "Filter",
    "method": "Method",
    "verdict": "Verdict",
    "current": "Current model",
    "id": "Model id",
    "model": "Model",
    "output": "Output",
    "report": "Report",
}


def show(result: Result) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    first, last = _sections(result)
    leading, closing = (
        [lines for section in sections if (lines := list(section(result)))]
        for sections in (first, last)
    )
    width = max((len(name) for lines in leading + closing for name, _ in lines), default=0)
    blocks: list[Any] = [_grid(lines, width) for lines in leading]
    if segments := result.get("segments"):
        blocks.append(_parts(result["by"], "segment", segments))
    if periods := result.get("periods"):
        blocks.append(_parts(result["period_unit"].title(), "period", periods))
    if notes := result.get("notes"):
        blocks.append("\n".join(printable(f"Note: {note}") for note in notes))
    blocks += [_grid(lines, width) for lines in closing]
    for place, block in enumerate(blocks):
        if place:
            console.print()
        is_notes = isinstance(block, str)
        console.print(block, style="yellow" if is_notes else None, soft_wrap=is_notes)


def _sections(result: Result) -> tuple[list[Section], list[Section]]:
    """Those that come before the notes, and those after. A model's summary leads with its result."""
    if "held_out" in result:
        return [_held_out, _what_matters], [_training, _facts]
    return [_table, _plan, _quality], [_facts]


def _grid(lines: list[Line], width: int) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", width=width)
    grid.add_column(overflow="fold")
    for name, text in lines:
        grid.add_row(name, printable(text))
    return grid


def _held_out(result: Result) -> Iterator[Line]:
    if not (figures := result["held_out"]):
        yield "Judged on", "nothing, since no rows of both classes were held out"
        yield from _goal(result)
        return
    yield from _figures(figures, _LEADING_FIGURES)
    rows = "{rows:,} rows, of which {positives:,} positive".format(**figures)
    yield "Judged on", f"{rows}, held out {result['validation']}"
    if result["threshold"] is None:
        yield "Alerts", "depend on each row's amount; `evaluate` on later rows gives the savings"
    yield from _alerts(figures)
    yield from _figures(figures, ("precision", "recall"))
    yield from _goal(result)


def _what_matters(result: Result) -> Iterator[Line]:
    leading = list(result["importances"].items())[:5]
    yield "Most important", ", ".join(f"{name} {share:.0%}" for name, share in leading)
    yield from _history(result)


def _training(result: Result) -> Iterator[Line]:
    yield from _table(result, "Trained on")
    text = (
        "{trees:,} trees from {n_partitions:,} partitions; imbalance {imbalance_ratio:,.1f} to 1."
    )
    text = text.format(**result)
    if left := [f"{result[key]:,} {kind}" for key, kind in _LEFT_OUT.items() if result.get(key)]:
        text += f" Rows left out: {', '.join(left)}."
    if added := result.get("added_by_oversampling"):
        text += f" Oversampling added {added:,}."
    yield "Method", text


def _table(result: Result, name: str = "Rows") -> Iterator[Line]:
    if "rows" in result:
        unit = "" if name == "Rows" else " rows"
        share = f", of which {result['positives']:,} positive" if "positives" in result else ""
        yield name, f"{result['rows']:,}{unit}{share}"
    if "positive" in result:
        yield "Positive class", ", ".join(map(repr, result["positive"]))
    if "features" in result:
        yield "Features", ", ".join(f"{name} ({kind})" for name, kind in result["features"].items())


def _history(result: Result) -> Iterator[Line]:
    if history := result.get("history"):
        by_entity = (f"{name} over {', '.join(own)}" for name, own in history["windows"].items())
        yield "History", f"{'; '.join(by_entity)}. Scoring looks back {history['look_back']}."


def _plan(result: Result) -> Iterator[Line]:
    """Of a dry run, or of a sampler."""
    if "imbalance_ratio" in result:
        yield "Imbalance ratio", f"{result['imbalance_ratio']:,.1f} to 1"
        yield "Partitions (M)", f"{result['n_partitions']:,}"
    if task := result.get("task"):
        yield (
            "Each task",
            "about {majority_rows:,} + {minority_rows:,} rows, {memory_mb:,} MB".format(**task),
        )
    if "validation" in result:
        yield "Validation", result["validation"]
    if kinds := result.get("kinds"):  # every row was kept
        yield "Kinds", ", ".join(f"{count:,} {name}" for name, count in kinds.items())
    else:
        yield from ((name, f"{result[key]:,}") for key, name in _COUNTS.items() if key in result)


def _quality(result: Result) -> Iterator[Line]:
    if "saved" in result:
        account = "caught {caught:,.0f} of {at_stake:,.0f}, less {reviews:,.0f} for the reviews"
        yield "Saved", f"{result['saved']:,.0f}: {account.format(**result['money'])}"
    yield from _goal(result)
    if "capacity" in result:
        left_out = f"{result['over_capacity']:,} flagged rows"
        yield "Capacity", f"{result['capacity']}, which leaves out {left_out}"
    if "intervals" in result:
        yield from _figures(result, FIGURES, result.get("score_col"))
    if (rival := result.get("score_col", {})).get("difference"):
        yield "Difference", difference_in_words(rival)
    if result.get("verdict") and result.get("average_precision") is not None:
        yield "Average precision", f"{result['average_precision']:.3f}"
    yield from _alerts(result)
    if confusion := result.get("confusion"):
        yield (
            "Flagged",
            "{true_positives:,.0f} rightly, {false_positives:,.0f} wrongly".format(**confusion),
        )
        yield (
            "Passed",
            "{true_negatives:,.0f} rightly, {false_negatives:,.0f} wrongly".format(**confusion),
        )
    for top in result.get("top", []):
        if top["lift"] is not None:
            yield (
                f"Top {top['k']:,}",
                "precision {precision:.3f}, recall {recall:.3f}, lift {lift:.1f}".format(**top),
            )


def _goal(result: Result) -> Iterator[Line]:
    if result.get("threshold") is not None:
        yield "Threshold", f"{result['threshold']:.4g}, for the goal {result['goal']}"
    elif "goal" in result:
        yield "Threshold", f"each row's own, for the goal {result['goal']}"


def _figures(figures: Result, keys: Iterable[str], rival: Result | None = None) -> Iterator[Line]:
    for key in keys:
        if figures.get(key) is not None:
            text = with_interval(figures, key)
            if key == "average_precision":
                text += f"; guessing gives {figures['average_precision_of_guessing']:.2g}"
            if rival and rival.get(key) is not None:
                text += f"; {rival['name']}: {rounded(rival, key)}"
            yield FIGURES[key], text


def _alerts(figures: Result) -> Iterator[Line]:
    if "alert_rate" in figures:
        share = with_interval(figures, "alert_rate", as_percent=True)
        yield "Alerts", f"{figures['alerts']:,} of these rows, or {share}"
    elif "alerts" in figures:
        yield "Alerts", f"{figures['alerts']:,}"


def _facts(result: Result) -> Iterator[Line]:
    yield from ((name, str(result[key])) for key, name in _FACTS.items() if result.get(key))
    if versions := result.get("versions"):
        yield "Versions", ", ".join(f"{name} {version}" for name, version in versions.items())


def _parts(title: str, name: str, parts: list[Result]) -> Table:
    """A line for each segment or period, which its key ``name`` names."""
    shares = {
        "average_precision": "Avg prec",
        "roc_auc": "AUC",
        "precision": "Precision",
        "recall": "Recall",
    }
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(printable(title), overflow="fold")
    columns = {"rows": "Rows", "positives": "Positives", "alerts": "Alerts"} | shares
    columns = {key: own for key, own in (columns | {"saved": "Saved"}).items() if key in parts[0]}
    for heading in columns.values():
        table.add_column(heading, justify="right", no_wrap=True)

    def text(part: Result, key: str) -> str:
        if part[key] is None:
            return "-"
        return rounded(part, key) if key in shares else f"{part[key]:,.0f}"

    for part in parts:
        table.add_row(printable(str(part[name])), *(text(part, key) for key in columns))
    return table
