"""The Label page: the card, with the history and the team beside it."""

import streamlit as st

from failrank.ranking.registry import DEFAULT_SELECTOR
from failrank.ui.label.history import show_history
from failrank.ui.label.team_view import show_team
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.components import mount, state_of
from failrank.ui.shell.indexing_view import indexing_line
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.selector_options import option_inputs
from failrank.ui.shell.session import Session
from failrank.ui.shell.sign_in import labeler, name_control
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.workflows.label.card import chosen_selector, reply_to
from failrank.workflows.label.outbox import collect_outbox


def show_label_page() -> None:
    if (session := ready_session()) is None:
        return
    root = session.workspace.folder.image_root()
    if root is not None and not root.is_dir():
        step = "Tell the project's owner" if is_shared() else "Give its new place on the Project page"
        notice(f"The image folder {root} is gone. {step}.", "error")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        view = st.segmented_control(
            "View", ["Queue", "History", "Team"], default="Queue", required=True, label_visibility="collapsed"
        )
        version = f", model version {session.workspace.version}" if session.workspace.version else ""
        st.text(f"{session.workspace.folder.path.name}{version}")
        if session.region is not None and view == "Queue":
            newer = " and newer ones like them" if session.region.newer or session.workspace.folder.waiting else ""
            remark(f"The queue is restricted to {session.region.title}{newer}.")
            st.button("Use the whole pool", on_click=setattr, args=(session, "region", None))
        st.space("stretch")
        indexing_line(session.workspace.folder)
        if view == "Queue":
            _options(session)
        name_control()
        st.text(labeler())
    if view == "Queue":
        _card(session, session.workspace.version)
    else:
        collect_outbox(session.workspace)
        if view == "Team":
            show_team(session)
        else:
            show_history(session.workspace)


def _options(session: Session) -> None:
    with st.popover("Selector settings", type="tertiary"), st.form("selector-options", border=False):
        options = option_inputs(session.options)
        if st.form_submit_button("Apply"):
            session.options = options
            st.rerun()


@st.fragment
def _card(session: Session, version: int) -> None:
    with showing_errors():
        if session.follow_pool().version != version or not session.workspace.is_ready():  # Promoted, or cache lost.
            st.rerun()
        key = f"card-{session.workspace.folder.identity}"
        request = state_of(key, "request")
        # Always there, so that the card keeps its place on the page and is not mounted anew.
        with st.container(key="signal"):
            ranked_by = _selector_for_now(session, chosen_selector(request))
        mount("card", key, reply_to(request, session, ranked_by), "request")


def _selector_for_now(session: Session, chosen: str) -> str:
    """The chosen selector, or the default while a job computes what that one needs."""
    workspace, options = session.workspace, session.options
    if reason := workspace.on_demand.obstacle(chosen, options):
        notice(f"The selector {chosen} {reason}. The queue is {DEFAULT_SELECTOR}'s.", "warning")
    elif job := workspace.signal_job(chosen, options):
        remark(f"{chosen} is not ready yet. Meanwhile the queue is {DEFAULT_SELECTOR}'s, and you can go on labeling.")
        job_panel(job, restart=lambda: workspace.signal_job(chosen, options, restart=True))
    else:
        return chosen
    return DEFAULT_SELECTOR
