"""Sheets through the facade, the command, and a tab's requests."""

import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from failrank import Answer, FailrankError, Project
from failrank.cli import main
from failrank.wording.undoing import undo_title
from failrank.workflows.label.card import MiniMap, reply_to
from failrank.workflows.label.leases import Leases
from failrank.workflows.label.offers import make_offer
from failrank.workflows.label.request import Seat
from failrank.workflows.label.sheets import sheet_offer
from failrank.workspace import Workspace
from pools import CLASSES


class Tab:
    def __init__(self, project, labeler="ann", beside=None):
        self.workspace = beside.workspace if beside else Workspace(project.path)
        self.leases = beside.leases if beside else Leases()
        self.seat = Seat(labeler, self.workspace.default_selector)
        self.seq = 0

    def ask(self, choose=sheet_offer, **wish):
        name = self.seat.labeler
        request = {"project": self.workspace.identity, "tab": name, "browser": name, "sheets": wish}
        return reply_to(self.workspace, self.leases, request, self.seat, MiniMap(), choose)

    def event(self, **fields):
        self.seq += 1
        return {"client": self.seat.labeler, "seq": self.seq, "time": 1000.0, "labeler": self.seat.labeler, **fields}

    def answer(self, sheet, marked=0):
        """The first so many tiles are marked."""
        rows = [tile["row"] for tile in sheet["tiles"][:marked]]
        code = sheet["code"]
        return self.event(sheet={"class": CLASSES[code], "classIds": [code], "tiles": sheet["tiles"], "marked": rows})

    def store(self, *events):
        return self.workspace.store_outbox(list(events), self.seat)

    def full_sheet(self):
        rows = range(24)
        return {"code": 1, "tiles": [{"item": str(row), "row": row} for row in rows]}


def items_of(*sheets):
    return [tile["item"] for sheet in sheets for tile in sheet["tiles"]]


def sources(project, tmp_path):
    project.export_labels(tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
        return {row["item"]: row["source"] for row in csv.DictReader(file)}


def test_sheets_label_all_but_samples_and_skips_and_learn_a_blind_spot(project, pool, tmp_path):
    kept_off = {*project.audit(20), "7"}
    project.label({"7": Answer.SKIP})
    expected = {}
    count = 0
    while sheet := project.sheet(24):
        labels = pool.true_labels(sheet.items)
        assert 0 < len(labels) <= 24
        assert not labels.keys() & expected.keys()
        project.label(labels)
        expected |= {item: "sheet" if name == sheet.suggested else "hunted" for item, name in labels.items()}
        count += 1
    assert expected.keys() == set(map(str, range(600))) - kept_off
    assert sources(project, tmp_path) == expected
    # The model is sure and wrong on one image in eight.
    assert len(expected) / (count + 2 * list(expected.values()).count("hunted")) > 6
    with pytest.raises(FailrankError, match="no accuracy figure"):
        project.estimate()


def test_a_hunting_sheet_has_one_prediction_and_another_class(project, pool, capsys):
    project.label(pool.true_labels(range(60)))
    assert main(["sheet", str(project.path), "--hunt", "-n", "10", "--json"]) == 0
    sheet = json.loads(capsys.readouterr().out)
    assert {CLASSES[pool.probs[int(item)].argmax()] for item in sheet["items"]} == {sheet["predicted"]}
    assert set(pool.true_labels(sheet["items"]).values()) == {sheet["suggested"]} != {sheet["predicted"]}
    assert 3 <= len(sheet["items"]) <= 10
    assert set(project.sheet(among=["100", "101", "5"]).items) <= {"100", "101"}


def test_without_a_model_sheets_wait_for_two_classes(tmp_path, pool):
    project = Project.create(tmp_path / "bare", embeddings=pool.embeddings, classes=CLASSES)
    project.label({"0": "ant"})
    with pytest.raises(FailrankError, match="first label images from the queue"):
        project.sheet()
    with pytest.raises(FailrankError, match="no failures to find"):
        project.sheet(hunt=True)
    part = Tab(project).ask()["sheets"]
    assert (part["isTaught"], part["offered"]) == (False, [])
    project.label(pool.true_labels(range(30)))
    sheet = project.sheet()
    assert set(pool.true_labels(sheet.items).values()) == {sheet.suggested}


def test_no_image_is_in_two_tabs_on_sheets_or_cards(project):
    ann = Tab(project)
    first = ann.ask(size=9)["sheets"]["offered"]
    queue = Tab(project, "bob", ann).ask(make_offer)["queue"]
    cy = Tab(project, "cy", ann)
    reply = cy.ask(id=5, shown=[queue[0]])["sheets"]
    assert [len(first), len(reply["offered"])] == [2, 1]
    assert max(len(sheet["tiles"]) for sheet in first) <= 9
    assert (reply["wish"], reply["gone"]) == (5, [queue[0]])
    # Even a tab that wants nothing else is refused them.
    held = {*items_of(*first), *queue}
    assert cy.ask(withheld=sorted(set(map(str, range(600))) - held))["sheets"]["offered"] == []


def test_a_sheet_is_stored_once_and_its_marks_come_back_as_cards_until_it_is_undone(project):
    tab = Tab(project)
    sheet = tab.full_sheet()
    event = tab.answer(sheet, marked=2)
    assert tab.store(event) == tab.store(event) == (["ann:1"], None)
    assert project.labels() == dict.fromkeys(items_of(sheet)[2:], "bee")
    assert undo_title(tab.workspace.undoable("ann")) == "Undo the last sheet (24 images)"
    assert project.sheet(among=["0", "1"]) is None

    reply = tab.ask()
    assert reply["queue"] == tab.ask(make_offer)["queue"][:2] == ["0", "1"]
    assert [(card["reason"], 1 in card["suggested"]) for card in reply["cards"]] == [("marked", False)] * 2
    assert [(each["token"], each["marked"]) for each in reply["sheets"]["recent"]] == [("ann:1", [0, 1])]
    assert tab.ask(make_offer)["recent"] == []
    assert project.team(overlap=1)["labelers"] == [
        {"name": "ann", "answers": 0, "second_opinions": 0, "from_sheets": 22}
    ]
    assert not any(card["reason"] == "second_opinion" for card in Tab(project, "bob").ask(make_offer)["cards"])

    tab.store(tab.event(undo="ann:1"))
    assert (project.labels(), tab.ask()["queue"]) == ({}, [])
    assert project.sheet(among=["0"]).items == ["0"]


def test_a_late_sheet_follows_a_merge_and_leaves_other_answers_and_audit_images_alone(project):
    tab = Tab(project)
    drawn = project.audit(1)[0]
    sheet = {"code": 1, "tiles": [{"item": item, "row": int(item)} for item in ("1", "2", drawn)]}
    project.label({"1": "dog"})
    project.merge_classes(["ant", "bee"], into="insect")
    assert "stored without 2 images" in tab.store(tab.answer(sheet))[1]
    assert project.labels() == {"1": "dog", "2": "insect"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["add", "row", "class"]), inner),
    max_leaves=3,
)
FIELDS = "client seq time labeler undo item row class classIds newClass suggestion answer annotation selector sheet"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(field=st.sampled_from(FIELDS.split()), value=JSON, is_missing=st.booleans())
def test_a_malformed_event_never_holds_up_the_next(project, field, value, is_missing):
    tab = Tab(project)
    good = tab.event(item="3", selector=None, answer="bad_image", client="good")
    odd = tab.event(item="4", selector=None, client=ascii((field, value)), **{"class": "ant"}) | {field: value}
    if is_missing:
        del odd[field]
    assert "good:1" in tab.store(value, odd, good)[0]
    assert tab.store(value) == ([], "Dropped 1 answer from this browser that could not be read.")
