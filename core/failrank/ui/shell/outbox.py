"""Collecting the answers that a browser still holds, on pages without the card."""

import uuid

import streamlit as st

from failrank.ui.shell.components import mount, state_of
from failrank.ui.shell.session import own_seat
from failrank.ui.shell.widgets import notice
from failrank.workspace import Workspace


def collect_outbox(workspace: Workspace) -> None:
    """On a page without the card, store the answers that the card had not yet sent when it was left."""
    project = workspace.identity
    key = f"collector-{project}"
    request = state_of(key, "request") or {"id": None, "outbox": []}
    # A request stays in the component's state; its outcome is worked out and shown only once.
    handled, acknowledged = st.session_state.get(f"collected-{project}", (None, []))
    error = None
    if request["id"] != handled:
        acknowledged, error = workspace.store_outbox(request["outbox"], own_seat())
        st.session_state[f"collected-{project}"] = (request["id"], acknowledged)
    # A new value on every run makes the component look at the outbox again.
    data = {"project": project, "acknowledged": acknowledged, "failed": bool(error), "run": uuid.uuid4().hex}
    with st.container(key="collector"):
        mount("collector", key, data, "request")
    with st.container(key="collector-error"):
        if error:
            notice(error, "warning")
