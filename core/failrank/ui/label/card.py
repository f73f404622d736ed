"""The labeling card on the page. The workspace decides what it offers, and this adds the words."""

from dataclasses import replace

import streamlit as st

from failrank.ranking.guard import SelectorError
from failrank.ranking.registry import DEFAULT_SELECTOR, FAMILIES, GOALS
from failrank.ui.shell.components import mount, state_of
from failrank.ui.shell.session import Session, own_seat
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording.audits import figure_text
from failrank.wording.common import answer_title
from failrank.workflows.label.request import CardReply, CardRequest, Neighbor, RecentAnswer, chosen_selector
from failrank.workspace import Workspace


@st.fragment
def show_card(session: Session, version: int) -> None:
    with showing_errors():
        if session.follow_pool().version != version or not session.workspace.is_ready():  # Promoted, or cache lost.
            st.rerun()
        workspace = session.workspace
        key = f"card-{workspace.identity}"
        request: CardRequest = state_of(key, "request") or CardRequest()
        # It is always there, so that the card keeps its place on the page and is not mounted anew.
        with st.container(key="signal"):
            message = _in_words(_reply(session, request), workspace)
        message["setup"] = None if "setup" in request.get("have", ()) else _setup(session)
        mount("card", key, message, "request")


def _reply(session: Session, request: CardRequest) -> CardReply:
    selector = _selector_for_now(session, chosen_selector(request))
    region = session.region.members if session.region else None
    seat = replace(own_seat(), selector=selector, options=session.options, region=region)
    try:
        return session.workspace.reply_to_card(request, seat)
    except SelectorError as error:  # The card holds the only way to choose another selector.
        notice(f"{error}. The queue is {DEFAULT_SELECTOR}'s.", "warning")
        return session.workspace.reply_to_card(request, replace(seat, selector=DEFAULT_SELECTOR))


def _selector_for_now(session: Session, chosen: str) -> str:
    """The chosen selector, or the default while a job computes what that one needs."""
    workspace = session.workspace
    options = session.options
    if reason := workspace.selector_obstacle(chosen, options):
        notice(f"The selector {chosen} {reason}. The queue is {DEFAULT_SELECTOR}'s.", "warning")
    elif job := workspace.signal_job(chosen, options):
        remark(f"{chosen} is not ready yet. Meanwhile the queue is {DEFAULT_SELECTOR}'s, and you can go on labeling.")
        job_panel(job, restart=lambda: workspace.signal_job(chosen, options, restart=True))
    else:
        return chosen
    return DEFAULT_SELECTOR


def _in_words(reply: CardReply, workspace: Workspace) -> dict[str, object]:
    def titled(entry: Neighbor | RecentAnswer) -> dict[str, object]:
        return {**entry, "answer": answer_title(entry["code"], workspace.classes)}

    figure = reply["audit"]["figure"]
    return {
        **reply,
        "audit": {**reply["audit"], "figure": figure_text(figure) if figure else None},
        "cards": [{**card, "near": list(map(titled, card["near"]))} for card in reply["cards"]],
        "recent": list(map(titled, reply["recent"])),
        "map": {**reply["map"], "status": "" if reply["map"] else _map_status(workspace)},
    }


def _map_status(workspace: Workspace) -> str:
    method, positions = workspace.any_map()
    if positions is not None:  # It has come since the reply was made.
        return ""
    status = workspace.map_job(method).status
    return f"{status.stage}… Labeling does not wait for it." if status.active else "No map yet. See the Map page."


def _setup(session: Session) -> dict[str, object]:
    def obstacle(selector: str) -> str | None:
        found = session.workspace.selector_obstacle(selector, session.options)
        return str(found) if found else None

    selectors = {
        kind.name: {"family": family, "summary": kind.summary, "obstacle": obstacle(kind.name)}
        for family, kinds in FAMILIES.items()
        for kind in kinds
    }
    return {"classes": session.workspace.classes, "selectors": selectors, "goals": GOALS}
