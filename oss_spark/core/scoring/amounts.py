"""What a miss of each row would cost, for a goal such as cost=5:amount."""

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, kind_of, numbers
from oss_spark.core.table.values import as_kind
from oss_spark.errors import InputError

MAX_AMOUNT = 1e30  # so that sums stay finite
AMOUNT_ROLE = "the goal takes the cost of a miss from it"


def read_amounts(name: str, values: pa.Array) -> Array:
    """A missing, negative or infinite amount counts as 0: nothing is known to be at stake."""
    require_amounts(name, values.type)
    try:
        found = numbers(Column(name, "number"), as_kind(name, "number", values))[:, 0]
    except InputError:
        raise not_amounts(name) from None
    return np.where((found > 0) & (found < MAX_AMOUNT), found, 0.0)


def require_amounts(name: str, stored: pa.DataType) -> None:
    """Text passes, since it may spell numbers."""
    try:
        if kind_of(name, stored) in ("number", "text"):
            return
    except InputError:
        pass
    raise not_amounts(name)


def not_amounts(name: str) -> InputError:
    return InputError(
        f"Column {name!r} holds values that are not numbers, but {AMOUNT_ROLE}; convert it to "
        "numbers, or name another column."
    )


def no_amount_note(name: str | None, n_rows: int) -> list[str]:
    if not n_rows:
        return []
    return [f"{n_rows:,} rows have no amount above 0 in {name!r}, so they cannot be flagged."]
