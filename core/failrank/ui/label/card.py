"""The labeling card on the page, and the banner above it."""

import secrets
from dataclasses import replace

import streamlit as st

from failrank.ui.label.channel import Banner, Channel
from failrank.ui.label.settling import show_verdict
from failrank.ui.shell import routes
from failrank.ui.shell.components import mount, state_of
from failrank.ui.shell.session import Session, own_seat
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.workflows.label.request import CardRequest, Settling


@st.fragment
def show_card(
    session: Session, version: int, settling: Settling | None = None, finishing: bool = False, sheets: bool = False
) -> None:
    with showing_errors():
        workspace = session.follow_pool()
        # The card is mounted anew when a model comes or goes.
        key = f"card-{workspace.identity}" + ("" if workspace.has_predictions else "-no-model")
        key += f"-{settling.version}-{settling.against}" if settling else ""
        key += "-finish" if finishing else "-sheets" if sheets else ""
        seat = replace(own_seat(), selector=workspace.default_selector)
        channel = Channel(replace(session), seat, version, settling, finishing)
        if routes.are_served():
            request, extras = _by_routes(channel, key)
        else:
            request, extras = _by_socket(channel, key)
        if not channel.follow():
            st.rerun()
        # It is always there, so that the card keeps its place on the page and is not mounted anew.
        with st.container(key="signal"):
            message, banner = channel.reply_with_banner(request)
            _show_selector_banner(banner, channel)
        if settling and banner.gain:
            show_verdict(channel.session.workspace, settling, banner.gain)
        welcomes = workspace.is_demo() and workspace.has_predictions and not (settling or finishing or sheets)
        mount("card", key, message | extras | {"showsSheets": sheets, "welcomes": welcomes}, "request")


def _by_routes(channel: Channel, key: str) -> tuple[CardRequest, dict[str, object]]:
    """The request names no tab, so its reply leases nothing. The card asks the routes for its queue."""
    token, earlier = st.session_state.get(f"channel-{key}", (secrets.token_urlsafe(16), channel))
    channel.selector = earlier.selector
    channel.failure = earlier.failure
    st.session_state[f"channel-{key}"] = (token, channel)
    request = CardRequest(project=channel.session.workspace.identity, selector=channel.selector)
    # A new value on every run makes the card ask again.
    return request, {"route": routes.open_channel(token, channel), "run": secrets.token_hex(8)}


def _by_socket(channel: Channel, key: str) -> tuple[CardRequest, dict[str, object]]:
    request: CardRequest = state_of(key, "request") or CardRequest()
    error = None
    if any(
        isinstance(event, dict) and event.keys() & {"newClass", "undo", "sheet"} for event in request.get("outbox", ())
    ):
        error = channel.store(request["outbox"])["error"]  # The reply must have the classes it leaves.
    # A request is repeated until its reply has come, and a slow lookup must not run again for that.
    known = st.session_state.get("looked-up", {})
    st.session_state["looked-up"] = found = {
        ask["id"]: known.get(ask["id"]) or channel.look_up(ask["kind"], ask["params"])
        for ask in request.get("asks", ())
    }
    return request, {"found": found} | ({"error": error} if error else {})


def _show_selector_banner(banner: Banner, channel: Channel) -> None:
    session = channel.session
    chosen = channel.selector
    if banner.warning:
        notice(banner.warning, "warning")
    elif banner.job:
        instead = channel.seat.selector
        remark(f"{chosen} is not ready yet. Meanwhile {instead} orders the queue, and you can go on labeling.")
        job_panel(banner.job, restart=lambda: session.workspace.signal_job(chosen, session.options, restart=True))
