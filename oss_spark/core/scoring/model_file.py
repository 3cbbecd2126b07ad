"""The saved model: one line of JSON and a Parquet table, laid out as Spark ML saves a model."""

import json
import math
from dataclasses import asdict
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.binning import N_BINS
from oss_spark.core.features.encoding import Encoding, width_of_categories
from oss_spark.core.features.short_hashes import MAX_HASH_BITS
from oss_spark.core.scoring.calibration import Calibration
from oss_spark.core.scoring.derived_file import (
    check,
    checked_edges,
    dump_derived,
    restore_derived,
    restore_recipe,
)
from oss_spark.core.scoring.goals import Decision
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import FORMAT_VERSION, RECORDED_FIELDS, Model
from oss_spark.core.table.columns import Column
from oss_spark.core.table.labels import Classes
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.errors import InputError, first_line
from oss_spark.options import Label

METADATA, TREES = "metadata", "trees"  # folders; the metadata is written last
OUR_KEY = "oss_spark"  # beside Spark's own keys in the metadata
SPARK_CLASS = "oss_spark.ml.AdaBoostBalanceModel"
_NEW_IN_FORMAT_2: dict[str, Any] = {
    "hash_bits": {},
    "derived": [],
    "input_columns": [],
    "text_reading": {},
    "vector_col": None,
    "history": None,
}


def dump(model: Model) -> tuple[dict[str, Any], pa.Table]:
    """Our part of the metadata, and the trees."""
    encoding, trees = model.encoding, model.trees
    content = {
        "columns": [asdict(column) for column in encoding.columns],
        "edges": [edges.tolist() for edges in encoding.edges],
        "levels": encoding.categories,
        "hash_bits": encoding.hash_bits,
        "derived": list(map(dump_derived, encoding.derived)),
        "input_columns": model.input_columns,
        "text_reading": model.text_reading,
        "vector_col": model.vector_col,
        "history": model.history and asdict(model.history),
        "depth": trees.depth,
        "calibration": asdict(model.calibration),
        "classes": asdict(model.classes),
        "decision": asdict(model.decision),
        "held_out": {name: values.tolist() for name, values in vars(model.held_out).items()},
        "frequencies": [np.trim_zeros(row, "b").tolist() for row in model.frequencies],
        "importances": model.importances.tolist(),
        "training": model.training_record,
    }
    if model.format == 1:
        content = _as_format_1(content)
    table = pa.table({
        "tree": pa.array(range(len(trees)), pa.int32()),
        "features": pa.array(list(trees.features), pa.list_(pa.int32())),
        "sides": pa.array([np.packbits(sides).tobytes() for sides in trees.sides], pa.binary()),
        "votes": pa.array(list(trees.leaf_values), pa.list_(pa.float32())),
    })  # fmt: skip
    return {"format": model.format, "id": _digest(content, trees), "model": content}, table


def restore(metadata: str, table: pa.Table, path: object) -> Model:
    """The inverse of ``dump``, from the whole metadata line. It trusts nothing in the files."""
    try:
        saved = json.loads(metadata)[OUR_KEY]
        if saved["format"] > FORMAT_VERSION:
            raise InputError(
                f"The model at {path} has format {saved['format']}, but this oss_spark reads up "
                f"to {FORMAT_VERSION}; upgrade oss_spark."
            )
        check(saved["format"] in (1, 2), "it has no format")
        content = _from_format_1(saved["model"]) if saved["format"] == 1 else saved["model"]
        model = _build(content, table.sort_by("tree"), saved["format"])
        check(_digest(saved["model"], model.trees) == saved["id"], "its checksum differs")
        _check_bounds(model)
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        pa.ArrowException,
    ) as error:
        raise damaged(path, error) from None
    return model


def damaged(path: object, cause: object) -> InputError:
    return InputError(
        f"The model at {path} is incomplete or was altered ({first_line(cause)}); "
        "restore it from a copy, or train it again."
    )


def absent(path: object) -> InputError:
    return InputError(f"There is no model at {path}; give the folder that `oss-spark train` wrote.")


def model_id(model: Model) -> str:
    """A hash of everything that is saved."""
    return str(dump(model)[0]["id"])


def _digest(content: dict[str, Any], trees: Ensemble) -> str:
    digest = sha256(json.dumps(content, sort_keys=True).encode())
    for array in (trees.features, trees.sides, trees.leaf_values):
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:32]


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It names every category, and knows only the weight of its held-out rows: each is given the mean."""
    held_out = dict(content["held_out"])
    for name in ("positive", "negative"):
        weights, row_weight = np.array(held_out[f"{name}s"], np.float64), 1.0
        if content["training"]["weight_col"] and weights.any():
            row_weight = weights.sum() / content["classes"][f"n_{name}"]
        held_out[f"{name}_rows"] = weights / row_weight
        held_out[f"{name}_squares"] = weights * row_weight
    hash_bits = dict.fromkeys(content["levels"], MAX_HASH_BITS)
    return content | _NEW_IN_FORMAT_2 | {"held_out": held_out, "hash_bits": hash_bits}


def _as_format_1(content: dict[str, Any]) -> dict[str, Any]:
    held_out = {name: content["held_out"][name] for name in ("scores", "positives", "negatives")}
    return {key: content[key] for key in content if key not in _NEW_IN_FORMAT_2} | {
        "held_out": held_out
    }


def _build(content: dict[str, Any], table: pa.Table, format_: int) -> Model:
    n_trees, depth = table.num_rows, content["depth"]
    check(depth in range(1, 9), "its trees are too deep")
    bits = np.frombuffer(b"".join(table["sides"].to_pylist()), np.uint8)
    trees = Ensemble(
        np.array(table["features"].combine_chunks().flatten(), np.int32).reshape(n_trees, depth),
        np.unpackbits(bits).reshape(n_trees, depth, N_BINS),
        np.array(table["votes"].combine_chunks().flatten(), np.float32).reshape(
            n_trees, 1 << depth
        ),
    )
    encoding = Encoding(
        [Column(**column) for column in content["columns"]],
        list(map(checked_edges, content["edges"])),
        content["levels"],
        content["hash_bits"],
    )
    _check_columns(encoding)
    encoding = encoding.extended(
        [restore_derived(own, encoding.slots) for own in content["derived"]]
    )
    frequencies = np.zeros((encoding.n_features, N_BINS))
    for row, shares in zip(frequencies, content["frequencies"], strict=True):
        row[: len(shares)] = shares
    held_out = {name: np.array(values, np.float64) for name, values in content["held_out"].items()}
    training = dict(content["training"])
    recorded = {name: training.pop(name) for name in RECORDED_FIELDS}
    return Model(
        encoding=encoding,
        input_columns=list(map(str, content["input_columns"])),
        vector_col=None if content["vector_col"] is None else str(content["vector_col"]),
        text_reading=dict(content["text_reading"]),
        history=None if content["history"] is None else restore_recipe(content["history"]),
        trees=trees,
        calibration=Calibration(**content["calibration"]),
        classes=Classes(**content["classes"]),
        decision=Decision(**content["decision"]),
        held_out=Tally(**held_out),
        frequencies=frequencies,
        importances=np.array(content["importances"], np.float64),
        training=training,
        format=format_,
        **recorded,
    )


def _check_columns(encoding: Encoding) -> None:
    for column in encoding.columns:
        n_categories = len(encoding.categories[column.name]) if column.kind == "text" else 0
        widths = {
            "number": 1,
            "text": width_of_categories(n_categories),
            "time": 4,
            "vector": max(1, int(column.width)),
        }
        check(isinstance(column.name, str), "a column has no name")
        if column.kind == "text":
            bits = encoding.hash_bits[column.name]
            check(type(bits) is int and 0 < bits <= MAX_HASH_BITS, "its hashes are too long")
            for category in encoding.categories[column.name]:
                is_hash = type(category) is int and 0 <= category < 1 << bits
                check(is_hash or isinstance(category, str), "a category is neither text nor a hash")
        check(column.width == widths[column.kind], "a column has the wrong width")
    check(sum(c.width for c in encoding.columns) == len(encoding.edges) > 0, "features are missing")


def _check_bounds(model: Model) -> None:
    """A checksum can be forged, and kernels check no index: so check here what they rely on."""
    features = model.trees.features
    check(
        ((features >= 0) & (features < model.encoding.n_features)).all(), "a tree names no feature"
    )
    check(np.isfinite(model.trees.leaf_values).all(), "a leaf value is not a number")
    check(_is_tally(model.held_out), "its held-out rows do not add up")
    constants = *vars(model.calibration).values(), model.decision.threshold
    check(all(map(math.isfinite, constants)), "its calibration is not a number")
    check(
        all(isinstance(value, Label) for value in model.classes_.tolist()), "a class is not a value"
    )
    check(bool(model.summary and model.classes.outcomes), "its summary is missing")


def _is_tally(tally: Tally) -> bool:
    table = np.array(list(vars(tally).values()))
    return table.ndim == 2 and bool(((table >= 0) & (table < 1e100)).all())
