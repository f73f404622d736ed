"""The Label page: the card, and the history beside it."""

import streamlit as st

from failrank.ui.card import reply_to
from failrank.ui.components import mount, state_of
from failrank.ui.describe import counted
from failrank.ui.history import show_history
from failrank.ui.outbox import collect_outbox
from failrank.ui.page import ready_session
from failrank.ui.session import Session
from failrank.ui.widgets import notice, showing_errors


def show_label_page() -> None:
    if (session := ready_session()) is None:
        return
    root = session.workspace.folder.image_root()
    if root is not None and not root.is_dir():
        notice(f"The image folder {root} is gone. Give its new place on the Project page.", "error")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        view = st.segmented_control(
            "View", ["Queue", "History"], default="Queue", required=True, label_visibility="collapsed"
        )
        st.text(session.workspace.folder.path.name)
        if session.region is not None and view == "Queue":
            size = counted(int(session.region.sum()), "image")
            st.caption(f"The queue is restricted to a map region of {size}.", width="content")
            st.button("Use the whole pool", on_click=setattr, args=(session, "region", None))
    if view == "Queue":
        _card(session)
    else:
        collect_outbox(session.workspace)
        show_history(session.workspace)


@st.fragment
def _card(session: Session) -> None:
    with showing_errors():
        key = f"card-{session.workspace.folder.identity}"
        mount("card", key, reply_to(state_of(key, "request"), session.workspace, session.region), "request")
