"""The driver's side of a job: caching a DataFrame, collecting results and adding up totals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.accumulators import AccumulatorParam
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from oss_spark.engines.spark import shipping
from oss_spark.errors import raised_remotely


@contextmanager
def persisted(df: DataFrame) -> Iterator[None]:
    is_cached = try_to_persist(df)
    try:
        with _plain_errors():
            yield
    finally:
        if is_cached:
            df.unpersist()


def try_to_persist(df: DataFrame) -> bool:
    """Some platforms, such as Databricks serverless, forbid it. The rows are then read again."""
    try:
        df.persist()
    except PySparkException:
        return False
    return True


def collect_items(packed: DataFrame) -> list[Any]:
    """In the order of their ids."""
    with _plain_errors():
        items = shipping.assemble(packed.collect())
        return [item for _, item in sorted(items, key=lambda pair: pair[0])]


class Sum(AccumulatorParam[Any]):
    def __init__(self, start: Any) -> None:
        self._start = start

    def zero(self, _: Any) -> Any:
        return self._start

    def addInPlace(self, first: Any, second: Any) -> Any:
        return first + second


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if ours := raised_remotely(error):
            raise ours from None
        raise
