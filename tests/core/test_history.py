"""History against a slow, obvious twin, and what can never change a row's features."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oss_spark.core.history import in_memory, scan, windows
from oss_spark.core.history.events import TIME, events_of, schema_of
from oss_spark.core.history.recipe import Amount, Entity, Recipe
from oss_spark.core.history.scan import EntityScan
from oss_spark.core.table.labels import Classes
from oss_spark.engines.dataset import Scanning
from oss_spark.engines.spark import scanning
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
    return np.column_stack([values for own in scans for values in own.by_feature(events, len(log))])


def twin(recipe, entity, rows, row):
    if any(pd.isna(row[name]) for name in ["at", *entity.columns]):
        return [np.nan] * len(list(recipe.features_of(entity)))
    own = [other for other in rows if all(other[name] == row[name] for name in entity.columns)]

    def age(other):
        return (row["at"] - other["at"]).total_seconds()

    ages = sorted(age(other) for other in own if age(other) > 0)
    too_old = min(ages[windows.MAX_EARLIER_ROWS :], default=np.inf)
    own = [other for other in own if age(other) < too_old]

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
    st.sampled_from([4, 999]),
)
def test_features_equal_the_twins(seed, n_rows, delay, chunk_rows, max_earlier_rows):
    recipe, log = replace(RECIPE, label_delay=delay), random_log(seed, n_rows)
    rows = log.to_dict("records")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_CHUNK_ROWS", chunk_rows)
        patch.setattr(windows, "MAX_EARLIER_ROWS", max_earlier_rows)
        patch.setattr(scan, "_GATHERED_ROWS", chunk_rows)
        check_against_the_twin(recipe, log, rows)


def check_against_the_twin(recipe, log, rows):
    expected = [
        [value for own in recipe.entities for value in twin(recipe, own, rows, row)] for row in rows
    ]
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


def relayed(log, identities, n_buckets):
    """Spark's stages, with a sort in place of each shuffle. Gives the outputs by identity."""
    scans = [EntityScan(RECIPE, place) for place in range(2)]
    job = Scanning([], partial(events_of, RECIPE), schema_of(RECIPE), TIME, scans, len(log))
    relay = scanning.Relay(job, n_buckets)
    rows = pa.table(log.assign(**dict(zip(scanning.IDENTITY.names, identities.T, strict=True))))
    batches = relay.start(job.events_of, rows.to_batches(50))
    for stage in (partial(relay.pass_on, 0), relay.finish):
        runs = pa.Table.from_batches(list(batches)).sort_by("slice")
        tasks = (runs.filter(pc.equal(runs["bucket"], own)) for own in range(n_buckets))
        batches = [batch for task in tasks for batch in stage(iter(task.to_batches(7)))]
    return pa.Table.from_batches(batches).rename_columns(["a", "b", "outputs"]).to_pandas()


@settings(max_examples=20)
@given(
    st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([5, 999]), st.sampled_from([4, 999])
)
def test_a_log_in_buckets_and_slices_gets_the_same_features(seed, n_buckets, chunk, max_earlier):
    log = random_log(seed, 150)
    numbers = np.append(np.arange(150), np.arange(20))  # some rows come twice
    log = log.iloc[numbers].reset_index(drop=True)
    identities = np.column_stack([1 + numbers % 100 * 2**40, numbers])  # and some hashes collide
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "_CHUNK_ROWS", chunk)
        patch.setattr(windows, "MAX_EARLIER_ROWS", max_earlier)
        found, expected = relayed(log, identities, n_buckets), features(RECIPE, log)
    has_entity = log[["at", "card"]].notna().all(axis=1)
    assert sorted(found["b"]) == sorted(set(numbers[has_entity]))
    assert np.array_equal(np.stack(found["outputs"]), expected[found["b"]], equal_nan=True)


@pytest.mark.parametrize(("max_earlier_rows", "n_kept"), [(999, 150), (30, 30)])
def test_a_huge_entity_is_held_only_as_far_back_as_it_is_seen(
    monkeypatch, max_earlier_rows, n_kept
):
    monkeypatch.setattr(scanning, "_CHUNK_ROWS", 100)
    monkeypatch.setattr(windows, "MAX_EARLIER_ROWS", max_earlier_rows)
    numbers = np.arange(20_000)
    log = random_log(0, 20_000).assign(at=START + pd.to_timedelta(numbers * 6, "min"), card="a")
    held, add_up = [], windows._add_up
    monkeypatch.setattr(windows, "_add_up", lambda own: held.append(len(own.times)) or add_up(own))
    assert len(relayed(log, np.column_stack([numbers + 1, numbers]), 2)) == 20_000
    assert max(held) <= 100 + n_kept + 2  # the look-back has 150 rows
