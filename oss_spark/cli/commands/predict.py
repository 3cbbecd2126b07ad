import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from oss_spark.cli.declarations import Predict
from oss_spark.cli.inputs import log_around, needs_for_scoring
from oss_spark.core.scoring import drift
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import model_id
from oss_spark.engines.dataset import Dataset, Total
from oss_spark.errors import InputError, require_columns
from oss_spark.io.paths import locate
from oss_spark.io.reading import Source
from oss_spark.io.registry import open_model
from oss_spark.io.text.conversion import ORIGINAL, as_given
from oss_spark.io.writing import Destination
from oss_spark.workflows.history import history_for_scoring
from oss_spark.workflows.scoring import PREDICTION, REASONS, SCORE, explain, predict, require_free

log = logging.getLogger(__name__)

_NOTABLE_DRIFT = 0.3
_MODEL_ID = "\x1fmodel id"


def run(options: Predict) -> dict[str, Any]:
    model, source = open_model(options.model, options.goal), Source.find(options)
    destination, id_ = Destination.of(options), model_id(model)
    needs = replace(
        needs_for_scoring(model),
        keeps=destination.keeps,
        is_read_once=not model.history,
        ordered_bytes=destination.ordered_bytes,
    )
    inputs = [*source.paths, locate(options.model)]
    inputs += Source.find(options, options.history).paths if options.history else []
    with destination.publishing(inputs) as write, source.read(needs) as given, ExitStack() as stack:
        around = log_around(source, given, options.history, model.text_reading, stack)
        rows, notes = history_for_scoring(given, model, around, bool(destination.ordered_bytes))
        log.info("Scoring")
        output, seen = _output(rows, given.names, model, id_, options)
        write(output)
        changes = drift.measure(model, seen.value)
        if options.max_drift is not None and changes and changes[0]["drift"] > options.max_drift:
            raise InputError(
                f"Nothing was published: since training, {drift.describe(changes[0])}, past "
                f"--max-drift {options.max_drift}; check the input, or train again."
            )
    notable = [change for change in changes if change["drift"] > _NOTABLE_DRIFT][:5]
    notes += [f"Since training, {drift.describe(change)}." for change in notable]
    return {
        "rows": seen.value.n_rows,
        "alerts": seen.value.n_alerts,
        "positive": model.classes.positive,
        "goal": model.decision.goal,
        "threshold": model.threshold,
        "drift": changes,
        "id": id_,
        "output": options.output,
        "notes": notes + model.decision.notes,
    }


def _output(
    rows: Dataset, given: list[str], model: Model, id_: str, options: Predict
) -> tuple[Dataset, Total]:
    own = [name for name in given if not name.startswith(ORIGINAL)]
    require_columns(options.keep or [], own, "named by --keep")
    partitions = [name for name in options.partition_by or [] if name in own]
    kept = list(dict.fromkeys([*(options.keep or own), *partitions]))
    added = {SCORE: options.probability_col, PREDICTION: options.prediction_col}
    rows, seen = predict(rows, model)
    if options.model_id_col:
        rows, added[_MODEL_ID] = rows.with_constant(_MODEL_ID, id_), options.model_id_col
    if options.explain:
        rows, added[REASONS] = explain(rows, model, options.explain), "reasons"
    require_free(added.values(), kept, "pass --keep, --probability-col or --prediction-col")
    return as_given(rows).select([*kept, *added], [*kept, *added.values()]), seen
