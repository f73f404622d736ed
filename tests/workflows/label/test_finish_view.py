"""Finish through the card's requests, and its view without a browser."""

import threading
import time

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from app_server import wait_until
from failrank import FailrankError, Project
from failrank.finish_records import ClassOutcome, Stage
from failrank.finish_words import flag_lines, flagged, risk_text
from failrank.ui.label.finish_card import finish_panel
from failrank.workflows.label import finishing
from failrank.workflows.label.request import Seat
from failrank.workspace import Workspace
from pools import CLASSES, checking_sample


def ask(workspace, answers=(), tab="one", wait=True, **fields):
    """`answers` pairs items with a class or another answer. The reply is one that no planning step has outdated."""
    outbox = [
        {"client": tab, "seq": int(item), "item": item, "selector": "finish", "time": 1000 * time.time() + 1}
        | {"class" if said in CLASSES else "answer": said}
        for item, said in dict(answers).items()
    ]
    request = {"project": workspace.identity, "id": "1", "tab": tab, "browser": tab, "outbox": outbox, **fields}
    reply, progress = workspace.reply_to_finishing_card(request, Seat(tab))
    if wait and progress.planning is not None:
        wait_until(lambda: workspace._shared.planner.seconds is None)
        return ask(workspace, tab=tab, **fields)
    return reply, progress


@pytest.fixture
def workspace(project):
    workspace = Workspace(project.path)
    workspace.start_finish(0.9)
    return workspace


@pytest.mark.parametrize("has_model", [True, False])
def test_two_labelers_reach_the_promise_and_see_no_guess_in_the_sample(tmp_path, pool, has_model):
    probs = pool.probs if has_model else None
    project = Project.create(tmp_path / "p", probs=probs, embeddings=pool.embeddings, classes=CLASSES)
    audited = project.audit(3)
    workspace = Workspace(project.path)
    workspace.start_finish(0.9)
    queues = {"one": [], "two": []}
    given = []
    checked = 0
    for tab in [*queues] * 100:
        given += queues[tab]
        reply, progress = ask(workspace, pool.true_labels(queues[tab]), tab)
        if progress.state.stage is Stage.DONE:
            break
        queues[tab] = reply["queue"]
        assert ("audit still waits for 3 images" in finish_panel(progress, reply)["about"]) == (not given)
        assert not set(queues["one"]) & set(queues["two"])
        sample = checking_sample(workspace)
        for card in reply["cards"]:
            is_blind = sample[card["row"]] or card["item"] in audited
            assert card.get("blind", False) == is_blind and card.get("checking", False) == sample[card["row"]]
            assert not (is_blind and (card["top"] or card["suggested"] or card["near"]))
            checked += sample[card["row"]]
    assert progress.state.promise.stands and checked and given[:3] == audited and len(set(given)) == len(given) < 400
    machine = workspace.machine_labels()
    assert np.mean((machine < 0) | (machine == pool.truth)) >= 0.9
    shown = [workspace.machine_labeled(code) for code in range(4)]
    assert sorted(np.concatenate(shown)) == np.flatnonzero(machine >= 0).tolist()


def test_the_ordinary_queue_hides_the_guess_for_the_sample_too(workspace, project, pool):
    while not (sample := checking_sample(workspace)).any():
        project.label(pool.true_labels(project.finish(0.9).items))
    row = np.flatnonzero(sample)[0]
    project.label({str(row): None})
    reply = workspace.reply_to_card({"project": workspace.identity, "tab": "one"}, Seat("ann", region=sample))
    assert reply["queue"] == [str(row)] and reply["cards"][0]["checking"] and not reply["cards"][0]["top"]


def test_neither_an_answer_nor_the_next_image_waits_for_a_planning_step(workspace, pool, monkeypatch):
    ask(workspace)
    go_on = threading.Event()

    def slow_step(project, ahead):
        with project._lock:
            assert go_on.wait(20)
        raise FailrankError("the disk is full")

    monkeypatch.setattr(finishing, "advance", slow_step)
    *others, last = map(str, workspace.finish_state().rows)
    assert ask(workspace, pool.true_labels(others), wait=False)[0]["queue"] == [last]
    reply, progress = ask(workspace, pool.true_labels([last]), wait=False)
    assert (
        reply["counts"]["labeled"] == len(others) + 1 and "choosing the next" in finish_panel(progress, reply)["empty"]
    )
    go_on.set()
    wait_until(lambda: workspace._shared.planner.failure)
    reply, progress = ask(workspace, wait=False)
    assert finish_panel(progress, reply)["warning"].endswith("the disk is full")
    monkeypatch.undo()
    reply, progress = ask(workspace)
    assert ask(workspace)[0]["queue"] and not ask(workspace)[1].failure


def test_skips_put_the_target_out_of_reach_and_can_be_answered_after_all(workspace):
    reply, progress = ask(workspace)
    skipped = reply["queue"][:8]
    reply, progress = ask(workspace, dict.fromkeys(skipped, "skip"), wantsSkipped=True)
    assert "out of reach" in finish_panel(progress, reply)["warning"]
    assert reply["audit"]["skips"] == 8 and sorted(reply["audit"]["skipped"]) == sorted(skipped)


def test_among_many_classes_those_that_stand_out_come_first():
    classes = [ClassOutcome(f"c{code}", 20, 80, 10, 0, code / 1000, 0, False) for code in range(1000)]
    classes[5] = ClassOutcome("rare", 2, 1, 0, 0, 0, 0, False)
    classes[6] = ClassOutcome("sure but wrong", 20, 22, 16, 13, 0.8, 0, False)
    classes[7] = ClassOutcome("sacrificed", 20, 80, 10, 1, 2, 30, True)
    classes[8] = ClassOutcome("absent", 0, 0, 0, 0, 0, 0, False)
    entries = flagged(classes)
    assert [each.name for _, each in entries[:5]] == ["sacrificed", "sure but wrong", "rare", "absent", "c999"]
    assert [line.split(": ")[1] for line in flag_lines(entries)] == [
        "sacrificed.",
        "sure but wrong.",
        "rare.",
        "absent.",
    ]
    assert risk_text(classes) == " ".join(flag_lines(entries)[:2])


def view(path):
    from failrank.ui.label.finish import show_finish
    from failrank.ui.shell.session import Session
    from failrank.workspace import Workspace

    show_finish(Session(Workspace(path)))


def test_the_view_warns_of_a_target_that_saves_nothing_and_stores_nothing_by_itself(project):
    app = AppTest.from_function(view, args=(project.path,), default_timeout=30).run()
    assert app.number_input[0].value == 98
    app.number_input[0].set_value(100).run()
    assert not app.exception and "nearly all of the 600" in " ".join(each.proto.body for each in app.get("html"))
    assert not Workspace(project.path).has_finish_goal()
