"""The list of model versions, with what can be done to each."""

import streamlit as st

from failrank.errors import FailrankError
from failrank.jobs import tasks
from failrank.results import VersionEntry
from failrank.ui.retrain.new_version import adding_panel, is_from_form, new_version_form
from failrank.ui.shell.session import page_path
from failrank.ui.shell.widgets import heading, job_panel, notice, remark, showing_errors
from failrank.wording import rounds as words
from failrank.wording.common import counted
from failrank.workflows.ingest.versions.request import MorePredictions
from failrank.workflows.retrain.request import Promotion
from failrank.workspace import Workspace


def show_versions(workspace: Workspace) -> None:
    entries = workspace.all_versions()
    hidden = sum(entry["hidden"] for entry in entries)
    with st.container(horizontal=True, vertical_alignment="center"):
        in_use = words.in_use(workspace.version, workspace.has_predictions)
        remark(f"{in_use}. Labels and audits are kept whichever version you use.")
        roll_back_button(workspace)
        with_hidden = bool(hidden) and st.toggle("Show hidden versions")
    with st.container():
        for task in (tasks.COMPLETE_VERSION, tasks.PROMOTE):
            if job := workspace.unfinished(task):
                job_panel(job)
        if not is_from_form(workspace):
            adding_panel(workspace)
    left, right = st.columns(2, gap="large")
    with left:
        for entry in reversed(entries):
            if with_hidden or not entry["hidden"]:
                with st.container(border=True, key=f"version-{entry['version']}"):
                    _entry(workspace, entry)
    with right:
        heading("Add a version")
        remark("A model from elsewhere, of any architecture. It is scored on the pool, and not promoted.")
        new_version_form(workspace)


def roll_back_button(workspace: Workspace) -> None:
    if (earlier := workspace.version_to_roll_back_to()) is not None:
        st.space("stretch")
        busy = workspace.is_running(tasks.PROMOTE)
        title = f"version {earlier}" if earlier or not workspace.began_without_model else "no model"
        if st.button(f"Roll back to {title}", icon=":material/undo:", disabled=busy):
            with showing_errors():
                workspace.roll_back()
                st.rerun()


def _entry(workspace: Workspace, entry: VersionEntry) -> None:
    number = entry["version"]
    key = f"{workspace.identity}-{number}"
    heading(words.entry_title(entry))
    remark(words.entry_summary(entry))
    if entry["lacks"]:
        _gaps(workspace, entry, key)
    bar = st.container(horizontal=True, vertical_alignment="center")
    with showing_errors():
        busy = entry["in_use"] or workspace.is_running(tasks.PROMOTE)
        about = "Rank the queue by this version. Every label is kept."
        if bar.button("In use" if entry["in_use"] else "Promote", f"use-{key}", about, disabled=busy):
            workspace.start(tasks.PROMOTE, Promotion(number))
            st.rerun()
        if bar.button("Rename", f"rename-{key}", type="tertiary"):
            _rename(workspace, entry)
        # Its key holds the state, so that a second click does not take the first one back.
        toggle = "Show" if entry["hidden"] else "Hide"
        if not entry["in_use"] and bar.button(toggle, f"{toggle}-{key}", type="tertiary"):
            workspace.hide_version(number, not entry["hidden"])
            st.rerun()
        if number and not entry["in_use"] and bar.button("Delete", f"delete-{key}", type="tertiary"):
            _delete(workspace, entry)
    if workspace.has_predictions and not (entry["in_use"] or entry["hidden"] or entry["kind"] == "none"):
        pair = {"view": "versions", "version": str(number), "against": str(workspace.version)}
        label = f"Compare with version {workspace.version}"
        bar.page_link(page_path("compare"), label=label, icon=":material/compare_arrows:", query_params=pair)


def _gaps(workspace: Workspace, entry: VersionEntry, key: str) -> None:
    if entry["kind"] != "predictions":
        notice(f"It {entry['lacks']}.", "warning")
        return
    notice(
        f"It has no prediction for {counted(entry['gaps'], 'image')}, which its queue and figures leave out.", "warning"
    )
    with st.form(f"gaps-{key}", border=False):
        file = st.text_input("Predictions for those images", placeholder="A file for them, or for all").strip()
        if st.form_submit_button("Take them in", disabled=workspace.is_running(tasks.COMPLETE_VERSION)):
            with showing_errors():
                if not file:
                    raise FailrankError("Name a file of predictions.")
                workspace.start(tasks.COMPLETE_VERSION, MorePredictions(entry["version"], file))
                st.rerun()


@st.dialog("Rename the version")
def _rename(workspace: Workspace, entry: VersionEntry) -> None:
    with st.form("rename-version", border=False):
        name = st.text_input(f"Name of version {entry['version']}", entry["name"] or "")
        if st.form_submit_button("Save the name", type="primary"):
            with showing_errors():
                workspace.rename_version(entry["version"], name)
                st.rerun()


@st.dialog("Delete the version")
def _delete(workspace: Workspace, entry: VersionEntry) -> None:
    number = entry["version"]
    if obstacle := workspace.deletion_obstacle(number):
        notice(f"Version {number} {obstacle}.", "warning")
        return
    notice(
        f"{words.entry_title(entry)}\nIts predictions and the project's copy of its weights will be deleted, which "
        "cannot be undone. Labels, audits and your own files stay.",
        "warning",
    )
    with st.container(horizontal=True):
        if st.button(f"Delete version {number}", type="primary"):
            with showing_errors():
                if number in workspace.version_numbers():  # Or a double click, or another tab, was first.
                    workspace.delete_version(number)
                st.rerun()
        if st.button("Keep it"):
            st.rerun()
