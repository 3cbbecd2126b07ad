"""Whether a DataFrame is cheaper to compute again than to keep, judged by its optimised plan."""

import re
from typing import Any

from pyspark.sql import DataFrame

_CHEAP_STEP = re.compile(
    r"(Project|Filter|Union|Range|LocalRelation|InMemoryRelation)\b|Relation .* (parquet|orc)$"
)
_COSTLY_OR_RANDOM = re.compile(r"\b(UDF|rand|randn|randstr|uniform|uuid|shuffle)\(")
_INDENT = " :+-"


def is_cheap(df: DataFrame) -> bool:
    """True of columnar files and of caches, under filters and built-in expressions at most."""
    cache_depth = None
    for line in _optimised_plan(df).splitlines():
        step = line.lstrip(_INDENT)
        depth = len(line) - len(step)
        if not step or (cache_depth is not None and depth > cache_depth):
            continue  # how a cache was filled costs nothing now
        if not _CHEAP_STEP.match(step) or _COSTLY_OR_RANDOM.search(step):
            return False
        cache_depth = depth if step.startswith("InMemoryRelation") else None
    return True


def _optimised_plan(df: Any) -> str:
    """`DataFrame.explain` can only print it."""
    if hasattr(type(df), "_explain_string"):  # Spark Connect
        plans = df._explain_string(extended=True)
        return str(plans.split("== Optimized Logical Plan ==")[1].split("== Physical Plan ==")[0])
    return str(df._jdf.queryExecution().optimizedPlan().toString())
