"""Evaluate a model beside a rival's scores, and keep what a report draws."""

from collections.abc import Sequence
from functools import partial
from operator import add
from typing import Any

from oss_spark.core.scoring.difference import Pairing
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import Capacity
from oss_spark.core.table.columns import Column, numbers
from oss_spark.engines.dataset import Batches, Dataset
from oss_spark.errors import require_columns
from oss_spark.workflows.evaluation import DEFAULT_TOPS, Figures, evaluate, judge, labelling_for
from oss_spark.workflows.scoring import SCORE, score
from oss_spark.workflows.tallying import Labelling, read_labelled


class Evaluation(dict[str, Any]):
    """What ``oss-spark evaluate --json`` prints. ``oss_spark.report.write_report`` draws it."""

    def __init__(self, figures: Figures, model: Model, tally: Tally) -> None:
        super().__init__(figures)
        self.model = model
        self.tally = tally
        self.rival_tally: Tally | None = None


def compare(
    rows: Dataset,
    model: Model,
    label: str | None = None,
    weight: str | None = None,
    by: str | None = None,
    tops: Sequence[float] = DEFAULT_TOPS,
    capacity: Capacity | None = None,
    rival: str | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """As `evaluate`; and if ``rival`` names a column of scores, its figures as "score_col".

    ``notes`` are those on reading the rows.
    """
    require_columns(filter(None, [rival]), rows.names, "the scores")
    figures, tally = evaluate(rows, model, label, weight, by, tops, capacity)
    figures["notes"] += notes
    found = Evaluation(figures, model, tally)
    if not rival:
        return found
    labelling = labelling_for(rows, model, label, weight, by)
    needed = list(dict.fromkeys([SCORE, rival, *labelling.names]))
    with score(rows, model).select(needed).cached() as both:
        theirs, found.rival_tally = judge(both, rival, labelling, tops=tops)
        theirs["difference"] = None
        if tally.has_both_classes:
            pairing = Pairing(tally, found.rival_tally)
            add_up = partial(_squares, pairing, rival, labelling)
            theirs["difference"] = pairing.difference(both.fold(add_up, add, is_small=True))
            found["notes"] += _backward_note(rival, theirs)
    found["score_col"] = {"name": rival, "positive": model.classes.positive} | theirs
    return found


def _squares(pairing: Pairing, rival: str, labelling: Labelling, batches: Batches) -> int:
    total = 0
    for whole in batches:
        batch, own, _ = read_labelled(SCORE, labelling, whole)
        theirs = numbers(Column(rival, "number"), batch.column(rival))[:, 0]
        total += pairing.squares(own.scores, theirs, own.weights, own.is_positive)
    return total


def _backward_note(rival: str, figures: Figures) -> list[str]:
    if figures["intervals"]["roc_auc"][1] >= 0.5:
        return []
    return [
        f"The scores in {rival!r} are lower for positive rows. If a low score means a high risk, "
        "as with a credit score, negate them before comparing."
    ]
