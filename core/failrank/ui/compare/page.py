"""The Compare page: choosing selectors and starting the job that compares them."""

from typing import Any

import streamlit as st

from failrank.errors import FailrankError
from failrank.evaluation.comparison import MAX_SEEDS, Protocol
from failrank.records import is_verdict
from failrank.state.truth import has_truth
from failrank.ui.compare.results import show_audit_scores, show_picks, show_replay
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.selector_options import option_inputs, selector_boxes, truth_file, truth_uploader
from failrank.ui.shell.session import Session
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording.project import comparison_of
from failrank.workflows.compare.comparing import (
    DEFAULT_BUDGET,
    DEFAULT_PICKS,
    DEFAULT_SELECTORS,
    Request,
    kept_comparison,
)
from failrank.workflows.label.outbox import collect_outbox

_MODES = {"replay": "Replay against the truth", "audit": "Score on the audit", "picks": "Picks, without truth"}
_NEXT_STEP = {
    "replay": "Choose selectors and press Compare, to see how many failures each finds for the labels it spends.",
    "audit": "Choose selectors and press Compare, to see how early each would have found your audit's failures.",
    "picks": "Choose selectors and press Compare, to see which images each would have you label next.",
}


def show_compare_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    job = workspace.jobs.get("compare")
    latest = job.arguments["mode"] if job else "replay" if has_truth(workspace.folder) else "picks"
    first = st.session_state.setdefault(f"compare-mode-{workspace.folder.identity}", latest)
    mode = (
        st.segmented_control(
            "Mode",
            list(_MODES),
            format_func=_MODES.__getitem__,
            default=first,
            required=True,
            label_visibility="collapsed",
        )
        or first
    )
    result = kept_comparison(workspace.folder, mode)
    busy = workspace.is_running("compare")
    unfinished = workspace.unfinished("compare") if busy or latest == mode else None
    with st.expander("Selectors and settings", expanded=not busy and (result is None or unfinished is not None)):
        _settings(session, mode, busy, result or {})
    if unfinished:
        job_panel(unfinished)
    if busy:
        return
    if result is None:
        unaudited = mode == "audit" and not workspace.audit_state().parts
        when = " once indexing is complete" if workspace.folder.waiting else ""
        step = f"This needs an audit. Label some audit images on the Label page{when}."
        notice(step if unaudited else _NEXT_STEP[mode])
        return
    remark(comparison_of(result))
    for note in result["notes"]:
        notice(note, "warning")
    if result.get("version", 0) != workspace.version:
        notice(f"This is for model version {result.get('version', 0)}. Compare again for the one that is in use now.")
    if mode == "replay":
        show_replay(result)
    elif mode == "audit":
        show_audit_scores(result)
    else:
        if result["labels"] != is_verdict(workspace.log.answers().codes).sum():
            notice("The labels have changed since. Press Compare, under Selectors and settings, for new picks.")
        show_picks(workspace, result)


def _settings(session: Session, mode: Any, busy: bool, last: dict[str, Any]) -> None:
    """The fields start from the last result's settings."""
    workspace, replay = session.workspace, mode == "replay"
    on_demand = workspace.on_demand if mode == "picks" else workspace.on_demand.for_scoring(workspace.version)
    ticked, upload = [entry["selector"] for entry in last.get("selectors", ())] or DEFAULT_SELECTORS, None
    with st.form(f"compare-{mode}", border=False, enter_to_submit=False):
        chosen = selector_boxes(on_demand, session.options, mode, ticked)
        with st.container(horizontal=True):
            title, usual = ("Labels to spend", DEFAULT_BUDGET) if replay else ("Picks for each", DEFAULT_PICKS)
            protocol = Protocol(usual)
            if mode != "audit":
                protocol = Protocol(st.number_input(title, 1, value=last.get("budget") or usual, step=10, width=160))
            if replay:
                protocol = Protocol(
                    protocol.budget,
                    st.number_input("Labels between rankings", 1, value=last.get("batch", protocol.batch), width=170),
                    st.number_input("Seeds", 1, MAX_SEEDS, last.get("seeds", protocol.seeds), width=160),
                    st.number_input("Random labels to start", 0, value=last.get("start", 0), step=100, width=170),
                )
            options = option_inputs(session.options)
        if replay:
            upload = truth_uploader(workspace)
        submitted = st.form_submit_button("Compare", type="primary", disabled=busy)
    if not submitted:
        return
    with showing_errors():
        if not chosen:
            raise FailrankError("Tick at least one selector.")
        file = truth_file(workspace, upload, f", or choose “{_MODES['picks']}”") if replay else None
        workspace.start_comparison(Request(chosen, mode, file, protocol, options))
        st.rerun()
