"""Each command and its options. The algorithms' own options are in `oss_spark.options`."""

from dataclasses import dataclass
from typing import Literal

from oss_spark.io.options import ReadOptions, Replacing, WriteOptions
from oss_spark.options import Label, ResampleOptions, TrainOptions, option


@dataclass(kw_only=True, eq=False, repr=False)
class Common:
    json: bool = option(False, "Print one JSON object instead of the summary.")
    verbose: bool = option(False, "Show Spark's own log.")
    master: str | None = option(
        None,
        "Run on Spark, here: local[*], or a cluster. It never overrides spark-submit's. Default: "
        "threads for local files, and otherwise local[*].",
        metavar="URL",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Reading(ReadOptions, Common):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class UsingModel(Common):
    model: str = option("", "A model folder, or a registry.", required=True, metavar="DIR")
    goal: str | None = option(None, "Choose the threshold for this goal instead; see train.")


@dataclass(kw_only=True, eq=False, repr=False)
class ReadingLog(Reading):
    history: str | None = option(
        None,
        "For a model with entities: the log's rows from before the input's first.",
        metavar="PATH",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Queueing:
    capacity: str | None = option(
        None,
        "Keep at most the best N alerts of each hour, day, week or month, such as 100/day; or of "
        "the whole input, such as 100.",
        metavar="N/PERIOD",
        may_be_number=True,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class NamingOutputs:
    probability_col: str = option("probability", "The name of that output.", metavar="COL")
    prediction_col: str = option("prediction", "The name of that output.", metavar="COL")


@dataclass(kw_only=True, eq=False, repr=False)
class Reporting(Replacing):
    report: str | None = option(
        None, "Also write the model's document, as one offline page.", metavar="FILE.html"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Labelled:
    label: str = option("", "The column to predict.", required=True, metavar="COL")


@dataclass(kw_only=True, eq=False, repr=False)
class Train(TrainOptions, Reporting, Reading, Labelled):
    """Train a model, and judge it on held-out rows."""

    model: str = option("", "The folder to save the model in.", required=True, metavar="DIR")
    validation: str | None = option(None, "A table to validate on.", metavar="PATH")
    dry_run: bool = option(False, "Show the features and the plan, and stop.")


@dataclass(kw_only=True, eq=False, repr=False)
class Predict(Queueing, NamingOutputs, WriteOptions, UsingModel, ReadingLog):
    """Add a probability and a prediction to every row."""

    keep: list[str] | None = option(None, "Input columns to write. Default: all.", metavar="COL")
    alerts_only: bool = option(False, "Write only the alerts: by period, and the best first.")
    explain: int | None = option(
        None,
        "Add each row's K leading reasons, with values and sentences.",
        at_least=1,
        metavar="K",
    )
    model_id_col: str | None = option(None, "Add the model's id as this column.", metavar="COL")
    max_drift: float | None = option(
        None, "Fail, and publish nothing, past this drift from training.", at_least=0, at_most=1
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Evaluate(Queueing, Reporting, UsingModel, ReadingLog):
    """Judge a model, or a column of scores, on labelled rows."""

    model: str = option("", "A model folder, or a registry.", metavar="DIR")
    score_col: str | None = option(None, "Judge these scores too, on the same rows.", metavar="COL")
    label: str | None = option(None, "The true class. Default: the model's label.", metavar="COL")
    positive: list[Label] | None = option(None, "As in train, without a model.", metavar="VALUE")
    weight_col: str | None = option(
        None, "Column of row weights. Default: the model's, if the input has it.", metavar="COL"
    )
    by: str | None = option(None, "Split the figures by this column, or its month.", metavar="COL")
    top: list[float] | None = option(
        None, "Rows, or shares below 1, to judge at the top. Default: 100 0.01 0.05.", metavar="K"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Resample(ResampleOptions, WriteOptions, Reading, Labelled):
    """Write the table cleaned or balanced, for a model of your own."""

    method: Literal["oss", "tomek", "cnn", "smote", "random-over", "random-under"] = option(
        "oss", "The sampler."
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Inspect(UsingModel):
    """Show what a model is and how it was trained."""


@dataclass(kw_only=True, eq=False, repr=False)
class Export(NamingOutputs, Replacing, UsingModel):
    """Write a model as ONNX, with its encoding, calibration and threshold."""

    output: str = option("", "The file to write.", required=True, metavar="FILE.onnx")


@dataclass(kw_only=True, eq=False, repr=False)
class Retune(Replacing, UsingModel):
    """Save a model with the threshold for another goal, without retraining."""

    goal: str = option("", "The new goal; see train.", required=True)
    output: str = option("", "The folder to save it in.", required=True, metavar="DIR")


@dataclass(kw_only=True, eq=False, repr=False)
class Registered(Common):
    registry: str = option("", "The folder of versions.", required=True, metavar="DIR")


@dataclass(kw_only=True, eq=False, repr=False)
class Promote(Registered, ReadingLog):
    """Make a model current, if it passes a floor and is no worse than the current one."""

    model: str = option("", "The candidate's folder.", required=True, metavar="DIR")
    as_of: str = option(
        "", "The date that the candidate stands for.", required=True, metavar="DATE"
    )
    floor: float = option(0.0, "The least average precision on the input.", at_least=0, at_most=1)


@dataclass(kw_only=True, eq=False, repr=False)
class Rollback(Registered):
    """Withdraw the current model, so that the one before it is current again."""


COMMANDS: dict[str, type[Common]] = {
    kind.__name__.lower(): kind
    for kind in (Train, Predict, Evaluate, Resample, Inspect, Export, Retune, Promote, Rollback)
}
