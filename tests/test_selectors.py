"""What every selector must do, and the scores that can be worked out by hand."""

import itertools
import threading

import numpy as np
import pytest

from failrank.evaluation.replay import atrc, replay
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Signals
from failrank.ranking.uncertainty import DeepGini
from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, Answers
from pools import blind_spot_pool

every_selector = pytest.mark.parametrize("name", SELECTORS)


@pytest.fixture(scope="module")
def signals(pool):
    signals = Signals.from_arrays(pool.probs.copy(), pool.embeddings)
    for array in (signals.probs, signals.context, signals.neighbors, signals.similarities):
        array.setflags(write=False)  # A selector that changes its inputs fails every test.
    return signals


def ranker(name, signals, seed=0):
    return Ranker(SELECTORS[name](signals, seed))


def answered(pool, rows):
    return Answers.none(len(pool.truth)).changed(rows, pool.truth[rows], 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("deepgini", [0.62, 0.185, 0.0]),
        ("maxp", [0.5, 0.1, 0.0]),
        ("margin", [0.8, 0.15, 0.0]),
        ("entropy", [1.029653, 0.394398, 0.0]),
    ],
)
def test_uncertainty_scores_match_a_worked_example(name, expected):
    probs = np.array([[0.2, 0.5, 0.3], [0.9, 0.05, 0.05], [0, 0, 1]], dtype=np.float32)
    ranking = ranker(name, Signals.from_arrays(probs, np.eye(3))).rank(Answers.none(3), 3)
    assert ranking.scores == pytest.approx(expected, abs=1e-6)
    assert ranking.rows.tolist() == [0, 1, 2]


@every_selector
def test_offers_each_unlabeled_item_once_best_first(name, signals, pool):
    ranking = ranker(name, signals).rank(answered(pool, np.arange(80)), 1000)
    assert sorted(ranking.rows) == list(range(80, 600))
    assert np.all(np.diff(ranking.scores[ranking.rows]) <= 0)


@every_selector
def test_the_same_seed_gives_the_same_scores(name, signals, pool):
    first, second = (ranker(name, signals, 3).rank(answered(pool, np.arange(80)), 5) for _ in range(2))
    assert np.array_equal(first.scores, second.scores)


@pytest.mark.parametrize("name", [name for name in SELECTORS if name != "random"])
@pytest.mark.parametrize("outcome", ["no labels", "only right", "only wrong"])
def test_finds_failures_before_both_outcomes_are_known(name, outcome, signals, pool):
    known = {"no labels": pool.truth < 0, "only right": ~pool.wrong, "only wrong": pool.wrong}[outcome]
    visible = ~pool.blind_spot
    ranking = ranker(name, signals).rank(answered(pool, np.flatnonzero(known & visible)[:10]), 20, among=visible)
    assert np.isfinite(ranking.scores).all()
    assert pool.wrong[ranking.rows].mean() > 2.5 * pool.wrong[visible].mean()


@every_selector
def test_uses_only_the_signals_that_it_declares(name, signals, pool):
    needs, other = SELECTORS[name].needs, blind_spot_pool(seed=1)
    probs = (pool if "probabilities" in needs else other).probs
    changed = Signals.from_arrays(probs, (pool if "embeddings" in needs else other).embeddings)
    first, second = (ranker(name, given).rank(answered(pool, np.arange(5)), 0) for given in (signals, changed))
    assert np.array_equal(first.scores, second.scores)


@every_selector
@pytest.mark.parametrize("size", [1, 2, 30])
def test_ranks_tiny_pools_of_identical_items(name, size):
    signals = Signals.from_arrays(np.tile(np.float32([1, 0]), (size, 1)), np.ones((size, 4)))
    selector = ranker(name, signals)
    assert sorted(selector.rank(Answers.none(size), 50).rows) == list(range(size))
    ranking = selector.rank(Answers.none(size).changed(np.array([0]), np.array([1]), 1), 50)
    assert sorted(ranking.rows) == list(range(1, size))
    assert np.isfinite(ranking.scores).all()


@pytest.mark.parametrize("name", ["failrank", "testrank"])
def test_label_by_label_equals_a_fresh_start_and_undo_goes_back(name, signals, pool):
    live, steps = ranker(name, signals), [answered(pool, np.arange(120))]
    for row in range(120, 126):
        steps.append(steps[-1].changed(np.array([row]), pool.truth[[row]], row))
    scores = [live.rank(answers, 0).scores for answers in steps]
    for before, after in itertools.pairwise(scores):
        assert not np.allclose(before[126:], after[126:], atol=1e-7)
    assert scores[-1] == pytest.approx(ranker(name, signals).rank(steps[-1], 0).scores, abs=1e-4)
    assert live.rank(steps[2], 0).scores == pytest.approx(scores[2], abs=1e-4)


@pytest.mark.parametrize("name", ["failrank", "testrank"])
def test_labels_expose_a_blind_spot_that_uncertainty_misses(name, signals, pool):
    answers = answered(pool, np.arange(120))
    found = pool.blind_spot[ranker(name, signals).rank(answers, pool.wrong[120:].sum()).rows].sum()
    assert found > 0.9 * pool.blind_spot[120:].sum()
    assert not pool.blind_spot[ranker("deepgini", signals).rank(answers, 50).rows].any()


@pytest.mark.parametrize("name", ["failrank", "testrank"])
def test_none_of_these_raises_look_alikes_and_bad_image_teaches_nothing(name, signals, pool):
    rows = np.flatnonzero(pool.blind_spot)
    selector, none = ranker(name, signals), Answers.none(600)
    before = selector.rank(none, 0).scores
    after = selector.rank(none.changed(rows[:8], np.full(8, NONE_OF_THESE), 1), 0).scores
    assert np.all(after[rows[8:]] > before[rows[8:]])
    assert np.array_equal(selector.rank(none.changed(rows[:8], np.full(8, BAD_IMAGE), 1), 0).scores, before)


def test_failrank_leans_on_uncertainty_when_no_two_items_share_a_class():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.4, 0.99, 60)
    probs = np.hstack([np.diag(confidence), np.diag(1 - confidence)]).astype(np.float32)
    signals = Signals.from_arrays(probs, random.normal(size=(60, 8)))
    by_failrank, by_maxp = (ranker(name, signals).rank(Answers.none(60), 10).rows for name in ("failrank", "maxp"))
    assert np.array_equal(by_failrank, by_maxp)


def test_skipped_items_come_last_in_the_order_skipped(signals):
    answers = Answers.none(600).changed(
        np.array([7, 3, 5]), np.array([SKIPPED, SKIPPED, BAD_IMAGE]), np.array([1, 2, 3])
    )
    rows = ranker("maxp", signals).rank(answers, 600).rows.tolist()
    assert rows[-2:] == [7, 3]
    assert 5 not in rows


def test_a_background_fit_does_not_hold_up_the_ranking(signals, pool):
    release = threading.Event()

    class Slow(DeepGini):
        refit_growth = 0.0

        def fit(self, labels):
            if (labels >= 0).any():
                assert release.wait(60)

    slow, answers = Ranker(Slow(signals, 0)), answered(pool, np.arange(3))
    ranking = slow.rank(answers, 600, background=True)
    assert not ranking.settled
    assert len(ranking.rows) == 597
    release.set()
    assert any(slow.rank(answers, 1, background=True).settled or threading.Event().wait(0.01) for _ in range(3000))


def test_replay_shows_a_selector_only_the_truth_of_its_picks(signals, pool):
    picked = replay(ranker("failrank", signals), pool.truth, budget=25, batch=10)
    other_truth = np.random.default_rng(1).integers(4, size=600)
    other_truth[picked] = pool.truth[picked]
    assert len(set(picked)) == 25
    assert np.array_equal(replay(ranker("failrank", signals), other_truth, budget=25, batch=10), picked)


def test_atrc_matches_a_worked_example():
    assert atrc(np.array([1, 0, 1, 1, 0], dtype=bool)) == pytest.approx(100 * (1 + 1 / 2 + 2 / 3) / 3)
