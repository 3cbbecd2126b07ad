"""A command's result, for people. Every section shows if the result has its keys."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from oss_spark.core.scoring.rounding import rounded, with_interval

Result = dict[str, Any]
Line = tuple[str, str]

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
_COUNTS = {
    "majority_before": "Majority before",
    "minority_before": "Minority before",
    "shed_as_easy": "Left out as easy",
    "removed_by_cnn": "Removed as redundant",
    "removed_by_tomek": "Removed by Tomek links",
    "removed_at_random": "Removed at random",
    "added_by_oversampling": "Added by oversampling",
    "added": "Added",
    "majority_after": "Majority after",
    "minority_after": "Minority after",
    "trees": "Trees",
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
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for section in (_table, _plan, _quality, _facts):
        for name, text in (lines := list(section(result))):
            grid.add_row(name, _printable(text))
        if lines and section is not _facts:
            grid.add_row()
    console.print(grid)
    if segments := result.get("segments"):
        console.print(_segments(result["by"], segments))
    for note in result.get("notes", []):
        console.print(_printable(f"Note: {note}"), style="yellow", soft_wrap=True)


def _table(result: Result) -> Iterator[Line]:
    if "rows" in result:
        share = f", of which {result['positives']:,} positive" if "positives" in result else ""
        yield "Rows", f"{result['rows']:,}{share}"
    if "positive" in result:
        yield "Positive class", ", ".join(map(repr, result["positive"]))
    if "features" in result:
        yield "Features", ", ".join(f"{name} ({kind})" for name, kind in result["features"].items())


def _plan(result: Result) -> Iterator[Line]:
    if history := result.get("history"):
        by_entity = (f"{name} over {', '.join(own)}" for name, own in history["windows"].items())
        yield "History", f"{'; '.join(by_entity)}. Scoring looks back {history['look_back']}."
    if "imbalance_ratio" in result:
        yield "Imbalance ratio", f"{result['imbalance_ratio']:,.1f} to 1"
        yield "Partitions (M)", f"{result['n_partitions']:,}"
    if task := result.get("task"):
        yield (
            "Each task",
            "about {majority_rows:,} + {minority_rows:,} rows, {memory_mb:,} MB".format(**task),
        )
    yield from ((name, f"{result[key]:,}") for key, name in _COUNTS.items() if key in result)
    if "importances" in result:
        leading = list(result["importances"].items())[:5]
        yield "Most important", ", ".join(f"{name} {share:.0%}" for name, share in leading)


def _quality(result: Result) -> Iterator[Line]:
    if result.get("threshold") is not None:
        yield "Threshold", f"{result['threshold']:.4g}, for the goal {result['goal']}"
    figures = result.get("held_out") or result
    if result.get("held_out"):
        yield "Held out", "{rows:,} rows, of which {positives:,} positive".format(**figures)
    if "validation" in result:
        yield "Validation", result["validation"]
    for key, name in FIGURES.items():
        if figures.get(key) is not None and "intervals" in figures:
            text = with_interval(figures, key)
            if key == "average_precision":
                text += f"; guessing gives {figures['average_precision_of_guessing']:.2g}"
            if (rival := result.get("score_col", {})).get(key) is not None:
                text += f"; {rival['name']}: {rounded(rival, key)}"
            yield name, text
    if result.get("verdict") and result.get("average_precision") is not None:
        yield "Average precision", f"{result['average_precision']:.3f}"
    if "alert_rate" in figures:
        share = with_interval(figures, "alert_rate", as_percent=True)
        yield "Alerts", f"{figures['alerts']:,} of these rows, or {share}"
    elif "alerts" in figures:
        yield "Alerts", f"{figures['alerts']:,}"
    if confusion := figures.get("confusion"):
        yield (
            "Flagged",
            "{true_positives:,.0f} rightly, {false_positives:,.0f} wrongly".format(**confusion),
        )
        yield (
            "Passed",
            "{true_negatives:,.0f} rightly, {false_negatives:,.0f} wrongly".format(**confusion),
        )
    for top in figures.get("top", []):
        if top["lift"] is not None:
            yield (
                f"Top {top['k']:,}",
                "precision {precision:.3f}, recall {recall:.3f}, lift {lift:.1f}".format(**top),
            )


def _facts(result: Result) -> Iterator[Line]:
    yield from ((name, str(result[key])) for key, name in _FACTS.items() if result.get(key))
    if versions := result.get("versions"):
        yield "Versions", ", ".join(f"{name} {version}" for name, version in versions.items())


def _segments(by: str, segments: list[Result]) -> Table:
    keys = ["average_precision", "roc_auc", "precision", "recall"]
    table = Table(_printable(by), "Rows", "Positives", *(FIGURES[key] for key in keys), box=None)
    for part in segments:
        figures = ("-" if part.get(key) is None else rounded(part, key) for key in keys)
        table.add_row(
            _printable(str(part["segment"])),
            f"{part['rows']:,}",
            f"{part['positives']:,}",
            *figures,
        )
    return table


def _printable(text: str) -> str:
    """A user's text must not drive the terminal."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )
