"""Importing an uploaded file of labels: first a preview, and then exactly what it showed."""

from dataclasses import dataclass, field

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from failrank.errors import FailrankError
from failrank.formats.labels import import_words as words
from failrank.results import ImportPreview
from failrank.ui.shell.address import project_name
from failrank.ui.shell.gallery import undo_button
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.uploads import upload_name, uploaded
from failrank.ui.shell.widgets import notice
from failrank.wording.common import counted
from failrank.workspace import Workspace

_UPLOAD_TYPES = ["csv", "tsv", "txt", "xlsx", "parquet", "json", "jsonl", "ndjson", "zip"]


@dataclass
class _Import:
    """Where a tab's import into one project stands."""

    finished: int = 0  # It is in the uploader's key, so that an import empties that.
    file_id: str | None = None  # of the upload that `preview` is about
    preview: ImportPreview | None = None
    notes: list[str] = field(default_factory=list)
    refusal: str = ""
    outcome: str = ""


def show_import(workspace: Workspace) -> None:
    st.markdown("**Import labels**")
    st.caption(
        "A table with the columns item and label, a zip of class folders, or an export of Hugging Face, FiftyOne, "
        "CVAT or Label Studio. You see what it would change before anything is stored."
    )
    key = f"import-{workspace.identity}"
    state: _Import = st.session_state.setdefault(key, _Import())
    upload = st.file_uploader(
        "Labels",
        _UPLOAD_TYPES,
        key=f"{key}-{state.finished}",
        label_visibility="collapsed",
        disabled=workspace.read_only,
    )
    if upload is not None:
        _show_preview(workspace, upload, state)
        return
    if state.outcome:
        notice(state.outcome, "success")
        state.outcome = ""
    latest = workspace.latest_action(labeler())
    if latest and latest[0].source == "imported":
        undo_button(workspace)


def _show_preview(workspace: Workspace, upload: UploadedFile, state: _Import) -> None:
    if state.preview is None or state.file_id != upload.file_id:
        notes: list[str] = []
        with st.spinner("Reading the file"), uploaded(upload) as file:
            state.preview = workspace.preview_import(file, notes.append)
            state.file_id = upload.file_id
            state.notes = notes
    preview = state.preview
    if state.refusal:
        notice(state.refusal, "error")
        state.refusal = ""
    if bad_rows := preview["bad_rows"]:
        count = counted(len(bad_rows), "bad row")
        notice(f"{upload_name(upload)} has {count}, so nothing is stored. Correct it and upload it again.", "error")
        st.dataframe([{"Place": words.place_of(row), "Cause": row["cause"]} for row in bad_rows], hide_index=True)
        return
    for note in state.notes:
        notice(note, "warning")
    if not (changes := words.change_count(preview)):
        notice(f"Nothing to import: {words.counts_of(preview)}.")
        return
    notice(f"Nothing is stored yet. Into {project_name(workspace.path)}: {words.counts_of(preview)}.")
    title = f"Import {counted(changes, 'label')}"
    if replaced := preview["replaced"]:
        title += f", replacing {len(replaced):,}"
        notice(words.replacement_note(preview, dry_run=True), "warning")
        rows = [
            {"Item": each["item"], "Now": each["old"], "By": each["annotator"], "In the file": each["new"]}
            for each in replaced
        ]
        st.dataframe(rows, hide_index=True)
    name = labeler()
    if st.button(title, f"import-{preview['digest']}", type="primary"):
        _store(workspace, upload, name, preview["digest"], state)
        st.rerun()


def _store(workspace: Workspace, upload: UploadedFile, name: str, previewed: str, state: _Import) -> None:
    """It calls nothing of Streamlit's, at which a new run could stop it between the import and its record."""
    state.preview = None
    try:
        with uploaded(upload) as file:
            done = workspace.import_labels(file, name, lambda _: None, previewed)
    except FailrankError as error:
        state.refusal = str(error)
        return
    state.finished += 1
    state.outcome = f"Imported {counted(words.change_count(done), 'label')}: {words.counts_of(done)}."
