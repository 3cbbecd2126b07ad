from typing import Any

from oss_spark.cli.declarations import Inspect
from oss_spark.cli.opening import model_for_run


def run(options: Inspect) -> dict[str, Any]:
    model, id_ = model_for_run(options)
    return model.summary | {
        "id": id_,
        "format": model.format,
        "features": model.input_kinds,
    }
