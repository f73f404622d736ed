"""Fast LSA and DSA give what the slow ways give, on float32 activations and on awkward ones."""

import numpy as np
import pytest
from dnn_tip.surprise import DSA, LSA
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde

from failrank.ranking import distances, surprise
from failrank.ranking.surprise import TrainingTraces, measure_surprise


def activations(count, width, seed, classes=2):
    """Rectified mixtures of a few factors, with their classes."""
    shared, random = np.random.default_rng(0), np.random.default_rng(seed)
    centres, mixing = shared.normal(size=(classes, 16)), shared.normal(size=(16, width)) / 8
    predicted = random.integers(classes, size=count)
    signal = (centres[predicted] + random.normal(size=(count, 16))) @ mixing
    return np.maximum(signal + random.normal(1, 0.3, (count, width)), 0).astype(np.float32), predicted


def slow_dsa(points, predicted, train, train_predicted):
    gaps = np.where(predicted[:, None] == train_predicted, cdist(points, train), np.inf)
    borders = np.where(predicted[:, None] != train_predicted, cdist(train[gaps.argmin(axis=1)], train), np.inf)
    return gaps.min(axis=1) / np.maximum(borders.min(axis=1), 1e-12)


@pytest.mark.filterwarnings("ignore:The version of scipy")
@pytest.mark.parametrize("width", [20, 320])
def test_float32_activations_give_dnn_tips_values(width):
    (points, predicted), (train, train_predicted) = activations(40, width, 1), activations(1600, width, 2)
    found = measure_surprise(points, predicted, train, train_predicted)
    expected = DSA(train, train_predicted, badge_size=40)(points, predicted)
    assert found[:, surprise.DISTANCE] == pytest.approx(expected, rel=1e-5)
    for code in range(2):
        expected = LSA(train[train_predicted == code])(points[predicted == code])
        assert found[predicted == code, surprise.LIKELIHOOD] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("far", [1, 1e3, 1e8, 1e30])
def test_lsa_holds_where_the_density_underflows_or_float32_overflows(far):
    points, train = activations(20, 8, 1)[0] * np.float32(far), activations(200, 8, 2)[0]
    found = TrainingTraces(train, np.zeros(200, int)).likelihood(points, np.zeros(20, int))
    assert found == pytest.approx(-gaussian_kde(np.float64(train.T)).logpdf(np.float64(points.T)), rel=1e-5, abs=1e-4)


@given(
    st.integers(0, 999),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1e-30, 1e-3, 1, 1e25]),
    st.sampled_from([0, 1e4]),
    st.sampled_from([0, 1e-4, 1]),
)
def test_dsa_is_exact_among_ties_and_near_ties_at_any_scale(seed, kind, scale, apart, noise):
    """Clusters far apart put each point's close neighbours within float32's rounding of each other."""
    random = np.random.default_rng(seed)
    values = random.integers(3, size=(90, 4)) + random.normal(0, noise, (90, 4))
    values = ((values + apart * random.integers(2, size=(90, 1))) * scale).astype(kind)
    case = values[:30], random.integers(3, size=30), values[30:], random.permutation(60) % 3
    assert TrainingTraces(*case[2:]).distance(*case[:2]) == pytest.approx(slow_dsa(*case), rel=1e-9, abs=0)


def test_the_size_of_blocks_and_tasks_changes_no_value(monkeypatch):
    case = *activations(100, 8, 1, classes=4), *activations(300, 8, 2, classes=4)
    expected, reports = measure_surprise(*case), {}
    for name in ("_BLOCK_VALUES", "_MIN_ROWS"):
        monkeypatch.setattr(distances, name, 7)
    for name in ("_OWN_CLASS_ROWS", "_ALL_CLASS_ROWS"):
        monkeypatch.setattr(surprise, name, 10)
    found = measure_surprise(*case, lambda stage, done, total: reports.update({stage: done / total}))
    assert found == pytest.approx(expected, abs=1e-4)
    assert list(reports.values()) == [1] * 4
