import logging
from contextlib import ExitStack
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from oss_spark.cli.declarations import Evaluate
from oss_spark.cli.judging import figures, label_of, numbers_in, weights
from oss_spark.cli.labelled import find_classes
from oss_spark.cli.paths import locate
from oss_spark.cli.publishing import publishing
from oss_spark.cli.reading import Source, needs_of, vector_width
from oss_spark.cli.registry import open_model
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.evaluation import positive_rows, tally_scores
from oss_spark.ml.frames import Frame
from oss_spark.ml.scoring import SCORE, scored
from oss_spark.report import write_page

log = logging.getLogger(__name__)


def run(options: Evaluate) -> dict[str, Any]:
    tops = options.top or [100, 0.01, 0.05]
    if not all(top > 0 for top in tops):
        raise InputError("Each --top must be above 0.")
    if not options.model and (options.report or not options.score_col):
        raise InputError("evaluate needs --model, or --score-col and no --report.")
    model = open_model(options.model, options.goal) if options.model else None
    source, label = Source.find(options), label_of(model, options.label)
    with ExitStack() as stack:
        if options.report:
            inputs = [*source.paths, locate(options.model)]
            page = stack.enter_context(
                publishing(locate(options.report), options.overwrite, inputs)
            )
        needs = needs_of(model, label, options.score_col, options.weight_col)
        frame = stack.enter_context(source.read(needs, width=vector_width(model)))
        log.info("Evaluating")
        weight = weights(frame, model, options.weight_col)
        classes = model.classes if model else find_classes(frame, label, weight, options.positive)
        is_positive, notes = positive_rows(frame, label, classes)
        rest = is_positive, weight, _segment(frame, options.by)

        def judge(score: Column, threshold: float | None) -> tuple[dict[str, Any], Any]:
            whole, parts = tally_scores(frame.df, score, *rest, threshold)
            found = figures(whole, threshold, tops)
            if options.by:
                segments = [
                    {"segment": name} | figures(part, threshold, tops)
                    for name, part in parts.items()
                ]
                found |= {"by": options.by, "segments": segments}
            return found, whole.tally

        result: dict[str, Any] = {"positive": classes.positive, "notes": notes}
        if options.score_col:
            rival, _ = judge(numbers_in(frame, options.score_col, "the scores"), None)
            result |= {"score_col": {"name": options.score_col} | rival} if model else rival
        if model:
            frame = scored(model, frame)
            found, tally = judge(frame[SCORE], model.threshold)
            result |= found | {
                "goal": model.decision.goal,
                "threshold": model.threshold,
                "report": options.report,
            }
            notes += model.decision.notes
            if options.report:
                write_page(page, model, tally, is_held_out=False)
    if result["average_precision"] is None:
        notes.append("The rows have one class only, so their ranking cannot be judged.")
    return result


def _segment(frame: Frame, by: str | None) -> Column:
    if by is None:
        return F.lit(0)
    require_columns([by], frame.names, "named by --by")
    is_time = frame.types[by].typeName() in ("date", "timestamp", "timestamp_ntz")
    return F.date_format(frame[by], "yyyy-MM") if is_time else frame[by]
