"""The default queue on pools in which the model is sure and wrong about a whole cluster."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failrank.evaluation.replay import replay
from failrank.ranking.regions import Regions
from failrank.ranking.selector import Signals
from failrank.records import Answers, Reason
from rankers import answered, ranker

SIZE = 1200


def clusters(called, seed=0):
    """Six classes in clusters, of which the model calls each as `called` says. It is unsure of one item in eight."""
    random = np.random.default_rng(seed)
    truth = np.arange(SIZE) % 6
    embeddings = 3 * np.eye(16)[truth] + random.normal(0, 0.5, (SIZE, 16))
    probs = np.full((SIZE, 6), 0.0002) + 0.9988 * np.eye(6)[np.array(called)[truth]]
    unsure = (random.random(SIZE) < 1 / 8) & (np.array(called)[truth] == truth) & (truth < 4)
    probs[unsure] = np.pad(random.dirichlet(np.ones(4), unsure.sum()), ((0, 0), (0, 2)))
    return Signals.from_arrays(probs.astype(np.float32), embeddings.astype(np.float32)), truth


@pytest.fixture(scope="module")
def merged():
    return clusters([0, 1, 2, 3, 4, 4])


def hunt(signals, truth, labels):
    """One label at a time. Returns each row with the reason that it was offered for."""
    queue = ranker("failrank", signals)
    answers = Answers.none(len(truth))
    offered = []
    for action in range(1, labels + 1):
        ranking = queue.rank(answers, 1)
        offered.append((ranking.rows[0], ranking.reasons.get(ranking.rows[0])))
        answers = answers.changed(ranking.rows, truth[ranking.rows], action)
    return offered


def test_a_class_that_is_called_another_is_probed_and_followed_up_at_once(merged):
    signals, truth = merged
    offered = hunt(signals, truth, 24)
    first = next(at for at, (row, _) in enumerate(offered) if truth[row] == 5)
    assert first <= 16
    assert [(truth[row], reason) for row, reason in offered[first : first + 2]] == [
        (5, Reason.PROBE),
        (5, Reason.FOLLOW_UP),
    ]
    order = replay(ranker("failrank", signals), truth, 250, 10).order[:250]
    assert np.sum(truth[order] == 5) > 100
    assert np.sum(truth[order] == 4) < 10


def test_a_failure_from_an_audit_is_followed_up_and_an_undo_ends_that(merged):
    signals, truth = merged
    queue = ranker("failrank", signals)
    before = queue.rank(Answers.none(SIZE), 30)
    ranking = queue.rank(answered(truth, np.array([5])), 3)
    assert (truth[ranking.rows[0]], ranking.reasons[ranking.rows[0]]) == (5, Reason.FOLLOW_UP)
    assert np.array_equal(queue.rank(Answers.none(SIZE), 30).rows, before.rows)


@pytest.mark.parametrize("removed", [[], range(0, SIZE, 5)])
def test_the_training_set_shows_classes_that_are_swapped(removed):
    signals, truth = clusters([0, 1, 2, 3, 5, 4])
    informed = replace(signals, training_fit=np.where(truth >= 4, -0.5, 0.5))
    informed.training_fit[removed] = np.nan
    first_30 = [truth[ranker("failrank", each).rank(Answers.none(SIZE), 30).rows] for each in (signals, informed)]
    assert [set(classes[classes >= 4]) for classes in first_30] == [set(), {4, 5}]


def test_probes_are_few_where_all_is_well_and_none_in_noise():
    signals = clusters(range(6))[0]
    noise = Signals.from_arrays(signals.probs, np.random.default_rng(0).normal(size=(SIZE, 16)))
    probes = [len(ranker("failrank", each).rank(Answers.none(SIZE), 300).reasons) for each in (signals, noise)]
    assert 6 <= probes[0] <= 20
    assert probes[1] == 0


def test_a_probe_keeps_to_the_allowed_items(merged):
    signals, _ = merged
    queue = ranker("failrank", signals)
    probe = next(iter(queue.rank(Answers.none(SIZE), 30).reasons))
    ranking = queue.rank(Answers.none(SIZE), 30, among=np.arange(SIZE) != probe)
    assert probe not in ranking.rows
    assert len(set(ranking.rows)) == 30


def test_among_equally_likely_failures_a_new_kind_goes_first():
    random = np.random.default_rng(0)
    truth = np.arange(SIZE) % 6
    called = np.where((truth < 2) & (random.random(SIZE) < 0.3), truth + 2, truth)
    probs = (0.02 + 0.88 * np.eye(6)[called]).astype(np.float32)
    signals = Signals.from_arrays(probs, 3 * np.eye(16)[truth] + random.normal(0, 0.5, (SIZE, 16)))
    known = np.flatnonzero((truth == 0) & (called == 2))[:20]
    ranking = ranker("failrank", signals).rank(answered(truth, known), 15)
    by_score = np.setdiff1d(np.argsort(-ranking.scores)[:35], known)
    assert Counter(truth[by_score])[0] > 10
    assert {(truth[row], called[row]) for row in ranking.rows if row not in ranking.reasons} == {(1, 3)}


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 300), st.integers(2, 5))
def test_cells_share_out_the_safe_items_and_hold_one_prediction(seed, size, classes):
    random = np.random.default_rng(seed)
    probs = random.dirichlet(np.ones(classes), size).astype(np.float32)
    signals = Signals.from_arrays(probs, random.normal(size=(size, 6)))
    chances = random.random(size) / 2
    regions = Regions.of(signals, chances)
    assert sorted(regions.members) == np.flatnonzero(chances < 0.25).tolist()
    for cell in range(regions.cells.shape[1]):
        assert set(regions.cell[regions.rows(cell)]) == {cell}
    for held in regions.cells.toarray() > 0:
        assert len(set(signals.predicted[np.isin(regions.cell, np.flatnonzero(held))])) == 1


def test_a_small_class_among_many_is_probed_early():
    truth = np.arange(3000) % 100
    middles = 4 * np.eye(100) + 6 * np.eye(100)[np.arange(100) // 2 * 2 + 1]  # Each class has a relative.
    embeddings = middles[truth] + np.random.default_rng(0).normal(0, 0.3, (3000, 100))
    probs = 0.0001 + 0.99 * np.eye(100, dtype=np.float32)[np.where(truth == 7, 8, truth)]
    probs[truth > 90] = np.random.default_rng(0).dirichlet(np.ones(100), np.sum(truth > 90))
    kept = (truth != 8) | (np.arange(3000) < 1200)  # Together, the two are too few to be halved for their size.
    ranking = ranker("failrank", Signals.from_arrays(probs[kept], embeddings[kept])).rank(Answers.none(kept.sum()), 40)
    assert 7 in truth[kept][ranking.rows]


def test_copies_of_one_failure_are_no_follow_up_and_no_blind_spot():
    signals, truth = clusters(range(6))
    random = np.random.default_rng(0)
    embeddings = 3 * np.eye(16)[truth] + random.normal(0, 0.5, (SIZE, 16))
    copies = np.flatnonzero(truth == 5)[:6]
    embeddings[copies] = 3 * np.eye(16)[5] + random.normal(0, 0.15, 16)
    truth[copies] = 0
    queue = ranker("failrank", Signals.from_arrays(signals.probs, embeddings))
    assert not set(queue.rank(answered(truth, copies[:1]), 30).rows) & set(copies)
    assert Reason.BLIND_SPOT not in queue.rank(answered(truth, copies), SIZE).reasons.values()
