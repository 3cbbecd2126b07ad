"""scikit-learn's conventions for ``X``, ``y`` and ``random_state``."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d, validate_data

from oss_spark.core.table.columns import choose_features
from oss_spark.core.table.tables import Table, has_named_columns, plain_matrix
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.errors import InputError
from oss_spark.options import TableOptions

LABEL = "\x1flabel"


def read_table(estimator: Any, X: Any, *, fitting: bool) -> Table:
    """Tables with named columns pass as they are; arrays get scikit-learn's usual checks."""
    if not has_named_columns(X) and not fitting and hasattr(estimator, "feature_names_in_"):
        return Table.of(X)  # it may hold text, and its columns are matched to the fitted table's
    if not has_named_columns(X):
        X = plain_matrix(X) if isinstance(X, np.ndarray) else X
        return Table.of(
            validate_data(estimator, X, reset=fitting, accept_sparse="csr", ensure_all_finite=False)
        )
    table = Table.of(X)
    if fitting:
        estimator.n_features_in_ = len(table.columns)
        estimator.feature_names_in_ = np.array(list(table.columns), object)
    return table


def as_dataset(
    table: Table, y: Any, options: TableOptions, n_jobs: int | None
) -> tuple[LocalDataset, str | None]:
    """The rows, with ``y`` as their column ``LABEL``; and the name that ``y`` goes by."""
    labelled = with_column(table, LABEL, y)
    name = label_name(y, labelled.columns[LABEL], table)
    choose_features(list(table.columns), options.features, options.exclude, name)
    options.exclude = [own for own in options.exclude or [] if own != name]
    columns = {own: values for own, values in labelled.columns.items() if own != name}
    return LocalDataset.of(replace(table, columns=columns), n_jobs), name


def with_column(table: Table, name: str, values: Any) -> Table:
    """For ``y``, and for the arguments that go with it."""
    is_flat = name == LABEL or np.asarray(values).ndim == 1
    if not is_flat or len(column := read_labels(values)) != table.n_rows:
        role = "y" if name == LABEL else name.strip("()")
        raise InputError(f"{role} must have one value for each of the {table.n_rows:,} rows.")
    return replace(table, columns=table.columns | {name: column})


def read_labels(y: Any) -> pa.Array:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pa.Array | pa.ChunkedArray) or hasattr(y, "to_arrow"):
        labels = pa.chunked_array(y).combine_chunks() if not isinstance(y, pa.Array) else y
    else:
        values = y if hasattr(y, "iloc") and y.ndim == 1 else column_or_1d(y, warn=True)
        try:
            labels = pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise InputError(f"Unknown label type: y mixes types ({error}); use one.") from None
    if pa.types.is_dictionary(labels.type):
        labels = labels.cast(labels.type.value_type)
    return labels.cast(pa.string()) if labels.type == pa.string_view() else labels


def index_note(X: Any, y: Any) -> list[str]:
    if (
        not (hasattr(X, "iloc") and hasattr(y, "iloc"))
        or len(X) != len(y)
        or X.index.equals(y.index)
    ):
        return []
    return [
        "X and y have different indexes, and labels are matched to rows by position. If they "
        "belong together by index, pass y.loc[X.index]."
    ]


def label_name(y: Any, labels: pa.Array, table: Table) -> str | None:
    """A column of this name is no feature. One that ``y`` was merely computed from stays."""
    name = getattr(y, "name", None)
    if not isinstance(name, str):
        return None
    return (
        name
        if name not in table.columns or read_labels(table.columns[name]).equals(labels)
        else None
    )


def seed_of(random_state: Any, seed: int) -> int:
    if random_state is None:
        return seed
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
