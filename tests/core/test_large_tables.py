"""The branches that only a large table takes, reached by lowering the limits."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from oss_spark.core import tuning
from oss_spark.core.features.sample import sample_size
from oss_spark.core.neighbours import selection, slabs
from oss_spark.core.scoring.model_file import model_id
from oss_spark.core.table import tables
from oss_spark.core.table.columns import Column
from oss_spark.core.training import merging, task
from oss_spark.sklearn import AdaBoostBalanceClassifier, OneSidedSelection
from samples import blobs

X, Y = blobs(12_000, 4)
N_MAJORITY, N_MINORITY = 10_800, 1200
NEW_X, NEW_Y = blobs(20_000, 4, seed=1)


@pytest.fixture
def lower(monkeypatch):
    def set_limits(**limits):
        for name, value in limits.items():
            monkeypatch.setattr(tuning, name, value)

    return set_limits


def fit(x=X, y=Y, **options):
    return AdaBoostBalanceClassifier(**options).fit(x, y).model_


def by_task(model, name):
    return np.array([account[name] for account in model.summary["partitions"]])


def assert_sound(model, held_out_auc=0.83):
    """The best possible ROC AUC is 0.856, and a tenth of the rows are positive."""
    chances = model.probability(NEW_X)
    assert roc_auc_score(NEW_Y, chances) > 0.83
    assert chances.mean() == pytest.approx(0.1, rel=0.1)
    assert model.summary["held_out"]["roc_auc"] == pytest.approx(held_out_auc, abs=0.04)


@pytest.mark.parametrize("limit", [{"MAX_TASK_ROWS": 2000}, {"MAX_TASK_BYTES": 4 * 2000}])
def test_tasks_multiply_to_stay_within_their_budget(lower, limit):
    lower(**limit)
    model = fit()
    assert model.summary["n_partitions"] == 6
    assert by_task(model, "majority_rows") == pytest.approx(2000, rel=0.1)
    assert model.summary["shed_as_easy"] == 0
    assert_sound(model)


@pytest.mark.parametrize(("budget", "n_held_out"), [(400, N_MINORITY), (120, 8 * 120)])
def test_a_minority_past_the_budget_is_sharded(lower, monkeypatch, budget, n_held_out):
    lower(MAX_TASK_ROWS=budget, MAX_TASKS=8)
    results, train = [], task._train
    monkeypatch.setattr(task, "_train", lambda *given: results.append(own := train(*given)) or own)
    model = fit()
    assert model.summary["n_partitions"] == tuning.MAX_TASKS
    for name in ("minority_rows", "majority_rows"):
        assert by_task(model, name).mean() == pytest.approx(budget, rel=0.15)
    assert model.summary["held_out"]["positives"] == pytest.approx(n_held_out, rel=0.05)
    # Held-out scores are those of single tasks, and such small ones rank far below their vote.
    bins = model.encoding.bin(tables.Table.of(NEW_X).batch(slice(None)))
    alone = [roc_auc_score(NEW_Y, result.validated.margins(bins)) for result in results]
    assert_sound(model, held_out_auc=np.mean(alone))


def test_the_tasks_that_a_table_needs_all_keep_their_trees(lower):
    lower(MAX_TASK_ROWS=800)
    summary = fit(n_rounds=10).summary
    assert (summary["n_partitions"], summary["trees"]) == (14, 140)


def test_importance_sampling_keeps_its_share_and_the_rates(lower):
    lower(MIN_KEPT_ROWS=3000, MIN_KEPT_PER_MINORITY=1)
    model = fit()
    assert N_MAJORITY - model.summary["shed_as_easy"] == pytest.approx(3000, rel=0.15)
    assert model.summary["held_out"]["rows"] == pytest.approx(len(Y), rel=0.001)
    assert_sound(model)


def test_distillation_follows_the_whole_vote_with_fewer_trees(lower, monkeypatch):
    lower(MIN_TASK_MAJORITY=1000, MIN_TASK_MAJORITY_PER_MINORITY=1)
    options = {"n_partitions": 20, "n_rounds": 20}
    distilled = fit(**options)
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "DISTIL_ADDED_TASKS", 0)
        only_kept = fit(**options)
    monkeypatch.setattr(merging, "distil", None)
    lower(MAX_UNDISTILLED_TASKS=20)
    whole = fit(**options)
    assert [model.summary["trees"] for model in (only_kept, distilled, whole)] == [100, 140, 400]

    def error(model):
        gaps = model.probability(NEW_X) - whole.probability(NEW_X)
        return np.mean(gaps**2)

    assert error(distilled) < 0.7 * error(only_kept)
    assert_sound(distilled)


@pytest.mark.parametrize(("selection", "method"), [("cnn", "cnn"), (None, "oss")])
def test_each_step_of_selection_removes_rows(selection, method):
    model = fit(selection=selection)
    assert set(by_task(model, "selection")) == {method}
    assert model.summary["removed_by_cnn"] > 0
    assert (model.summary["removed_by_tomek"] > 0) == (method == "oss")
    assert_sound(model)


@pytest.mark.parametrize(("width", "size"), [(1, 8192), (256, 8192), (512, 4096), (20_000, 1024)])
def test_a_wide_table_gets_a_smaller_sample(width, size):
    assert sample_size([Column("v", "vector", width)]) == size


def test_a_sample_of_part_of_each_class_is_enough(lower):
    lower(MAX_SAMPLE_VALUES=4 * 300, MIN_SAMPLE_ROWS=100)
    assert_sound(fit())


def test_batches_slabs_and_row_order_leave_the_model_alone(lower, monkeypatch):
    lower(MAX_SAMPLE_ROWS=500, MIN_KEPT_ROWS=3000, MIN_KEPT_PER_MINORITY=1, MAX_TASK_ROWS=800)
    options = {"selection": "oss", "oversampling": "smote", "block_rows": 16, "n_rounds": 10}
    whole = fit(**options)
    monkeypatch.setattr(tables, "_BATCH_ROWS", 700)
    monkeypatch.setattr(slabs, "_SLAB_VALUES", 400)
    order = np.random.default_rng(0).permutation(len(Y))
    assert model_id(fit(X[order], Y[order], **options)) == model_id(whole)


def test_smote_in_many_chunks_is_sound(monkeypatch):
    monkeypatch.setattr(task, "_SMOTE_CHUNK_VALUES", 4000)
    model = fit(oversampling="smote")
    removed = by_task(model, "removed_by_cnn") + by_task(model, "removed_by_tomek")
    lacking = by_task(model, "majority_rows") - removed - by_task(model, "minority_rows")
    assert np.array_equal(by_task(model, "added_by_oversampling"), lacking)
    assert_sound(model)


def test_tomek_suspects_may_be_checked_in_many_passes(monkeypatch):
    expected = OneSidedSelection().fit(X[:2000], Y[:2000]).sample_indices_
    monkeypatch.setattr(selection, "_SUSPECT_VALUES", 4 * 7)
    assert np.array_equal(OneSidedSelection().fit(X[:2000], Y[:2000]).sample_indices_, expected)


def test_many_copies_are_dealt_in_bundles_and_none_is_lost(lower):
    lower(MAX_DEALT_COPIES=64)
    x = (X[:, :2] > 0.5).astype(float)
    model = fit(x)
    assert by_task(model, "held_out_rows").sum() == pytest.approx(len(Y), abs=2)
    for kind in np.unique(x, axis=0):
        rate = Y[(x == kind).all(axis=1)].mean()
        assert model.probability(kind[None])[0] == pytest.approx(rate, rel=0.15)
