"""History against a slow, obvious twin, and what can never change a row's features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oss_spark.core.history import in_memory, windows
from oss_spark.core.history.events import TIME, events_of
from oss_spark.core.history.recipe import Amount, Entity, Recipe
from oss_spark.core.history.windows import EntityScan
from oss_spark.core.table.labels import Classes
from samples import START

HOUR = 3600
RECIPE = Recipe(
    "at",
    [Entity(["card"], [HOUR, 2 * HOUR, 5 * HOUR, 12 * HOUR]), Entity(["card", "shop"], [8 * HOUR])],
    [Amount("amount", 2.0**-10, is_signed=False), Amount("change", 2.0**-10, is_signed=True)],
    "fraud",
    Classes([1], [0], 1, 9, 0),
    label_delay=3 * HOUR,
    usual_gap=HOUR,
)


def random_log(seed, n_rows):
    """On whole hours, so that many rows share a time or lie on a window's edge. Anything may be null."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({
        "at": START + pd.to_timedelta(rng.integers(40, size=n_rows), "h"),
        "card": rng.choice(["a", "a", "b", "c"], n_rows),
        "shop": rng.integers(2, size=n_rows),
        "amount": rng.integers(1, 80, n_rows) / 4,
        "change": rng.integers(-40, 40, n_rows) / 4,
        "fraud": rng.random(n_rows) // 0.7,
    })  # fmt: skip
    return log.mask(rng.random(log.shape) < 0.06)


def features(recipe, log, log_start=windows.ABSENT):
    events = events_of(recipe, pa.RecordBatch.from_pandas(log))
    scans = [EntityScan(recipe, place, log_start) for place in range(len(recipe.entities))]
    return np.vstack(
        [in_memory.scan_groups(events, s.group, TIME, s, len(s.outputs)) for s in scans]
    ).T


def twin(recipe, entity, rows, row):
    if any(pd.isna(row[name]) for name in ["at", *entity.columns]):
        return [np.nan] * len(list(recipe.features_of(entity)))
    own = [other for other in rows if all(other[name] == row[name] for name in entity.columns)]

    def age(other):
        return (row["at"] - other["at"]).total_seconds()

    def within(window, delay=0):
        return [other for other in own if delay < age(other) <= delay + window]

    def mean(values):
        known = [value for value in values if value == value]
        return sum(known) / len(known) if known else np.nan

    found = [len(within(window)) for window in entity.windows]
    found.append(min(map(age, within(entity.windows[-1])), default=np.nan) / HOUR)
    for amount in recipe.amounts:
        for window in entity.windows[-3:]:
            usual, value = (
                mean(other[amount.column] for other in within(window)),
                row[amount.column],
            )
            found += [usual, value - usual if amount.is_signed else value / usual]
    if recipe.label_delay is None:
        return found
    for window in entity.windows[-3:]:
        labels = [other["fraud"] for other in within(window, recipe.label_delay)]
        found += [labels.count(1), mean(labels)]
    ripe = within(entity.windows[-1], recipe.label_delay)
    last = min((age(other) for other in ripe if other["fraud"] == 1), default=np.nan)
    since = sum(age(other) < last and other["fraud"] == 0 for other in ripe)
    return [*found, last / HOUR, since if last == last else np.nan]


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(1, 70),
    st.sampled_from([None, 0, 3 * HOUR]),
    st.sampled_from([3, 999]),
)
def test_features_equal_the_twins(seed, n_rows, delay, chunk_rows):
    recipe, log = replace(RECIPE, label_delay=delay), random_log(seed, n_rows)
    rows = log.to_dict("records")
    expected = [
        [value for own in recipe.entities for value in twin(recipe, own, rows, row)] for row in rows
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_CHUNK_ROWS", chunk_rows)
        patch.setattr(in_memory, "_SORTED_ROWS", chunk_rows)
        np.testing.assert_allclose(features(recipe, log), expected, rtol=1e-6, atol=1e-9)
    if pd.isna(rows[0]["at"]):
        return
    one = in_memory.record_with_history(recipe, rows[0], rows)
    np.testing.assert_allclose(
        [one[name] for name in recipe.features], expected[0], rtol=1e-6, atol=1e-9
    )


@given(st.integers(0, 10**6), st.integers(16, 39))
def test_order_later_rows_unripe_labels_and_the_far_past_change_nothing(seed, hour):
    log, now = random_log(seed, 300), START + pd.Timedelta(hours=hour)
    log["amount"] *= np.pi
    is_now, ages = log["at"] == now, (now - log["at"]).dt.total_seconds()
    changed = log.assign(fraud=log["fraud"].mask(ages <= RECIPE.label_delay, 1 - log["fraud"]))
    changed = changed[ages.between(0, RECIPE.look_back)].sample(frac=1, random_state=seed)
    found = pd.DataFrame(features(RECIPE, changed), changed.index).loc[log.index[is_now]]
    assert np.array_equal(found, features(RECIPE, log)[is_now], equal_nan=True)


def test_in_training_a_count_whose_window_starts_before_the_log_is_missing():
    log = random_log(0, 200).dropna()
    hours = (log["at"] - START).dt.total_seconds() / HOUR
    found = pd.DataFrame(
        features(RECIPE, log, START.value // 1000), log.index, list(RECIPE.features)
    )
    assert found["card: rows in the last 5 hours"].isna().equals(hours < 5)
    assert found["card: positives in the last labelled 5 hours"].isna().equals(hours < 8)


def test_a_huge_entity_is_held_only_as_far_back_as_its_windows_reach(monkeypatch):
    monkeypatch.setattr(windows, "_CHUNK_ROWS", 100)
    log = random_log(0, 20_000).assign(
        at=START + pd.to_timedelta(np.arange(20_000) * 6, "min"), card="a"
    )
    events, held, add_up = events_of(RECIPE, pa.RecordBatch.from_pandas(log)), [], windows._add_up
    monkeypatch.setattr(windows, "_add_up", lambda own: held.append(len(own.times)) or add_up(own))
    chunks = EntityScan(RECIPE, 0)(events[start : start + 50] for start in range(0, 20_000, 50))
    assert sum(len(rows) for rows, _ in chunks) == 20_000
    assert max(held) < 3 * 150  # the look-back has 150 rows
