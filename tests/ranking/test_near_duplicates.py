"""Near-duplicates: one stands for its group in the queue, and its label can go to all."""

import numpy as np
import pytest

from failrank import Answer, Project
from failrank.ranking.selector import Signals
from failrank.records import Answers
from failrank.workflows.label.outbox import store_outbox
from failrank.workflows.label.request import Seat
from failrank.workspace import Workspace
from pools import CLASSES, blind_spot_pool
from rankers import answered, ranker


def with_copies(pool, source):
    """The pool's rows `source`, each a little different."""
    noise = np.random.default_rng(0).normal(0, 0.02, (len(source), pool.embeddings.shape[1]))
    return pool.probs[source], (pool.embeddings[source] + noise).astype(np.float32)


@pytest.fixture
def flooded(tmp_path, pool):
    """The most suspect item has 60 copies, as items 600 to 659."""
    first = ranker("failrank", Signals.from_arrays(pool.probs, pool.embeddings)).rank(Answers.none(600), 1).rows[0]
    probs, embeddings = with_copies(pool, np.r_[np.arange(600), np.full(60, first)])
    project = Project.create(tmp_path / "flooded", probs=probs, embeddings=embeddings, classes=CLASSES)
    return project, {str(row) for row in (first, *range(600, 660))}


def test_one_item_stands_for_its_group_and_the_rest_come_last(flooded):
    project, group = flooded
    queue = [entry.item for entry in project.queue(1000)]
    (offered,) = group & set(queue[:600])
    assert queue.index(offered) < 20
    assert set(project.near_duplicates(offered)) == set(queue[600:]) == group - {offered}
    assert project.near_duplicates(queue[599]) == []


@pytest.mark.parametrize("answer", ["ant", Answer.BAD_IMAGE, Answer.SKIP])
def test_an_answer_holds_its_group_back_until_it_is_undone(flooded, answer):
    project, group = flooded
    before = project.queue(30)
    project.label({"610": answer})
    assert not group & {entry.item for entry in project.queue(599)}
    project.undo()
    assert project.queue(30) == before


def test_a_key_press_for_the_group_spares_labeled_items_and_is_one_undo(flooded):
    project, group = flooded
    workspace = Workspace(project.path)
    project.label({"601": "dog", "602": Answer.SKIP})
    press = {
        "client": "tab",
        "seq": 1,
        "item": "600",
        "selector": "failrank",
        "time": 4e12,
        "class": "bee",
        "group": [],
    }
    assert store_outbox([press], workspace, Seat(workspace.log.annotator)) == (["tab:1"], None)
    assert project.labels() == dict.fromkeys(group, "bee") | {"601": "dog"}
    assert [event.row for event in workspace.log.recent_from_queue(8)] == [600]
    project.undo()
    assert project.answers() == {"601": "dog", "602": Answer.SKIP}


def test_a_labeled_group_teaches_as_much_as_one_label(pool):
    source = np.r_[np.arange(600), np.full(60, np.flatnonzero(pool.blind_spot)[0])]
    selector = ranker("failrank", Signals.from_arrays(*with_copies(pool, source)))
    none, one, whole = (selector.rank(answered(pool.truth[source], 600 + np.arange(n)), 0).scores for n in (0, 1, 60))
    rest = np.flatnonzero(pool.blind_spot)[1:]
    assert np.mean(whole[rest] - none[rest]) < 3 * np.mean(one[rest] - none[rest])


def test_a_pool_made_wholly_of_groups_still_ranks_by_its_context():
    pool = blind_spot_pool(200)
    source = np.repeat(np.arange(200), 25)
    rows = ranker("failrank", Signals.from_arrays(*with_copies(pool, source))).rank(Answers.none(5000), 20).rows
    assert len(set(source[rows])) == 20
    assert pool.wrong[source[rows]].sum() > pool.wrong[np.argsort(pool.probs.max(axis=1))[:20]].sum()


@pytest.mark.parametrize("spread", [0.02, 0.5])
def test_tight_classes_are_not_groups(spread):
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(10, 64))[random.integers(10, size=3000)] + random.normal(0, spread, (3000, 64))
    assert len(Signals.from_arrays(random.dirichlet([1, 1], 3000), embeddings).duplicates.rows) == 0
