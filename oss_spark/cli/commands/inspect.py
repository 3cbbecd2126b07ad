from typing import Any

from oss_spark.cli.declarations import Inspect
from oss_spark.core.scoring.model_file import model_id
from oss_spark.io.registry import open_model


def run(options: Inspect) -> dict[str, Any]:
    model = open_model(options.model, options.goal)
    return model.summary | {
        "id": model_id(model),
        "format": model.format,
        "features": model.input_kinds,
    }
