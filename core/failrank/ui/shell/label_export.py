"""The form that exports labels as a download, on the Project page, at the end of Finish and for a selection."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import streamlit as st

from failrank.errors import FailrankError, reported_as
from failrank.finish_words import promise_text
from failrank.records import Ints, Progress
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.widgets import notice, showing_errors
from failrank.wording.common import counted
from failrank.workflows.label.request import WrittenExport
from failrank.workspace import Workspace

# A download is held in memory.
MAX_DOWNLOAD_BYTES = 1_000_000_000
_REPORT_EVERY = 25
_BY_MACHINE = " The machine's labels have the source “machine”."

Written = TypeVar("Written")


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


def show_export(workspace: Workspace, with_machine: bool = False, rows: Ints | None = None) -> None:
    """`with_machine` ticks the machine's labels at first. `rows` limits the export to those."""
    st.markdown("**Export labels**")
    has_images = workspace.image_root() is not None
    titles = [title for title, download in DOWNLOADS.items() if has_images or not download.with_images]
    title = st.selectbox("Format", titles, label_visibility="collapsed")
    download = DOWNLOADS[title]
    name = download.file_name
    about = "Export only images that have a class and are not needed to measure accuracy, and record which ones."
    for_training = st.checkbox("For training", help=about)
    auto_labels = workspace.has_machine_labels() and _asks_for_machine_labels(workspace, with_machine)
    export = partial(workspace.export_labels, format=download.format, auto_labels=auto_labels, rows=rows)
    # A click must not rerun the page: a run that starts discards the reply that carries the file's address.
    offer = partial(
        st.download_button, f"Download {name}", file_name=name, icon=":material/download:", on_click="ignore"
    )
    if title in _TABLES and not for_training:
        prediction = ", and the model's prediction" if workspace.has_predictions else ""
        st.caption(f"Every answer, with who gave it and when{prediction}.{_BY_MACHINE * auto_labels}")
        if workspace.has_audit_answers():
            st.caption("It holds audit images, on which models are judged. To train on it, tick “For training”.")
        offer(lambda: _exported(download, export)[0])
        return
    st.caption(about if for_training else "The class of each labeled image.")
    # Made ahead of the download, which has no way to show an error or what was left out.
    if not st.button(f"Prepare {name}"):
        return
    if download.with_images and workspace.labeled_image_bytes(auto_labels, rows) > MAX_DOWNLOAD_BYTES:
        limit = f"{MAX_DOWNLOAD_BYTES // 1_000_000:,} MB"
        raise FailrankError(f"the images pass the download limit of {limit}; use `failrank export`", path=name)
    notes: list[str] = []
    if for_training:
        with _progress_bar() as progress:
            content, written = _exported(
                download,
                lambda file: workspace.write_for_training(
                    file, download.format, notes.append, progress, auto_labels, rows
                ),
            )
        notice(f"{counted(len(written.rows), 'image')} to train on. They are recorded when you download the file.")
        # These bytes have their address already, so this click may rerun the page.
        offer = partial(offer, on_click=partial(_record, workspace, written))
    else:
        with st.spinner("Preparing"):
            content = _exported(download, partial(export, note=notes.append))[0]
    for note in notes:
        notice(note, "warning")
    offer(content, type="primary")


def _asks_for_machine_labels(workspace: Workspace, at_first: bool) -> bool:
    about = "Each is marked as the machine's. An import skips them."
    is_ticked = st.checkbox("With the machine's labels", at_first, help=about)
    if is_ticked and not at_first and (promise := workspace.promise()) and not promise.stands:
        notice(promise_text(promise), "warning")
    return is_ticked


def _exported(download: Download, write: Callable[[Path], Written]) -> tuple[bytes, Written]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / download.file_name
        with reported_as(Path(folder), Path()):
            written = write(file)
        return file.read_bytes(), written


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """A click on Cancel reruns the page, which ends this run at its next report."""
    place = st.empty()
    with place.container():
        bar = st.progress(0.0, "Preparing")
        st.button("Cancel", key="cancel-export")

    def report(stage: str, done: int, total: int) -> None:
        if total and done % _REPORT_EVERY == 0:
            bar.progress(done / total, f"{stage}: {done:,} of {total:,}")

    try:
        yield report
    finally:
        place.empty()


def _record(workspace: Workspace, written: WrittenExport) -> None:
    with showing_errors():
        workspace.record_export(written, labeler())
