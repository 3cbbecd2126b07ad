"""Whether a session's executors can run this code."""

import re
from weakref import WeakKeyDictionary, WeakSet

import pyarrow as pa
import pyspark
from pyspark.sql import SparkSession

from oss_spark import __version__
from oss_spark.engines.dataset import Batches
from oss_spark.engines.spark.launching import NO_ARROW, OLDER_JAVA
from oss_spark.errors import InputError

OLDEST_SPARK, FIRST_UNKNOWN_SPARK = (3, 5), (5, 0)
ready_sessions: WeakSet[SparkSession] = WeakSet()
_versions: WeakKeyDictionary[SparkSession, list[tuple[int, ...]]] = WeakKeyDictionary()


def common_version(spark: SparkSession) -> tuple[int, ...]:
    """The older of the library's and the cluster's, which may differ with Spark Connect."""
    return min(_both_versions(spark))


def _both_versions(spark: SparkSession) -> list[tuple[int, ...]]:
    if spark not in _versions:
        both = pyspark.__version__, spark.version
        _versions[spark] = [tuple(map(int, text.split(".")[:2])) for text in both]
    return _versions[spark]


def require_ready_executors(spark: SparkSession) -> None:
    """Fail before the input is scanned if the cluster cannot run our code."""
    if spark in ready_sessions:
        return
    if not all(OLDEST_SPARK <= own < FIRST_UNKNOWN_SPARK for own in _both_versions(spark)):
        raise InputError(f"This is Spark {spark.version}; run oss_spark on Spark 3.5 or 4.")

    def versions(batches: Batches) -> Batches:  # nested, so that it travels without the package
        import oss_spark.core.training.driver

        for _ in batches:
            yield pa.record_batch({"version": [oss_spark.__version__]})

    try:
        found = {
            row.version for row in spark.range(64).mapInArrow(versions, "version string").collect()
        }
    except Exception as error:  # Py4J has types of its own
        if NO_ARROW in str(error):
            raise InputError(OLDER_JAVA) from None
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
    ready_sessions.add(spark)
