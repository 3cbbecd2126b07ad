from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from oss_spark.cli.declarations import Promote
from oss_spark.cli.inputs import log_around, needs_for_scoring
from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError
from oss_spark.io.paths import locate
from oss_spark.io.publishing import require_apart
from oss_spark.io.reading import Source
from oss_spark.io.registry import Registry, open_model
from oss_spark.workflows.evaluation import judge, label_of, labelling_for
from oss_spark.workflows.history import history_for_scoring
from oss_spark.workflows.scoring import SCORE, score


def run(options: Promote) -> dict[str, Any]:
    """A rejection is a result, not a failure: the current model goes on scoring."""
    as_of, source = _moment(options.as_of), Source.find(options)
    candidate, registry = open_model(options.model), Registry(locate(options.registry))
    require_apart(registry.root, source.paths)
    id_, current = registry.keep(candidate), registry.current()
    ours = _quality(source, options.history, candidate, candidate)
    theirs, notes = None, []
    if current and id_ != registry.current_id():
        try:
            theirs = _quality(source, options.history, current, candidate)
        except InputError as error:  # the candidate read these rows, so the feed has changed
            notes.append(f"The current model cannot score these rows, so it is no rival. {error}")
    if id_ == registry.current_id():
        verdict = "already current"
    elif registry.has_newer_than(as_of):
        verdict = "rejected: a newer model is current"
    elif registry.has_withdrawn(id_):
        verdict = "rejected: it was rolled back"
    elif ours is None:
        verdict = "rejected: the rows have one class only"
    elif ours < options.floor:
        verdict = f"rejected: average precision {ours:.4f} is under the floor {options.floor}"
    elif theirs is not None and ours < theirs:
        verdict = (
            f"rejected: average precision {ours:.4f} is under the current model's {theirs:.4f}"
        )
    else:
        verdict = "promoted"
        registry.promote(id_, as_of)
    return {
        "verdict": verdict,
        "id": id_,
        "current": registry.current_id(),
        "average_precision": ours,
        "rival_average_precision": theirs,
        "notes": notes,
    }


def _quality(source: Source, history: str | None, model: Model, candidate: Model) -> float | None:
    """Both models are judged by the candidate's label, classes and weights."""
    with source.read(needs_for_scoring(model, label_of(candidate))) as rows, ExitStack() as stack:
        rows, _ = history_for_scoring(
            rows, model, log_around(source, rows, history, model.text_reading, stack)
        )
        figures, _ = judge(score(rows, model), SCORE, labelling_for(rows, candidate))
    return figures["average_precision"]


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"--as-of is {text!r}; write it as 2024-03-01 or 2024-03-01T06:00."
        ) from None
    return moment.astimezone(UTC) if moment.tzinfo else moment
