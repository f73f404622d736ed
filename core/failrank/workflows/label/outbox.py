"""Storing the answers that a browser sends from its outbox."""

import uuid
from datetime import UTC, datetime
from typing import Any

import streamlit as st

from failrank.errors import FailrankError
from failrank.records import CODE_OF_ANSWER
from failrank.store.label_log import LabelLog, key_press_token
from failrank.ui.shell.access import uses_oidc
from failrank.ui.shell.components import mount, state_of
from failrank.ui.shell.session import own_log
from failrank.ui.shell.widgets import notice
from failrank.workspace import Workspace

_CODE_OF_WORD = {answer.value: code for answer, code in CODE_OF_ANSWER.items()}


def store_outbox(outbox: list[dict[str, Any]], workspace: Workspace, log: LabelLog) -> tuple[list[str], str | None]:
    """The tokens of the events that are dealt with, and what went wrong, if anything."""
    acknowledged: list[str] = []
    error = None
    for event in outbox:
        # An answer may have waited in this browser since before someone else took it over.
        author = event.get("labeler", log.annotator)
        if author != log.annotator and uses_oidc():
            error = f"Answers by {author} wait in this browser until they sign in here again."
            continue
        try:
            error = _store(event, workspace, log.by(author)) or error
        except FailrankError as failure:
            # Later events wait too, which keeps their order.
            return acknowledged, f"Not saved yet, and kept in this browser: {failure}"
        acknowledged.append(key_press_token(event["client"], event["seq"]))
    return acknowledged, error


def _store(event: dict[str, Any], workspace: Workspace, log: LabelLog) -> str | None:
    """Returns why the event was set aside, if it was."""
    if "undo" in event:
        log.undo(event["undo"])
        return None
    # By row, as a sync may have given the name to another image since it was shown.
    row = (
        event["row"] if event.get("row") in range(len(workspace.names)) else workspace.folder.row_of.get(event["item"])
    )
    is_class = event.get("class") in workspace.classes
    code = workspace.classes.index(event["class"]) if is_class else _CODE_OF_WORD.get(event.get("answer", ""))
    if row is None or code is None:
        return f"The answer for {event['item']} does not fit this project and was dropped."
    pressed = datetime.fromtimestamp(event["time"] / 1000, UTC)
    group = workspace.near_duplicates(row).tolist() if "group" in event else []
    if not log.record_key_press(row, code, event["selector"], event["client"], event["seq"], pressed, group):
        return f"{event['item']} was labeled elsewhere meanwhile, and keeps that label. Correct it under History."
    return None


def collect_outbox(workspace: Workspace) -> None:
    """On a page without the card, store the answers that the card had not yet sent when it was left."""
    project = workspace.folder.identity
    key = f"collector-{project}"
    request = state_of(key, "request") or {"id": None, "outbox": []}
    # A request stays in the component's state; its outcome is worked out and shown only once.
    handled, acknowledged = st.session_state.get("collected", (None, []))
    error = None
    if request["id"] != handled:
        acknowledged, error = store_outbox(request["outbox"], workspace, own_log(workspace))
        st.session_state["collected"] = (request["id"], acknowledged)
    # A new value on every run makes the component look at the outbox again.
    data = {"project": project, "acknowledged": acknowledged, "failed": bool(error), "run": uuid.uuid4().hex}
    with st.container(key="collector"):
        mount("collector", key, data, "request")
    with st.container(key="collector-error"):
        if error:
            notice(error, "warning")
