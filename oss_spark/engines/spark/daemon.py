"""The parent of local mode's Python workers. What it loads once, every worker starts with."""

import gc
import sys

if __name__ == "__main__":
    # Spark puts a zip of its sources first, which each process would compile again. This
    # interpreter is the driver's, so it has the same pyspark, already compiled.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    from pyspark.daemon import manager

    from oss_spark.core.scoring.warming import warm_scoring

    warm_scoring()
    gc.freeze()  # a worker collects after every task, and need not walk the libraries
    manager()
