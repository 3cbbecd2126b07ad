"""Calendar periods, in UTC. Times are seconds since 1970, with NaN for a missing one."""

import numpy as np
import pyarrow as pa

from oss_spark.core.jit import Array
from oss_spark.core.table.columns import seconds
from oss_spark.core.table.values import as_kind

_DAY = 86_400
_LENGTHS = {"hour": 3600, "day": _DAY, "week": 7 * _DAY, "month": 31 * _DAY, "year": 366 * _DAY}
_FIRST_MONDAY = 4 * _DAY
_NUMPY_UNITS = {"hour": "m", "day": "D", "week": "D", "month": "M", "year": "Y"}
_MOST_PERIODS, _MOST_WANTED_PERIODS = 62, 200


def read_times(batch: pa.RecordBatch, name: str) -> Array:
    return seconds(as_kind(name, "time", batch.column(name)))


def period_starts(times: Array, unit: str) -> Array:
    """When each time's period starts. A week starts on Monday."""
    if unit in ("month", "year"):
        moments = np.floor(np.nan_to_num(times)).astype(np.int64).astype("datetime64[s]")
        starts = moments.astype(f"datetime64[{_NUMPY_UNITS[unit]}]").astype("datetime64[s]")
        return np.where(np.isnan(times), np.nan, starts.astype(np.int64))
    return np.floor((times - _FIRST_MONDAY) / _LENGTHS[unit]) * _LENGTHS[unit] + _FIRST_MONDAY


def period_name(start: float, unit: str) -> str:
    """Such as 2024-03-04T09:00, 2024-03-04 for a day or a week, and 2024-03."""
    return str(np.datetime64(int(start), "s").astype(f"datetime64[{_NUMPY_UNITS[unit]}]"))


def unit_for(span: float, wanted: str | None = None) -> str:
    """The period that cuts so many seconds into a readable number: ``wanted``, if that does."""
    if wanted and span <= _MOST_WANTED_PERIODS * _LENGTHS[wanted]:
        return wanted
    fitting = (own for own in ("day", "week", "month") if span <= _MOST_PERIODS * _LENGTHS[own])
    return next(fitting, "year")
