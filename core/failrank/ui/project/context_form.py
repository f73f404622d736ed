"""Embedding the pool again, with another encoder or input size."""

from typing import Any

import streamlit as st

from failrank.jobs import tasks
from failrank.records import DEFAULT_ENCODER
from failrank.results import Status
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording.project import context_of
from failrank.workflows.ingest.request import Embedding
from failrank.workspace import Workspace


def size_field(place: Any, placeholder: str) -> int | None:
    about = (
        "The side that images are scaled to, rounded to the encoder's patches. Larger finds look-alikes better and "
        "takes longer. Automatic is 224 on a GPU and for up to 2,000 images, and otherwise near the images' own size."
    )
    size: int | None = place.number_input("Encoder size, px", value=None, step=14, placeholder=placeholder, help=about)
    return size


def show_context_form(workspace: Workspace, status: Status) -> None:
    job = workspace.job(tasks.EMBED)
    busy = workspace.is_running(tasks.EMBED)
    # Outside the expander, which a reload closes.
    with st.container():
        if job and job.status.state == "done":
            notice(f"Look-alike images are now found with {context_of(status)}.", "success")
        elif job and job.status.state == "cancelled":
            notice(
                f"Cancelled. Look-alike images are still found with {context_of(status)}. "
                "If you ask for the same again, it goes on from where it stopped."
            )
        elif job:
            job_panel(job)
    with st.expander("Change the embeddings", expanded=status["context"] in ("model", "probabilities")):
        remark(
            "Embeddings are the vectors by which look-alike images are found. You can compute them again with another "
            "encoder or size. Labeling goes on meanwhile, and labels and audits stay valid."
            + (" It waits until indexing is complete." if workspace.waiting else "")
        )
        with st.form(f"embed-{workspace.identity}", border=False, enter_to_submit=False, width=720):
            left, right = st.columns([2, 1])
            encoder = left.text_input(
                "New encoder", placeholder=status["encoder"] or DEFAULT_ENCODER, help="A Hugging Face name or folder."
            )
            size = size_field(right, str(status["encoder_size"] or "Automatic"))
            if st.form_submit_button("Embed again", disabled=busy or workspace.waiting > 0):
                with showing_errors():
                    workspace.start(tasks.EMBED, Embedding(encoder.strip() or None, size))
                    st.rerun()
