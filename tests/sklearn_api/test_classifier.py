import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from oss_spark import InputError
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import blobs, payments

HASHED_FOLDS = (
    "A weight is not a count: a common row is dealt among the folds, and a weighted one is not."
)
EXPLAINED = {
    "check_sample_weight_equivalence_on_dense_data": HASHED_FOLDS,
    "check_sample_weight_equivalence_on_sparse_data": HASHED_FOLDS,
}


def fit(table, **options):
    return Classifier(**options).fit(table.drop(columns="fraud"), table["fraud"])


@parametrize_with_checks([Classifier()], expected_failed_checks=lambda _: EXPLAINED)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_ranks_and_is_calibrated_on_new_rows(fitted):
    new = payments(30_000, seed=1)
    chances = fitted.predict_proba(new)[:, 1]
    assert roc_auc_score(new["fraud"], chances) > 0.88
    assert chances.mean() == pytest.approx(new["fraud"].mean(), rel=0.15)
    assert (fitted.predict(new) == (chances >= fitted.threshold_)).all()
    assert fitted.feature_names_in_[fitted.feature_importances_.argmax()] == "risk"


def test_the_model_depends_on_the_rows_and_the_seed_alone(fitted, table):
    expected, X, y = fitted.predict_proba(table), table.drop(columns="fraud"), table["fraud"]
    retyped = table.astype({"age": float, "channel": "category", "abroad": "int8"})
    for other in [
        fit(table.sample(frac=1, random_state=0), n_jobs=1),
        fit(retyped, n_jobs=3),
        Classifier().fit(pl.from_pandas(X), pl.from_pandas(y)),
        Classifier().fit(pa.table(X), pa.array(y)),
        pickle.loads(pickle.dumps(fitted)),
    ]:
        assert (other.predict_proba(table) == expected).all()
    assert (fit(table, seed=1).predict_proba(table) != expected).any()


def test_sparse_rows_equal_dense_ones():
    X, y = blobs(500, 8)
    X[abs(X) < 1] = 0
    expected = Classifier().fit(X, y).predict_proba(X)
    assert (
        Classifier().fit(sparse.csc_array(X), y).predict_proba(sparse.csr_matrix(X)) == expected
    ).all()


@pytest.mark.parametrize(
    "labels", [(1, 2), (1, -1), ("yes", "no"), (False, True), (1, 0), (0.5, 2.5)]
)
def test_any_two_labels_work(labels):
    X, y = blobs(400, 2)
    model = Classifier(n_rounds=10).fit(X, np.array(labels)[y])
    rare = list(model.classes_).index(labels[1])
    assert model.summary_["positive"] == [labels[1]]
    assert set(model.predict(X)) == set(labels)
    assert roc_auc_score(y, model.predict_proba(X)[:, rare]) > 0.8


def test_the_positive_class_may_be_the_common_one():
    X, y = blobs(1000, 2)
    model = Classifier(positive=[0]).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.8
    assert model.summary_["held_out"]["average_precision"] > 0.95


def test_many_classes_need_positive_or_one_versus_rest():
    X, y = blobs(600, 3)
    grades = np.where(y, 3 + np.arange(600) % 2, 5 + np.arange(600) % 2)
    with pytest.raises(InputError, match=r"4 classes, 3 \(\d+ rows\)"):
        Classifier().fit(X, grades)
    assert Classifier(positive=[3, 4]).fit(X, grades).summary_["positives"] == y.sum()
    assert OneVsRestClassifier(Classifier(n_rounds=5)).fit(X, grades).predict_proba(X).shape == (
        600,
        4,
    )


def test_grid_search(table):
    search = GridSearchCV(
        Classifier(), {"n_rounds": np.array([1, 40])}, scoring="average_precision", cv=2
    )
    assert search.fit(table.drop(columns="fraud"), table["fraud"]).best_params_ == {"n_rounds": 40}


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(2000), "one class only"),
        (np.arange(2000) / 7, "measurement"),
        ([None] * 2000, "no labelled rows"),
    ],
)
def test_unusable_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        Classifier().fit(blobs(2000, 2)[0], y)


def test_all_bad_options_are_listed_together(table):
    with pytest.raises(InputError, match=r"n_rounds is 0.*oversampling is 'smot'"):
        fit(table, n_rounds=0, oversampling="smot")


def test_rows_without_a_label_or_a_weight_change_nothing(fitted, table):
    extra = payments(300, seed=2)
    unlabelled = fit(pd.concat([table, extra.assign(fraud=np.nan)]))
    weightless = fit(pd.concat([table.assign(w=1), extra.assign(w=0)]), weight_col="w")
    assert "300 rows that have no label" in unlabelled.summary_["notes"][0]
    for model in (unlabelled, weightless):
        assert (model.predict_proba(table) == fitted.predict_proba(table)).all()


def test_weights_move_the_probabilities():
    X, y = blobs(4000, 2)
    weights = np.where(y, 1, 10)
    chances = Classifier().fit(X, y, sample_weight=weights).predict_proba(X)[:, 1]
    assert np.average(chances, weights=weights) == pytest.approx(
        np.average(y, weights=weights), rel=0.2
    )


def test_twenty_positives_give_a_usable_model():
    X, y = blobs(2000, 3, share=0.01)
    new_X, new_y = blobs(20_000, 3, share=0.01, seed=1)
    model = Classifier().fit(X, y)
    assert roc_auc_score(new_y, model.predict_proba(new_X)[:, 1]) > 0.7
    assert model.predict(new_X).any()


@pytest.mark.parametrize("n_positives", [1, 2, 5])
def test_smote_with_too_few_neighbours_says_so(n_positives):
    X, y = blobs(100, 2, share=n_positives / 100)
    model = Classifier(oversampling="smote").fit(X, y)
    assert any("SMOTE" in note for note in model.summary_["notes"])
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("rare", [np.nan, np.inf, 1e9 + 2], ids=["null", "infinity", "last digit"])
def test_a_split_can_single_out_a_value(rare):
    y = np.arange(1000) % 10 == 0
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": np.where(y, rare, 1e9 + rng.choice([0, 1, 3, 4], 1000)),
            "noise": rng.random(1000),
            "empty": None,
        }
    )
    assert (Classifier().fit(X, y).predict(X) == y).all()


def test_ids_are_left_out_and_giveaways_named(table):
    wider = table.assign(
        ref=[f"r{i}" for i in range(len(table))],
        row=np.arange(len(table)),
        refund=table["fraud"] * 5,
    )
    ids, giveaway = fit(wider).summary_["notes"]
    assert "'ref', 'row'" in ids
    assert "'refund'" in giveaway


def test_many_levels_and_unseen_ones():
    rng = np.random.default_rng(0)
    shops = rng.zipf(1.3, 100_000) % 50_000
    y = rng.random(100_000) < np.where(shops % 7 == 3, 0.3, 0.01)
    model = Classifier().fit(pd.DataFrame({"shop": shops.astype(str)}), y)
    risky, safe, unseen = model.predict_proba(pd.DataFrame({"shop": ["3", "2", "new"]}))[:, 1]
    assert safe < unseen < risky


def test_scoring_matches_columns_by_name(fitted, table):
    shuffled = table[table.columns[::-1]].assign(extra=[[1]] * len(table))
    assert (fitted.predict_proba(shuffled) == fitted.predict_proba(table)).all()
    with pytest.raises(InputError, match="no column 'age'"):
        fitted.predict_proba(table.drop(columns="age"))
    with pytest.raises(InputError, match="trained on it as number"):
        fitted.predict_proba(table.assign(age="old"))


def test_decimals_and_future_times_score_like_their_equals(fitted, table):
    rows = table.dropna()[:50]
    later = rows.assign(
        at=(rows["at"] + pd.DateOffset(years=28)).dt.tz_convert(
            "Asia/Tokyo"
        ),  # the calendar repeats
        amount=[Decimal(str(amount)) for amount in rows["amount"]],
    )
    assert (fitted.predict_proba(later) == fitted.predict_proba(rows)).all()


def test_one_record_scores_as_in_a_table(fitted, table):
    records = table[:100].to_dict("records")
    assert [fitted.model_.score_record(r) for r in records] == pytest.approx(
        fitted.model_.probability(table[:100])
    )
    assert fitted.model_.predict_proba(records[0]).shape == (1, 2)
    with pytest.raises(InputError, match="'age' holds values of type string"):
        fitted.model_.score_record(records[0] | {"age": "forty"})


@pytest.mark.parametrize("copies", [1, 3])
def test_shuffled_labels_show_chance_when_held_out(copies):
    X, y = blobs(6000, 6)
    y = np.random.default_rng(1).permutation(y)
    held_out = Classifier().fit(X.repeat(copies, axis=0), y.repeat(copies)).summary_["held_out"]
    assert held_out["roc_auc"] == pytest.approx(0.5, abs=0.04)
    assert held_out["average_precision"] == pytest.approx(0.1, abs=0.02)


def test_validation_by_group_does_not_reward_memory():
    rng = np.random.default_rng(0)
    people = rng.integers(400, size=6000)
    X, y = rng.normal(size=(400, 5))[people] + rng.normal(0, 0.01, (6000, 5)), people % 8 == 0
    by_rows, by_groups = (
        Classifier().fit(X, y).summary_,
        Classifier().fit(X, y, groups=people).summary_,
    )
    assert by_rows["held_out"]["roc_auc"] > 0.95
    assert by_groups["held_out"]["roc_auc"] < 0.62
    assert "by groups" in by_groups["validation"]


@pytest.mark.parametrize("grouped", [False, True])
def test_validation_in_time_sees_a_change_and_the_model_still_learns_it(grouped):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=8000), "era": np.arange(8000) >= 6500, "day": np.arange(8000) // 10}
    )
    y = np.where(X["era"], -X["x"], X["x"]) > 1.3
    model = Classifier(time_col="day").fit(X, y, groups=np.arange(8000) % 97 if grouped else None)
    assert "forward in time by 'day'" in model.summary_["validation"]
    assert model.summary_["held_out"]["roc_auc"] < 0.6
    assert average_precision_score(y[6500:], model.predict_proba(X[6500:])[:, 1]) > 0.95


def test_rows_marked_for_validation_are_never_learned(table):
    wrong = payments(1000, seed=3).assign(
        check=True, fraud=lambda rows: (rows["risk"] < -1.5).astype(int)
    )
    model = fit(pd.concat([table.assign(check=False), wrong]), validation_col="check")
    assert model.summary_["rows"] == len(table)
    assert roc_auc_score(wrong["fraud"], model.predict_proba(wrong)[:, 1]) < 0.3


def test_a_table_of_a_few_repeated_rows_gets_each_cells_rate():
    rng = np.random.default_rng(0)
    cells, rates = rng.integers(6, size=60_000), np.array([0.01, 0.3, 0.02, 0.1, 0.005, 0.05])
    model = Classifier().fit(cells[:, None], rng.random(60_000) < rates[cells])
    assert model.predict_proba(np.arange(6)[:, None])[:, 1] == pytest.approx(rates, rel=0.3)


def test_the_papers_partitions():
    def sizes(share):
        parts = Classifier(preset="paper").fit(*blobs(4000, 2, share)).summary_["partitions"]
        return np.array(
            [(part["majority_rows"], part["minority_rows"], part["trees"]) for part in parts]
        )

    disjoint, covering = sizes(0.05), sizes(0.4)
    assert disjoint[:, 0].sum() == 3800
    assert disjoint[:, 1:].tolist() == [[200, 10]] * 4
    assert covering[:, :2] == pytest.approx(np.full((4, 2), 1600), rel=0.05)


def test_the_goal_changes_without_retraining(table):
    model = fit(table, goal="recall=0.9")
    assert model.summary_["held_out"]["recall"] >= 0.9
    assert model.set_goal("precision=0.7").summary_["held_out"]["precision"] >= 0.7


def test_too_many_features_are_refused():
    with pytest.raises(InputError, match="limit of 20,000"):
        Classifier().fit(sparse.eye_array(10, 10**6, format="csr"), np.arange(10) == 0)


def test_only_the_label_itself_is_kept_out_of_the_features(table):
    assert "fraud" not in Classifier(n_rounds=1).fit(table, table["fraud"]).summary_["importances"]
    assert (
        "risk"
        in Classifier(n_rounds=1).fit(table, table["risk"].shift(-1) > 1).summary_["importances"]
    )


def test_shedding_keeps_probabilities_and_held_out_figures_true():
    (X, y), (new_X, new_y) = (blobs(300_000, 4, share=0.01, seed=seed) for seed in (0, 1))
    model = Classifier().fit(X, y)
    chances, summary = model.predict_proba(new_X)[:, 1], model.summary_
    assert summary["shed_as_easy"] > 200_000
    assert summary["removed_by_cnn"] > 0
    assert chances.mean() == pytest.approx(0.01, rel=0.1)
    assert summary["held_out"]["average_precision"] == pytest.approx(
        average_precision_score(new_y, chances), abs=0.02
    )
    shuffled = Classifier().fit(X, new_y).summary_["held_out"]
    assert shuffled["roc_auc"] == pytest.approx(0.5, abs=0.02)


def test_many_partitions_cost_neither_quality_nor_trees(table):
    few, many = (fit(table, n_partitions=n_partitions, n_rounds=50) for n_partitions in (4, 40))
    new = payments(30_000, seed=1)
    worse, better = (
        average_precision_score(new["fraud"], model.predict_proba(new)[:, 1])
        for model in (few, many)
    )
    assert better > worse - 0.01
    assert many.summary_["trees"] <= 2 * few.summary_["trees"]


def test_thousands_of_levels_are_each_learned():
    rng = np.random.default_rng(0)
    shops = rng.integers(2000, size=300_000)
    y = rng.random(300_000) < np.where(shops % 20 == 0, 0.2, 0.01)
    model = (
        Classifier()
        .fit(pd.DataFrame({"shop": shops.astype(str), "x": rng.random(300_000)}), y)
        .model_
    )
    each = pd.DataFrame({"shop": np.arange(2000).astype(str), "x": 0.5})
    assert roc_auc_score(np.arange(2000) % 20 == 0, model.probability(each)) > 0.99
    assert [model.score_record(record) for record in each.to_dict("records")] == pytest.approx(
        model.probability(each)
    )


def test_sparse_rows_may_be_unsorted_repeated_or_hold_zeros_and_nan():
    rng = np.random.default_rng(0)
    values = rng.choice([0.0, -0.0, 1.0, 2.5, -3.0, np.nan], 9000)
    X = sparse.csr_matrix((values, rng.integers(20, size=9000), np.arange(0, 9001, 6)), (1500, 20))
    dense, before = X.toarray(), X.indices.copy()
    y = (dense[:, 3] > 0) | (rng.random(1500) < 0.03)
    expected = Classifier().fit(dense, y).predict_proba(dense)
    assert np.array_equal(Classifier().fit(X, y).predict_proba(X), expected)
    assert np.array_equal(X.indices, before)


def ranking(X, y):
    """Average precision on the second half, having learned from the first."""
    half = len(y) // 2
    model = Classifier().fit(X[:half], y[:half])
    return average_precision_score(y[half:], model.predict_proba(X[half:])[:, 1])


def test_levels_that_hide_an_order_rank_nearly_as_well_as_their_numbers():
    X, y = make_classification(
        60_000, 8, n_informative=6, n_clusters_per_class=4, weights=[0.97], random_state=0
    )
    names = np.random.default_rng(0).permutation(1000).astype(str)
    texts = pd.DataFrame(names[np.rint(X * 6).astype(int)]).add_prefix("c")
    assert ranking(texts, y) > 0.85 * ranking(X, y)


def test_hundreds_of_useless_columns_do_not_drown_few_positives():
    X, y = make_classification(
        40_000,
        200,
        n_informative=12,
        n_clusters_per_class=4,
        weights=[0.975],
        flip_y=0,
        shuffle=False,
        random_state=0,
    )
    order = np.random.default_rng(0).permutation(len(y))
    assert ranking(X[order], y[order]) > 0.7 * ranking(X[order, :14], y[order])


def test_weights_of_any_size_give_finite_scores():
    X, y = make_classification(3000, 5, weights=[0.9], random_state=0)
    weights = 10.0 ** np.random.default_rng(0).integers(-35, 30, len(y))
    for algorithm in ("logistic", "gentle", "discrete"):
        model = Classifier(algorithm=algorithm, learning_rate=2)
        assert np.isfinite(model.fit(X, y, weights).predict_proba(X)).all()
