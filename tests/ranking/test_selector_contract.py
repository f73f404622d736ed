"""What every built-in selector must do."""

from dataclasses import replace

import numpy as np
import pytest

from failrank.ranking.registry import BUILT_IN, SELECTORS, on_demand_needs
from failrank.ranking.selector import Signals
from failrank.records import BAD_IMAGE, NONE_OF_THESE, Answers
from pools import Pool, blind_spot_pool
from rankers import answered, every_signal, ranker

pytestmark = pytest.mark.parametrize("name", BUILT_IN)
SIZE, LABELED = 240, np.arange(60)


@pytest.fixture(scope="module")
def pool():
    return blind_spot_pool(SIZE)


@pytest.fixture(scope="module")
def signals(pool):
    return every_signal(pool)


@pytest.fixture(scope="module")
def with_rows_shuffled(pool):
    rows = np.random.default_rng(0).permutation(SIZE)
    return rows, every_signal(pool, rows)


@pytest.fixture(scope="module")
def with_classes_renamed(pool):
    classes = np.array([2, 0, 3, 1])
    return classes, every_signal(pool, classes=classes)


@pytest.fixture(scope="module", params=[1, 2, 30])
def identical(request):
    probs = np.tile(np.float32([1, 0, 0, 0]), (request.param, 1))
    return every_signal(Pool(probs, np.ones((request.param, 12), np.float32), None, None))


def test_offers_each_unlabeled_item_once_best_first(name, signals, pool):
    for labeled in (LABELED[:0], LABELED):
        selector, answers = ranker(name, signals), answered(pool.truth, labeled)
        ranking = selector.rank(answers, 1000)
        assert sorted(ranking.rows) == list(range(len(labeled), SIZE))
        assert np.all(np.diff(ranking.priorities) <= 0)
        assert np.array_equal(selector.rank(answers, 7).rows, ranking.rows[:7])


def test_never_offers_an_answered_item_or_one_outside_the_region(name, signals):
    answers = Answers.none(SIZE).changed(np.array([0, 2, 4]), np.array([1, NONE_OF_THESE, BAD_IMAGE]), 1)
    assert sorted(ranker(name, signals).rank(answers, SIZE, among=np.arange(SIZE) < 8).rows) == [1, 3, 5, 6, 7]


def test_the_seed_decides_all_chance(name, signals, pool):
    first, again, other = (ranker(name, signals, seed=s).rank(answered(pool.truth, LABELED), 5) for s in (3, 3, 4))
    assert np.array_equal(first.scores, again.scores)
    assert np.array_equal(first.scores, other.scores) != SELECTORS[name].uses_seed


def test_undo_gives_the_earlier_queue_again(name, signals, pool):
    selector, answers = ranker(name, signals), answered(pool.truth, LABELED[:4])
    before = selector.rank(answers, 20)
    selector.rank(answers.changed(before.rows[:2], pool.truth[before.rows[:2]], 2), 20)
    assert np.array_equal(selector.rank(answers, 20).rows, before.rows)


def test_uses_only_the_signals_that_it_declares(name, signals, pool):
    needs, other = SELECTORS[name].needs, blind_spot_pool(SIZE, seed=1)
    probs = (pool if "probabilities" in needs else other).probs
    changed = Signals.from_arrays(probs, (pool if "embeddings" in needs else other).embeddings)
    changed = replace(changed, on_demand={signal: signals.on_demand[signal] for signal in on_demand_needs(name)})
    first, second = (ranker(name, given).rank(answered(pool.truth, LABELED[:5]), 0) for given in (signals, changed))
    assert np.array_equal(first.scores, second.scores)


def assert_same_but_for_ties(name, first, second, rows):
    """`rows` maps the second pool's rows to the first's."""
    # Sums in another order round differently, and training a network magnifies that.
    rounding = {"abs": 0.02} if name.startswith("testrank_") else {"rel": 1e-3, "abs": 1e-4}
    assert second.scores == pytest.approx(first.scores[rows], **rounding)
    assert first.scores[rows[second.rows]] == pytest.approx(first.scores[first.rows], **rounding)


@pytest.mark.parametrize("labeled", [0, 60])
def test_shuffling_rows_changes_nothing_but_ties(name, labeled, signals, pool, with_rows_shuffled):
    rows, changed = with_rows_shuffled
    first = ranker(name, signals).rank(answered(pool.truth, LABELED[:labeled]), 30)
    shuffled = answered(pool.truth[rows], np.flatnonzero(rows < labeled))
    second = ranker(name, changed).rank(shuffled, 30)
    if name == "random":  # To it every item is a tie, which it breaks by row.
        assert np.array_equal(first.scores, second.scores)
    else:
        assert_same_but_for_ties(name, first, second, rows)


@pytest.mark.parametrize("labeled", [0, 60])
def test_renaming_classes_changes_nothing_but_ties(name, labeled, signals, pool, with_classes_renamed):
    classes, changed = with_classes_renamed
    first = ranker(name, signals).rank(answered(pool.truth, LABELED[:labeled]), 30)
    renamed = answered(np.argsort(classes)[pool.truth], LABELED[:labeled])
    second = ranker(name, changed).rank(renamed, 30)
    assert_same_but_for_ties(name, first, second, np.arange(SIZE))


def test_ranks_tiny_pools_of_identical_items(name, identical):
    selector, size = ranker(name, identical), len(identical.probs)
    assert sorted(selector.rank(Answers.none(size), 50).rows) == list(range(size))
    ranking = selector.rank(Answers.none(size).changed(np.array([0]), np.array([1]), 1), 50)
    assert sorted(ranking.rows) == list(range(1, size))
    assert np.isfinite(ranking.scores).all()
