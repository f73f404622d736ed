"""The Project page: what the open project holds, labels in and out, and making or opening another."""

import streamlit as st

from failrank.errors import FailrankError
from failrank.project import Project
from failrank.state.cached_results import kept
from failrank.state.recipe import user_path
from failrank.ui.project.label_files import show_label_files
from failrank.ui.project.model_view import show_model_view
from failrank.ui.project.new_project import open_created_project, show_new_project
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.indexing_view import indexing_panel
from failrank.ui.shell.labeled_sets import attach_form
from failrank.ui.shell.session import current_session, open_project, page_path
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.widgets import facts, heading, job_panel, notice, remark, showing_errors
from failrank.wording.project import context_of, counted, model_of, sync_of
from failrank.workflows.label.outbox import collect_outbox
from failrank.workspace import Workspace

_CLASSES_SHOWN = 20


def show_project_page() -> None:
    session = None
    with st.container(), showing_errors():
        open_created_project()
        session = current_session()
        if session:
            session.follow_pool()
    if session:
        collect_outbox(session.workspace)
    if is_shared():
        if session:
            _this_project(session.workspace)
        return
    titles = ["This project", "New project", "Open"] if session else ["New project", "Open"]
    # The key puts a newly opened project's own tab in front.
    *this, new, other = st.tabs(titles, key=f"tabs-{id(session)}", on_change="rerun")
    if session:
        with this[0], showing_errors():
            _this_project(session.workspace)
    with new, showing_errors():
        show_new_project()
    with other, showing_errors():
        with st.form("open", border=False, width=720):
            folder = st.text_input("Project folder", placeholder="A folder made by failrank")
            submitted = st.form_submit_button("Open the project")
        if submitted:
            if not folder.strip():
                raise FailrankError("Give the project's folder.")
            open_project(user_path(folder.strip()))
            st.rerun()


def _this_project(workspace: Workspace) -> None:
    heading(workspace.folder.path.name)
    if not is_shared():
        _moved_images(workspace)
    with st.container():
        indexing_panel(workspace.folder)
    if workspace.is_ready():
        _summary(workspace)
    else:
        notice(
            "The cache is missing. Open the Label page to compute it; your labels are safe.",
            "warning",
        )
    if workspace.folder.settings.images and not is_shared():
        _sync(workspace)
    st.divider()
    show_label_files(Project(workspace, labeler()), workspace)
    if workspace.is_ready():
        show_model_view(workspace)


def _summary(workspace: Workspace) -> None:
    status = Project(workspace).status()
    figures = {
        "Images": "items",
        "Labeled": "labeled",
        "Failures found": "failures",
        "Unlabeled": "unlabeled",
    }
    with st.container(horizontal=True, gap="large"):
        for title, key in figures.items():
            st.metric(title, f"{status[key]:,}", width="content")
    classes = status["classes"]
    more = f" · and {len(classes) - _CLASSES_SHOWN:,} more" if len(classes) > _CLASSES_SHOWN else ""
    places = {"Folder": "path", "Images": "source", "Training set": "train", "Holdout": "holdout"}
    facts(
        {title: status[key] or "none" for title, key in places.items() if not is_shared()}
        | {
            "Model": model_of(status["model"], status["version"]),
            "Metadata": " · ".join(status["metadata"]) or "none",
            "Context": context_of(status["context"], status["encoder"]),
            "Classes": " · ".join(classes[:_CLASSES_SHOWN]) + more,
        }
    )
    for note in status["notes"]:
        notice(note, "warning")
    if set_aside := status["set_aside"]:
        with st.expander(f"{counted(len(set_aside), 'file')} set aside", expanded=True):
            st.dataframe({"File": list(set_aside), "Reason": list(set_aside.values())}, hide_index=True)
    if not is_shared():
        with st.expander("Change the training set or the holdout"):
            if attach_form(workspace):
                st.rerun()
    st.page_link(page_path("label"), label="Go to labeling", icon=":material/arrow_forward:")


def _sync(workspace: Workspace) -> None:
    job = workspace.jobs.get("sync")
    with st.container(horizontal=True, vertical_alignment="center"):
        about = "Take in the images that were added, moved, changed or removed. A label follows its image's content."
        about += " It waits until indexing is complete." if workspace.folder.waiting else ""
        busy = workspace.is_running("sync") or workspace.folder.waiting > 0
        if st.button("Sync the images", icon=":material/sync:", help=about, disabled=busy):
            workspace.start_sync()
            st.rerun()
        if job and job.status.state == "done" and (changes := kept(workspace.folder, "sync")):
            remark(sync_of(changes))
    if job and job.status.state == "cancelled":
        notice("Cancelled. The next sync goes on from here.")
    elif job := workspace.unfinished("sync"):
        job_panel(job)


def _moved_images(workspace: Workspace) -> None:
    root = workspace.folder.image_root()
    if root is None or root.is_dir():
        return
    notice(f"The image folder {root} is gone.", "error")
    with st.form("moved", border=False, width=720), showing_errors():
        folder = st.text_input("Where are the images now?")
        if st.form_submit_button("Use this folder"):
            workspace.folder.move_image_root(user_path(folder.strip()))
            st.rerun()
