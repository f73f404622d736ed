"""Selectors' values against worked examples, brute force, dnn-tip and scikit-learn."""

import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from dnn_tip import neuron_coverage
from dnn_tip.surprise import DSA, LSA
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from failrank.ranking import coverage, diversity
from failrank.ranking.dropout import summarise_passes
from failrank.ranking.selector import Signals
from failrank.ranking.surprise import measure_surprise
from failrank.records import Answers
from rankers import answered, ranker


def signals_of(probs=None, **on_demand):
    count = len(probs if probs is not None else next(iter(on_demand.values())))
    probs = np.float32(np.tile([0.6, 0.4], (count, 1)) if probs is None else probs)
    return replace(Signals.from_arrays(probs, np.ones((count, 2))), on_demand=on_demand)


def rank(name, signals):
    return ranker(name, signals).rank(Answers.none(len(signals.probs)), len(signals.probs))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("deepgini", [0.62, 0.185, 0.0]),
        ("maxp", [0.5, 0.1, 0.0]),
        ("margin", [0.8, 0.15, 0.0]),
        ("entropy", [1.029653, 0.394398, 0.0]),
    ],
)
def test_uncertainty_matches_a_worked_example(name, expected):
    ranking = rank(name, signals_of([[0.2, 0.5, 0.3], [0.9, 0.05, 0.05], [0, 0, 1]]))
    assert ranking.scores == pytest.approx(expected, abs=1e-6)
    assert ranking.rows.tolist() == [0, 1, 2]


def test_mcp_takes_the_closest_call_of_every_boundary_in_each_round():
    probs = [
        [0.50, 0.45, 0.05],  # 0 against 1, ratio 0.9
        [0.50, 0.40, 0.10],  # 0 against 1, 0.8
        [0.60, 0.36, 0.04],  # 0 against 1, 0.6
        [0.08, 0.90, 0.02],  # 1 against 0, 0.09
        [0.10, 0.30, 0.60],  # 2 against 1, 0.5
        [0.05, 0.15, 0.80],  # 2 against 1, 0.19
    ]
    assert rank("mcp", signals_of(probs)).rows.tolist() == [0, 4, 3, 1, 5, 2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("var", [0.09, 0.01, 0, 0]),
        ("weighted_var", [0.18, 0.0125, 0, 0]),
        ("kl", [0.693147, 0, 0, 0]),  # ln 2 less the paper's divergences: 0, and three times ln 2
        ("mean_entropy", [0.693147, 0.500402, 0.325083, 0.673012]),
        ("bald", [0.693147 - 0.500402, 0.500402 - (0.325083 + 0.610864) / 2, 0, 0]),
    ],
)
def test_dropout_scores_match_a_worked_example(name, expected):
    assert rank(name, two_passes()).scores == pytest.approx(expected, abs=1e-6)


def two_passes():
    first_class = np.array([[0.8, 0.9, 0.9, 0.6], [0.2, 0.7, 0.9, 0.6]])
    passes = np.stack([first_class, 1 - first_class], axis=2)
    return signals_of(passes.mean(axis=0), dropout=summarise_passes(passes))


@pytest.mark.parametrize(("name", "order"), [("var_p", [0, 1, 3, 2]), ("kl_p", [0, 3, 1, 2]), ("kl", [0, 1, 2, 3])])
def test_ties_go_to_the_less_confident(name, order):
    assert rank(name, two_passes()).rows.tolist() == order


@given(st.lists(st.tuples(st.sampled_from([0, 1e-30, 1e-9, 0.1, 0.10000001]), st.integers(50, 99)), min_size=1))
def test_breaking_ties_never_overrules_the_variance(items):
    variance, top = np.float32(items).T
    rows = rank("var_p", signals_of(np.c_[top, 100 - top] / 100, dropout=variance[:, None])).rows
    assert np.array_equal(rows, np.lexsort((top, -variance)))


@pytest.fixture(scope="module")
def activations():
    """Pool activations, their classes, training activations and theirs."""
    random = np.random.default_rng(0)
    centres, mixing = random.normal(size=(3, 6)), random.normal(size=(6, 6))
    pool, train = random.integers(3, size=40), random.integers(3, size=150)
    return (
        centres[pool] + random.normal(size=(40, 6)) @ mixing,
        pool,
        centres[train] + random.normal(size=(150, 6)) @ mixing,
        train,
    )


@pytest.mark.filterwarnings("ignore:The version of scipy")
def test_lsa_and_dsa_match_dnn_tip(activations):
    points, predicted, train, train_predicted = activations
    signals = signals_of(surprise=measure_surprise(*activations))
    assert rank("dsa", signals).scores == pytest.approx(DSA(train, train_predicted)(points, predicted))
    for c in range(3):
        expected = LSA(train[train_predicted == c])(points[predicted == c])
        assert rank("lsa", signals).scores[predicted == c] == pytest.approx(expected)


def test_silhouette_matches_scikit_learn(activations):
    points, predicted, train, train_predicted = activations
    expected = [
        silhouette_samples([x, *train], [c, *train_predicted])[0] for x, c in zip(points, predicted, strict=True)
    ]
    assert -rank("silhouette", signals_of(surprise=measure_surprise(*activations))).scores == pytest.approx(expected)


def test_surprise_copes_with_dead_neurons_far_items_and_untrained_classes(activations):
    points, predicted, train, train_predicted = (array.copy() for array in activations)
    train[:, 0] = points[:, 0] = 0
    points[0, 0], points[1], predicted[2] = 5, 1e4, 7
    surprise = measure_surprise(points, predicted, train, train_predicted)
    assert np.isfinite(surprise).all()
    assert np.argsort(-surprise[:, 0])[:3].tolist() == [2, 1, 0]
    assert surprise.argmax(axis=0).tolist() == [2, 2, 2]


def test_coverage_matches_dnn_tip():
    random = np.random.default_rng(0)
    train, pool = ([random.normal(size=(count, width)) for width in (5, 9)] for count in (12, 50))
    ranges = coverage.TrainingRanges([layer[start : start + 5] for layer in train] for start in (0, 5, 10))
    signals = signals_of(coverage=ranges.measure(pool), activity=coverage.measure_activity(pool))
    lows, highs, spreads = ([reduce(layer, axis=0) for layer in train] for reduce in (np.min, np.max, np.std))
    scaled = [(layer - layer.min(1, keepdims=True)) / np.ptp(layer, axis=1, keepdims=True) for layer in pool]
    peers = {
        "nc": neuron_coverage.NAC(0.2)(scaled),
        "kmnc": neuron_coverage.KMNC(lows, highs, 1000)(pool),
        "nbc": neuron_coverage.NBC(lows, highs, spreads, 0)(pool),
        "snac": neuron_coverage.SNAC(highs, spreads, 0)(pool),
    }
    for name, (covered, profiles) in peers.items():
        assert len(set(covered)) > 2
        assert rank(name, signals).scores == pytest.approx(covered / profiles[0].size)


def test_anc_and_the_ends_of_a_range_match_a_worked_example():
    ranges = coverage.TrainingRanges([[np.array([[4.0, 0, 0, 0], [0, 4, 0.5, 0]])]])
    signals = signals_of(coverage=ranges.measure([np.array([[4.0, 0, 0, 0], [1, 0, 0.5, 0], [0, 0, 3, 3]])]))
    assert rank("anc", signals).scores.tolist() == [0, 0.25, 0.5]
    assert rank("nbc", signals).scores.tolist() == [0, 0, 0.25]


def test_the_training_ranges_keep_no_activations():
    batches = ([np.full((32, 2000), float(step))] for step in range(200))  # 100 MB in all
    tracemalloc.start()
    coverage.TrainingRanges(batches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


def test_kcenter_matches_a_worked_example():
    signals = signals_of(features=np.float32([[0], [1], [4], [9], [10], [6]]))
    ranking = ranker("kcenter", signals).rank(answered(np.zeros(6, int), np.array([0])), 5)
    assert ranking.rows.tolist() == [4, 2, 5, 1, 3]
    assert ranking.scores[ranking.rows].tolist() == [10, 4, 2, 1, 1]


def test_past_the_last_greedy_pick_items_follow_by_distance(monkeypatch):
    monkeypatch.setattr(diversity, "MAX_PICKS", 1)
    signals = signals_of(features=np.float32([[0], [1], [4], [8], [10], [5]]))
    assert ranker("kcenter", signals).rank(answered(np.zeros(6, int), np.array([0])), 5).rows.tolist() == [
        4,
        5,
        2,
        3,
        1,
    ]


def test_badge_draws_as_kmeans_plus_plus_does_on_the_gradients():
    probs = np.array([[0.6, 0.4], [0.2, 0.8], [0.7, 0.3], [0.45, 0.55], [0.9, 0.1]])
    features = np.array([[3, 1], [1, 2], [2, 2], [0, 1], [4, 0]])
    gradients = np.array([np.outer(p - np.eye(2)[p.argmax()], f).ravel() for p, f in zip(probs, features, strict=True)])
    squares, signals = cdist(gradients, gradients, "sqeuclidean"), signals_of(probs, features=features)
    draws = Counter(tuple(ranker("badge", signals, seed=seed).rank(Answers.none(5), 3).rows) for seed in range(3000))
    assert {first for first, _, _ in draws} == {0}  # The largest gradient.
    for second in range(1, 5):
        then = np.minimum(squares[0], squares[second])
        for third in range(1, 5):
            expected = squares[0, second] / squares[0].sum() * then[third] / then.sum()
            assert draws[0, second, third] / 3000 == pytest.approx(expected, abs=0.02)
