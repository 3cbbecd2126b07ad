"""The samplers as pyspark.ml Estimators."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, MLWritable
from pyspark.sql import DataFrame

from oss_spark.engines.spark.actions import try_to_persist
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.engines.spark.plans import is_cheap
from oss_spark.errors import InputError, python_messages, warn
from oss_spark.ml.params import OptionParams
from oss_spark.ml.persistence import WrapperReader, WrapperWriter
from oss_spark.options import ResampleOptions
from oss_spark.workflows.resampling import resampled


class _Sampler(OptionParams, Estimator[Any], DefaultParamsReadable[Any], MLWritable):
    """Call ``resample``, or wrap an ``estimator`` to change its training rows in a Pipeline.

    ``fit`` returns that estimator's own model, so a fitted Pipeline scores every row.
    """

    declared = ResampleOptions
    estimator: Param[Any] = Param(
        Params._dummy(), "estimator", "What to fit on the resampled rows."
    )
    _method: ClassVar[str]
    summary: dict[str, Any]  # an account of the latest result

    def resample(self, dataset: DataFrame) -> DataFrame:
        """The new table, cached so that it is computed once: unpersist it when you are done."""
        with self._resampled(dataset) as (result, self.summary):
            table = result.named()
            if try_to_persist(table):
                table.count()
            return table

    def _fit(self, dataset: DataFrame) -> Any:
        if not self.isSet("estimator") or self.getOrDefault("annotate"):
            raise InputError(
                "To fit a sampler, give it an estimator and no annotate; or call resample."
            )
        with self._resampled(dataset) as (result, self.summary):
            # Naming the columns carries over their metadata, and leaves out `synthetic`.
            table = result.select(dataset.columns).named()
            columns = [
                table[place].alias(field.name, metadata=field.metadata)
                for place, field in enumerate(dataset.schema)
            ]
            return self.getOrDefault("estimator").fit(table.select(*columns))

    @contextmanager
    def _resampled(self, dataset: DataFrame) -> Iterator[tuple[Any, dict[str, Any]]]:
        options = self._options(dataset.columns)
        wrapped = self.getOrDefault("estimator") if self.isSet("estimator") else Params()
        inherited = [
            wrapped.getOrDefault(name)
            for name in ("weightCol", "weight_col")
            if wrapped.hasParam(name) and wrapped.isSet(name)
        ]
        given = SparkDataset(dataset)
        with (
            python_messages(),
            nullcontext(given) if is_cheap(dataset) else given.cached() as rows,
            resampled(
                rows, self.getLabelCol(), self._method, options, inherited=inherited
            ) as result,
        ):
            warn(result[1]["notes"])
            yield result

    def copy(self, extra: Any = None) -> Self:
        """A search grid's values reach the wrapped estimator too."""
        copied = super().copy(extra)
        if copied.isSet("estimator"):
            copied._set(estimator=copied.getOrDefault("estimator").copy(extra))
        return copied

    def write(self) -> WrapperWriter:
        return WrapperWriter(self)

    @classmethod
    def read(cls) -> WrapperReader:
        return WrapperReader(cls)


class OneSidedSelection(_Sampler):
    """Removes redundant majority rows, then those in Tomek links (Kubát and Matwin 1997)."""

    _method = "oss"


class TomekLinks(_Sampler):
    """Removes each majority row that is the mutual nearest neighbour of a minority row."""

    _method = "tomek"


class CondensedNearestNeighbour(_Sampler):
    """Keeps the majority rows that the 1-nearest-neighbour rule needs."""

    _method = "cnn"


class SMOTE(_Sampler):
    """Adds minority rows between near neighbours (Chawla et al. 2002)."""

    _method = "smote"


class RandomOverSampler(_Sampler):
    """Adds copies of minority rows."""

    _method = "random-over"


class RandomUnderSampler(_Sampler):
    """Removes majority rows at random."""

    _method = "random-under"
