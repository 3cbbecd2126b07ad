"""Quality figures computed on the cluster: the driver sees tallies of scores, never rows.

Average precision and ROC AUC change only at a positive row's score. So it is exact to count the
rows at each such score, and between each and the next.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from oss_spark.core.scoring.calibration import sigmoid
from oss_spark.core.scoring.metrics import Tally, cells_between
from oss_spark.core.table.labels import Classes, find_value, unlabelled_note
from oss_spark.errors import InputError, listing, require_columns
from oss_spark.ml.frames import Frame, plain_errors
from oss_spark.ml.intake import count_values, label_values

MAX_CUTS = 200_000  # past this many distinct positive scores, a random subset serves
MAX_SEGMENTS = 200
_GRID = sigmoid(np.linspace(-12, 12, 241))  # so that curves have points where positives are few


@dataclass(frozen=True)
class Segment:
    tally: Tally
    brier: float  # exact, where the tally's would round the scores between cuts


def positive_rows(frame: Frame, label: str, classes: Classes) -> tuple[Column, list[str]]:
    """Whether a row is positive, or null if it has no label; and a note of how many have none."""
    require_columns([label], frame.names, "the label")
    value, known = label_values(frame, label), classes.positive + classes.negative
    counts, _ = count_values(frame, value)
    present = [found for found in counts if found is not None]
    if not present:
        raise InputError(f"The input has no rows with a label in {label!r}; give labelled rows.")
    positive = []
    for found in present:
        try:
            positive += [found] if find_value(found, known) in classes.positive else []
        except InputError:
            if not classes.is_grouped:  # one class against the rest takes in any new one
                raise InputError(
                    f"The label holds {found!r}, but the model knows {listing(known)}; fix or drop those rows."
                ) from None
    return F.when(value.isNotNull(), value.isin(positive)), unlabelled_note(counts.get(None, 0))


def tally_scores(
    df: DataFrame,
    score: Column,
    is_positive: Column,
    weight: Column,
    segment: Column,
    threshold: float | None,
) -> tuple[Segment, dict[str | None, Segment]]:
    """The tally of all rows, and that of each value of ``segment``."""
    columns = score.cast("double"), is_positive, weight.cast("double"), segment.cast("string")
    rows = (
        df.where(is_positive.isNotNull())
        .select(*columns)
        .toDF("score", "positive", "weight", "segment")
    )
    rows.persist()  # so that the model scores each row once
    try:
        with plain_errors():
            _require_usable(rows)
            scores = rows.where("positive").select("score").distinct()
            found = scores.orderBy(F.xxhash64("score")).limit(MAX_CUTS).collect()
            cuts = np.unique([*(row.score for row in found), *_GRID, threshold or 0.0])
            frame = Frame(rows.where("weight > 0"))
            frame = frame.computing("cell", partial(cells_between, cuts), ["score"], "long")
            cells: Any = frame.named().groupBy("segment", "cell", "positive").agg(
                F.count("*").alias("rows"),
                F.sum("weight").alias("weight"),
                F.sum(F.col("weight") ** 2).alias("squares"),
                F.max("score").alias("score"),
                F.sum(F.col("weight") * (F.col("score") - F.col("positive").cast("int")) ** 2).alias("error"),
            ).toPandas()  # fmt: skip
    finally:
        rows.unpersist()
    if cells.empty:
        raise InputError("No row has both a label and a weight above 0; give some that do.")
    parts = cells.groupby("segment", dropna=False, sort=True)
    return _segment(cells), {name if name == name else None: _segment(part) for name, part in parts}


def _require_usable(rows: DataFrame) -> None:
    is_bad = "score is null or isnan(score) or weight is null or not (weight between 0 and 1e30)"
    n_bad, n_segments = rows.agg(
        F.count_if(F.expr(is_bad)), F.approx_count_distinct("segment", 0.1)
    ).collect()[0]
    if n_bad:
        raise InputError(
            f"{n_bad:,} rows lack a score, or a weight of 0 or more; fill them or drop those rows."
        )
    if n_segments > 1.5 * MAX_SEGMENTS:
        raise InputError(
            f"There are over {MAX_SEGMENTS} segments; split by a column with fewer values."
        )


def _segment(cells: pd.DataFrame) -> Segment:
    is_positive = cells["positive"].to_numpy(bool)
    # Any score inside a cell keeps its place in the order, and this one is never rounded.
    scores = cells.groupby("cell")["score"].transform("max").to_numpy()
    amounts = [
        cells[name].to_numpy(float) * of_class
        for name in ("weight", "rows", "squares")
        for of_class in (is_positive, ~is_positive)
    ]
    return Segment(Tally.of(scores, *amounts), float(cells["error"].sum() / cells["weight"].sum()))
