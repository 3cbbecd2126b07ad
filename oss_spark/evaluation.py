"""Evaluate a loaded model on a table in memory, such as a DataFrame."""

from typing import Any

from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.queues import Capacity
from oss_spark.core.table.tables import Table
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.errors import python_messages
from oss_spark.workflows.comparison import Evaluation, compare
from oss_spark.workflows.in_memory import with_inputs


@python_messages()
def evaluate(
    model: Model,
    table: Any,
    *,
    label: str | None = None,
    weight_col: str | None = None,
    by: str | None = None,
    score_col: str | None = None,
    capacity: str | int | None = None,
    history: Any = None,
    n_jobs: int | None = None,
) -> Evaluation:
    """What ``oss-spark evaluate --json`` prints, for a table that has the label."""
    limit = Capacity.parse(capacity)
    inputs, notes = with_inputs(model, Table.of(table), n_jobs, history)
    rows = LocalDataset.of(inputs, n_jobs)
    return compare(rows, model, label, weight_col, by, capacity=limit, rival=score_col, notes=notes)
