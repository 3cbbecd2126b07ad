"""Say what is going on, on standard error: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from oss_spark.cli.declarations import Common
from oss_spark.engines.spark import session


class _Relay(logging.Handler):
    def __init__(self, tell: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self.tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record)


@contextmanager
def shown(options: Common) -> Iterator[None]:
    logger = logging.getLogger("oss_spark")
    # spark-submit joins our two streams, and a program must find only JSON there.
    is_silent = options.json and session.is_submitted()
    with _bar() if sys.stderr.isatty() else _lines() as tell:
        handler = logging.NullHandler() if is_silent else _Relay(tell)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)


@contextmanager
def _lines() -> Iterator[Callable[[logging.LogRecord], None]]:
    yield lambda record: print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[Callable[[logging.LogRecord], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar, finished = Progress(*columns, console=Console(stderr=True), transient=True), Event()
    step = bar.add_task("", total=None)

    def tell(record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            bar.console.print(record.getMessage(), markup=False)
        else:
            bar.update(step, description=record.getMessage(), completed=0)

    def follow_tasks() -> None:
        while not finished.wait(0.25):
            with suppress(Exception):  # Spark may be starting or stopping
                if spark := session.running():
                    tracker = spark.sparkContext.statusTracker()
                    for stage in filter(
                        None, map(tracker.getStageInfo, tracker.getActiveStageIds())
                    ):
                        bar.update(
                            step, completed=stage.numCompletedTasks, total=stage.numTasks + 0.01
                        )

    Thread(target=follow_tasks, daemon=True).start()
    try:
        with bar:
            yield tell
    finally:
        finished.set()
