from typing import Any

from oss_spark.cli.declarations import Export
from oss_spark.core.scoring.model_file import model_id
from oss_spark.io.paths import locate
from oss_spark.io.publishing import publishing
from oss_spark.io.registry import open_model
from oss_spark.onnx import to_onnx


def run(options: Export) -> dict[str, Any]:
    model = open_model(options.model, options.goal)
    with (
        publishing(locate(options.output), options.overwrite, [locate(options.model)]) as staged,
        staged.open("wb") as file,
    ):
        file.write(to_onnx(model, options.probability_col, options.prediction_col))
    return {"id": model_id(model), "output": options.output, "notes": model.decision.notes}
