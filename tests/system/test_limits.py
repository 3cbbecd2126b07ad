"""A small heap, and a JVM that fails. CI runs this on Spark 3.5 and on Spark 4."""

import os
import subprocess
import sys

import pytest

from standalone import BIN

pytestmark = pytest.mark.system
MERGE = """
import numpy as np
from pyspark.sql import SparkSession
from oss_spark.engines.spark.dataset import SparkDataset

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
rows = SparkDataset(spark.range(0, 1000, 1, 200))
print(set(rows.fold(lambda batches: np.full(2**19, sum(map(len, batches))), np.add).tolist()))
"""


def test_200_partitions_of_4_mb_are_merged_in_a_heap_of_768(rows):
    small = os.environ | {"SPARK_DRIVER_MEMORY": "768m"}
    printed = subprocess.check_output([sys.executable, "-c", MERGE], env=small, timeout=400)
    assert printed.split()[-1] == b"{1000}"


def test_an_unforeseen_java_error_keeps_its_message(rows, saved):
    where = "raise_error('out of the blue') is null"
    job = subprocess.run(
        [BIN / "oss-spark", "evaluate", "rows.parquet", "--model", saved, "--where", where],
        capture_output=True,
        text=True,
    )
    assert (job.returncode, "out of the blue" in job.stderr) == (1, True)
    assert "str() failed" not in job.stderr
