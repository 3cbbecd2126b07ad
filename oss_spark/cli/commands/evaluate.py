import logging
from contextlib import ExitStack
from typing import Any

from oss_spark.cli.declarations import Evaluate
from oss_spark.cli.inputs import log_around, needs_for_deciding, needs_for_scoring, require_rare
from oss_spark.cli.opening import model_for_run
from oss_spark.core.scoring.queues import Capacity
from oss_spark.core.table.labels import Classes
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError
from oss_spark.io.paths import locate
from oss_spark.io.publishing import publishing
from oss_spark.io.reading import Source
from oss_spark.io.secrets import without_people, without_secrets
from oss_spark.report.page import write_page
from oss_spark.workflows.comparison import compare
from oss_spark.workflows.evaluation import DEFAULT_TOPS, judge, label_of
from oss_spark.workflows.history import history_for_scoring
from oss_spark.workflows.profiling import count_labels
from oss_spark.workflows.tallying import Labelling

log = logging.getLogger(__name__)


def run(options: Evaluate) -> dict[str, Any]:
    if not options.model and (options.report or not options.score_col):
        raise InputError("evaluate needs --model, or --score-col and no --report.")
    if options.capacity and not options.model:
        raise InputError("--capacity makes a queue of a model's alerts; add --model.")
    model, id_ = model_for_run(options) if options.model else (None, None)
    capacity = Capacity.parse(options.capacity)
    source, label = Source.find(options), label_of(model, options.label)
    with ExitStack() as stack:
        if options.report:
            inputs = [*source.paths, locate(options.model)]
            page = stack.enter_context(
                publishing(locate(options.report), options.overwrite, inputs)
            )
        others = label, options.score_col, options.weight_col
        needs = (
            needs_for_deciding(model, capacity, *others)
            if model
            else needs_for_scoring(None, *others)
        )
        rows = stack.enter_context(source.read(needs))
        log.info("Evaluating")
        if model is None:
            return _judge_score_column(rows, label, options)
        around = log_around(source, rows, options.history, model.text_reading, stack)
        rows, notes = history_for_scoring(rows, model, around)
        rows = stack.enter_context(rows.cached()) if model.history else rows
        tops = options.top or DEFAULT_TOPS
        result = compare(
            rows,
            model,
            label,
            options.weight_col,
            options.by,
            tops,
            capacity,
            options.score_col,
            notes,
        )
        if options.report:
            write_page(
                page,
                result,
                id=id_,
                model=without_secrets(options.model),
                input=without_secrets(options.input),
                where=options.where and without_people(options.where),
            )
    return result | {"report": options.report}


def _judge_score_column(rows: Dataset, label: str, options: Evaluate) -> dict[str, Any]:
    """With no model to say which class is positive."""
    roles = {"weight_col": options.weight_col} if options.weight_col else {}
    counts = count_labels(rows, label, roles)
    classes = Classes.choose(counts.rows, options.positive, counts.weights)
    require_rare(classes, counts.weights, options.positive)
    labelling = Labelling(label, classes.is_positive, options.weight_col, options.by)
    figures, _ = judge(rows, str(options.score_col), labelling, tops=options.top or DEFAULT_TOPS)
    return {"positive": classes.positive} | figures
