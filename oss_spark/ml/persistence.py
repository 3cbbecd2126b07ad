"""Save and load through DataFrames, so that any file system and Spark Connect work."""

import json
import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.ml.param import Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader
from pyspark.sql.utils import is_remote

from oss_spark.core.scoring import model_file
from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError

_TREE_SCHEMA = "tree int, features array<int>, sides binary, votes array<float>"


class ParamsWriter(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        if not is_remote():
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter  # the base class needs a JVM

        return RemoteMLWriter.handleOverwrite(path, True)


class ModelWriter(ParamsWriter):
    def __init__(self, instance: Params, model: Model) -> None:
        super().__init__(instance)
        self.model = model

    def saveImpl(self, path: str) -> None:
        ours, trees = model_file.dump(self.model)
        rows = self.sparkSession.createDataFrame(trees.to_pylist(), _TREE_SCHEMA)
        rows.coalesce(1).write.parquet(os.path.join(path, model_file.TREES))
        extra = {"class": model_file.SPARK_CLASS, model_file.OUR_KEY: ours}
        self.saveMetadata(self.instance, path, _metadata_host(self), extra)


class ModelReader(MLReader[Any]):
    def __init__(self, build: Callable[[Model], Any]) -> None:
        super().__init__()
        self.build = build

    def load(self, path: str) -> Any:
        read = self.sparkSession.read
        try:
            files = read.text(os.path.join(path, model_file.METADATA), wholetext=True).collect()
        except AnalysisException:
            raise model_file.absent(path) from None
        if len(texts := [file.value for file in files if file.value]) > 1:
            raise InputError(
                f"{len(texts)} models were saved to {path}, as when MLflow logs to one path twice "
                "in a run; save or log the model again, in a new place."
            )
        line = "".join(texts)
        try:
            rows = read.parquet(os.path.join(path, model_file.TREES)).collect()
        except Exception as error:  # Spark has many ways to say that a file is unreadable
            raise model_file.damaged(path, error) from None
        names = ["tree", "features", "sides", "votes"]
        trees = pa.table({name: [row.asDict().get(name) for row in rows] for name in names})
        instance = self.build(model_file.restore(line, trees, path))
        if "uid" in (metadata := json.loads(line)):  # only Spark saves Params
            instance._resetUid(metadata["uid"])
            DefaultParamsReader.getAndSetParams(instance, metadata)
        return instance


class WrapperWriter(ParamsWriter):
    """Saves a sampler, with the estimator that it wraps in a folder of its own."""

    def saveImpl(self, path: str) -> None:
        values = {param.name: value for param, value in self.instance._paramMap.items()}
        wrapped = values.pop("estimator", None)
        if wrapped:
            wrapped.save(os.path.join(path, "estimator"))
        self.saveMetadata(
            self.instance,
            path,
            _metadata_host(self),
            {"wraps": bool(wrapped)},
            values or {"seed": 0},
        )


class WrapperReader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        sampler, host = super().load(path), _metadata_host(self)
        if self.loadMetadata(path, host)["wraps"]:
            sampler._set(estimator=self.loadParamsInstance(os.path.join(path, "estimator"), host))
        return sampler


def _metadata_host(writer: DefaultParamsWriter | MLReader[Any]) -> Any:
    """Spark 3.5 saves metadata through the context; later ones through the session."""
    return writer.sc if writer.sparkSession.version.startswith("3.") else writer.sparkSession
