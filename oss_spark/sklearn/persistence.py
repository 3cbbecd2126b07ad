"""What pickle, joblib and skops keep of a scikit-learn estimator."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import METADATA, OUR_KEY, TREES, damaged, dump, restore

_FROM_MODEL = ("classes_", "threshold_", "summary_")  # `_adopt` sets these again
_PLACE = "this estimator's file"  # for messages


class SavedAsModelFormat:
    """Saves ``model_`` as the text and bytes of a model folder, and checks them on loading.

    So a file depends on no class but the estimator's, which is all that skops must be told to trust.
    A live model also caches Arrow arrays, which skops would bring back as invalid objects.
    """

    _adopt: Callable[[Model], Any]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _FROM_MODEL}
        if "model_" in state:
            state["model_"] = _packed(state["model_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "model_" in state:
            self._adopt(_unpacked(state["model_"]))


def _packed(model: Model) -> dict[str, Any]:
    (ours, trees), file = dump(model), pa.BufferOutputStream()
    pq.write_table(trees, file)
    return {METADATA: json.dumps({OUR_KEY: ours}), TREES: file.getvalue().to_pybytes()}


def _unpacked(saved: dict[str, Any]) -> Model:
    try:
        metadata, trees = saved[METADATA], pq.ParquetFile(pa.BufferReader(saved[TREES])).read()
    except (LookupError, TypeError, OSError, pa.ArrowException) as error:
        raise damaged(_PLACE, error) from None
    return restore(metadata, trees, _PLACE)
