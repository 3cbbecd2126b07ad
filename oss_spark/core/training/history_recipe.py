"""Choose a log's recipe for history from its profile: the time, the windows and the amounts."""

from dataclasses import replace

import numpy as np

from oss_spark.core import tuning
from oss_spark.core.features.encoding import Encoding
from oss_spark.core.features.input_schema import InputSchema, Profile
from oss_spark.core.features.sample import Sample
from oss_spark.core.features.timeline import read_moments
from oss_spark.core.history.events import MICROSECONDS, NO_ENTITY, entity_keys
from oss_spark.core.history.recipe import Amount, Entity, Recipe
from oss_spark.core.jit import Array
from oss_spark.core.table.hashing import rows_by_class
from oss_spark.core.table.labels import Classes
from oss_spark.core.training.boosting import train_pilot
from oss_spark.core.training.diagnostics import feature_importances
from oss_spark.core.training.forward import choose_forward, event_column
from oss_spark.core.training.settings import Settings, settle
from oss_spark.errors import InputError
from oss_spark.options import TrainOptions, parse_duration

_UNITS_PER_LARGE_AMOUNT = 2**26


def choose_recipe(
    inputs: InputSchema,
    classes: Classes,
    profile: Profile,
    entities: list[list[str]],
    options: TrainOptions,
) -> Recipe:
    """``inputs`` has the entities' columns among its features."""
    sample, sizes = profile.collector.sample(), (classes.n_majority, classes.n_minority)
    ids = {column for columns in entities for column in columns}
    # A monotone column is no amount: its ratio to an entity's mean would follow no order.
    free = [
        own for own in inputs.columns if own.name not in ids and own.name not in inputs.monotone
    ]
    others = replace(inputs, columns=free)
    encoding = Encoding.learn(inputs.columns, sample, profile.categories)
    settings = settle(options, sizes, classes.n_majority, encoding.n_features)
    forward = choose_forward(profile.timeline, encoding, settings, options, sum(sizes))
    time = event_column(forward, encoding, sample)
    if time is None or (forward and not forward.is_calendar):
        raise InputError(
            "entity needs the time of each row's event, as dates or timestamps; name that column "
            "with time_col."
        )

    timed = profile.timeline.sample.sample() if profile.timeline else sample
    moments = np.unique(read_moments(timed.rows, time)) / MICROSECONDS
    gaps = np.diff(moments[~np.isnan(moments)])
    if not len(gaps):
        raise InputError(f"All rows have the same {time!r}, so none has a history; drop entity.")
    chosen = [
        Entity(columns, _windows(gaps, _rows_per_entity(timed, columns, sum(sizes))))
        for columns in entities
    ]
    longest = max(entity.windows[-1] for entity in chosen)
    others = others.without(others.row_ids(sample, sum(sizes)))
    return Recipe(
        time,
        chosen,
        _amounts(encoding, sample, others.names, settings),
        inputs.label,
        classes,
        label_delay=parse_duration(options.label_delay) if options.label_delay else None,
        usual_gap=float(np.clip(gaps.max(), tuning.MIN_USUAL_GAP * longest, longest / 2)),
    )


def id_columns(entities: list[list[str]], profile: Profile) -> list[str]:
    """Those that are no features. A column that is only part of an entity, such as a country, may stay."""
    return [
        name
        for columns in entities
        for name in columns
        if len(columns) == 1 or (name in profile.categories and profile.categories[name].by_hash)
    ]


def _rows_per_entity(sample: Sample, columns: list[str], n_rows: int) -> float:
    """For a typical row's entity: from how often two rows of the majority's sample share one."""
    keys = entity_keys(sample.rows, columns)[rows_by_class(sample.keys)[0]]
    sizes = np.unique(keys[keys != NO_ENTITY], return_counts=True)[1]
    return float(1 + n_rows * (sizes * (sizes - 1)).sum() / max(sizes.sum(), 1) ** 2)


def _windows(gaps: Array, rows_per_entity: float) -> list[int]:
    """From the longest that the log can teach, down to the shortest that tells of a burst.

    ``gaps`` are the seconds between the sample's different times.
    """
    span = gaps.sum()
    room = max(span * tuning.MAX_WINDOW_SHARE, gaps.min())
    longest = max(own for own in (*tuning.WINDOWS, *tuning.LONGEST_WINDOWS) if own <= max(room, 1))
    shortest = max(gaps.min(), span / rows_per_entity * tuning.MIN_ROWS_IN_WINDOW)
    shorter = [own for own in tuning.WINDOWS if shortest <= own < longest]
    return [*shorter, longest][-tuning.MAX_WINDOWS :]


def _amounts(
    encoding: Encoding, sample: Sample, names: list[str], settings: Settings
) -> list[Amount]:
    """The numbers among ``names`` that a pilot leans on most."""
    features = {
        column.name: span.start
        for column, span in encoding.spans
        if column.kind == "number"
        and column.name in names
        and len(encoding.edges[span.start]) >= tuning.MIN_VALUES_OF_AMOUNT
    }
    bins, source = encoding.bin(sample.rows), encoding.source(sample.rows)
    pilot = train_pilot(bins, sample.keys, encoding.is_category, settings)
    importances = feature_importances(pilot, [bins[:, rows] for rows in rows_by_class(sample.keys)])
    amounts = []
    for name in sorted(features, key=lambda own: -importances[features[own]])[: tuning.MAX_AMOUNTS]:
        values = source.numbers(features[name])
        values = values[np.isfinite(values)]
        large = max(np.quantile(abs(values[values != 0]), 0.99), 1e-30)
        unit = 2.0 ** np.ceil(np.log2(large)) / _UNITS_PER_LARGE_AMOUNT
        is_signed = np.mean(values < 0) > tuning.MAX_NEGATIVE_SHARE
        amounts.append(Amount(name, float(unit), bool(is_signed)))
    return amounts
