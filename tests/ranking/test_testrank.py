"""The selector `testrank`, against a network written as plain loops, and on pools with a known answer."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from failrank.ranking import class_gcn, selector, testrank
from failrank.ranking.selector import Options, Signals
from failrank.records import NONE_OF_THESE, UNANSWERED
from pools import blind_spot_pool
from rankers import answered, ranker

SMALL = blind_spot_pool(60)
SMALL_SIGNALS = Signals.from_arrays(SMALL.probs, SMALL.embeddings)


def labels_of(truth, rows):
    labels = np.full(len(truth), UNANSWERED, dtype=np.int32)
    labels[rows] = truth[rows]
    return labels


def nearest_labels(row, labels, k):
    order = np.argsort(-SMALL_SIGNALS.context @ SMALL_SIGNALS.context[row])
    return [other for other in order if other != row and labels[other] != UNANSWERED][:k]


def scores_by_loops(network, labels, links):
    probs, context, predicted = SMALL.probs.astype(float), SMALL_SIGNALS.context, SMALL_SIGNALS.predicted
    weights = {name: values.detach().numpy() for name, values in network.named_parameters()}
    scores = []
    for row, others in enumerate(links):
        doubt = np.delete(probs[row], predicted[row]).sum()
        sums = np.zeros(5)
        for other in others:
            alike = predicted[other] == predicted[row]
            share = 0 if labels[other] == NONE_OF_THESE else probs[row, labels[other]] / doubt
            message = [1, 0, 0, 0, alike] if labels[other] == predicted[row] else [0, 1, share**0.5, alike, 0]
            sums += max(context[row] @ context[other], 0) ** 3 * np.array(message)
        inputs = np.append(np.log1p(sums / np.exp(weights["log_scales"])), np.log(doubt / probs[row].max()))
        hidden = np.tanh(inputs @ weights["hidden"])
        scores.append(expit(inputs @ weights["weights"] + weights["bias"][0] + hidden @ weights["output"]))
    return scores


some_labels = st.dictionaries(st.integers(0, 59), st.sampled_from([0, 1, 2, 3, NONE_OF_THESE]), min_size=1, max_size=30)


def with_labels(labels, codes):
    labels = labels.copy()
    labels[list(codes)] = list(codes.values())
    return labels


@settings(max_examples=20, deadline=None)
@given(some_labels, st.sampled_from([1, 4, 100]), st.integers(0, 59))
def test_each_item_hears_its_k_nearest_labels_but_its_own_and_a_newer_one_that_is_as_near(codes, k, newer):
    labels = with_labels(np.full(60, UNANSWERED), codes)
    method = testrank.TestRank(SMALL_SIGNALS, Options(k=k))
    fit = method.fit(labels)
    links = [nearest_labels(row, labels, k) for row in range(60)]
    assert method.scores(labels, fit) == pytest.approx(scores_by_loops(fit.trained.network, labels, links), abs=1e-4)
    later = with_labels(labels, {newer: codes.get(newer, 2)})
    links = [{*others, *nearest_labels(row, later, k)} for row, others in enumerate(links)]
    assert method.scores(later, fit) == pytest.approx(scores_by_loops(fit.trained.network, later, links), abs=1e-4)


def test_an_undo_and_a_correction_count_before_the_next_fit():
    labels = labels_of(SMALL.truth, np.arange(20))
    method = testrank.TestRank(SMALL_SIGNALS, Options())
    fit = method.fit(labels)
    later = with_labels(labels, {3: UNANSWERED, 5: (labels[5] + 1) % 4, 40: NONE_OF_THESE})
    links = [nearest_labels(row, later, 100) for row in range(60)]
    assert method.scores(later, fit) == pytest.approx(scores_by_loops(fit.trained.network, later, links), abs=1e-4)


def test_a_large_import_waits_for_its_fit():
    method = testrank.TestRank(SMALL_SIGNALS, Options(k=5))
    fit = method.fit(labels_of(SMALL.truth, [0, 1]))
    assert np.array_equal(method.scores(SMALL.truth, fit), fit.scores)


def test_one_failure_clears_look_alikes_that_are_predicted_as_its_true_class():
    probs = np.float32([[0.7, 0.2, 0.1], [0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.7, 0.2, 0.1]])
    context = np.float32([[1, 0], [1, 0], [1, 0], [0, 1]])
    signals = replace(Signals.from_arrays(probs, context), context=context)
    scores = ranker("testrank", signals).rank(answered(np.ones(4, dtype=int), np.array([0])), 0).scores
    assert scores[1] > 0.9
    assert scores[2] < 0.1
    assert scores[3] == pytest.approx(0.3, abs=0.02)


def test_training_learns_to_distrust_a_context_that_misleads(monkeypatch):
    pool = blind_spot_pool(1500)
    signals = Signals.from_arrays(pool.probs, np.random.default_rng(0).permutation(pool.embeddings))

    def loss():
        scores = ranker("testrank", signals).rank(answered(pool.truth, np.arange(700)), 0).scores
        return log_loss(pool.wrong[700:], scores[700:])

    trained = loss()
    monkeypatch.setattr(class_gcn.ClassConv, "learn", lambda *_: None)
    assert trained < 0.7 * loss()


@pytest.mark.parametrize("precision", [np.float16, np.float64])
def test_probabilities_of_any_precision_rank_alike(precision):
    answers = answered(SMALL.truth, np.arange(20))
    other = replace(SMALL_SIGNALS, probs=SMALL.probs.astype(precision))
    first, second = (ranker("testrank", signals).rank(answers, 0).scores for signals in (SMALL_SIGNALS, other))
    assert second == pytest.approx(first, abs=5e-3)


def test_with_many_classes_a_large_pool_follows_newer_labels_beyond_its_shortlist(monkeypatch):
    random = np.random.default_rng(0)
    truth = random.integers(100, size=3000)
    probs = softmax(4 * np.eye(100)[truth] + random.normal(0, 1.5, (3000, 100)), axis=1).astype(np.float32)
    signals = Signals.from_arrays(probs, random.normal(size=(100, 64))[truth] + random.normal(0, 0.8, (3000, 64)))
    steps = [answered(truth, np.arange(200))]
    steps.append(steps[0].changed(np.arange(200, 219), truth[200:219], 2))
    stale, exact = (ranker("testrank", signals).rank(answers, 0).scores for answers in steps)
    monkeypatch.setattr(selector, "LARGE_POOL", 0)
    monkeypatch.setattr(testrank, "SHORTLIST", 30)
    live = ranker("testrank", signals)
    before, after, undone = (live.rank(answers, 0).scores for answers in (*steps, steps[0]))
    moved = np.abs(exact - stale) > 0.05
    assert moved.sum() > 100
    assert np.abs(after - exact)[moved].sum() < 0.1 * np.abs(stale - exact)[moved].sum()
    assert np.array_equal(undone, before)
    assert np.array_equal(ranker("testrank", signals).rank(steps[1], 0).scores, after)


def test_without_labels_it_scores_as_maxp_and_imports_no_torch():
    script = """
import sys
import numpy as np
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Options, Signals
from failrank.records import Answers
signals = Signals.from_arrays(np.float32([[0.6, 0.4], [0.1, 0.9], [1, 0]]), np.eye(3))
scores = Ranker(SELECTORS["testrank"](signals, Options())).rank(Answers.none(3), 3).scores
print(*scores.round(4), "torch" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["0.4", "0.1", "0.0", "False"]
