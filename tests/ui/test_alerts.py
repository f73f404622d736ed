"""What bears on every figure or label is said on every page."""

import sys

import pytest
from streamlit.testing.v1 import AppTest

from failrank.store.database import Database
from failrank.store.folder import ProjectFolder
from failrank.ui.shell.session import server
from ticking import grid_of_page


def label_page():
    from failrank.ui.label.page import show_label_page
    from failrank.ui.shell.page import page

    with page("Label"):
        show_label_page()


@pytest.fixture
def shown(monkeypatch):
    def show(project):
        monkeypatch.setattr(sys, "argv", ["app", str(project.path)])
        app = AppTest.from_function(label_page, default_timeout=30).run()
        assert not app.exception
        return app, " ".join(element.proto.body for element in app.get("html"))

    monkeypatch.setattr("failrank.ui.shell.page.admit", lambda: True)
    monkeypatch.setattr("failrank.ui.label.page.show_card", lambda *_: None)
    server.clear()
    yield show
    server.clear()


def test_a_changed_model_is_named_above_the_page(task, shown):
    project = task.project()
    assert "has changed" not in shown(project)[1]
    (task.root / "model.py").write_text("")
    assert "The model has changed since it scored the pool (model.py)" in shown(project)[1]


def test_a_read_only_project_says_so_and_offers_no_change(project, shown, monkeypatch):
    project.label({project.items[0]: project.classes[0]})
    grid = grid_of_page(monkeypatch)
    monkeypatch.setattr(Database, "is_read_only", lambda database: database.path.parent == project.path)
    app, text = shown(project)
    assert "This project is read-only" in text
    assert app.segmented_control[0].options == ["Finish", "History", "Team"]
    assert not [button.label for button in app.button if button.label.startswith("Undo")]
    assert grid.opened["readOnly"]


def test_an_empty_read_only_project_does_not_point_to_the_queue_that_it_lacks(project, shown, monkeypatch):
    monkeypatch.setattr(Database, "is_read_only", lambda database: database.path.parent == project.path)
    text = shown(project)[1]
    assert "No labels yet." in text and "Queue" not in text


def test_a_round_that_a_stopped_server_left_is_named_until_it_is_dismissed(project, shown):
    ProjectFolder.job_marks_of(project.path).begin("retrain").release()
    app, text = shown(project)
    assert "A round of retraining, begun" in text
    app.button("dismiss-retrain").click().run()
    assert "A round of retraining" not in shown(project)[1]
