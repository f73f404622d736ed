"""Labels in and out, on the Project page. Files travel through the browser only, since the labeler may be remote."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from failrank.errors import FailrankError, reported_as
from failrank.records import Note, log_note
from failrank.ui.project.label_import import show_import
from failrank.ui.shell.widgets import notice, showing_errors
from failrank.workspace import Workspace

# A download is held in memory.
MAX_DOWNLOAD_BYTES = 1_000_000_000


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


def show_label_files(workspace: Workspace) -> None:
    importing, exporting = st.columns([3, 2], gap="large")
    with importing, showing_errors():
        show_import(workspace)
    with exporting, showing_errors():
        _export(workspace)


def _export(workspace: Workspace) -> None:
    st.markdown("**Export labels**")
    has_images = workspace.image_root() is not None
    titles = [title for title, download in DOWNLOADS.items() if has_images or not download.with_images]
    title = st.selectbox("Format", titles, label_visibility="collapsed")
    download = DOWNLOADS[title]
    name = download.file_name
    # A click must not rerun the page: a run that starts discards the reply that carries the file's address.
    offer = partial(
        st.download_button, f"Download {name}", file_name=name, icon=":material/download:", on_click="ignore"
    )
    if title in _TABLES:
        st.caption("Every answer, the model's prediction, and who gave the answer and when.")
        offer(partial(_exported, workspace, download, log_note))
        return
    st.caption("The class of each labeled image.")
    # Made ahead of the download, which has no way to show an error or what was left out.
    if st.button(f"Prepare {name}"):
        if download.with_images and workspace.labeled_image_bytes() > MAX_DOWNLOAD_BYTES:
            limit = f"{MAX_DOWNLOAD_BYTES // 1_000_000:,} MB"
            raise FailrankError(f"the images pass the download limit of {limit}; use `failrank export`", path=name)
        notes: list[str] = []
        with st.spinner("Preparing"):
            content = _exported(workspace, download, notes.append)
        for note in notes:
            notice(note, "warning")
        offer(content, type="primary")


def _exported(workspace: Workspace, download: Download, note: Note) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / download.file_name
        with reported_as(Path(folder), Path()):
            workspace.export_labels(file, download.format, note)
        return file.read_bytes()
