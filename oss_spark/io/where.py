"""Filter local rows by a condition in Spark SQL, where Arrow can give exactly Spark's answer.

That is: a column against constants of its own kind, by =, <, BETWEEN, IN, LIKE or IS NULL, and
such tests joined by AND, OR and NOT. Anything else raises `NeedsSpark`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from oss_spark.engines.dataset import Batch, Dataset
from oss_spark.errors import InputError, NeedsSpark, suggest

Test = Callable[[Batch], pa.Array]  # true, false or null for each row, as in SQL

_KEPT = "\x1fkept"
_COMPARISONS = {
    exp.EQ: pc.equal,
    exp.NEQ: pc.not_equal,
    exp.LT: pc.less,
    exp.LTE: pc.less_equal,
    exp.GT: pc.greater,
    exp.GTE: pc.greater_equal,
}
_MIRRORED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}
_DATE, _TIME_OF_DAY = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_MOST_DIGITS = 15  # a double holds every such number apart from every other
_EXACT_IN_FLOAT32 = 2**24


def filtered(rows: Dataset, condition: str) -> Dataset:
    tree = parse(condition)
    names = list(dict.fromkeys(column.name for column in tree.find_all(exp.Column)))
    test = _translate(tree, rows.schema)
    marked = rows.map_batches(
        lambda batch: [test(batch)], names or rows.names[:1], pa.schema({_KEPT: pa.bool_()})
    )
    return marked.where(_KEPT).select(rows.names)


def may_match(partitions: dict[str, pa.Array], condition: str) -> Any:
    """For each file, whether it passes those parts of the condition that its partition decides."""
    values = pa.record_batch(partitions)
    passes = np.ones(len(values), bool)
    with suppress(NeedsSpark):
        tree = parse(condition).unnest()
        for part in tree.flatten() if isinstance(tree, exp.And) else [tree]:
            with suppress(NeedsSpark, InputError):  # it asks more than the partition can tell
                passes &= np.asarray(_translate(part, values.schema)(values).fill_null(False))
    return passes


def parse(condition: str) -> Any:
    if re.search(
        r"""\\|''|""|;""", condition
    ):  # escapes differ among Spark's versions and settings
        raise _untranslatable()
    try:
        return sqlglot.parse_one(condition, dialect="spark", into=exp.Condition)
    except sqlglot.errors.SqlglotError:
        raise _untranslatable() from None


def _translate(node: Any, schema: pa.Schema) -> Test:
    if node.args.get("negate"):
        plain = node.copy()
        plain.set("negate", None)
        node = exp.Not(this=plain)
    match node:
        case exp.Paren():
            return _translate(node.this, schema)
        case exp.Not():
            inner = _translate(node.this, schema)
            return lambda batch: pc.invert(inner(batch))
        case exp.And() | exp.Or():
            join = pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene
            return _joined(join, [_translate(side, schema) for side in (node.left, node.right)])
        case exp.Boolean():
            return lambda batch: pa.repeat(node.this, len(batch))
        case exp.Column() if _field(node, schema).type == pa.bool_():
            return lambda batch: batch.column(node.name)
        case exp.Is() if isinstance(node.expression, exp.Null):
            name = _field(node.this, schema).name
            return lambda batch: batch.column(name).is_null()
        case exp.Between() if not node.args.get("symmetric"):
            ends = (exp.GTE, node.args["low"]), (exp.LTE, node.args["high"])
            return _joined(
                pc.and_kleene, [_compare(op, node.this, end, schema) for op, end in ends]
            )
        # Spark 3.5 compares a timestamp with a list as text, and Spark 4 as times.
        case exp.In() if node.expressions and not pa.types.is_timestamp(
            _field(node.this, schema).type
        ):
            tests = [_compare(exp.EQ, node.this, value, schema) for value in node.expressions]
            return _joined(pc.or_kleene, tests)
        case exp.Like() if _field(node.this, schema).type == pa.string():
            pattern = _constant(node.expression, pa.string())
            return lambda batch: pc.match_like(batch.column(node.this.name), pattern)
        case _ if type(node) in _COMPARISONS and isinstance(node.left, exp.Column):
            return _compare(type(node), node.left, node.right, schema)
        case _ if type(node) in _COMPARISONS:
            return _compare(_MIRRORED.get(type(node), type(node)), node.right, node.left, schema)
    raise _untranslatable()


def _joined(join: Callable[[Any, Any], Any], tests: list[Test]) -> Test:
    return lambda batch: reduce(join, (test(batch) for test in tests))


def _compare(operator: Any, column: Any, constant: Any, schema: pa.Schema) -> Test:
    field = _field(column, schema)
    value = _constant(constant, field.type)
    return partial(_compared, operator, field.name, value)


def _compared(operator: Any, name: str, value: Any, batch: Batch) -> pa.Array:
    values = batch.column(name)
    if isinstance(value, datetime):  # Spark's times are in UTC here, and end at microseconds
        values = values.cast(pa.timestamp(values.type.unit))
        if values.type.unit == "ns":
            values = pc.floor_temporal(values, unit="microsecond")
        values = values.cast(pa.timestamp("us"))
    if not isinstance(value, float):
        return _COMPARISONS[operator](values, value)
    values = values.cast(pa.float64(), safe=False)
    # To Spark, NaN is larger than every number.
    return pc.if_else(
        pc.is_nan(values),
        operator in (exp.GT, exp.GTE, exp.NEQ),
        _COMPARISONS[operator](values, value),
    )


def _field(node: Any, schema: pa.Schema) -> pa.Field:
    if not isinstance(node, exp.Column) or node.table:
        raise _untranslatable()
    if node.name not in schema.names:
        known = [name for name in schema.names if name.isprintable()]
        raise InputError(
            f"--where cannot be used, since there is no column {node.name!r}; {suggest(node.name, known)}"
        )
    return schema.field(node.name)


def _constant(node: Any, stored: pa.DataType) -> Any:
    """The value to compare a column of this type with."""
    types = pa.types
    if isinstance(node, exp.Boolean) and types.is_boolean(stored):
        return node.this
    if types.is_signed_integer(stored) or types.is_floating(stored):
        return _number(node, stored)
    if isinstance(node, exp.Cast) and node.to.is_type("date") and types.is_temporal(stored):
        node = node.this if re.fullmatch(_DATE, node.name) else None
    if isinstance(node, exp.Literal) and node.is_string:
        try:
            if stored == pa.string():
                return node.this
            if types.is_date32(stored) and re.fullmatch(_DATE, node.this):
                return date.fromisoformat(node.this)
            if types.is_timestamp(stored) and re.fullmatch(f"{_DATE}({_TIME_OF_DAY})?", node.this):
                return datetime.fromisoformat(node.this)
        except ValueError:
            pass
    raise _untranslatable()


def _number(node: Any, stored: pa.DataType) -> int | float:
    sign, digits = (-1, node.this) if isinstance(node, exp.Neg) else (1, node)
    text = digits.this if isinstance(digits, exp.Literal) and not digits.is_string else ""
    if re.fullmatch(r"\d{1,18}", text) and pa.types.is_integer(stored):
        return sign * int(text)
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or len(text.strip("0.")) > _MOST_DIGITS:
        raise _untranslatable()
    if float(text) >= (_EXACT_IN_FLOAT32 if stored == pa.float32() else 10**_MOST_DIGITS):
        raise _untranslatable()
    return sign * float(text)


def _untranslatable() -> NeedsSpark:
    return NeedsSpark("this --where")
