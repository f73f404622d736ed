"""Small pieces of page. Users' text goes through these, never through Markdown."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Literal, NamedTuple

import streamlit as st

from failrank.errors import FailrankError
from failrank.jobs.background import Job, JobStatus
from failrank.markup import message_html
from failrank.ui.shell.access import is_shared
from failrank.wording.common import duration

_POLL_SECONDS = 0.7
# The server's folders are no business of those who sign in.
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\:;\n]+[/\\])+")


def discreet(message: str) -> str:
    return _FOLDERS.sub("", message) if is_shared() else message


def _as_html(message: str) -> str:
    return message_html(discreet(message))


def notice(text: str, kind: Literal["info", "warning", "error", "success"] = "info") -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="fr-notice fr-notice-{kind}" role="{role}">{_as_html(text)}</div>')


def heading(text: str) -> None:
    st.html(f'<h3 class="fr-heading">{escape(text)}</h3>')


def remark(text: str) -> None:
    st.html(f'<p class="fr-remark fr-muted">{_as_html(text)}</p>', width="content")


def facts(rows: Mapping[str, str]) -> None:
    body = "".join(f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>" for name, value in rows.items())
    st.html(f'<dl class="fr-facts">{body}</dl>')


def table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header."""
    cells = (
        "".join(f"<{'td' if index else 'th'}>{escape(cell)}</{'td' if index else 'th'}>" for cell in row)
        for index, row in enumerate(rows)
    )
    st.html(f'<table class="fr-table">{"".join(f"<tr>{row}</tr>" for row in cells)}</table>')


class Tile(NamedTuple):
    name: str
    src: str
    caption: str
    aside: str


def tiles(shown: Sequence[Tile], columns: int) -> None:
    st.html(tiles_html(shown, columns))


def tiles_html(shown: Sequence[Tile], columns: int) -> str:
    figures = "".join(
        f'<figure class="fr-tile" title="{"&#10;".join(filter(None, (name, caption, aside)))}">'
        f'<img src="{src}" alt="{name}"><span class="fr-line">{caption}</span>'
        f'<span class="fr-line fr-muted">{aside}</span></figure>'
        for name, src, caption, aside in (map(escape, tile) for tile in shown)
    )
    return f'<div class="fr-picks" style="grid-template-columns: repeat({columns}, minmax(0, 1fr))">{figures}</div>'


def csv_downloads(files: Mapping[str, bytes]) -> None:
    with st.container(horizontal=True):
        for name, content in files.items():
            st.download_button(name, content, name, "text/csv", icon=":material/download:", on_click="ignore")


@contextmanager
def showing_errors() -> Iterator[None]:
    try:
        yield
    except FailrankError as error:
        notice(str(error), "error")


def job_panel(
    job: Job, restart: Callable[[], object] | None = None, beneath: Callable[[JobStatus], None] | None = None
) -> None:
    """A running job's progress and its cancel button, or why it stopped. The page reruns when it ends."""
    status = job.status
    if status.active:
        _job_progress(job, beneath)
        return
    if status.state == "failed":
        notice(status.error, "error")
    elif status.state == "cancelled":
        notice("Cancelled. Nothing was changed.")
    if restart is not None and st.button("Start again", type="primary"):
        restart()
        st.rerun()


@st.fragment(run_every=_POLL_SECONDS)
def _job_progress(job: Job, beneath: Callable[[JobStatus], None] | None) -> None:
    status = job.status
    if not status.active:
        st.rerun()
    cancelling = status.state == "cancelling"
    text = "Cancelling" if cancelling else status.stage
    steps = f": {status.done:,} of {status.total:,}" if status.total and not cancelling else "…"
    seconds_left = job.seconds_left
    left = f", {duration(seconds_left)} left in this stage" if seconds_left and not cancelling else ""
    st.progress(status.done / status.total if status.total else 0.0, f"{text}{steps} ({duration(job.seconds)}{left})")
    st.button("Cancel", on_click=job.cancel, disabled=cancelling, key=f"cancel-{id(job)}")
    if beneath:
        beneath(status)
