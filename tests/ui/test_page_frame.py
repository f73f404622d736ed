"""A job may end at any moment, also while a page that shows it is being drawn."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from streamlit.testing.v1 import AppTest

from failrank.jobs.background import Job, JobStatus
from failrank.ui.project import new_project
from failrank.ui.shell.session import Server, server
from failrank.workspace import Workspace


@pytest.fixture
def job(monkeypatch):
    # Or it would depend on the folder in which an earlier test first read Streamlit's settings.
    monkeypatch.setattr("failrank.ui.shell.page.admit", lambda: True)
    monkeypatch.setattr("sys.argv", ["app"])
    server.clear()
    job = Job.__new__(Job)  # It has no worker.
    vars(job).update(_progress=JobStatus(), _cancelled=False)
    yield job
    server.clear()


def settings_then_panel(job, ending):
    import streamlit as st

    from failrank.ui.shell.page import page
    from failrank.ui.shell.widgets import job_panel

    with page("Compare"):
        st.button("Compare", disabled=job.status.active)
        job._progress = ending
        job_panel(job)


def download_beside(job, ending):
    import streamlit as st

    from failrank.ui.shell.page import page

    with page("Project"):
        if st.button("Prepare"):
            job._progress = ending
            st.text("Prepared")


def creation_page():
    from failrank.ui.project.new_project import show_new_project
    from failrank.ui.shell.page import page

    with page("Project"):
        show_new_project()


@pytest.mark.parametrize("state", ["done", "failed", "cancelled"])
def test_a_page_does_not_stay_busy_with_a_job_that_ended_while_it_was_drawn(tmp_path, job, state):
    server().workspaces[tmp_path] = SimpleNamespace(jobs=lambda: [job])
    app = AppTest.from_function(settings_then_panel, args=(job, JobStatus(state)), default_timeout=30).run()
    assert not app.exception
    assert [(button.label, button.disabled) for button in app.button] == [("Compare", False)]


def test_a_creation_that_fails_while_its_form_is_drawn_frees_the_form_and_says_why(job, monkeypatch):
    drawn_busy = []

    def form(busy):
        drawn_busy.append(busy)
        job._progress = JobStatus("failed", error="images: no such folder")

    monkeypatch.setattr(new_project, "_form", form)
    server().creation = job
    app = AppTest.from_function(creation_page, default_timeout=30).run()
    assert not app.exception
    assert drawn_busy == [True, False]
    assert any("images: no such folder" in element.proto.body for element in app.get("html"))


def test_a_job_that_a_page_does_not_show_leaves_its_output_alone(tmp_path, job):
    server().workspaces[tmp_path] = SimpleNamespace(jobs=lambda: [job])
    app = AppTest.from_function(download_beside, args=(job, JobStatus("done")), default_timeout=30).run()
    assert [text.value for text in app.button[0].click().run().text] == ["Prepared"]


def test_tabs_that_open_a_project_at_once_share_one_workspace(project, monkeypatch):
    monkeypatch.setattr(Workspace, "resume_indexing_if_cut_off", lambda _: time.sleep(0.1))
    with ThreadPoolExecutor(3) as threads:
        assert len(set(threads.map(Server().open, [project.path] * 3))) == 1
