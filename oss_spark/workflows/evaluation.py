"""Judge a model, or a column of scores, on labelled rows."""

from collections.abc import Sequence
from typing import Any

from oss_spark.core.scoring.assessment import assess
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.labels import unlabelled_note
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError
from oss_spark.workflows.scoring import SCORE, score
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
) -> tuple[Figures, Tally]:
    """The label, and any weights that the rows have, are by default those of training."""
    labelling = labelling_for(rows, model, label, weight, by)
    figures, tally = judge(score(rows, model), SCORE, labelling, model.threshold, tops)
    figures["notes"] += model.decision.notes
    about = {"goal": model.decision.goal, "threshold": model.threshold}
    return {"positive": model.classes.positive} | figures | about, tally


def judge(
    rows: Dataset,
    scores: str,
    labelling: Labelling,
    threshold: float | None = None,
    tops: Sequence[float] = DEFAULT_TOPS,
) -> tuple[Figures, Tally]:
    """The figures of the column ``scores``."""
    if not all(top > 0 for top in tops):
        raise InputError("Each top must be above 0.")
    whole, segments, n_unlabelled = tally_scores(rows, scores, labelling, threshold)
    figures = _figures(whole, threshold, tops) | {"notes": unlabelled_note(n_unlabelled)}
    if not whole.tally.has_both_classes:
        figures["notes"].append("The rows have one class only, so their ranking cannot be judged.")
    if labelling.segment:
        figures["by"] = labelling.segment
        figures["segments"] = [
            {"segment": name} | _figures(part, threshold, tops) for name, part in segments.items()
        ]
    return figures, whole.tally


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


def _figures(segment: Segment, threshold: float | None, tops: Sequence[float]) -> Figures:
    figures = assess(segment.tally, threshold, tops)
    return figures if figures["brier"] is None else figures | {"brier": segment.brier}
