"""The Project page's section on classes: the list, the forms that change it, and sorting "None of these" answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from failrank.errors import FailrankError
from failrank.records import NONE_OF_THESE
from failrank.results import ClassInfo
from failrank.ui.shell.class_changes import as_sentence, show_class_changes
from failrank.ui.shell.grid.placing import labeling_grid
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.undoing import undo_button
from failrank.ui.shell.widgets import heading, notice
from failrank.wording.classes import removal_text
from failrank.wording.common import counted
from failrank.wording.finishing import adding_warning, removal_warning
from failrank.workspace import Workspace

_ROWS_SHOWN = 9
_KEY_HELP = "A letter or digit that gives this class on the Label page."


@dataclass
class _Progress:
    """How far a tab has come with its changes to one project."""

    turn: int = 0  # It is in every field's key, so that a change empties the form, and a second click does nothing.
    outcome: tuple[str, Literal["success", "error"]] | None = None


class _Form:
    def __init__(self, workspace: Workspace, progress: _Progress) -> None:
        self.workspace = workspace
        self._progress = progress
        self._turn = progress.turn

    def key(self, field: str) -> str:
        return f"class-{field}-{self.workspace.identity}-{self.workspace.class_mark}-{self._turn}"

    def __getitem__(self, field: str) -> Any:
        return st.session_state[self.key(field)]

    def submit(self, change: Callable[[str], object], success: str) -> None:
        """`change` is given the labeler's name. It is made only to the list that was on the page."""
        if self._turn != self._progress.turn:
            return
        try:
            if self.workspace.latest().class_mark != self.workspace.class_mark:
                raise FailrankError("the classes were changed elsewhere meanwhile, so nothing was done; look again")
            change(labeler())
        except FailrankError as error:
            self._progress.outcome = (as_sentence(error), "error")
        else:
            self._progress.outcome = (" ".join([success, *self.workspace.promise_notes()]), "success")
            self._progress.turn += 1


def show_classes(workspace: Workspace) -> None:
    listed = workspace.class_table()
    progress: _Progress = st.session_state.setdefault(f"classes-{workspace.identity}", _Progress())
    heading(f"Classes: {len(listed):,}")
    table, editor = st.columns([3, 2], gap="large")
    with table:
        if listed:
            _table(listed)
        else:
            notice("No classes yet. Add them here, or on the Label page as the images come up.")
    with editor:
        if not workspace.read_only:
            forms = {"Add": _add, "Edit": _edit, "Merge": _merge, "Remove": _remove}
            kind = st.segmented_control(
                "Change", list(forms), default="Add", required=True, label_visibility="collapsed"
            )
            with st.container():
                forms[kind or "Add"](_Form(workspace, progress), listed)
        if progress.outcome:
            notice(*progress.outcome)
            progress.outcome = None
    with st.container():
        show_class_changes(workspace)
    with st.container():
        _sorting(workspace)


def _table(listed: list[ClassInfo]) -> None:
    columns: dict[str, list[Any]] = {
        "Class": [each["name"] for each in listed],
        "Labels": [each["labels"] for each in listed],
        "Key": [each["key"].upper() for each in listed],
        "Description": [each["description"] for each in listed],
        "Was": [", ".join(each["former_names"]) for each in listed],
    }
    filled = {title: cells for title, cells in columns.items() if title == "Labels" or any(cells)}
    st.dataframe(filled, hide_index=True, height=35 * (min(len(listed), _ROWS_SHOWN) + 1) + 3)


def _add(form: _Form, listed: list[ClassInfo]) -> None:
    def add(name: str) -> None:
        form.workspace.add_class(form["name"], name, form["about"] or None, form["key"])

    if warning := adding_warning(form.workspace.finish_state()):
        notice(warning, "warning")
    with st.form(form.key("add"), border=False):
        _fields(form, "", None)
        st.form_submit_button("Add the class", type="primary", on_click=form.submit, args=(add, "The class is added."))


def _edit(form: _Form, listed: list[ClassInfo]) -> None:
    if (chosen := _choose(form, "Class to edit", listed)) is None:
        return
    part = str(listed.index(chosen))

    def save(name: str) -> None:
        form.workspace.edit_class(chosen["name"], form[f"name{part}"], form[f"about{part}"], form[f"key{part}"], name)

    with st.form(form.key(f"edit{part}"), border=False):
        _fields(form, part, chosen)
        st.form_submit_button(
            "Save the class", type="primary", on_click=form.submit, args=(save, "The class is saved.")
        )


def _fields(form: _Form, part: str, shown: ClassInfo | None) -> None:
    name, about, key = (shown["name"], shown["description"], shown["key"].upper()) if shown else ("", "", "")
    with st.container(horizontal=True):
        st.text_input("Name", name, key=form.key(f"name{part}"), autocomplete="off")
        st.text_input("Key", key, max_chars=1, key=form.key(f"key{part}"), help=_KEY_HELP, width=80)
    st.text_input("Description", about, key=form.key(f"about{part}"), placeholder="What labelers should know")


def _merge(form: _Form, listed: list[ClassInfo]) -> None:
    def merge(name: str) -> None:
        form.workspace.merge_classes(form["parts"], form["into"], name)

    with st.form(form.key("merge"), border=False):
        st.multiselect("Classes to merge", [each["name"] for each in listed], key=form.key("parts"))
        st.text_input("Into", key=form.key("into"), placeholder="A new name, or that of a class", autocomplete="off")
        arguments = (merge, "The classes are merged.")
        st.form_submit_button("Merge the classes", type="primary", on_click=form.submit, args=arguments)


def _remove(form: _Form, listed: list[ClassInfo]) -> None:
    if (chosen := _choose(form, "Class to remove", listed)) is None:
        return
    text = removal_text(chosen["name"], chosen["labels"], form.workspace.has_predictions)
    by_machine = removal_warning(len(form.workspace.machine_labeled(listed.index(chosen))))
    notice(f"{text} {by_machine}".strip(), "warning" if chosen["labels"] or by_machine else "info")
    arguments = (lambda name: form.workspace.remove_class(chosen["name"], name), "The class is removed.")
    key = form.key(f"remove{listed.index(chosen)}")
    st.button("Remove the class", key, type="primary", on_click=form.submit, args=arguments)


def _choose(form: _Form, title: str, listed: list[ClassInfo]) -> ClassInfo | None:
    by_name = {each["name"]: each for each in listed}
    name = st.selectbox(title, list(by_name), index=None, key=form.key(title), placeholder="Choose a class")
    return None if name is None else by_name[name]


def _sorting(workspace: Workspace) -> None:
    count = int((workspace.answers().codes == NONE_OF_THESE).sum())
    key = f"sorting-{workspace.identity}"
    if workspace.read_only or not workspace.is_ready() or not (count or st.session_state.get(key)):
        return
    is_open = st.toggle("Sort “None of these” answers", key=key)
    if not count:
        notice("No image is left with that answer.", "success")
    elif workspace.has_added_classes:
        failing = ", each of which counts as a failure" if workspace.has_predictions else ""
        text = f"“None of these classes” is the answer for {counted(count, 'image')}{failing}."
        notice(f"{text} Some may belong to a class that was added since.", "warning")
    else:
        st.caption(f"That is the answer for {counted(count, 'image')}.")
    if is_open and count:
        st.caption(
            "Similar images stand together. Tick some, and give them a class. Audit images still count for the audit."
        )
        labeling_grid(workspace, workspace.unsorted_rows(), "sorting", sorting=True)
    if is_open:
        undo_button(workspace, "sorting")
