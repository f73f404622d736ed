"""The Retrain page's controls while no model is in use: keeping the head as a version, and taking it away."""

import streamlit as st

from failrank.files import zipped
from failrank.jobs import tasks
from failrank.training.plan import Training
from failrank.ui.retrain.versions import roll_back_button
from failrank.ui.shell.next_steps import is_taught, link_to_adding
from failrank.ui.shell.widgets import heading, job_panel, notice, remark, showing_errors
from failrank.wording.common import counted
from failrank.workflows.retrain.request import Round
from failrank.workspace import Workspace

_FILE = "classifier.zip"


def show_live_head(workspace: Workspace) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        remark("No model is in use. A classifier learns from every label as you give it, so you need no round.")
        roll_back_button(workspace)
    with st.container():
        is_ready = is_taught(workspace, "The classifier")
    download, keep, add = st.columns(3, border=True)
    with download, showing_errors():
        heading("Take it with you")
        remark("Download the classifier as a Hugging Face folder. It runs with transformers, without failrank.")
        _download(workspace, is_ready)
    with keep, showing_errors():
        heading("Keep it as a version")
        labels = f" by {counted(workspace.next_round().labels, 'label')}" if is_ready else ""
        remark(
            f"Save the classifier as taught so far{labels}. You can then promote it to find its failures, or compare "
            "a later model with it."
        )
        if st.button("Keep as a version", disabled=not is_ready or workspace.is_running(tasks.RETRAIN)):
            workspace.start(tasks.RETRAIN, Round(Training()))
            st.rerun()
    with add:
        heading("Bring a model")
        remark("One that you trained elsewhere, or its saved predictions. Your labels and audits stay.")
        link_to_adding()


def _download(workspace: Workspace, is_ready: bool) -> None:
    if is_ready and (reason := workspace.model_folder_obstacle(0)):
        notice(f"This project {reason}.", "warning")
        return
    folder, is_current = workspace.prepared_classifier()
    if folder:
        icon = ":material/download:"
        st.download_button(
            f"Download {_FILE}", lambda: zipped(folder), _FILE, icon=icon, type="primary", on_click="ignore"
        )
        if is_current:
            return
        remark("The labels or the classes have changed since that was prepared.")
    busy = workspace.is_running(tasks.EXPORT_MODEL)
    title = "Prepare it again" if folder else "Prepare the classifier"
    if not busy and st.button(title, type="secondary" if folder else "primary", disabled=not is_ready):
        workspace.prepare_classifier()
        st.rerun()
    if job := workspace.unfinished(tasks.EXPORT_MODEL):
        job_panel(job)
