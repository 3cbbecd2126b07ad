import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from oss_spark.cli.declarations import Predict
from oss_spark.cli.inputs import log_around, needs_for_deciding
from oss_spark.cli.opening import model_for_run
from oss_spark.core.scoring import drift
from oss_spark.core.scoring.amounts import no_amount_note
from oss_spark.core.scoring.queues import Capacity
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.io.paths import locate
from oss_spark.io.reading import Source
from oss_spark.io.text.conversion import ORIGINAL, as_given
from oss_spark.io.writing import Destination
from oss_spark.workflows.history import history_for_scoring
from oss_spark.workflows.queueing import (
    describe,
    only_alerts,
    shortlist_of,
    with_alerts,
    with_places,
)
from oss_spark.workflows.scoring import (
    PREDICTION,
    REASONS,
    SCORE,
    explain,
    predict,
    require_free,
)

log = logging.getLogger(__name__)

_MODEL_ID = "\x1fmodel id"


def run(options: Predict) -> dict[str, Any]:
    (model, id_), capacity = model_for_run(options), Capacity.parse(options.capacity)
    source, destination = Source.find(options), Destination.of(options)
    needs = replace(
        needs_for_deciding(model, capacity),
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
        kept, added = _columns(given.names, options)
        rows, seen, n_without_amount = predict(rows, model)
        shortlist = None
        if capacity or options.alerts_only:
            # Cached, so that the queue's passes score and count each row once.
            rows = stack.enter_context(with_places(rows, model, capacity).cached())
            shortlist = shortlist_of(rows, capacity)
            rows = with_alerts(rows, model, shortlist)
        rows = rows.with_constant(_MODEL_ID, id_) if options.model_id_col else rows
        before_filter = None
        if options.alerts_only:
            before_filter, rows = _as_output(rows, kept, added), only_alerts(rows, shortlist)
            if options.partition_by:  # Spark 3.5 drops a sort that a partitioned write follows
                rows = stack.enter_context(rows.cached())
        rows = explain(rows, model, options.explain) if options.explain else rows
        write(_as_output(rows, kept, added), before_filter)
        changes = drift.measure(model, seen.value)
        if options.max_drift is not None and changes and changes[0]["drift"] > options.max_drift:
            raise InputError(
                f"Nothing was published: since training, {drift.describe(changes[0])}, past "
                f"--max-drift {options.max_drift}; check the input, or train again."
            )
    notable = [change for change in changes if change["drift"] > drift.MAJOR_DRIFT][:5]
    notes += [f"Since training, {drift.describe(change)}." for change in notable]
    notes += no_amount_note(model.decision.amount_col, n_without_amount.value)
    notes += shortlist.notes if shortlist else []
    return {
        "rows": seen.value.n_rows,
        "alerts": shortlist.n_admitted if shortlist else seen.value.n_alerts,
        **describe(shortlist),
        "positive": model.classes.positive,
        "goal": model.decision.goal,
        "threshold": model.decision.probability,
        "drift": changes,
        "id": id_,
        "output": options.output,
        "notes": notes + model.decision.notes,
    }


def _as_output(rows: Dataset, kept: list[str], added: dict[str, str]) -> Dataset:
    """Under the user's names, with those of the added columns that the rows have so far."""
    added = {own: name for own, name in added.items() if own in rows.names}
    return as_given(rows).select([*kept, *added], [*kept, *added.values()])


def _columns(given: list[str], options: Predict) -> tuple[list[str], dict[str, str]]:
    """The input's columns to write; and the new ones, each with the name to write it under."""
    own = [name for name in given if not name.startswith(ORIGINAL)]
    require_columns(options.keep or [], own, "named by --keep")
    partitions = [name for name in options.partition_by or [] if name in own]
    kept = list(dict.fromkeys([*(options.keep or own), *partitions]))
    added = {SCORE: options.probability_col, PREDICTION: options.prediction_col}
    if options.model_id_col:
        added[_MODEL_ID] = options.model_id_col
    if options.explain:
        added[REASONS] = "reasons"
    require_free(added.values(), kept, "pass --keep, --probability-col or --prediction-col")
    return kept, added
