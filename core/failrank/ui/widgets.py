"""Small pieces of page. Users' text goes through these, never through Markdown."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from failrank.errors import FailrankError
from failrank.jobs.background import Job

_POLL_SECONDS = 0.7


def notice(text: str, kind: Literal["info", "warning", "error", "success"] = "info") -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="fr-notice fr-notice-{kind}" role="{role}">{escape(text)}</div>')


def heading(text: str) -> None:
    st.html(f'<h3 class="fr-heading">{escape(text)}</h3>')


def remark(text: str) -> None:
    st.html(f'<p class="fr-remark fr-muted">{escape(text)}</p>', width="content")


def facts(rows: Mapping[str, str]) -> None:
    body = "".join(f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>" for name, value in rows.items())
    st.html(f'<dl class="fr-facts">{body}</dl>')


@contextmanager
def showing_errors() -> Iterator[None]:
    try:
        yield
    except FailrankError as error:
        notice(str(error), "error")


def job_panel(job: Job, restart: Callable[[], object] | None = None) -> None:
    """A running job's progress and its cancel button, or why it stopped. The page reruns when it ends."""
    status = job.status
    if status.active:
        _job_progress(job)
        return
    if status.state == "failed":
        notice(status.error, "error")
    elif status.state == "cancelled":
        notice("Cancelled. Nothing was changed.")
    if restart is not None and st.button("Start again", type="primary"):
        restart()
        st.rerun()


@st.fragment(run_every=_POLL_SECONDS)
def _job_progress(job: Job) -> None:
    status = job.status
    if not status.active:
        st.rerun()
    cancelling = status.state == "cancelling"
    text = "Cancelling" if cancelling else status.stage
    steps = f": {status.done:,} of {status.total:,}" if status.total and not cancelling else "…"
    st.progress(status.done / status.total if status.total else 0.0, f"{text}{steps} ({job.seconds:.0f} s)")
    st.button("Cancel", on_click=job.cancel, disabled=cancelling)
