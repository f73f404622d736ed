"""The Label page: the card, with the history and the team beside it."""

import streamlit as st

from failrank.ui.label.card import show_card
from failrank.ui.label.history import show_history
from failrank.ui.label.team_view import show_team
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.indexing_view import indexing_line
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.selector_options import option_inputs
from failrank.ui.shell.session import Session
from failrank.ui.shell.sign_in import labeler, name_control
from failrank.ui.shell.widgets import notice, remark


def show_label_page() -> None:
    if (session := ready_session()) is None:
        return
    root = session.workspace.image_root()
    if root is not None and not root.is_dir():
        step = "Tell the project's owner" if is_shared() else "Give its new place on the Project page"
        notice(f"The image folder {root} is gone. {step}.", "error")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        views = ["History", "Team"] if session.workspace.read_only else ["Queue", "History", "Team"]
        view = st.segmented_control("View", views, default=views[0], required=True, label_visibility="collapsed")
        if session.workspace.version:
            st.text(f"Model version {session.workspace.version}")
        if session.region is not None and view == "Queue":
            newer = " and newer ones like them" if session.region.newer or session.workspace.waiting else ""
            remark(f"The queue is restricted to {session.region.title}{newer}.")
            st.button("Use the whole pool", on_click=setattr, args=(session, "region", None))
        st.space("stretch")
        indexing_line(session.workspace)
        if view == "Queue":
            _options(session)
        name_control()
        st.text(labeler())
    if view == "Queue":
        show_card(session, session.workspace.version)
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
