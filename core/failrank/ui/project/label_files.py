"""Labels in and out, on the Project page. Files travel through the browser only, since the labeler may be remote."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from failrank.errors import FailrankError, reported_as
from failrank.project import Project
from failrank.ui.shell.gallery import undo_button
from failrank.ui.shell.session import own_log
from failrank.ui.shell.uploads import uploaded
from failrank.ui.shell.widgets import notice, showing_errors
from failrank.wording.project import counted
from failrank.workflows.label.label_exchange import labeled_image_bytes
from failrank.workspace import Workspace

# A download is held in memory.
MAX_DOWNLOAD_BYTES = 1_000_000_000
_UPLOAD_TYPES = ["csv", "tsv", "txt", "xlsx", "parquet", "json", "jsonl", "ndjson", "zip"]


class Download(NamedTuple):
    format: str
    file_name: str
    with_images: bool = False


_TABLES = {
    "CSV": Download("csv", "labels.csv"),
    "Excel": Download("xlsx", "labels.xlsx"),
    "Parquet": Download("parquet", "labels.parquet"),
    "JSON Lines": Download("jsonl", "labels.jsonl"),
}
DOWNLOADS = _TABLES | {
    "Class folders, with images": Download("folders", "class-folders.zip", with_images=True),
    "Hugging Face metadata.csv": Download("hf-csv", "metadata.csv"),
    "Hugging Face metadata.jsonl": Download("hf-jsonl", "metadata.jsonl"),
    "Hugging Face image folder, with images": Download("hf-jsonl", "imagefolder.zip", with_images=True),
    "Hugging Face Parquet, with images": Download("hf-parquet", "dataset.parquet", with_images=True),
    "FiftyOne labels.json": Download("fiftyone", "labels.json"),
    "FiftyOne dataset, with images": Download("fiftyone", "fiftyone.zip", with_images=True),
    "CVAT ImageNet": Download("cvat", "cvat-imagenet.zip"),
    "Label Studio JSON": Download("label-studio", "label-studio.json"),
    "Label Studio JSON-MIN": Download("label-studio-min", "label-studio-min.json"),
    "Label Studio CSV": Download("label-studio-csv", "label-studio.csv"),
}


def show_label_files(project: Project, workspace: Workspace) -> None:
    importing, exporting = st.columns(2, gap="large")
    with importing, showing_errors():
        _import(project, workspace)
    with exporting, showing_errors():
        _export(project, workspace)


def _import(project: Project, workspace: Workspace) -> None:
    st.markdown("**Import labels**")
    st.caption(
        "A table with the columns item and label, a zip of class folders, or an export of Hugging Face, FiftyOne, "
        "CVAT or Label Studio. If any row is wrong, nothing is stored."
    )
    upload = st.file_uploader("Labels", type=_UPLOAD_TYPES, label_visibility="collapsed")
    if st.button("Import", disabled=upload is None) and upload is not None:
        with uploaded(upload) as file, _collecting_warnings() as warnings:
            st.session_state["imported"] = project.import_labels(file), warnings
        st.rerun()
    if imported := st.session_state.pop("imported", None):
        notice(f"Imported {counted(imported[0], 'new or changed label')}.", "success")
        for warning in imported[1]:
            notice(warning, "warning")
    latest = own_log(workspace).latest_action()
    if latest and latest[0].source == "imported":
        undo_button(workspace)


def _export(project: Project, workspace: Workspace) -> None:
    st.markdown("**Export labels**")
    has_images = workspace.folder.image_root() is not None
    titles = [title for title, download in DOWNLOADS.items() if has_images or not download.with_images]
    title = st.selectbox("Format", titles, label_visibility="collapsed")
    download = DOWNLOADS[title]
    name = download.file_name
    offer = partial(st.download_button, f"Download {name}", file_name=name, icon=":material/download:")
    if title in _TABLES:
        st.caption("Every answer, the model's prediction, and who gave the answer and when.")
        offer(partial(_exported, project, download))
        return
    st.caption("The class of each labeled image.")
    # Made ahead of the download, which has no way to show an error or what was left out.
    if st.button(f"Prepare {name}"):
        if download.with_images and labeled_image_bytes(workspace.folder, workspace.log) > MAX_DOWNLOAD_BYTES:
            limit = f"{MAX_DOWNLOAD_BYTES // 1_000_000:,} MB"
            raise FailrankError(f"the images pass the download limit of {limit}; use `failrank export`", path=name)
        with st.spinner("Preparing"), _collecting_warnings() as warnings:
            content = _exported(project, download)
        for warning in warnings:
            notice(warning, "warning")
        offer(content, type="primary", on_click="ignore")


def _exported(project: Project, download: Download) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / download.file_name
        with reported_as(Path(folder), Path()):
            project.export_labels(file, download.format)
        return file.read_bytes()


class _ThreadWarnings(logging.Handler):
    """Other threads serve other labelers."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append(record.getMessage())


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    logger, handler = logging.getLogger("failrank"), _ThreadWarnings()
    logger.addHandler(handler)
    try:
        yield handler.messages
    finally:
        logger.removeHandler(handler)
