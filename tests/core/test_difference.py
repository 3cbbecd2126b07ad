import numpy as np
import pytest
from scipy.stats import t
from sklearn.metrics import average_precision_score

from oss_spark.core.scoring.difference import Pairing
from oss_spark.core.scoring.metrics import Tally


def scored(rng, n_rows):
    """Labels, and two scores that share most of their noise."""
    y, noise = rng.random(n_rows) < 0.05, rng.normal(size=(2, n_rows))
    return y, noise[0] + 2 * y, 0.8 * noise[0] + 0.6 * noise[1] + 1.6 * y


def difference(y, own, rival, weights):
    amounts = [amount * of_class for amount in (weights, 1.0, weights**2) for of_class in (y, ~y)]
    tallies = Tally.of(own, *amounts), Tally.of(rival, *amounts)
    pairing = Pairing(*tallies)
    found = pairing.difference(pairing.squares(own, rival, weights, y))
    return found["average_precision"], *found["intervals"]["average_precision"]


def test_the_variance_is_that_of_nudging_each_rows_weight():
    rng = np.random.default_rng(0)
    y, own, rival = scored(rng, 200)
    own, rival, weights = own.round(1), rival.round(1), rng.uniform(0.5, 2, 200)

    def gap(weights):
        first, second = (average_precision_score(y, s, sample_weight=weights) for s in (own, rival))
        return first - second

    moves = np.array([gap(weights * (1 + 1e-6 * row)) for row in np.eye(200)]) - gap(weights)
    n_trials = weights[y].sum() ** 2 / (weights[y] ** 2).sum()
    reach = t.ppf(0.975, n_trials - 1) * np.linalg.norm(moves / 1e-6)
    expected = gap(weights) + np.array([0, -reach, reach])
    assert difference(y, own, rival, weights) == pytest.approx(expected, abs=1e-5)


def test_the_interval_covers_the_true_difference_about_95_times_in_100():
    rng = np.random.default_rng(1)
    truth = difference(*scored(rng, 400_000), np.ones(400_000))[0]
    _, lows, highs = np.array([difference(*scored(rng, 1000), np.ones(1000)) for _ in range(400)]).T
    assert 0.91 < np.mean((lows < truth) & (truth < highs)) < 0.98


def test_scores_that_rank_alike_do_not_differ():
    y, own, _ = scored(np.random.default_rng(2), 500)
    assert difference(y, own, np.exp(own), np.ones(500)) == (0, 0, 0)
