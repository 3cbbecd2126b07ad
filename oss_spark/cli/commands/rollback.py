from typing import Any

from oss_spark.cli.declarations import Rollback
from oss_spark.io.paths import locate
from oss_spark.io.registry import Registry


def run(options: Rollback) -> dict[str, Any]:
    registry = Registry(locate(options.registry))
    withdrawn = registry.current_id()
    registry.roll_back()
    return {"verdict": "rolled back", "id": withdrawn, "current": registry.current_id()}
