"""Whether a session's executors can run this code."""

import re
from weakref import WeakSet

import pyarrow as pa
from pyspark.sql import SparkSession

from oss_spark import __version__
from oss_spark.engines.dataset import Batches
from oss_spark.engines.spark.launching import DAEMON
from oss_spark.errors import InputError

OLDEST_SPARK, NEWEST_MAJOR = (3, 5), 4
_ready_sessions: WeakSet[SparkSession] = WeakSet()


def require_ready_executors(spark: SparkSession) -> None:
    """Fail before the input is scanned if the cluster cannot run our code."""
    if spark in _ready_sessions:
        return
    major, minor = (int(part) for part in spark.version.split(".")[:2])
    if (major, minor) < OLDEST_SPARK or major > NEWEST_MAJOR:
        raise InputError(f"This is Spark {spark.version}; run oss_spark on Spark 3.5 or 4.")

    if spark.conf.get("spark.python.daemon.module", "") == DAEMON:
        return  # local mode, on this very interpreter

    def versions(batches: Batches) -> Batches:  # nested, so that it travels without the package
        import oss_spark.core.training.driver

        for _ in batches:
            yield pa.record_batch({"version": [oss_spark.__version__]})

    try:
        found = {
            row.version for row in spark.range(64).mapInArrow(versions, "version string").collect()
        }
    except Exception as error:  # Py4J has types of its own
        if not (
            cause := re.search(
                r"No module named '\w+|PYTHON_VERSION_MISMATCH|PACKAGE_NOT_INSTALLED|Cannot run program [^:]+",
                str(error),
            )
        ):
            raise
        found = {cause[0].replace("'", "")}
    if others := found - {__version__}:
        raise InputError(
            f"The executors' Python cannot run oss_spark {__version__} (found: {others.pop()}); "
            "set PYSPARK_PYTHON to an interpreter that has it, or ship one with --archives."
        )
    _ready_sessions.add(spark)
