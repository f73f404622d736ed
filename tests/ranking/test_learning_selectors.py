"""The selectors that learn from labels, and the ranker that keeps them current."""

import itertools
import threading

import numpy as np
import pytest
from scipy.special import softmax

from failrank.evaluation.metrics import calibration_error
from failrank.ranking.ranker import Ranker
from failrank.ranking.selector import Options, Signals
from failrank.ranking.uncertainty import DeepGini
from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, Answers
from pools import blind_spot_pool
from rankers import answered, every_signal, ranker

LEARNERS = ["failrank", "testrank", "testrank_paper", "testrank_context", "testrank_exact"]


@pytest.fixture(scope="module")
def signals(pool):
    return every_signal(pool)


@pytest.mark.parametrize("name", [*LEARNERS, "deepgini", "maxp", "margin", "entropy"])
@pytest.mark.parametrize("outcome", ["no labels", "only right", "only wrong"])
def test_finds_failures_before_both_outcomes_are_known(name, outcome, signals, pool):
    known = {"no labels": pool.truth < 0, "only right": ~pool.wrong, "only wrong": pool.wrong}[outcome]
    visible = ~pool.blind_spot
    ranking = ranker(name, signals).rank(answered(pool.truth, np.flatnonzero(known & visible)[:10]), 20, among=visible)
    assert np.isfinite(ranking.scores).all()
    assert pool.wrong[ranking.rows].mean() > 2.5 * pool.wrong[visible].mean()


@pytest.mark.parametrize("name", LEARNERS[:3])
def test_label_by_label_equals_a_fresh_start_and_undo_goes_back(name, signals, pool):
    live, steps = ranker(name, signals), [answered(pool.truth, np.arange(120))]
    for row in range(120, 126):
        steps.append(steps[-1].changed(np.array([row]), pool.truth[[row]], row))
    scores = [live.rank(answers, 0).scores for answers in steps]
    for before, after in itertools.pairwise(scores):
        assert not np.allclose(before[126:], after[126:], atol=1e-7)
    assert scores[-1] == pytest.approx(ranker(name, signals).rank(steps[-1], 0).scores, abs=1e-4)
    assert live.rank(steps[2], 0).scores == pytest.approx(scores[2], abs=1e-4)


@pytest.mark.parametrize("name", LEARNERS)
def test_labels_expose_a_blind_spot_that_uncertainty_misses(name, signals, pool):
    answers = answered(pool.truth, np.arange(120))
    found = pool.blind_spot[ranker(name, signals).rank(answers, pool.wrong[120:].sum()).rows].sum()
    assert found > 0.9 * pool.blind_spot[120:].sum()
    assert not pool.blind_spot[ranker("deepgini", signals).rank(answers, 50).rows].any()


@pytest.mark.parametrize("name", LEARNERS[:4])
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

    slow, answers = Ranker(Slow(signals, Options())), answered(pool.truth, np.arange(3))
    ranking = slow.rank(answers, 600, background=True)
    assert not ranking.settled
    assert len(ranking.rows) == 597
    release.set()
    assert any(slow.rank(answers, 1, background=True).settled or threading.Event().wait(0.01) for _ in range(3000))


def test_failrank_keeps_to_uncertainty_when_the_context_only_echoes_the_model(pool):
    logs = np.log(pool.probs)
    signals = Signals.from_arrays(pool.probs, logs - logs.mean(axis=1, keepdims=True))
    by_failrank, by_maxp = (ranker(name, signals).rank(Answers.none(600), 0).scores for name in ("failrank", "maxp"))
    assert np.abs(by_failrank - by_maxp).mean() < 0.06


def test_labels_calibrate_failrank_for_an_overconfident_model():
    pool = blind_spot_pool(3000)
    probs = softmax(3 * np.log(pool.probs), axis=1)
    ranking = ranker("failrank", Signals.from_arrays(probs, pool.embeddings)).rank(
        answered(pool.truth, np.arange(200)), 0
    )
    assert calibration_error(1 - probs.max(axis=1)[200:], pool.wrong[200:]) > 12
    assert calibration_error(ranking.scores[200:], pool.wrong[200:]) < 3


def test_the_published_testranks_k_limits_how_far_a_label_reaches(signals, pool):
    wrong = np.flatnonzero(pool.blind_spot)[:1]
    right = [np.flatnonzero(~pool.wrong & (pool.truth == c))[0] for c in range(4)]

    def reached(k):
        before, after = (answered(pool.truth, np.array(rows)) for rows in (right, [*right, *wrong]))
        selector = ranker("testrank_paper", signals, k=k)
        return selector.rank(before, 0).scores != selector.rank(after, 0).scores

    similarity = signals.context @ signals.context[[*wrong, *right]].T
    nearest_is_wrong = (similarity.argmax(axis=1) == 0) & (similarity[:, 0] > 0)
    others = np.setdiff1d(np.arange(600), [*wrong, *right])
    assert np.array_equal(reached(1)[others], nearest_is_wrong[others])
    assert reached(100).sum() > reached(1).sum()


def test_the_contextual_variant_ignores_how_sure_the_model_is(signals, pool):
    flattened = Signals.from_arrays(softmax(np.log(pool.probs) / 3, axis=1), pool.embeddings)
    answers = answered(pool.truth, np.arange(120))
    for name, same in (("testrank_context", True), ("testrank_paper", False)):
        first, second = (ranker(name, given).rank(answers, 0).scores for given in (signals, flattened))
        assert np.array_equal(first, second) == same
