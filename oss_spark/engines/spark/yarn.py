"""Tell YARN how a command ended, when its driver ran in one of YARN's containers."""

import os
from contextlib import suppress
from typing import Any

from oss_spark.engines.spark.session import is_submitted


def report(has_succeeded: bool, text: str) -> None:
    """``text`` becomes the application's diagnostics, and YARN makes no further attempt.

    Spark itself would report only the exit status, and after a failure let YARN run it all again.
    """
    if not (is_submitted() and "CONTAINER_ID" in os.environ):
        return
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    conf = SparkConf()
    # Another scheduler's task may also run in a container, and submit from there.
    if (conf.get("spark.master"), conf.get("spark.submit.deployMode")) != ("yarn", "cluster"):
        return
    jvm: Any = SparkContext._jvm
    yarn = jvm.org.apache.hadoop.yarn
    client = yarn.client.api.AMRMClient.createAMRMClient()
    client.init(
        yarn.conf.YarnConfiguration(jvm.org.apache.spark.deploy.SparkHadoopUtil.get().conf())
    )
    client.start()
    with suppress(Py4JJavaError):  # Spark has done this, unless the mistake came before it started
        client.registerApplicationMaster("", 0, "")
    status = yarn.api.records.FinalApplicationStatus
    client.unregisterApplicationMaster(
        status.SUCCEEDED if has_succeeded else status.FAILED, text, ""
    )
