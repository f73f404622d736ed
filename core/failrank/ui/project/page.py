"""The Project page: what the open project holds, labels in and out, and making or opening another."""

import streamlit as st

from failrank.errors import FailrankError
from failrank.files import user_path
from failrank.ui.project.classes import show_classes
from failrank.ui.project.context_form import show_context_form
from failrank.ui.project.label_files import show_label_files
from failrank.ui.project.model_view import show_model_view
from failrank.ui.project.new_project import open_created_project, show_new_project
from failrank.ui.project.sync_form import show_sync
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.address import open_project, project_name
from failrank.ui.shell.indexing_view import indexing_panel
from failrank.ui.shell.labeled_sets import attach_form
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.session import current_session, page_path
from failrank.ui.shell.widgets import facts, heading, notice, remark, showing_errors
from failrank.wording.common import counted
from failrank.wording.project import context_of, first_classes, model_of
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


def _this_project(workspace: Workspace) -> None:
    heading(project_name(workspace.path))
    remark("This page shows what the project holds. Here you also edit its classes, and import and export labels.")
    if not is_shared():
        _moved_images(workspace)
    with st.container():
        indexing_panel(workspace)
    if workspace.is_ready():
        _summary(workspace)
    else:
        notice(
            "The cache is missing. Open the Label page to compute it; your labels are safe.",
            "warning",
        )
    if workspace.image_root() and not is_shared():
        show_sync(workspace)
    st.divider()
    with st.container(key="classes"):
        show_classes(workspace)
    st.divider()
    show_label_files(workspace)
    if workspace.is_ready():
        show_model_view(workspace)


def _summary(workspace: Workspace) -> None:
    status = workspace.status()
    others = status["none_of_these"] + status["bad_images"]
    figures = {
        "Images": status["items"],
        "Labeled": status["labeled"],
        **({"Other answers": others} if others else {}),
        **({"Failures found": status["failures"]} if workspace.has_predictions else {}),
        **({"Labeled by the machine": status["machine_labels"]} if status["promise"] else {}),
        "Unlabeled": status["unlabeled"] - status["machine_labels"],
    }
    with st.container(horizontal=True, gap="medium"):
        for title, count in figures.items():
            st.metric(title, f"{count:,}", width="content")
    if promise := status["promise"]:
        notice(promise["text"], "success" if promise["stands"] else "warning")
        title = "See how each class fares" if promise["stands"] else "Finish again"
        st.page_link(page_path("label"), label=title, icon=":material/arrow_forward:", query_params={"view": "finish"})
    places = {
        "Folder": status["path"],
        "Images": status["source"],
        "Training set": status["train"],
        "Holdout": status["holdout"],
    }
    facts(
        {title: place or "none" for title, place in places.items() if not is_shared()}
        | {
            "Model": model_of(status),
            "Metadata": " · ".join(status["metadata"]) or "none",
            "Embeddings": context_of(status),
            "Classes": first_classes(status["classes"], _CLASSES_SHOWN) or "none yet",
        }
    )
    for note in (*status["notes"], *workspace.folder_warnings()):
        notice(note, "warning")
    if set_aside := status["set_aside"]:
        with st.expander(f"{counted(len(set_aside), 'file')} set aside", expanded=True):
            st.dataframe({"File": list(set_aside), "Reason": list(set_aside.values())}, hide_index=True)
    if not is_shared():
        if status["images"]:
            show_context_form(workspace, status)
        with st.expander("Change the training set or the holdout"):
            if attach_form(workspace):
                st.rerun()
    st.page_link(page_path("label"), label="Go to labeling", icon=":material/arrow_forward:")


def _moved_images(workspace: Workspace) -> None:
    root = workspace.image_root()
    if root is None or root.is_dir():
        return
    notice(f"The image folder {root} is gone.", "error")
    with st.form("moved", border=False, width=720), showing_errors():
        folder = st.text_input("Where are the images now?")
        if st.form_submit_button("Use this folder"):
            workspace.move_image_root(user_path(folder.strip()))
            st.rerun()
