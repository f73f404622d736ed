"""Going through the labels that are worth a second look."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from failrank.formats.report.html import ReportHtml
from failrank.records import BAD_IMAGE, NONE_OF_THESE
from failrank.ui.shell.gallery import undo_button
from failrank.ui.shell.session import own_log
from failrank.ui.shell.widgets import notice, showing_errors
from failrank.wording.project import answer_title
from failrank.workspace import Workspace

_SHOWN = 6


def show_review_queue(workspace: Workspace, report: dict[str, Any], html: ReportHtml) -> None:
    """A card that is dealt with stays in its place until the next are asked for, so a second click hits no other."""
    classes, row_of = workspace.classes, workspace.folder.row_of
    codes, reviewed = workspace.log.answers().codes, set(workspace.log.reviewed())
    waiting = [
        entry
        for entry in report["review"]
        if (row := row_of[entry["item"]]) not in reviewed and answer_title(codes[row], classes) == entry["label"]
    ]
    key = f"review-cards-{report['state']}"
    cards = st.session_state.setdefault(key, waiting[:_SHOWN])
    st.html(html.section("about_review", len(waiting) or len(cards)))
    for column, entry in zip(st.columns(_SHOWN), cards, strict=False):
        with column:
            st.html(html.section("doubt", entry))
            if entry in waiting:
                _choices(workspace, entry)
            else:
                notice(f"Now: {answer_title(codes[row_of[entry['item']]], classes)}", "success")
    with st.container(horizontal=True):
        if following := [entry for entry in waiting if entry not in cards][:_SHOWN]:
            later = report["review"][report["review"].index(cards[-1]) + 1 :] if cards else []
            if st.button("Next labels", type="primary"):
                st.session_state[key] = [entry for entry in later if entry in waiting][:_SHOWN] or following
                st.rerun()
        if reviewed:
            undo_button(workspace)


def review_choice(workspace: Workspace, row: int, title: str, key: str, first: Sequence[int] = ()) -> None:
    """A list of every answer, beginning with `first`. The one that is chosen is stored as a second look."""
    classes = workspace.classes
    st.selectbox(
        title,
        list(dict.fromkeys([*first, *range(len(classes)), NONE_OF_THESE, BAD_IMAGE])),
        index=None,
        format_func=lambda code: answer_title(code, classes),
        placeholder=title,
        label_visibility="collapsed",
        key=key,
        on_change=lambda: _store(workspace, row, st.session_state[key]),
    )


def _choices(workspace: Workspace, entry: dict[str, Any]) -> None:
    row = workspace.folder.row_of[entry["item"]]
    for title, name in (("Keep the label", entry["label"]), ("Take the suggestion", entry["suggested"])):
        arguments = [workspace, row, workspace.classes.index(name)]
        st.button(title, f"{title}-{row}", on_click=_store, args=arguments, width="stretch")
    review_choice(workspace, row, "Another answer", f"review-{row}")


def _store(workspace: Workspace, row: int, code: int) -> None:
    with showing_errors():
        own_log(workspace).record_review({row: code})
