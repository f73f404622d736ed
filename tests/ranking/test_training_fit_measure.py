import numpy as np
import pytest
from scipy.spatial.distance import cosine

from failrank import records
from failrank.ranking.training_fit import training_fit


def test_it_agrees_with_one_item_at_a_time(monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_VALUES", 50)
    random = np.random.default_rng(0)
    pool, train = (random.normal(1, 1, (count, 6)) for count in (40, 30))
    predicted, classes = random.integers(5, size=40), random.choice([0, 1, 3], 30)
    fit = training_fit(pool, predicted, train, classes)

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    centre = unit(pool).mean(axis=0)
    means = {code: unit(unit(train[classes == code]) - centre).mean(axis=0) for code in (0, 1, 3)}
    for vector, code, value in zip(unit(pool) - centre, predicted, fit, strict=True):
        alike = {other: 1 - cosine(vector, mean) for other, mean in means.items()}
        assert value == pytest.approx(alike.pop(code, np.nan) - max(alike.values()), abs=1e-5, nan_ok=True)


def test_nothing_to_compare_gives_no_figure():
    pool, predicted = np.array([[1.0, 0], [0, 1], [0, 0]]), np.zeros(3, int)
    assert np.isnan(training_fit(pool, predicted, np.eye(2), np.array([0, 0]))).all()
    assert np.sign(training_fit(pool, predicted, np.eye(2), np.array([0, 1]))) == pytest.approx(
        [1, -1, np.nan], nan_ok=True
    )
