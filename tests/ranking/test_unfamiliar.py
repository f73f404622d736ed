"""Distances from the training set, and the share of mutants that change a prediction."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from failrank.ranking.mutation import change_rates
from failrank.ranking.unfamiliar import training_distances
from failrank.state.unfamiliar import sample_by_folder


def test_distances_are_those_of_scikit_learn_and_copies_count_once():
    pool, training, fresh = np.split(np.random.default_rng(0).normal(1, 1, (1500, 8)).astype(np.float32), [40, 700])
    search = NearestNeighbors(n_neighbors=3).fit(normalize(training))
    expected = search.kneighbors(normalize(pool))[0].mean(axis=1) / np.quantile(search.kneighbors()[0].mean(1), 0.95)
    assert training_distances(pool, np.tile(training, (3, 1))) == pytest.approx(expected, rel=1e-3)
    assert (training_distances(fresh, training) > 1).mean() == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_training_set_still_orders_the_pool(count):
    near, far, blank = training_distances(np.float32([[1, 0, 0], [-1, -1, -1], [0, 0, 0]]), np.eye(3)[:count])
    assert near < blank < far < np.inf


def test_a_sample_of_the_training_set_keeps_its_small_classes():
    names = [f"big/{i}" for i in range(50)] + ["small/0", "small/1"]
    assert [name[0] for name in sample_by_folder(names, 8)] == list("bbbbbbss")
    assert sample_by_folder(names, 99) == sorted(names)


def test_a_mutant_that_changes_over_a_fifth_has_no_say():
    changed = np.arange(10)[:, None] < [0, 1, 2, 3]
    assert change_rates(changed) == pytest.approx([2 / 3, 1 / 3, *[0] * 8])
    assert not change_rates(changed[:, 3:]).any()
