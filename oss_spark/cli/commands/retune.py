from typing import Any

from oss_spark.cli.declarations import Retune
from oss_spark.core.scoring.model_file import model_id
from oss_spark.io.models import write_folder
from oss_spark.io.paths import locate
from oss_spark.io.publishing import publishing
from oss_spark.io.registry import open_model


def run(options: Retune) -> dict[str, Any]:
    model = open_model(options.model, options.goal)
    with publishing(
        locate(options.output), options.overwrite, [locate(options.model)], is_model=True
    ) as staged:
        write_folder(model, staged)
    return model.summary | {"id": model_id(model), "model": options.output}
