"""How far indexing has come, whichever process does it, with a button to pause or resume."""

from typing import Literal

import streamlit as st

from failrank.results import IndexingStatus
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.widgets import notice, remark, showing_errors
from failrank.wording.project import indexing_of
from failrank.workspace import Workspace

_POLL_SECONDS = 2


def indexing_line(workspace: Workspace) -> None:
    """For the Label page's top row, where nothing that it does moves the card."""
    with st.container(horizontal=True, vertical_alignment="center", width="content", key="indexing"):
        if workspace.waiting:
            _line(workspace)


def indexing_panel(workspace: Workspace) -> None:
    """The page is drawn again whenever the pool has grown."""
    if workspace.waiting:
        _panel(workspace)


@st.fragment(run_every=_POLL_SECONDS)
def _line(workspace: Workspace) -> None:
    with showing_errors(), st.container(horizontal=True, vertical_alignment="center", width="content"):
        if (status := workspace.indexing()) is None:
            remark("Indexing is complete.")
            return
        remark(indexing_of(status, brief=True))  # A longer text would wrap the row as its figures grow.
        _button(workspace, status, "tertiary")


@st.fragment(run_every=_POLL_SECONDS)
def _panel(workspace: Workspace) -> None:
    with showing_errors():
        if (status := workspace.indexing()) is None or workspace.was_synced():
            st.rerun()
        with st.container(horizontal=True, vertical_alignment="bottom", width=860):
            stage = workspace.indexing_side_stage() if status["state"] == "running" else None
            st.progress(status["done"] / status["total"], indexing_of(status) + (f" {stage}…" if stage else ""))
            _button(workspace, status, "secondary")
        if status["error"]:
            notice(status["error"], "error")


def _button(workspace: Workspace, status: IndexingStatus, look: Literal["secondary", "tertiary"]) -> None:
    if is_shared():
        return
    running = status["state"] == "running"
    title, icon = ("Pause", ":material/pause:") if running else ("Resume", ":material/play_arrow:")
    if st.button(title, icon=icon, type=look):
        workspace.pause_indexing(wait=False) if running else workspace.index()
        st.rerun()
