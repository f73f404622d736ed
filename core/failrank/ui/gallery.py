"""A grid of images to tick and label together."""

import hashlib
import math

import streamlit as st

from failrank.records import BAD_IMAGE, NONE_OF_THESE, UNANSWERED, Ints, outcome_of
from failrank.ui.components import mount
from failrank.ui.describe import answer_title, counted
from failrank.ui.pictures import THUMBNAIL, picture
from failrank.ui.widgets import showing_errors
from failrank.workspace import Workspace

PAGE_SIZE = 48
_AS_PREDICTED = -100


@st.fragment
def labeling_grid(workspace: Workspace, rows: Ints, key: str, height: int | None = None) -> None:
    """Only images on the page shown can be ticked, so nothing is labeled unseen."""
    with showing_errors():
        bar, grid = st.container(horizontal=True, vertical_alignment="center"), st.container()
        pages = math.ceil(len(rows) / PAGE_SIZE)
        page = st.pagination(pages, key=f"{key}-page-{pages}") if pages > 1 else 1
        with grid:
            ticked = _gallery(workspace, rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], key, height)
        with bar:
            _label_bar(workspace, ticked, key)


def _gallery(workspace: Workspace, rows: Ints, key: str, height: int | None) -> list[int]:
    answers, predicted = workspace.log.answers(), workspace.signals.predicted
    tiles = [
        {
            "row": int(row),
            "item": workspace.names[row],
            "src": picture(workspace, row, THUMBNAIL),
            "predicted": workspace.classes[predicted[row]],
            "answer": "" if answers.codes[row] == UNANSWERED else answer_title(answers.codes[row], workspace.classes),
            "outcome": outcome_of(answers.codes[row], predicted[row]),
        }
        for row in rows
    ]
    # A new key for new content, so that ticks never carry over to other images.
    content = hashlib.sha256(rows.tobytes() + answers.actions[rows].tobytes()).hexdigest()[:16]
    result = mount("gallery", f"{key}-{content}", {"tiles": tiles, "height": height}, "ticked")
    shown = set(rows.tolist())
    return [row for row in result.get("ticked") or [] if row in shown]


def _label_bar(workspace: Workspace, ticked: list[int], key: str) -> None:
    special = {_AS_PREDICTED: "(The model is right)", NONE_OF_THESE: "(None of these classes)"}
    special |= {BAD_IMAGE: "(Bad image)", UNANSWERED: "(Remove the label)"}
    code = st.selectbox(
        "Label for the ticked images",
        [*range(len(workspace.classes)), *special],
        index=None,
        format_func=lambda code: special.get(code) or workspace.classes[code],
        placeholder="Choose a class",
        label_visibility="collapsed",
        key=f"{key}-class",
        width=280,
    )
    title = f"Apply to {counted(len(ticked), 'image')}"
    if st.button(title, type="primary", disabled=not ticked or code is None, key=f"{key}-apply") and code is not None:
        predicted = workspace.signals.predicted
        workspace.log.record({row: int(predicted[row]) if code == _AS_PREDICTED else code for row in ticked}, "hunted")
        st.rerun()


def undo_button(workspace: Workspace) -> None:
    """Undoes the action that it names, even if another was stored since the page was drawn."""
    latest = workspace.log.latest_action()
    if latest is None:
        return
    action, size = latest
    title = f"Undo the last {'import' if action.source == 'imported' else 'change'} ({counted(size, 'image')})"
    if st.button(title, icon=":material/undo:", key=f"undo-{action.id}"):
        workspace.log.undo(action.token)
        st.rerun()
