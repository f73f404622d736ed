"""Several labelers on one project, without a browser."""

from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from failrank import FailrankError, Project
from failrank.cli import main
from failrank.records import SKIPPED
from failrank.store.opinions import wanting_opinion
from failrank.ui.shell import access
from failrank.workflows.label import leases
from failrank.workflows.label.outbox import store_outbox
from failrank.workflows.label.request import Seat


def press(project, name, row, code):
    log = project._workspace.log.by(name)
    assert log.record_key_press(row, code, "maxp", f"{name}-tab", row, datetime.now(UTC))
    return log


def test_undo_touches_only_ones_own_labels(project):
    first, second = (Project.open(project.path, annotator=name) for name in ("first", "second"))
    first.label({"0": "ant"})
    second.label({"1": "bee"})
    theirs = press(project, "second", 2, 0)
    assert press(project, "first", 3, 0).undo("second-tab:2") == []
    assert [event.row for event in theirs.recent_from_queue(8, "second-")] == [2]
    assert theirs.recent_from_queue(8, "another-") == []
    assert [first.undo() for _ in range(3)] == [["3"], ["0"], []]
    assert project.labels() == {"1": "bee", "2": "ant"}
    with pytest.raises(FailrankError, match="annotator"):
        Project.open(project.path, annotator=" ")


def test_second_opinions_give_agreement_and_conflicts_and_change_no_label(project):
    database, random = project._workspace.folder.database, np.random.default_rng(0)
    given = random.integers(4, size=200)
    for row, code in enumerate(given.tolist()):
        press(project, "first", row, code)
    assert wanting_opinion(database, "second") == []
    project.team(overlap=0.25)
    rows = [row for row, _ in wanting_opinion(database, "second")]
    assert (len(rows), wanting_opinion(database, "first")) == (pytest.approx(50, abs=3), [])
    again = np.where(random.random(len(rows)) < 0.7, given[rows], 0)
    labels = project.labels()
    for row, code in zip(rows, [SKIPPED, *again[1:].tolist()], strict=True):
        log = press(project, "second", row, code)
    assert (project.labels(), wanting_opinion(database, "second")) == (labels, [])
    assert [row for row, _ in wanting_opinion(database, "third")] == rows[:1]

    team, differing = project.team(), np.array(rows)[1:][(again != given[rows])[1:]]
    assert team["agreement"]["kappa"] == pytest.approx(cohen_kappa_score(given[rows][1:], again[1:]))
    assert [conflict["item"] for conflict in team["conflicts"]] == [str(row) for row in differing]
    project.review({str(differing[0]): "ant"})
    assert (project.team()["conflicts"], project.team()["pairs"]) == (team["conflicts"][1:], team["pairs"])
    assert log.undo() == rows[-1:]
    assert project.team()["agreement"]["images"] == len(rows) - 2
    assert main(["team", str(project.path)]) == 0
    assert main(["team", str(project.path), "--overlap", "10"]) == 1


def test_undoing_a_first_answer_leaves_the_second_labelers(project):
    first, second = press(project, "first", 0, 0), press(project, "second", 0, 1)
    first.undo()
    assert (project.labels(), len(second.recent_from_queue(8))) == ({"0": "bee"}, 1)
    second.undo()
    assert project.labels() == {}


def test_an_answer_that_waited_in_a_browser_keeps_its_labeler(project):
    workspace = project._workspace
    event = {"client": "tab", "seq": 1, "item": "0", "class": "ant", "selector": "maxp", "time": 0, "labeler": "first"}
    assert store_outbox([event], workspace, Seat("second", verified=True))[0] == []
    store_outbox([event], workspace, Seat("second"))
    assert [each["name"] for each in project.team()["labelers"]] == ["first"]


def test_a_lease_lasts_while_it_is_renewed(monkeypatch):
    clock, held = [0], leases.Leases()
    monkeypatch.setattr(leases.time, "monotonic", lambda: clock[0])
    held.renew("a", [1, 2])
    clock[0] = 10
    held.renew("a", [2, 3])
    assert (held.taken("a"), held.taken("b")) == ((set(), 0), ({1, 2, 3, ("tab", "a")}, 1))
    clock[0] = 20
    assert held.taken("b")[0] == {2, 3, ("tab", "a")}
    clock[0] = 30
    assert held.taken("b") == (set(), 0)


def test_only_listed_addresses_and_domains_are_allowed(monkeypatch):
    monkeypatch.setenv(access.ALLOWED, "one@example.org, @Example.com")
    emails = ["One@example.org", "any@example.com", "two@example.org", "x@notexample.com", "example.com", ""]
    assert [access.is_allowed(email) for email in emails] == [True, True, False, False, False, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--host 0.0.0.0", "without sign-in"),
        ("--password-file short", "8 characters"),
        ("--password-file empty", "is empty"),
        ("--allow @example.org", r"[auth]"),
        ("--base-path /a/../b", "such as /labels"),
        ("--base-path https://example.org/a", "such as /labels"),
    ],
)
def test_a_server_does_not_start_without_a_sound_sign_in(tmp_path, monkeypatch, capsys, project, flags, message):
    monkeypatch.chdir(tmp_path)
    for name in (access.PASSWORD, access.ALLOWED):
        monkeypatch.setenv(name, "")
    (tmp_path / "short").write_text("abc\n")
    (tmp_path / "empty").touch()
    assert main(["serve", str(project.path), *flags.split()]) == 1
    assert message in capsys.readouterr().err
