"""Derived features, and history's recipe, in the saved model's JSON.

Large arrays are little-endian bytes, in base64.
"""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from oss_spark.core.features.binning import MAX_EDGES
from oss_spark.core.features.category_rates import CategoryRates
from oss_spark.core.features.elapsed import Elapsed
from oss_spark.core.features.encoding import Derived
from oss_spark.core.features.short_hashes import MAX_HASH_BITS
from oss_spark.core.features.sources import Slot
from oss_spark.core.features.words import N_TOKENS, WordScore
from oss_spark.core.history.recipe import Amount, Entity, Recipe
from oss_spark.core.jit import Array
from oss_spark.core.table.labels import Classes
from oss_spark.options import Label

_MAX_SECONDS = 1e10


def dump_derived(derived: Derived) -> dict[str, Any]:
    content: dict[str, Any]
    match derived:
        case Elapsed():
            content = {"kind": "elapsed", "edges": derived.edges.tolist()}
        case CategoryRates():
            content = {
                "kind": "rates",
                "hash_bits": derived.hash_bits,
                "hashes": _encoded(derived.hashes, "<u4"),
                "bins": _encoded(derived.bins, "u1"),
            }
        case WordScore():
            content = {"kind": "words", "weights": _encoded(derived.weights, "<i2")}
    return content | {"parents": list(derived.parents)}


def restore_derived(content: dict[str, Any], slots: list[Slot]) -> Derived:
    """Kernels check no index, so this checks all that they rely on."""
    parents = tuple(content["parents"])
    check(len(parents) in (1, 2), "a derived feature has the wrong number of parents")
    check(all(type(own) is int and own >= 0 for own in parents), "a parent is no feature")
    kinds = {slots[parent].column.kind for parent in parents}
    if content["kind"] == "elapsed":
        check(kinds == {"time"}, "a distance is not between times")
        return Elapsed(parents, checked_edges(content["edges"]))
    if content["kind"] == "rates":
        bits, hashes = content["hash_bits"], _decoded(content["hashes"], "<u4")
        check(type(bits) is int and 0 < bits <= MAX_HASH_BITS, "its hashes are too long")
        check("time" not in kinds, "a time has a rate")
        bins = _decoded(content["bins"], "u1").reshape(len(hashes), CategoryRates.width)
        return CategoryRates(parents, bits, hashes, bins)
    check(content["kind"] == "words", "a derived feature is of no known kind")
    check(kinds == {"text"} and len(parents) == 1, "its words are not those of one text")
    return WordScore(parents, _decoded(content["weights"], "<i2").reshape(N_TOKENS))


def restore_recipe(content: dict[str, Any]) -> Recipe:
    parts: dict[str, Any] = {
        "entities": [Entity(**entity) for entity in content["entities"]],
        "amounts": [Amount(**amount) for amount in content["amounts"]],
        "classes": Classes(**content["classes"]),
    }
    recipe = Recipe(**content | parts)
    for entity in recipe.entities:
        is_whole = all(type(window) is int and window > 0 for window in entity.windows)
        check(is_whole and entity.windows == sorted(entity.windows), "its windows are out of order")
    lengths = recipe.look_back, recipe.label_delay or 0, recipe.usual_gap
    check(all(0 <= length < _MAX_SECONDS for length in lengths), "its history has no length")
    check(all(0 < amount.unit < np.inf for amount in recipe.amounts), "an amount has no unit")
    check(all(type(amount.is_signed) is bool for amount in recipe.amounts), "an amount has no sign")
    labels = recipe.classes.positive + recipe.classes.negative
    check(all(isinstance(label, Label) for label in labels), "a class is not a value")
    names = *recipe.kinds, *recipe.features, recipe.label
    check(all(isinstance(name, str) for name in names), "a column has no name")
    return recipe


def checked_edges(values: Any) -> Array:
    edges = np.array(values, np.float64)
    check(edges.ndim == 1 and len(edges) <= MAX_EDGES, "too many bins")
    check(np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all(), "bins are out of order")
    return edges


def check(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _encoded(values: Array, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()


def _decoded(text: str, dtype: str) -> Array:
    return np.frombuffer(b64decode(text, validate=True), dtype).copy()
