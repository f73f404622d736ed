"""Giving an answer a second look, which the Report and the Team view both offer."""

from collections.abc import Sequence

import streamlit as st

from failrank.records import BAD_IMAGE, NONE_OF_THESE
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.widgets import showing_errors
from failrank.wording.common import answer_title
from failrank.workspace import Workspace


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
        on_change=lambda: store_review(workspace, row, st.session_state[key]),
    )


def store_review(workspace: Workspace, row: int, code: int) -> None:
    with showing_errors():
        workspace.review({row: code}, labeler())
