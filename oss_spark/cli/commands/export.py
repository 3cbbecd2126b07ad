from typing import Any

from oss_spark.cli.declarations import Export
from oss_spark.cli.opening import model_for_run
from oss_spark.io.paths import locate
from oss_spark.io.publishing import publishing
from oss_spark.onnx import to_onnx


def run(options: Export) -> dict[str, Any]:
    model, id_ = model_for_run(options)
    with (
        publishing(locate(options.output), options.overwrite, [locate(options.model)]) as staged,
        staged.open("wb") as file,
    ):
        file.write(to_onnx(model, options.probability_col, options.prediction_col, id_))
    return {"id": id_, "output": options.output, "notes": model.decision.notes}
