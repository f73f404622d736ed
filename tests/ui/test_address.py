"""Each tab works on the project that its address names."""

import shutil
import sys
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from failrank.jobs.background import Job, JobStatus
from failrank.ui.project import new_project
from failrank.ui.shell.address_book import address_of, distinct_name
from failrank.ui.shell.session import server


def project_page():
    from failrank.ui.project.page import show_project_page
    from failrank.ui.shell.page import page

    with page("Project"):
        show_project_page()


@pytest.fixture
def twins(tmp_path, project, monkeypatch):
    """Two projects in folders of one name. The first is served."""
    paths = [shutil.copytree(project.path, tmp_path / parent / "p") for parent in "ab"]
    monkeypatch.setattr("failrank.ui.shell.page.admit", lambda: True)
    monkeypatch.setattr("streamlit.page_link", lambda *_, **__: None)  # Only app.py knows the pages.
    monkeypatch.setattr(sys, "argv", ["app", str(paths[0])])
    server.clear()
    yield paths
    server.clear()


def tab(address=None):
    app = AppTest.from_function(project_page, default_timeout=30)
    if address:
        app.query_params["project"] = address
    return app.run()


def address(app):
    value = app.query_params["project"]
    return value if isinstance(value, str) else value[0]


def press(app, title, **fields):
    for label, text in fields.items():
        next(field for field in app.text_input if field.label == label).set_value(text)
    return next(button for button in app.button if button.label == title).click().run()


def opened(path):
    return press(tab(), "Open the project", **{"Project folder": str(path)})


def project_in(app):
    assert not app.exception
    return app.session_state["session"].workspace.path if "session" in app.session_state else None


def text_of(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_a_reload_and_a_restart_keep_each_tab_on_its_project(twins):
    addresses = [address(tab()), address(opened(twins[1]))]
    assert [project_in(tab(each)) for each in addresses] == twins
    assert project_in(tab()) == twins[0]
    server.clear()
    assert [project_in(tab(each)) for each in addresses[::-1]] == twins[::-1]


def test_projects_of_one_name_are_told_apart(twins):
    first, second = tab(), opened(twins[1])
    assert ">a/p<" in text_of(first.run()) and ">b/p<" in text_of(second)
    known = [Path("/x/a/p"), Path("/y/a/p"), Path("/a/p"), Path("/q")]
    assert [distinct_name(path, known) for path in known] == ["x/a/p", "y/a/p", "/a/p", "q"]


def test_an_address_of_a_missing_project_opens_no_other(twins):
    app = opened(twins[1])
    gone = address(app)
    shutil.rmtree(twins[1])
    app = tab(gone)
    assert project_in(app) is None and f"{twins[1]}: not a failrank project" in text_of(app)
    assert project_in(press(app, "Open the served project")) == twins[0]


def test_a_link_cannot_open_a_folder_that_its_user_never_opened(twins):
    for text in (str(twins[1]), address_of(twins[1]), "../x-0123456789", "\0", "x" * 5000):
        app = tab(text)
        assert project_in(app) is None and "not known here" in text_of(app)


def test_those_who_sign_in_get_the_served_project_alone_and_see_no_folder(tmp_path, twins, monkeypatch):
    other = address(opened(twins[1]))
    monkeypatch.setenv("FAILRANK_PASSWORD", "a long password")
    served, refused = tab(), tab(other)
    assert (project_in(served), project_in(tab(address(served))), project_in(refused)) == (twins[0], twins[0], None)
    assert "not served here" in text_of(refused) and text_of(refused) == text_of(tab(str(twins[0])))
    shown = text_of(served) + address(served)
    assert tmp_path.name not in shown and "a/p" not in shown


def test_a_home_folder_that_cannot_be_written_stops_nothing(twins, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(twins[0] / "failrank.db"))
    assert project_in(tab(address(opened(twins[1])))) == twins[1]


@pytest.mark.parametrize("served", [True, False])
def test_a_created_project_opens_only_in_the_tab_that_asked_for_it(twins, monkeypatch, served):
    job = Job.__new__(Job)  # It has no worker.
    vars(job).update(_progress=JobStatus(), _cancelled=False, arguments={"path": str(twins[1])})
    monkeypatch.setattr(new_project, "Job", lambda *_, **__: job)
    monkeypatch.setattr(new_project, "job_panel", lambda _: None)
    monkeypatch.setattr(sys, "argv", sys.argv[: 1 + served])
    before = twins[0] if served else None
    asking, other = press(tab(), "Open the demo"), tab()
    job._progress = JobStatus("done")
    assert project_in(other.run()) == before and "is ready" in text_of(other)
    assert project_in(asking.run()) == twins[1]
    assert project_in(other.run()) == before
