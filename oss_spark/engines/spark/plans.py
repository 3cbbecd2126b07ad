"""What a DataFrame's plan tells of its cost."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

_CHEAP_STEP = re.compile(
    r"(Project|Filter|Union|Range|LocalRelation|InMemoryRelation)\b|Relation .* (parquet|orc), Statistics"
)
# A VectorAssembler is a UDF of a struct. It runs again faster than a cache fills.
_COSTLY_OR_RANDOM = re.compile(r"\b(UDF\((?!struct\()|(rand|randn|randstr|uniform|uuid|shuffle)\()")
_CLOCK = re.compile(r"\b(current_date|current_timestamp|curdate|localtimestamp|now)\(")
# Spark gives a source of unknown size in EiB.
_TEN_GIB_OR_MORE = re.compile(r"Relation.*sizeInBytes=(\d\d[\d.]* GiB|[\d.]+ [TP]iB)")
_STEP_COLUMNS = re.compile(r"^Output \[\d+\]: \[(.*)\]\nInput \[\d+\]: \[(.*)\]$", re.M)
_INDENT = " :+-"


def is_cheap(df: DataFrame) -> bool:
    """True of columnar files and of caches, under filters, built-in expressions and assemblers.

    Such a plan is quick to run again, and gives the same rows.
    """
    steps = _steps_above_caches(_optimised_plan(df))
    if not steps or not all(map(_CHEAP_STEP.match, steps)):
        return False
    if any(step.startswith("InMemoryRelation") for step in steps):
        return not _COSTLY_OR_RANDOM.search("\n".join(steps))
    # Only one form shows all of a wide step's expressions, and only another that it reads the clock.
    whole, unoptimised = _explain(df, "formatted"), _explain(df, "extended")
    return not (_COSTLY_OR_RANDOM.search(whole) or _CLOCK.search(unoptimised))


def is_assembled(df: DataFrame, vector: str, names: Sequence[str]) -> bool:
    """Whether a VectorAssembler made ``vector``, and ``df`` still has the columns ``names`` that it saw."""
    counts = Counter(name.lower() for name in df.columns)  # Spark ignores case
    if any(counts[name.lower()] != 1 or not name.isidentifier() for name in [vector, *names]):
        return False
    plan = _explain(df.select(vector, *names), "formatted")
    steps = _STEP_COLUMNS.findall(plan)
    # A plan numbers each column, as in age#7. One that is replaced gets a new number, but a
    # union's columns have the numbers of its first part, whatever the others hold.
    if not steps or re.search(r"\) Union\b", plan):
        return False
    numbered_vector, *numbered = steps[-1][0].split(", ")
    if [own.partition("#")[0] for own in numbered] != list(names):
        return False
    # An assembler counts as nondeterministic, so Spark merges no later step into it.
    assembles = re.compile(rf"UDF\(struct\([^\]]*\)\) AS {re.escape(numbered_vector)}\b")
    return any(
        assembles.search(outputs) and set(numbered) <= set(inputs.split(", "))
        for outputs, inputs in steps
    )


def is_huge(df: DataFrame) -> bool:
    return bool(_TEN_GIB_OR_MORE.search(_optimised_plan(df)))


def _steps_above_caches(plan: str) -> list[str]:
    """How a cache was filled costs nothing now."""
    steps, cache_depth = [], None
    for line in filter(None, plan.splitlines()):
        step = line.lstrip(_INDENT)
        depth = len(line) - len(step)
        if cache_depth is None or depth <= cache_depth:
            steps.append(step)
            cache_depth = depth if step.startswith("InMemoryRelation") else None
    return steps


def _optimised_plan(df: DataFrame) -> str:
    """Empty if the site's settings cut it short."""
    found = re.search(
        "== Optimized Logical Plan ==(.*?)== Physical Plan ==", _explain(df, "cost"), re.S
    )
    return found[1] if found else ""


def _explain(df: Any, mode: str) -> str:
    """What `DataFrame.explain` would print."""
    if hasattr(type(df), "_explain_string"):  # Spark Connect
        return str(df._explain_string(mode=mode))
    return str(df._sc._jvm.PythonSQLUtils.explainString(df._jdf.queryExecution(), mode))
