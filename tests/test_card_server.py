"""The server's half of the labeling card."""

import pytest

from failrank import FailrankError
from failrank.ui.card import store_outbox
from failrank.workspace import Workspace


def answer(seq, item, name):
    return {"client": "tab", "seq": seq, "item": item, "class": name, "selector": "maxp"}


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
    record = workspace.log.record

    def fail_on_second(codes, *rest):
        if 1 in codes:
            raise FailrankError("disk is full")
        record(codes, *rest)

    monkeypatch.setattr(workspace.log, "record", fail_on_second)
    acknowledged, error = store_outbox([answer(seq, str(seq), "ant") for seq in range(3)], workspace)
    assert acknowledged == ["tab:0"]
    assert "disk is full" in error
    assert project.labels() == {"0": "ant"}


def test_an_answer_that_cannot_fit_does_not_block_the_rest(project, workspace):
    acknowledged, error = store_outbox([answer(1, "0", "eel"), answer(2, "1", "bee")], workspace)
    assert acknowledged == ["tab:1", "tab:2"]
    assert "dropped" in error
    assert project.labels() == {"1": "bee"}
