"""The features that are fitted to labels: rates of categories, and scores of prose.

The driver chooses their parents, the map sends those along with the bins, each task cross-fits them
on its own rows, and the reduce merges the tasks' tables into the model's. Bins have fixed meanings,
so every task's trees can use the merged tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oss_spark.core.features.category_rates import CategoryRates
from oss_spark.core.features.encoding import Derived
from oss_spark.core.features.sources import BatchSource
from oss_spark.core.features.words import WordScore
from oss_spark.core.jit import Array
from oss_spark.core.training.inner_folds import InnerFolds
from oss_spark.core.training.plan import Scheme
from oss_spark.core.training.rates import TaskRates, cross_fit_rates, merge_rates
from oss_spark.core.training.rows import Rows
from oss_spark.core.training.word_weights import cross_fit_words, merge_words

_CODE_BYTES = 4


@dataclass(frozen=True, eq=False)
class TaskTables:
    rates: list[TaskRates]
    word_weights: list[Array]


@dataclass(frozen=True, eq=False)
class Learned:
    rated: list[tuple[int, ...]]  # the parents of each CategoryRates
    prose: list[int]  # the parent of each WordScore
    sizes: Array  # the rows of the table's majority, and of its minority
    text_bytes: int  # of a row's prose, on average

    @property
    def row_bytes(self) -> int:
        return self.n_features + _CODE_BYTES * len(self.coded) + self.text_bytes

    @property
    def n_features(self) -> int:
        return CategoryRates.width * len(self.rated) + WordScore.width * len(self.prose)

    @cached_property
    def coded(self) -> list[int]:
        """The features whose codes travel to the tasks, in the order of `Rows.codes`."""
        return sorted({parent for parents in self.rated for parent in parents})

    def with_parents(self, rows: Rows, source: BatchSource, kept: Array) -> Rows:
        """``rows`` are the ``kept`` ones of the source's batch."""
        codes = np.empty((len(rows), len(self.coded)), np.uint32)
        for place, feature in enumerate(self.coded):
            codes[:, place] = source.codes(feature)[kept]
        texts = np.empty((len(rows), len(self.prose)), object)
        for place, feature in enumerate(self.prose):
            texts[:, place] = source.texts(feature).to_numpy(zero_copy_only=False)[kept]
        return replace(rows, codes=codes, texts=texts)

    def cross_fit(
        self, training: Rows, held_out: Rows, scheme: Scheme
    ) -> tuple[Rows, Rows, TaskTables]:
        """Both sets of rows with the learned features' bins after their own, and the task's tables."""
        tables = TaskTables([], [])
        if not self.n_features:
            return training, held_out, tables
        rows = Rows.stack([training, held_out])
        inner = InnerFolds.deal(rows, len(training), scheme)
        codes = dict(zip(self.coded, rows.codes.T, strict=True))
        bins = [rows.bins]
        for parents in self.rated:
            own, rates = cross_fit_rates([codes[parent] for parent in parents], inner, self.sizes)
            bins.append(own.T)
            tables.rates.append(rates)
        for texts in rows.texts.T:
            own, weights = cross_fit_words(texts, inner, rows.keys.argsort(kind="stable"))
            bins.append(own.T)
            tables.word_weights.append(weights)
        rows = replace(rows, bins=np.hstack(bins), codes=rows.codes[:, :0], texts=rows.texts[:, :0])
        return rows.take(slice(len(training))), rows.take(slice(len(training), None)), tables

    def merge(self, by_task: Sequence[TaskTables]) -> list[Derived]:
        """Nothing, if no task could train."""
        rates = zip(*(tables.rates for tables in by_task), strict=True)
        weights = zip(*(tables.word_weights for tables in by_task), strict=True)
        return [
            *map(merge_rates, self.rated, rates),
            *map(merge_words, [(parent,) for parent in self.prose], weights),
        ]
