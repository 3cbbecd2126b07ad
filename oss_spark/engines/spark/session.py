"""The Spark session of one command: started on first need, and gone without trace afterwards."""

import logging
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from threading import Thread
from typing import TYPE_CHECKING, Any

from oss_spark.engines.spark.launching import (
    DAEMON,
    Request,
    has_site_settings,
    launch,
    not_started,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

# These change nothing in how a table is read.
_WRITING = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
_DEFAULTS = {
    "spark.app.name": "oss_spark",
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # it slows every Column call
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**24),  # a worker holds several copies
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}


@dataclass
class _Command:
    request: Request
    cleanup: ExitStack = field(default_factory=ExitStack)
    spark: "SparkSession | None" = None


_commands: list[_Command] = []


@contextmanager
def available(request: Request) -> Iterator[None]:
    """Inside this block, ``spark()`` gives a session."""
    _commands.append(_Command(request))
    try:
        with _commands[-1].cleanup:
            yield
    finally:
        _commands.pop()


def spark() -> "SparkSession":
    from pyspark.sql import SparkSession

    command = _commands[-1]
    if command.spark is None:
        command.spark = SparkSession.getActiveSession() or _start(command)
        configure(_WRITING)
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            logging.getLogger(name).disabled = True  # they print errors that we explain ourselves
    return command.spark


def configure(settings: Mapping[str, str]) -> None:
    """Change SQL settings until the command ends."""
    conf = spark().conf
    for key, value in settings.items():
        _commands[-1].cleanup.callback(_restore, conf, key, conf.get(key, None))
        conf.set(key, value)


def _restore(conf: Any, key: str, value: str | None) -> None:
    with suppress(Exception):  # the JVM may be what failed
        conf.unset(key) if value is None else conf.set(key, value)


def is_wanted() -> bool:
    """Whether the command reads its input on Spark rather than on threads."""
    request = _commands[-1].request
    is_asked_for = request.master or is_submitted() or has_site_settings()
    return bool(is_asked_for or request.reason or running())


def uses_catalog() -> bool:
    return _commands[-1].request.uses_catalog


def running() -> "SparkSession | None":
    return _commands[-1].spark if _commands else None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def cancel_jobs() -> None:
    """Returns once no task is left that could still write a file."""
    if session := running():
        with suppress(Exception):  # the JVM may be what failed
            context: Any = session.sparkContext
            context.cancelAllJobs()
            tracker, deadline = context._jsc.sc().statusTracker(), time.monotonic() + 10
            while time.monotonic() < deadline and any(
                e.numRunningTasks() for e in tracker.getExecutorInfos()
            ):
                time.sleep(0.05)


def _start(command: _Command) -> "SparkSession":
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    from oss_spark.engines.spark.readiness import ready_sessions

    log.info("Starting Spark")
    request = command.request
    gateway = None if is_submitted() else launch(request, command.cleanup)
    SparkContext._ensure_initialized(gateway=gateway)
    conf = SparkConf()
    for key, value in _DEFAULTS.items():
        conf.setIfMissing(key, value)
    if request.uses_catalog:
        conf.setIfMissing("spark.sql.catalogImplementation", "hive")
    if not request.is_verbose:
        conf.setIfMissing("spark.log.level", "OFF" if request.is_silent else "ERROR")
    try:
        context = SparkContext(conf=conf)
    except Exception as error:
        raise not_started(str(error)) from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Spark's would call a busy JVM
    command.cleanup.callback(_stop, context)
    # If the JVM dies, this server's threads would print tracebacks, before or after our message.
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    started = SparkSession(context)
    if conf.get("spark.python.daemon.module") == DAEMON:
        ready_sessions.add(started)  # local mode, on this very interpreter
        Thread(target=_start_workers, args=[started], daemon=True).start()
    return started


def _start_workers(session: "SparkSession") -> None:
    """Python's side gets ready while the JVM reads the input's schema."""
    with suppress(Exception):  # the command may be over first
        session.range(0, 1, 1, 1).mapInArrow(lambda batches: batches, "id long").collect()


def _stop(context: Any) -> None:
    with suppress(Exception):
        context.stop()
