"""A grid of images to tick and label together."""

import hashlib
import math

import streamlit as st

from failrank.errors import FailrankError
from failrank.images.data_uris import THUMBNAIL
from failrank.records import BAD_IMAGE, NO_PREDICTION, NONE_OF_THESE, UNANSWERED, Ints, outcome_of
from failrank.ui.shell.components import mount
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.widgets import showing_errors
from failrank.wording.common import answer_title, counted, prediction_title
from failrank.workspace import Workspace

PAGE_SIZE = 48
_AS_PREDICTED = -100


@st.fragment
def labeling_grid(workspace: Workspace, rows: Ints, key: str, height: int | None = None) -> None:
    """Ticks last across pages and redraws, for as long as their images are among `rows`."""
    with showing_errors():
        bar = st.container(horizontal=True, vertical_alignment="center")
        grid = st.container()
        pages = math.ceil(len(rows) / PAGE_SIZE)
        page = st.pagination(pages, key=f"{key}-page-{pages}") if pages > 1 else 1
        ticked: set[int] = st.session_state.setdefault(f"{key}-ticked-{workspace.identity}", set())
        ticked.intersection_update(rows.tolist() if ticked else ())
        with grid:
            _gallery(workspace, rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], ticked, key, height)
        if not workspace.read_only:
            with bar:
                _label_bar(workspace, ticked, key)


def _gallery(workspace: Workspace, rows: Ints, ticked: set[int], key: str, height: int | None) -> None:
    answers = workspace.answers()
    predicted = workspace.predicted
    tiles = [
        {
            "row": int(row),
            "ticked": row in ticked,
            "item": workspace.names[row],
            "src": workspace.picture(row, THUMBNAIL),
            "predicted": prediction_title(predicted[row], workspace.classes),
            "answer": "" if answers.codes[row] == UNANSWERED else answer_title(answers.codes[row], workspace.classes),
            "outcome": outcome_of(answers.codes[row], predicted[row]),
        }
        for row in rows
    ]
    # The component draws once, so new content needs a new key.
    content = hashlib.sha256(rows.tobytes() + answers.actions[rows].tobytes()).hexdigest()[:16]
    sent = mount("gallery", f"{key}-{workspace.identity}-{content}", {"tiles": tiles, "height": height}, "ticked").get(
        "ticked"
    )
    if sent is not None:
        ticked.difference_update(rows.tolist())
        ticked.update(set(sent) & set(rows.tolist()))


def _label_bar(workspace: Workspace, ticked: set[int], key: str) -> None:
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
        predicted = workspace.predicted
        codes = {row: int(predicted[row]) if code == _AS_PREDICTED else code for row in ticked}
        if NO_PREDICTION in codes.values():
            raise FailrankError("The model has no prediction for some of the ticked images. Choose a class for those.")
        workspace.label(codes, labeler())
        ticked.clear()
        st.rerun()


def undo_button(workspace: Workspace) -> None:
    """Undoes the labeler's own action that it names, even if another was stored since the page was drawn."""
    if workspace.read_only or (latest := workspace.latest_action(labeler())) is None:
        return
    event, size = latest

    def undo() -> None:
        with showing_errors():
            workspace.undo(event.action.token, labeler())

    title = f"Undo the last {'import' if event.source == 'imported' else 'change'} ({counted(size, 'image')})"
    st.button(title, icon=":material/undo:", on_click=undo, key=f"undo-{event.action.token}")
