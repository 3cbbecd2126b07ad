"""A model as an ONNX graph that takes the user's own columns and gives our outputs.

Every step is a look-up, a comparison or float64 arithmetic, as in the kernels.
"""

from itertools import count
from typing import Any

import numpy as np

from oss_spark import __version__
from oss_spark.core.features.binning import N_BINS, SearchTable
from oss_spark.core.features.categories import Category
from oss_spark.core.features.category_rates import MULTIPLIER, UNSEEN
from oss_spark.core.features.elapsed import Elapsed
from oss_spark.core.features.encoding import (
    NULL_CATEGORY,
    POOLED_CATEGORY,
    Derived,
    Encoding,
    category_bins,
    places_of_categories,
)
from oss_spark.core.features.sources import CODE_BITS, MAX_NUMBER_AS_CODE, NULL_CODE, Slot
from oss_spark.core.features.words import WordScore
from oss_spark.core.jit import Array
from oss_spark.core.scoring.amounts import MAX_AMOUNT
from oss_spark.core.scoring.calibration import MAX_LOG_ODDS
from oss_spark.core.scoring.goals import Decision
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import model_id
from oss_spark.core.table.columns import Column
from oss_spark.core.table.values import MISSING_WORDS
from oss_spark.core.trees.ensemble import Ensemble
from oss_spark.errors import InputError

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise InputError(
        "Export needs the onnx extra; install it with: pip install 'onnx>=1.17'"
    ) from None

NULL_TEXT = "<null>"  # ONNX has no null: numbers and times use NaN, and text uses this
_ML, _MICROSOFT = "ai.onnx.ml", "com.microsoft"  # only hashed categories need the second
_MISSING_SPELLINGS = {
    spelling: NULL_CATEGORY
    for word in MISSING_WORDS
    for spelling in (word, word.upper(), word.title(), "NaN", "NaT")
}
_CALENDAR = np.arange(146_097).astype("datetime64[D]")  # it repeats every 400 years


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._serials = count()

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An input that is not a name is a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or self._name()
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self._name()))
        return str(self.constants[-1].name)

    def _name(self) -> str:
        return f"oss_spark/{next(self._serials)}"


def to_onnx(
    model: Model,
    probability_col: str = "probability",
    prediction_col: str = "prediction",
    id_: str | None = None,
) -> bytes:
    """``id_`` is that of the saved model, where ``model`` has another goal than it."""
    if model.history:
        raise InputError(
            "ONNX cannot look at an entity's earlier rows, which this model needs; serve it with "
            "score_record(record, history=rows), or train it without --entity."
        )
    encoding, calibration = model.encoding, model.calibration
    node = _Graph()
    columns = _inputs(model)
    if taken := {probability_col, prediction_col} & {column.name for column in columns}:
        raise InputError(
            f"A feature is named {taken.pop()!r}; use --probability-col or --prediction-col."
        )
    margins = _margins(node, _bins(node, encoding), model.trees)
    log_odds = node(
        "Add", node("Mul", margins, float(calibration.slope)), float(calibration.intercept)
    )
    against = node("Exp", node("Neg", node("Clip", log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)))
    chance = node("Div", 1.0, node("Add", against, 1.0), output=probability_col)
    is_flagged = node("Cast", _flags(node, model.decision, chance), to=TensorProto.INT64)
    outcomes = np.array(model.classes.outcomes)
    outcomes = outcomes.astype(object) if outcomes.dtype.kind == "U" else outcomes
    node("Gather", outcomes, is_flagged, output=prediction_col)

    declare = helper.make_tensor_value_info
    inputs = [
        declare(
            column.name,
            TensorProto.STRING if column.kind == "text" else TensorProto.DOUBLE,
            ["rows", column.width] if column.kind == "vector" else ["rows"],
        )
        for column in columns
    ]
    outputs = [
        declare(probability_col, TensorProto.DOUBLE, ["rows"]),
        declare(prediction_col, helper.np_dtype_to_tensor_dtype(outcomes.dtype), ["rows"]),
    ]
    versions = {"": 17, _ML: 3}
    if any(own.domain == _MICROSOFT for own in node.nodes):
        versions[_MICROSOFT] = 1
    proto = helper.make_model(
        helper.make_graph(node.nodes, "oss_spark", inputs, outputs, node.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in versions.items()],
        ir_version=8,
        producer_name="oss_spark",
        producer_version=__version__,
    )
    helper.set_model_props(proto, {"model_id": id_ or model_id(model), "goal": model.decision.goal})
    return bytes(proto.SerializeToString())


def _inputs(model: Model) -> list[Column]:
    """The features, and the goal's amounts if they are none."""
    columns, name = model.encoding.columns, model.decision.amount_col
    kinds = {column.name: column.kind for column in columns}
    if name and kinds.get(name, "number") != "number":
        raise InputError(
            f"The model reads {name!r} as text, so ONNX cannot take amounts from it; name a "
            "column of numbers in the goal."
        )
    return [*columns, Column(name, "number")] if name and name not in kinds else columns


def _flags(node: _Graph, decision: Decision, chance: str) -> str:
    if name := decision.amount_col:
        amounts = node("Where", node("Less", name, MAX_AMOUNT), name, 0.0)
        return node("GreaterOrEqual", node("Mul", chance, amounts), decision.threshold)
    return node("GreaterOrEqual", chance, decision.threshold)


def _bins(node: _Graph, encoding: Encoding) -> str:
    """int32, (rows, features)."""
    parts = []
    for column, span in encoding.spans:
        if column.kind == "text":
            parts.append(
                _bin_text(
                    node, column, encoding.categories[column.name], encoding.hash_bits[column.name]
                )
            )
            continue
        values = column.name if column.kind == "vector" else node("Unsqueeze", column.name, [1])
        is_known = _is_known(node, values)
        values = _time_parts(node, values) if column.kind == "time" else values
        parts.append(_search(node, values, is_known, encoding.edges[span]))
    parts += [_bin_derived(node, encoding, derived) for derived in encoding.derived]
    return node("Concat", *parts, axis=1)


def _is_known(node: _Graph, values: str) -> str:
    return node("Cast", node("Not", node("IsNaN", values)), to=TensorProto.INT32)


def _search(node: _Graph, values: str, is_known: str, edges: list[Array]) -> str:
    """The bins of ``values``, which is (rows, features), by a binary search of each one's edges."""
    table = SearchTable.of(edges).edges[:, :N_BINS].ravel()
    starts = np.arange(0, len(table), N_BINS, dtype=np.int32)
    flat, place = node("Identity", table), node("Identity", starts)
    for step in 128 >> np.arange(8, dtype=np.int32):
        ahead = node("Add", place, step)
        is_reached = node("LessOrEqual", node("Gather", flat, ahead), values)
        place = node("Where", is_reached, ahead, place)
    return node("Mul", node("Sub", place, starts - 1), is_known)


def _look_up(node: _Graph, keys: str, places: dict[Any, int], default: int) -> str:
    key_type = "strings" if isinstance(next(iter(places)), str) else "int64s"
    table: dict[str, Any] = {
        f"keys_{key_type}": list(places),
        "values_int64s": list(places.values()),
    }
    return node("LabelEncoder", keys, domain=_ML, default_int64=default, **table)


def _short_hash(node: _Graph, texts: str, bits: int) -> str:
    whole = node("MurmurHash3", texts, domain=_MICROSOFT, seed=0, positive=1)
    return node("Mod", node("Cast", whole, to=TensorProto.INT64), 1 << bits)


def _bin_text(node: _Graph, column: Column, categories: list[Category], hash_bits: int) -> str:
    by_name, by_hash = places_of_categories(categories)
    found = _look_up(node, column.name, _MISSING_SPELLINGS | by_name, POOLED_CATEGORY)
    if by_hash:
        short = _short_hash(node, column.name, hash_bits)
        is_unnamed = node("Equal", found, POOLED_CATEGORY)
        found = node("Where", is_unnamed, _look_up(node, short, by_hash, POOLED_CATEGORY), found)
    return node("Gather", category_bins(len(categories)).astype(np.int32), found)


def _bin_derived(node: _Graph, encoding: Encoding, derived: Derived) -> str:
    slots = [encoding.slots[parent] for parent in derived.parents]
    names = [slot.column.name for slot in slots]
    if isinstance(derived, WordScore):
        raise InputError(
            f"The model reads {names[0]!r} as prose, which ONNX cannot do; train it again with "
            "that column excluded."
        )
    if isinstance(derived, Elapsed):
        seconds = node("Unsqueeze", node("Sub", *names) if names[1:] else names[0], [1])
        return _search(node, seconds, _is_known(node, seconds), [derived.edges])
    joint = node("Identity", 0)
    for slot in slots:
        product = node("Mul", node("Add", joint, _code(node, slot)), MULTIPLIER)
        folded = node("Add", product, node("Div", product, 1 << CODE_BITS))
        joint = node("Mod", folded, 1 << CODE_BITS)
    places = {short: place for place, short in enumerate(derived.hashes.tolist())}
    found = _look_up(node, node("Mod", joint, 1 << derived.hash_bits), places, default=-1)
    return node("Gather", np.vstack([derived.bins, UNSEEN]).astype(np.int32), found)


def _code(node: _Graph, slot: Slot) -> str:
    name, kind = slot.column.name, slot.column.kind
    if kind == "text":
        is_null = node("Equal", _look_up(node, name, _MISSING_SPELLINGS, 0), NULL_CATEGORY)
        return node("Where", is_null, NULL_CODE, _short_hash(node, name, CODE_BITS))
    values = node("Gather", name, slot.position, axis=1) if kind == "vector" else name
    is_code = node("Less", node("Abs", values), MAX_NUMBER_AS_CODE)
    whole = node("Cast", node("Where", is_code, values, float(NULL_CODE)), to=TensorProto.INT64)
    return node("Mod", whole, 1 << CODE_BITS)


def _time_parts(node: _Graph, seconds: str) -> str:
    def whole(unit: float) -> str:
        known = node("Where", node("IsNaN", seconds), 0.0, seconds)
        return node("Cast", node("Floor", node("Div", known, unit)), to=TensorProto.INT64)

    days, months = whole(86_400.0), _CALENDAR.astype("datetime64[M]")
    in_cycle = node("Mod", days, len(_CALENDAR))
    parts = [
        node("Gather", (months.astype(np.int64) % 12 + 1).astype(np.uint8), in_cycle),
        node("Gather", ((_CALENDAR - months).astype(np.int64) + 1).astype(np.uint8), in_cycle),
        node("Mod", node("Add", days, 3), 7),  # 1970 began on a Thursday
        node("Mod", whole(3600.0), 24),
    ]
    return node("Concat", *(node("Cast", part, to=TensorProto.DOUBLE) for part in parts), axis=1)


def _margins(node: _Graph, bins: str, trees: Ensemble) -> str:
    trees = trees if len(trees) else Ensemble.blank(1, 1)
    numbers = np.arange(len(trees), dtype=np.int32)
    leaves = node("Identity", numbers * trees.leaf_values.shape[1])
    for depth in range(trees.depth):
        places = node(
            "Add", node("Gather", bins, trees.features[:, depth], axis=1), numbers * N_BINS
        )
        bits = node("Gather", trees.sides[:, depth].ravel() << depth, places)
        leaves = node("Add", leaves, node("Cast", bits, to=TensorProto.INT32))
    values = node("Gather", trees.leaf_values.ravel().astype(np.float64), leaves)
    return node("ReduceSum", values, [1], keepdims=0)
