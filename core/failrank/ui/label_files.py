"""Labels in and out, on the Project page."""

import tempfile
from functools import partial
from pathlib import Path

import streamlit as st

from failrank.project import Project
from failrank.ui.describe import counted
from failrank.ui.gallery import undo_button
from failrank.ui.uploads import uploaded
from failrank.ui.widgets import notice, showing_errors
from failrank.workspace import Workspace


def show_label_files(project: Project, workspace: Workspace) -> None:
    importing, exporting = st.columns(2, gap="large")
    with importing, showing_errors():
        _import(project, workspace)
    with exporting:
        st.markdown("**Export labels**")
        st.caption("A CSV file with every answer, the model's prediction, and who gave the answer and when.")
        export = partial(_exported, project)
        st.download_button("Download labels.csv", export, "labels.csv", "text/csv", icon=":material/download:")


def _import(project: Project, workspace: Workspace) -> None:
    st.markdown("**Import labels**")
    st.caption("A CSV file with the columns item and label. If any row is wrong, nothing is stored.")
    upload = st.file_uploader("Labels", type=["csv", "tsv", "txt"], label_visibility="collapsed")
    if st.button("Import", disabled=upload is None) and upload is not None:
        with uploaded(upload) as file:
            st.session_state["imported"] = project.import_labels(file)
        st.rerun()
    if (count := st.session_state.pop("imported", None)) is not None:
        notice(f"Imported {counted(count, 'new or changed label')}.", "success")
    latest = workspace.log.latest_action()
    if latest and latest[0].source == "imported":
        undo_button(workspace)


def _exported(project: Project) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "labels.csv"
        project.export_labels(file)
        return file.read_bytes()
