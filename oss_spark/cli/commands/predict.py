import logging
import operator
from functools import partial
from typing import Any

from pyspark.sql import Observation
from pyspark.sql import functions as F

from oss_spark.cli.declarations import Predict
from oss_spark.cli.paths import locate
from oss_spark.cli.reading import Source, as_given, needs_of, vector_width
from oss_spark.cli.registry import open_model
from oss_spark.cli.writing import Destination
from oss_spark.core.scoring import drift
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import model_id
from oss_spark.errors import InputError, require_columns
from oss_spark.ml import scoring
from oss_spark.ml.frames import Frame

log = logging.getLogger(__name__)

_DRIFT_ROWS = 30_000  # enough to measure a share to within 0.01
_NOTABLE_DRIFT = 0.3


def run(options: Predict) -> dict[str, Any]:
    model, source = open_model(options.model, options.goal), Source.find(options)
    destination, id_ = Destination.of(options), model_id(model)
    with (
        destination.publishing([*source.paths, locate(options.model)]) as write,
        source.read(needs_of(model), destination.keeps, vector_width(model)) as frame,
    ):
        log.info("Scoring")
        scored, totals = _scored(frame, model, id_, options)
        write(scored)
        n_rows, n_alerts = totals.get["rows"], totals.get["alerts"]
        log.info("Comparing with the training rows")
        changes = _drift(frame, model, n_rows, n_alerts)
        if options.max_drift is not None and changes and changes[0]["drift"] > options.max_drift:
            raise InputError(
                f"Nothing was published: since training, {drift.describe(changes[0])}, past "
                f"--max-drift {options.max_drift}; check the input, or train again."
            )
    notable = [change for change in changes if change["drift"] > _NOTABLE_DRIFT][:5]
    notes = [f"Since training, {drift.describe(change)}." for change in notable]
    return {
        "rows": n_rows,
        "alerts": n_alerts,
        "positive": model.classes.positive,
        "goal": model.decision.goal,
        "threshold": model.threshold,
        "drift": changes,
        "id": id_,
        "output": options.output,
        "notes": notes + model.decision.notes,
    }


def _scored(frame: Frame, model: Model, id_: str, options: Predict) -> tuple[Frame, Observation]:
    own = as_given(frame).names
    kept = list(dict.fromkeys([*(options.keep or own), *(options.partition_by or [])]))
    require_columns(options.keep or [], own, "named by --keep")
    added = [
        options.probability_col,
        options.prediction_col,
        options.model_id_col,
        options.explain and "reasons",
    ]
    names = [str(name) for name in added if name]
    kept = [name for name in kept if name in own]
    scoring.require_free(names, kept, "pass --keep, --probability-col or --prediction-col")
    frame = scoring.scored(model, frame)
    if options.explain:
        frame = scoring.explained(model, frame, options.explain)
    totals, is_alert = Observation(), frame[scoring.SCORE] >= model.threshold
    frame = Frame(
        frame.df.observe(totals, F.count("*").alias("rows"), F.count_if(is_alert).alias("alerts")),
        frame.names,
    )
    outputs = [frame[scoring.SCORE], scoring.prediction(model, frame[scoring.SCORE])]
    outputs += [F.lit(id_)] if options.model_id_col else []
    outputs += [frame[scoring.REASONS]] if options.explain else []
    private = [f"\x1foutput {name}" for name in names]  # an output may share a feature's name
    result = as_given(frame.adding(dict(zip(private, outputs, strict=True)))).select(
        [*kept, *private]
    )
    return Frame(result.df, [*kept, *names]), totals


def _drift(frame: Frame, model: Model, n_rows: int, n_alerts: int) -> list[dict[str, Any]]:
    if not n_rows:
        return []
    features = frame.select(column.name for column in model.encoding.columns)
    sample = Frame(
        features.df.sample(fraction=min(1.0, _DRIFT_ROWS / n_rows), seed=0), features.names
    )
    counts = sample.gather(partial(drift.count_bins, model.encoding), operator.add)
    return drift.measure(model, counts, n_rows, n_alerts)
