"""Going through the labels that are worth a second look."""

from typing import Any

import streamlit as st

from failrank.formats.report.html import ReportHtml
from failrank.records import BAD_IMAGE, NONE_OF_THESE
from failrank.ui.describe import answer_title
from failrank.ui.gallery import undo_button
from failrank.ui.widgets import showing_errors
from failrank.workspace import Workspace

_SHOWN = 6


def show_review_queue(workspace: Workspace, report: dict[str, Any], html: ReportHtml) -> None:
    """A label leaves the queue once it is kept or changed, here or elsewhere."""
    classes, row_of = workspace.classes, workspace.folder.row_of
    codes, reviewed = workspace.log.answers().codes, set(workspace.log.reviewed())
    waiting = [
        entry
        for entry in report["review"]
        if (row := row_of[entry["item"]]) not in reviewed and answer_title(codes[row], classes) == entry["label"]
    ]
    st.html(html.section("about_review", len(waiting)))

    def store(row: int, code: int) -> None:
        with showing_errors():
            workspace.log.record_review({row: code})

    def store_chosen(row: int, key: str) -> None:
        store(row, st.session_state[key])

    for column, entry in zip(st.columns(_SHOWN), waiting, strict=False):
        row = row_of[entry["item"]]
        with column:
            st.html(html.section("doubt", entry))
            for title, name in (("Keep the label", entry["label"]), ("Take the suggestion", entry["suggested"])):
                st.button(title, f"{title}-{row}", on_click=store, args=[row, classes.index(name)], width="stretch")
            st.selectbox(
                "Another answer",
                [*range(len(classes)), NONE_OF_THESE, BAD_IMAGE],
                index=None,
                format_func=lambda code: answer_title(code, classes),
                placeholder="Another answer",
                label_visibility="collapsed",
                key=f"review-{row}",
                on_change=store_chosen,
                args=[row, f"review-{row}"],
            )
    if reviewed:
        undo_button(workspace)
