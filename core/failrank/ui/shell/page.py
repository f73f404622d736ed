"""What every page shares: its frame, and the states in which there is nothing to show yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

import streamlit as st

from failrank.bundle import ASSETS
from failrank.errors import FailrankError
from failrank.jobs.background import jobs_looked_at
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.address import follow_address, open_project, project_name
from failrank.ui.shell.components import mount, web_source
from failrank.ui.shell.navigation import enter_through_app
from failrank.ui.shell.session import Session, current_session, page_path, server
from failrank.ui.shell.sign_in import admit
from failrank.ui.shell.widgets import job_panel, notice, showing_errors
from failrank.wording.jobs import cut_off_text
from failrank.workspace import Workspace


@contextmanager
def page(title: str) -> Iterator[None]:
    enter_through_app()
    logo = str(ASSETS / "logo.svg")
    st.set_page_config(page_icon=logo, layout="wide")
    st.logo(logo)
    add_styles("page.css")
    with st.container(key="frame"):
        mount("frame", "frame-script", {}, "rerun")
    # Here and not in app.py, which a deep link can skip.
    admitted = False
    with st.container(key="gate"), showing_errors():
        admitted = admit()
    with st.container(key="project-name"):
        name = _named_project() if admitted else None
    st.set_page_config(page_title=" · ".join(filter(None, (title, name, "failrank"))))
    if not admitted or (name is None and is_shared()):
        st.stop()
    ended = server().ended_jobs()
    with showing_errors():
        with st.container(key="alerts"):
            if session := current_session():
                _alerts(session.workspace)
        with jobs_looked_at() as shown:
            yield
        # A job that ended in mid-page leaves the first part drawn as busy, and no progress bar to rerun it.
        # Any other job must cause no rerun, which would wipe a prepared download or a message.
        if shown & (server().ended_jobs() - ended):
            st.rerun()


def _alerts(workspace: Workspace) -> None:
    for alert in workspace.alerts():
        notice(alert, "warning")
    # Those who sign in cannot start most jobs, and must not dismiss what the owner has yet to see.
    for task, began in ({} if is_shared() else workspace.cut_off_jobs()).items():
        text, button = st.columns([9, 1], vertical_alignment="center")
        with text:
            notice(cut_off_text(task, began), "warning")
        button.button("Dismiss", f"dismiss-{task}", on_click=workspace.dismiss_cut_off, args=(task,), width="stretch")


def add_styles(file: str) -> None:
    st.html(f"<style>{web_source(file)}</style>")


def _named_project() -> str | None:
    """Show the name of the address's project and return it, or show why there is none."""
    try:
        session = follow_address()
    except FailrankError as error:
        notice(str(error), "error")
        if (served := server().served) and st.button("Open the served project"):
            with showing_errors():
                open_project(served)
        return None
    if session is None:
        if is_shared():
            notice("This server has no project. Start it with the project's folder.", "error")
        return None
    path = session.workspace.path
    name = project_name(path)
    st.html(f'<p class="fr-project fr-line" title="{escape(name if is_shared() else str(path))}">{escape(name)}</p>')
    return name


def ready_session() -> Session | None:
    """The session, if its project can rank. Otherwise None, with the next step on the page."""
    session = current_session()
    if session is None:
        st.subheader("No project is open", anchor=False)
        st.write("Make one from your images, with or without a classifier, or try the demo.")
        st.page_link(page_path("project"), label="Go to the Project page", icon=":material/arrow_forward:")
        return None
    workspace = session.follow_pool()
    if not workspace.is_ready():
        st.subheader("Computing the project's cache again", anchor=False)
        st.write("It was deleted, or is from an earlier release. Your labels are safe.")
        job_panel(workspace.rebuild_job(), restart=lambda: workspace.rebuild_job(restart=True))
        return None
    return session
