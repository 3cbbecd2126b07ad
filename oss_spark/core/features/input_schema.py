"""How a batch of a labelled table is read: which columns play which part."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from oss_spark.core import tuning
from oss_spark.core.features.categories import CategoryCounts
from oss_spark.core.features.monotone import Monotone
from oss_spark.core.features.sample import Sample, SampleCollector
from oss_spark.core.features.sources import BatchSource, Slot
from oss_spark.core.features.timeline import Timeline
from oss_spark.core.features.words import is_prose
from oss_spark.core.jit import Array
from oss_spark.core.table.columns import Column, choose_features, is_time, kind_of, numbers, seconds
from oss_spark.core.table.hashing import (
    canonical,
    checksum,
    checksum_with_classes_swapped,
    minority_of,
    positions,
    row_keys,
    with_values,
)
from oss_spark.core.table.labels import is_among, read_labels
from oss_spark.errors import InputError, require_columns
from oss_spark.options import Label, TableOptions, TrainOptions

# `InputSchema.labelled` adds this Boolean column. Its name is one that no user would choose.
IS_MINORITY = "\x1fminority"
ROLES = ("weight_col", "group_col", "time_col", "validation_col")
MAX_FEATURES = 20_000
_ID_NAME = re.compile(
    r"^(unnamed: 0|_c0|index)$|(^|[\W_])(id|key|no|number)$|(?-i:[a-z]I[dD]$)", re.I
)


def needed_columns(
    names: Sequence[str], options: TableOptions, label: str | None
) -> tuple[list[str], dict[str, str]]:
    """The features among ``names``, and the column given for each other role."""
    roles = {role: name for role in ROLES if (name := getattr(options, role, None))}
    for role, name in roles.items():
        require_columns([name], names, f"named by {role}")
    exclude = [*(options.exclude or []), *(roles[role] for role in roles if role != "time_col")]
    return choose_features(names, options.features, exclude, label), roles


def time_candidates(options: TableOptions, schema: pa.Schema) -> list[str]:
    """The columns by which validation may go forward."""
    if not isinstance(options, TrainOptions) or options.random_folds or options.validation_col:
        return []
    if options.time_col:
        return [options.time_col]
    if options.preset and not options.label_delay:
        return []
    return sorted(column.name for column in schema if is_time(column.type))


@dataclass
class Profile:
    """What the first pass learns."""

    collector: SampleCollector
    timeline: Timeline | None  # if validation may go forward in time
    checksum: Array
    categories: dict[str, CategoryCounts]  # by text column
    notes: list[str] = field(default_factory=list)  # on what was left out

    def merge(self, other: "Profile") -> "Profile":
        self.collector.merge(other.collector)
        self.checksum = self.checksum + other.checksum
        for name, counts in self.categories.items():
            counts.merge(other.categories[name])
        if self.timeline and other.timeline:
            self.timeline.merge(other.timeline)
        return self

    def swap_classes(self) -> None:
        """Become the profile of the same rows with the other class as the minority."""
        self.collector.swap_classes()
        self.checksum = checksum_with_classes_swapped(self.checksum)
        if self.timeline:
            self.timeline.sample.swap_classes()


@dataclass(frozen=True)
class InputSchema:
    columns: list[Column]  # the features
    label: str
    minority: list[Label]  # its values in the rarer class
    roles: dict[str, str]  # by one of ROLES, its column
    times: list[str]  # columns that may hold the time of the event, be they features or not
    seed: int
    # Whether a row's key covers its exact times, and not only their month, day, weekday and hour.
    has_exact_times: bool
    monotone: Monotone

    def __post_init__(self) -> None:
        width = sum(column.width for column in self.columns)
        if empty := [column.name for column in self.columns if not column.width]:
            raise InputError(f"Column {empty[0]!r} holds no numbers; exclude it.")
        if width > MAX_FEATURES:
            raise InputError(
                f"The table has {width:,} features, over the limit of {MAX_FEATURES:,}; choose "
                "fewer, and pass categories as text rather than one-hot."
            )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def needed(self) -> list[str]:
        """Every column that a batch must have."""
        return list(dict.fromkeys([*self.names, *self.roles.values(), *self.times, self.label]))

    def labelled(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rows to work on, with their class."""
        labels = read_labels(batch.column(self.label))
        batch = batch.append_column(IS_MINORITY, is_among(labels, self.minority))
        return with_weight(
            batch.filter(labels.is_valid()) if labels.null_count else batch, self.roles
        )

    def keys(self, batch: pa.RecordBatch) -> Array:
        keys = row_keys(batch, self.columns, np.asarray(batch.column(IS_MINORITY)), self.seed)
        for column in self.columns:
            if column.kind == "time" and self.has_exact_times:
                keys = with_values(keys, seconds(batch.column(column.name)))
        return keys

    def profile(self, batches: Iterable[pa.RecordBatch]) -> Profile:
        profile = Profile(
            SampleCollector(self.columns),
            Timeline.empty(self.columns, self.times) if self.times else None,
            np.zeros(3, np.uint64),
            {c.name: CategoryCounts() for c in self.columns if c.kind == "text"},
        )
        for batch in batches:
            self.add_to(profile, batch)
        return profile

    def add_to(self, profile: Profile, batch: pa.RecordBatch) -> None:
        batch = self.labelled(batch)
        if "validation_col" in self.roles:
            batch = batch.filter(~self.is_validation(batch))
        keys = self.keys(batch)
        profile.checksum += checksum(keys)
        profile.collector.add(batch.select(self.names), keys)
        for name, counts in profile.categories.items():
            counts.add(batch.column(name))
        if profile.timeline:
            profile.timeline.add(batch.select(sorted({*self.names, *self.times})), keys)

    def weights(self, batch: pa.RecordBatch) -> Array:
        if "weight_col" not in self.roles:
            return np.ones(batch.num_rows)
        return read_weights(batch.column(self.roles["weight_col"]), self.roles["weight_col"])

    def is_validation(self, batch: pa.RecordBatch) -> Array:
        return read_flags(batch.column(self.roles["validation_col"]), self.roles["validation_col"])

    def group_positions(self, batch: pa.RecordBatch) -> Array:
        name = self.roles["group_col"]
        as_text = pa.record_batch({name: batch.column(name).cast(pa.string())})
        no_class = np.zeros(batch.num_rows, bool)
        return positions(row_keys(as_text, [Column(name, "text")], no_class, self.seed))

    def row_ids(self, sample: Sample, n_rows: int) -> list[str]:
        """The columns that only name a row: they teach nothing, and hide repeats. Never all of them."""
        free = [column for column in self.columns if column.name not in self.monotone]
        ids = [column.name for column in free if _is_id(column, sample, n_rows)]
        return ids if len(ids) < len(self.columns) else []

    def without(self, names: Collection[str]) -> "InputSchema":
        kept = [column for column in self.columns if column.name not in names]
        return replace(self, columns=kept) if names else self


def with_weight(batch: pa.RecordBatch, roles: dict[str, str]) -> pa.RecordBatch:
    """The rows that do not weigh 0."""
    if not (name := roles.get("weight_col")):
        return batch
    weights = read_weights(batch.column(name), name)
    return batch if weights.all() else batch.filter(weights > 0)


def read_weights(values: pa.Array, name: str) -> Array:
    if kind_of(name, values.type) == "number":
        weights = numbers(Column(name, "number"), values)[:, 0]
        if ((weights >= 0) & (weights < 1e30)).all():
            # With only 24 bits each, weights add up to the same total in any order.
            return weights.astype(np.float32).astype(np.float64)
    raise InputError(
        f"The weights in {name!r} must all be finite numbers, 0 or more; fill or drop the others."
    )


def read_flags(values: pa.Array, name: str) -> Array:
    if not pa.types.is_boolean(values.type):
        raise InputError(
            f"Column {name!r} has type {values.type}; mark validation rows with a Boolean."
        )
    return np.asarray(values.fill_null(False))


def _is_id(column: Column, sample: Sample, n_rows: int) -> bool:
    """A row counter; or a column that names a row and predicts nothing."""
    values = sample.rows.column(column.name)
    if column.kind not in ("text", "number") or len(values) < tuning.MIN_ROWS_TO_FIND_IDS:
        return False
    if column.kind == "text" and is_prose(BatchSource([Slot(column, 0)], sample.rows).texts(0)):
        return False
    found = canonical(column, values)[:, 0]
    is_known = np.isfinite(found)
    if (~is_known).mean() > tuning.MAX_REPEATS_OF_ID or (found[is_known] % 1).any():
        return False
    found, is_minority = found[is_known], minority_of(sample.keys)[is_known]
    n_distinct = max(sample.count_distinct_majority(), np.count_nonzero(~is_minority))
    # In a sample of a large table, nearly all values differ even if each has several rows.
    counts = np.unique(found[~is_minority], return_counts=True)[1]
    n_pairs = (counts * (counts - 1)).sum() / 2
    by_chance = tuning.MAX_REPEATS_OF_ID * counts.sum() ** 2 / n_distinct
    of_minority = found[is_minority]
    n_repeats = len(of_minority) - len(np.unique(of_minority))
    if n_pairs > by_chance + 2 or n_repeats > tuning.MAX_REPEATS_OF_ID * len(of_minority) + 1:
        return False
    if column.kind == "text" or np.ptp(found) < 2 * n_rows:
        return True
    # Other distinct whole numbers may be amounts or seconds, unless their name says otherwise.
    return bool(_ID_NAME.search(column.name)) and not _ranks_the_classes(found, is_minority)


def _ranks_the_classes(values: Array, is_minority: Array) -> bool:
    if is_minority.all() or not is_minority.any():
        return False
    ranks = values.argsort().argsort() / len(values)
    gap = abs(ranks[is_minority].mean() - ranks[~is_minority].mean())
    error = np.sqrt((1 / is_minority.sum() + 1 / (~is_minority).sum()) / 12)
    return bool(gap > tuning.ID_STANDARD_ERRORS * error)
