"""Storing a browser's outbox."""

import shutil
import time

import pytest

from failrank import FailrankError, Project
from failrank.workflows.label.request import Seat
from failrank.workspace import Workspace


def answer(seq, item, name):
    what = {"answer": name} if name == "skip" else {"class": name}
    return {"client": "tab", "seq": seq, "item": item, "selector": "maxp", "time": 1000 * time.time() + 1, **what}


def store_outbox(outbox, workspace):
    return workspace.store_outbox(outbox, Seat(workspace.log.annotator))


@pytest.fixture
def workspace(project):
    return Workspace(project.path)


def test_an_outbox_sent_twice_is_stored_once(project, workspace):
    outbox = [answer(1, "0", "ant"), answer(2, "1", "bee"), {"client": "tab", "seq": 3, "undo": "tab:2"}]
    assert store_outbox(outbox, workspace) == (["tab:1", "tab:2", "tab:3"], None)
    project.label({"0": "dog"})
    assert store_outbox(outbox, workspace) == (["tab:1", "tab:2", "tab:3"], None)
    assert project.labels() == {"0": "dog"}
    assert len(workspace.log.history(10)) == 3


def test_an_undo_takes_back_its_own_answer_and_not_a_later_one(project, workspace):
    store_outbox([answer(1, "0", "ant")], workspace)
    project.label({"5": "cat"})
    store_outbox([{"client": "tab", "seq": 2, "undo": "tab:1"}], workspace)
    assert project.labels() == {"5": "cat"}


def test_a_failed_write_is_not_acknowledged(project, workspace, monkeypatch):
    record = workspace.log.record_key_press

    def fail_on_second(row, *rest):
        if row == 1:
            raise FailrankError("disk is full")
        return record(row, *rest)

    monkeypatch.setattr(workspace.log, "record_key_press", fail_on_second)
    acknowledged, error = store_outbox([answer(seq, str(seq), "ant") for seq in range(3)], workspace)
    assert acknowledged == ["tab:0"]
    assert "disk is full" in error
    assert project.labels() == {"0": "ant"}


def test_an_answer_that_cannot_fit_does_not_block_the_rest(project, workspace):
    acknowledged, error = store_outbox([answer(1, "0", "eel"), answer(2, "1", "bee")], workspace)
    assert acknowledged == ["tab:1", "tab:2"]
    assert "dropped" in error
    assert project.labels() == {"1": "bee"}


def test_a_skip_or_an_older_press_never_replaces_a_label_from_elsewhere(project, workspace):
    delayed = answer(1, "0", "bee") | {"time": 1000 * (time.time() - 60)}
    project.label({"0": "ant", "1": "ant", "2": "ant"})
    acknowledged, error = store_outbox([delayed, answer(2, "1", "skip"), answer(3, "2", "dog")], workspace)
    assert len(acknowledged) == 3
    assert "labeled elsewhere" in error
    assert project.labels() == {"0": "ant", "1": "ant", "2": "dog"}


def test_the_cards_undo_stops_at_a_correction(project, workspace):
    store_outbox([answer(1, "0", "ant")], workspace)
    project.label({"0": "dog"})
    store_outbox([answer(2, "1", "ant")], workspace)
    assert [event.row for event in workspace.log.recent_from_queue(8)] == [1]


def test_nothing_is_written_into_a_project_made_anew_at_the_same_path(project, workspace, pool):
    shutil.rmtree(project.path)
    remade = Project.create(project.path, probs=pool.probs)
    acknowledged, error = store_outbox([answer(1, "0", "ant")], workspace)
    assert (acknowledged, remade.labels()) == ([], {})
    assert "now holds another project" in error
