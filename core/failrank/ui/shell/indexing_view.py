"""How far indexing has come, whichever process does it, with a button to pause or resume."""

from typing import Any

import streamlit as st

from failrank.store.folder import ProjectFolder
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.widgets import notice, remark, showing_errors
from failrank.wording.project import indexing_of
from failrank.workflows.ingest.staged.control import index_in_background, indexing_status, pause

_POLL_SECONDS = 2


def indexing_line(folder: ProjectFolder) -> None:
    """For the Label page's top row, where nothing that it does moves the card."""
    with st.container(horizontal=True, vertical_alignment="center", width="content", key="indexing"):
        if folder.waiting:
            _line(folder)


def indexing_panel(folder: ProjectFolder) -> None:
    """The page is drawn again whenever the pool has grown."""
    if folder.waiting:
        _panel(folder)


@st.fragment(run_every=_POLL_SECONDS)
def _line(folder: ProjectFolder) -> None:
    with showing_errors(), st.container(horizontal=True, vertical_alignment="center", width="content"):
        if (status := indexing_status(folder)) is None:
            remark("Indexing is complete.")
            return
        remark(indexing_of(status, brief=True))  # A longer text would wrap the row as its figures grow.
        _button(folder, status, "tertiary")


@st.fragment(run_every=_POLL_SECONDS)
def _panel(folder: ProjectFolder) -> None:
    with showing_errors():
        if (status := indexing_status(folder)) is None or folder.was_synced():
            st.rerun()
        with st.container(horizontal=True, vertical_alignment="bottom", width=860):
            stage = status["stage"] and not status["stage"].startswith("Indexing") and f" {status['stage']}…"
            st.progress(status["done"] / status["total"], indexing_of(status) + (stage or ""))
            _button(folder, status, "secondary")
        if status["error"]:
            notice(status["error"], "error")


def _button(folder: ProjectFolder, status: dict[str, Any], look: Any) -> None:
    if is_shared():
        return
    running = status["state"] == "running"
    title, icon = ("Pause", ":material/pause:") if running else ("Resume", ":material/play_arrow:")
    if st.button(title, icon=icon, type=look):
        pause(folder, wait=False) if running else index_in_background(folder)
        st.rerun()
