"""How much to doubt each row's label, by a model that was trained without the row."""

import logging
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from oss_spark.core.features.input_schema import InputSchema
from oss_spark.core.jit import Array
from oss_spark.core.resampling.wrong_labels import ErrorRates
from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.core.table.hashing import CLASS_BIT, minority_of, scramble
from oss_spark.engines.dataset import Batch, Batches, Dataset
from oss_spark.options import TrainOptions
from oss_spark.workflows.lottery import KEY, keys_of
from oss_spark.workflows.selection import KIND, UNLABELLED
from oss_spark.workflows.training import train

log = logging.getLogger(__name__)

N_FOLDS = 3  # five found 1% more wrong labels, and train on twice as many rows
MIN_ROWS_TO_LEARN = 5  # of each class, outside any one fold

_TRAINS, _IS_POSITIVE = "\x1ftrains", "\x1fpositive"


def with_doubt(rows: Dataset, inputs: InputSchema, name: str) -> tuple[Dataset, list[str]]:
    """Rows that `judged` gave, with their doubt in the column ``name``; and any notes."""
    outputs = pa.schema({name: pa.float64()})
    sizes = rows.select([KEY, KIND]).fold(_count_by_fold_and_class, add, is_small=True)
    if (fewest := (sizes.sum(axis=0) - sizes).min()) < MIN_ROWS_TO_LEARN:
        note = (
            f"The doubt is null in every row. A model needs {MIN_ROWS_TO_LEARN} rows of each class, "
            f"and leaving out one of {N_FOLDS} folds leaves only {fewest}; give more distinct rows."
        )
        nulls = rows.map_batches(lambda batch: [pa.nulls(len(batch), pa.float64())], [KEY], outputs)
        return nulls, [note]
    models = [_train_without(fold, rows, inputs) for fold in range(N_FOLDS)]
    rates = ErrorRates.estimate(Tally.merge([model.held_out for model in models]))
    return rows.map_batches(partial(_doubt, models, rates), [*inputs.names, KEY, KIND], outputs), []


def folds_of(keys: Array) -> Array:
    """Copies of a row share a fold, whatever their labels.

    Keys are scrambled, so that these folds are unrelated to those that training makes of the rest.
    """
    return (scramble(keys & ~CLASS_BIT) % np.uint64(N_FOLDS)).astype(np.int64)


def _train_without(fold: int, rows: Dataset, inputs: InputSchema) -> Model:
    def roles(batch: Batch) -> list[Array]:
        keys = keys_of(batch)
        return [_is_labelled(batch) & (folds_of(keys) != fold), minority_of(keys)]

    log.info("Looking for wrong labels in fold %d of %d", fold + 1, N_FOLDS)
    outputs = pa.schema({_TRAINS: pa.bool_(), _IS_POSITIVE: pa.bool_()})
    others = rows.map_batches(roles, [KEY, KIND], outputs).where(_TRAINS)
    # The rows to judge come from the whole period, so validation does not go forward in time.
    options = TrainOptions(
        features=inputs.names, positive=[True], random_folds=True, seed=inputs.seed
    )
    return train(others.select([*inputs.names, _IS_POSITIVE]), _IS_POSITIVE, options)


def _doubt(models: list[Model], rates: ErrorRates, batch: Batch) -> list[pa.Array]:
    keys, chances = keys_of(batch), np.zeros(len(batch))
    folds = folds_of(keys)
    for fold in np.unique(folds):
        chances[folds == fold] = models[fold].score(batch.filter(folds == fold))
    return [pa.array(rates.doubt(chances, minority_of(keys)), mask=~_is_labelled(batch))]


def _count_by_fold_and_class(batches: Batches) -> Any:
    sizes = np.zeros(2 * N_FOLDS, np.int64)
    for batch in batches:
        keys = keys_of(batch)[_is_labelled(batch)]
        sizes += np.bincount(2 * folds_of(keys) + minority_of(keys), minlength=len(sizes))
    return sizes.reshape(N_FOLDS, 2)


def _is_labelled(batch: Batch) -> Array:
    return np.asarray(batch.column(KIND)) != UNLABELLED
