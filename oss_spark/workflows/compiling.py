"""Compile all the kernels at once, in two processes, so that no later feature has to wait."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache

from oss_spark.core.jit import announce_compiling, awaits_saving
from oss_spark.core.training import boosting

_IS_HELPER = "OSS_SPARK_IS_COMPILING"


@cache
def compile_once() -> None:
    """It only saves time: a kernel that the helpers fail to save is compiled when it is called."""
    if _IS_HELPER in os.environ or not awaits_saving(boosting.boost_stage):
        return
    announce_compiling()
    folders = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    environment = os.environ | {_IS_HELPER: "1", "PYTHONPATH": os.pathsep.join(folders)}
    with suppress(OSError), ExitStack() as stack:
        helpers = []
        for part in ("warm_boosting", "warm_the_rest"):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import oss_spark.warming as w; w.{part}()"],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            helpers.append(stack.enter_context(helper))
            stack.callback(helper.kill)  # if we are interrupted
        for helper in helpers:
            helper.wait()
