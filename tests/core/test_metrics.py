import numpy as np
import pytest
from sklearn import metrics

from oss_spark import InputError
from oss_spark.core.scoring.assessment import assess, in_top
from oss_spark.core.scoring.goals import decide
from oss_spark.core.scoring.metrics import Tally, summarise


def unit_tally(scores, positives, negatives):
    """Of rows that each weigh 1."""
    return Tally.of(scores, *[positives, negatives] * 3)


def scored(seed, n_rows=500):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 5, n_rows).round(2)
    y, weights = rng.random(n_rows) < scores, rng.choice([1.0, 10.0], n_rows)
    return scores, y, weights, unit_tally(scores, weights * y, weights * ~y)


@pytest.mark.parametrize("seed", range(5))
def test_figures_equal_scikit_learns_with_ties_and_weights(seed):
    scores, y, weights, tally = scored(seed)
    found = summarise(tally, 0.3)
    for name, function, predicted in [
        ("average_precision", metrics.average_precision_score, scores),
        ("roc_auc", metrics.roc_auc_score, scores),
        ("brier", metrics.brier_score_loss, scores),
        ("precision", metrics.precision_score, scores >= 0.3),
        ("recall", metrics.recall_score, scores >= 0.3),
        ("f1", metrics.f1_score, scores >= 0.3),
    ]:
        assert found[name] == pytest.approx(function(y, predicted, sample_weight=weights))


@pytest.mark.parametrize(
    ("goal", "worth"),
    [
        ("f2", lambda p, r, s, flagged: 5 * p * r / (4 * p + r + 1e-12)),
        ("g-mean", lambda p, r, s, flagged: r * s),
        ("top=0.1", lambda p, r, s, flagged: -abs(flagged - 0.1)),
    ],
)
def test_a_goal_gets_the_best_threshold(goal, worth):
    scores, _, weights, tally = scored(0)

    def judge(threshold):
        found = summarise(tally, threshold)
        flagged = np.average(scores >= threshold, weights=weights)
        return worth(found["precision"], found["recall"], found["specificity"], flagged)

    assert judge(decide(goal, tally, 0.5).threshold) == pytest.approx(max(map(judge, scores)))


@pytest.mark.parametrize(
    ("figure", "floor", "other"), [("precision", 0.3, "recall"), ("recall", 0.8, "specificity")]
)
def test_a_floor_gets_the_best_threshold_whose_interval_meets_it(figure, floor, other):
    *_, tally = scored(0, n_rows=5000)
    chosen = assess(tally, decide(f"{figure}={floor}", tally, 0.5).threshold, is_held_out=True)
    halfway = (tally.scores[1:] + tally.scores[:-1]) / 2
    candidates = [assess(tally, threshold, is_held_out=True) for threshold in halfway]
    sure = [found for found in candidates if found["intervals"][figure][0] >= floor]
    assert chosen["intervals"][figure][0] >= floor
    assert chosen[other] == max(found[other] for found in sure)


def test_costs_floors_and_typos():
    tally = unit_tally(np.array([0.1, 0.9]), np.array([1.0, 3.0]), np.array([9.0, 1.0]))
    assert decide("cost=1:19", tally, 0.5).threshold == 0.05
    assert "precision of 0.75" in decide("precision=0.9", tally, 0.5).shortfall
    with pytest.raises(InputError, match="must look like"):
        decide("precision=90", tally, 0.5)


def test_rows_that_tie_at_the_top_count_in_proportion():
    tally = unit_tally(
        np.array([0.1, 0.5, 0.9]), np.array([1.0, 2.0, 1.0]), np.array([14.0, 2.0, 0.0])
    )
    assert in_top(tally, 3) == pytest.approx(
        {"k": 3, "precision": 2 / 3, "recall": 0.5, "lift": 10 / 3}
    )


def test_intervals_are_as_wide_as_the_spread_between_samples():
    tallies = [unit_tally(s, y * 1.0, ~y * 1.0) for s, y, _, _ in map(scored, range(200))]
    spread = np.std([summarise(tally, None)["roc_auc"] for tally in tallies])
    low, high = assess(tallies[0], None)["intervals"]["roc_auc"]
    assert (high - low) / 3.92 == pytest.approx(spread, rel=0.3)


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    """The rows have unequal weights, and the truth is the figure of two million of them."""

    def tally(seed, n_rows):
        scores, y, weights, _ = scored(seed, n_rows)
        amounts = [amount * own for amount in (weights, 1, weights**2) for own in (y, ~y)]
        return Tally.of(scores, *amounts)

    truth = summarise(tally(1000, 2_000_000), 0.3)
    found = [assess(tally(seed, 1000), 0.3)["intervals"] for seed in range(400)]
    for name in truth.keys() - {"g_mean"}:
        is_held = [bounds[name][0] <= truth[name] <= bounds[name][1] for bounds in found]
        assert 0.92 <= np.mean(is_held) <= 0.99, name


def test_the_top_counts_rows_whatever_they_weigh():
    scores, y = np.arange(10.0), np.arange(10) % 3 == 0
    tally = Tally.of(scores, 7.0 * y, 50.0 * ~y, y, ~y, 49.0 * y, 2500.0 * ~y)
    assert in_top(tally, 4) == pytest.approx(
        {"k": 4, "precision": 0.5, "recall": 0.5, "lift": 1.25}
    )
