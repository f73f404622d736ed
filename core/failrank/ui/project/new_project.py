"""Making a project from the browser, as a background job."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import streamlit as st

from failrank.errors import FailrankError
from failrank.files import user_path
from failrank.formats.classes import typed_classes
from failrank.jobs import tasks
from failrank.jobs.background import Job
from failrank.jobs.task import NoRequest, Task
from failrank.records import DEFAULT_ENCODER
from failrank.ui.project.context_form import size_field
from failrank.ui.shell.address import open_project
from failrank.ui.shell.model_fields import model_fields
from failrank.ui.shell.session import server
from failrank.ui.shell.widgets import job_panel, notice
from failrank.workflows.ingest.request import DEMO_FOLDER, Recipe

_OWN = "own-creation"


def open_created_project() -> None:
    """Only the tab that asked for a project turns to it."""
    job = st.session_state.get(_OWN)
    if job is not None and job.status.state == "done":
        _open(job)


def show_new_project() -> None:
    """Every tab shows a creation's progress, since a reloaded tab cannot be told from another."""
    job = st.session_state.get(_OWN) or server().creation
    status = None if job is None else job.status
    busy = status is not None and status.active
    _form(busy)
    if job is not None and status is not None:
        with st.container():
            job_panel(job)
            if status.state == "done":
                notice(f"{job.arguments['path']} is ready.", "success")
                if st.button("Open the new project"):
                    _open(job)
        if status.state in ("failed", "cancelled"):
            _forget(job)  # Said once; the form still holds what was typed.
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            "No data at hand? The demo has 5,000 Fashion-MNIST images and a model with a blind spot.",
            width="content",
        )
        if st.button("Open the demo", disabled=busy):
            _start(tasks.DEMO, DEMO_FOLDER, NoRequest())


def _open(job: Job) -> None:
    _forget(job)
    open_project(Path(job.arguments["path"]))


def _forget(job: Job) -> None:
    st.session_state.pop(_OWN, None)
    if server().creation is job:
        server().creation = None


def _form(busy: bool) -> None:
    with st.form("new", border=False, enter_to_submit=False):
        left, middle, right = st.columns(3, gap="large")
        with left:
            st.markdown("**Where**")
            folder = st.text_input("New project folder", placeholder="my-project")
            fields: dict[str, Any] = {
                "images": st.text_input(
                    "Image folder",
                    placeholder="photos/unlabeled",
                    help="Or an archive, a manifest, or a Parquet or NumPy file.",
                ),
                "classes": st.text_input(
                    "Class names file",
                    placeholder="classes.txt",
                    help="With a model, in its order. A Hugging Face model, or a table of predictions, brings its own.",
                ),
            }
            typed = st.text_area("Or class names", placeholder="cat, dog, bird", height=68, help="Or one a line.")
        with middle:
            st.markdown("**Start from** a model, its predictions, or neither")
            fields["model"] = st.text_input("Model", placeholder="microsoft/resnet-50 or model.py:load")
            fields["probs"] = st.text_input(
                "Or predictions file",
                placeholder="predictions.csv",
                help="A table of file names with a column for each class, or with a class and its confidence. "
                "Or a NumPy file.",
            )
            st.markdown("**No model yet?** Leave both empty.")
            st.caption(
                "A classifier then learns from your labels as you give them, and a model can join later. "
                "You can leave out the class names too, and add classes as you label."
            )
        with right:
            st.markdown("**Embeddings**, by which look-alike images are found")
            fields["encoder"] = st.text_input(
                "Encoder",
                placeholder=DEFAULT_ENCODER,
                help="A Hugging Face name, or none for the model's own features.",
            )
            fields["encoder_size"] = size_field(st, "Automatic")
            fields["embeddings"] = st.text_input("Or embeddings file", placeholder="embeddings.npy")
        with st.expander("Preprocessing and labeled sets"):
            fields |= _further_fields()
        submitted = st.form_submit_button("Create the project", type="primary", disabled=busy)
    if submitted:
        if not folder.strip():
            raise FailrankError("Give a folder for the new project.")
        given: dict[str, Any] = {
            name: value.strip() if isinstance(value, str) else value for name, value in fields.items()
        }
        if typed.strip():
            if given["classes"]:
                raise FailrankError("Give either a file of class names or the names, and not both.")
            given["classes"] = typed_classes(typed, for_a_model=bool(given["model"] or given["probs"]))
        recipe = Recipe(background=True, **{name: value for name, value in given.items() if value not in (None, "")})
        _start(tasks.CREATE, folder.strip(), recipe)


def _further_fields() -> dict[str, Any]:
    described = model_fields()
    left, middle, right = st.columns(3)
    return described | {
        "train": left.text_input("Training set folder", help="One sub-folder for each class."),
        "holdout": middle.text_input("Holdout folder", help="One sub-folder for each class."),
        "truth": right.text_input("True labels file", help="A CSV file, kept for simulation only."),
        "metadata": left.text_input("Metadata file", help="A CSV file of items, whose columns the report slices by."),
        "pixel_range": right.text_input(
            "Pixel range", placeholder="Automatic", help="Black and white in 16-bit and float images, as in 0 4095."
        ),
    }


def _start(task: Task[Any, None], folder: str, request: Recipe | NoRequest) -> None:
    job = Job(task.name, path=str(user_path(folder).absolute()), **asdict(request))
    st.session_state[_OWN] = server().creation = job
    st.rerun()
