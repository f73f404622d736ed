"""Browsing and correcting the answers given so far."""

from datetime import datetime

import numpy as np
import streamlit as st

from failrank.formats.names import folded
from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, UNANSWERED, is_failure
from failrank.ui.shell.gallery import labeling_grid, undo_button
from failrank.ui.shell.widgets import notice
from failrank.wording.common import answer_title, counted
from failrank.workspace import Workspace

_LOG_ROWS = 1000


def show_history(workspace: Workspace) -> None:
    answers = workspace.answers()
    predicted = workspace.predicted
    codes = answers.codes
    filters = {
        "All answers": codes != UNANSWERED,
        "Model wrong": is_failure(codes, predicted),
        "Model right": codes == predicted,
        "None of these classes": codes == NONE_OF_THESE,
        "Bad image": codes == BAD_IMAGE,
        "Skipped": codes == SKIPPED,
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kind = st.selectbox("Show", list(filters), width=240)
        search = folded(st.text_input("Search", placeholder="Part of a file name or label", width=320))
        undo_button(workspace)
    rows = np.flatnonzero(filters[kind])
    if search:
        texts = (f"{workspace.names[row]} {answer_title(codes[row], workspace.classes)}" for row in rows)
        rows = rows[np.array([search in folded(text) for text in texts], dtype=bool)]
    if len(rows):
        hint = "" if workspace.read_only else " Tick any to correct their label."
        st.caption(f"{counted(len(rows), 'image')}, newest first.{hint}")
        labeling_grid(workspace, rows[np.argsort(-answers.actions[rows], kind="stable")], "history")
    elif filters["All answers"].any():
        notice("No answer matches. Change the filter or the search.")
    else:
        notice("No labels yet. Switch to Queue to label the first image.")
    _event_log(workspace)


def _event_log(workspace: Workspace) -> None:
    table = [
        {
            "Time": datetime.fromisoformat(event.action.time).astimezone().strftime("%Y-%m-%d %H:%M:%S"),
            "Item": workspace.names[event.row],
            "Answer": answer_title(event.code, workspace.classes),
            "Undone": event.action.undone,
            "Source": event.source,
            "Offered by": event.selector or "",
            "Annotator": event.action.annotator,
        }
        for event in workspace.history(_LOG_ROWS)
    ]
    if table:
        with st.expander(f"Log of the last {counted(len(table), 'answer')}, undone and corrected ones included"):
            st.dataframe(table, hide_index=True)
