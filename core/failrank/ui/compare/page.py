"""The Compare page: its two views, and choosing selectors and starting the job that compares them."""

from dataclasses import replace

import streamlit as st

from failrank.errors import FailrankError
from failrank.evaluation.comparison import MAX_SEEDS, Protocol
from failrank.jobs import tasks
from failrank.results import Comparison
from failrank.ui.compare.results import show_audit_scores, show_picks, show_replay
from failrank.ui.compare.versions import comparable_versions, show_versions
from failrank.ui.shell.next_steps import needs_predictions
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.selector_options import option_inputs, selector_boxes, truth_file, truth_uploader
from failrank.ui.shell.session import Session
from failrank.ui.shell.view_switch import explained_view_switch
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording.comparisons import comparison_of
from failrank.workflows.compare.request import (
    DEFAULT_BUDGET,
    DEFAULT_PICKS,
    DEFAULT_SELECTORS,
    ComparisonMode,
    ComparisonRequest,
)

_VIEWS = {
    "versions": (
        "Model versions",
        "See which of two versions of your model is more accurate on this project's images.",
    ),
    "selectors": ("Selectors", "A selector orders the images for labeling. See which one finds the most failures."),
}
_MODES: dict[ComparisonMode, str] = {
    "replay": "Replay against the truth",
    "audit": "Score on the audit",
    "picks": "Picks, without truth",
}
_NEXT_STEP = {
    "replay": "Choose selectors and press Compare, to see how many failures each finds for the labels it spends. "
    "The labeling is simulated from the true labels, and your own labels are not touched.",
    "audit": "Choose selectors and press Compare, to see how early each would have found your audit's failures.",
    "picks": "Choose selectors and press Compare, to see which images each would have you label next.",
}


def show_compare_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    has_versions = len(comparable_versions(workspace)) > 1 and not workspace.is_running(tasks.COMPARE)
    first = "versions" if has_versions else "selectors"
    view = explained_view_switch(_VIEWS, f"compare-view-{workspace.identity}", first)
    if view == "versions":
        show_versions(workspace)
    elif workspace.has_predictions:
        _show_selectors(session)
    else:
        needs_predictions("Comparing selectors by the failures that they find")


def _show_selectors(session: Session) -> None:
    workspace = session.workspace
    job = workspace.job(tasks.COMPARE)
    latest = job.arguments["mode"] if job else "replay" if workspace.has_truth() else "picks"
    first = st.session_state.setdefault(f"compare-mode-{workspace.identity}", latest)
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
    result = workspace.last_comparison(mode)
    busy = workspace.is_running(tasks.COMPARE)
    unfinished = workspace.unfinished(tasks.COMPARE) if busy or latest == mode else None
    with st.expander("Selectors and settings", expanded=not busy and (result is None or unfinished is not None)):
        _settings(session, mode, busy, result)
    if unfinished:
        job_panel(unfinished)
    if busy:
        return
    if result is None:
        unaudited = mode == "audit" and not workspace.has_audit_labels()
        when = " once indexing is complete" if workspace.waiting else ""
        step = f"This needs an audit. Label some audit images on the Label page{when}."
        notice(step if unaudited else _NEXT_STEP[mode])
        return
    remark(comparison_of(result))
    for note in result["notes"]:
        notice(note, "warning")
    if result.get("version", 0) != workspace.version:
        notice(f"This is for model version {result.get('version', 0)}. Compare again for the one that is in use now.")
    if result["mode"] == "replay":
        show_replay(result)
    elif result["mode"] == "audit":
        if workspace.labels_changed_since_comparison(mode):
            notice("The labels have changed since. Press Compare, under Selectors and settings, for new scores.")
        show_audit_scores(result)
    else:
        if workspace.labels_changed_since_comparison(mode):
            notice("The labels have changed since. Press Compare, under Selectors and settings, for new picks.")
        show_picks(workspace, result)


def _settings(session: Session, mode: ComparisonMode, busy: bool, last: Comparison | None) -> None:
    """The fields start from the last result's settings."""
    workspace = session.workspace
    replay = mode == "replay"
    scored_on = None if mode == "picks" else workspace.version
    ticked = [entry["selector"] for entry in last["selectors"]] if last else DEFAULT_SELECTORS
    protocol = _last_protocol(mode, last)
    upload = None
    with st.form(f"compare-{mode}", border=False, enter_to_submit=False):
        chosen = selector_boxes(workspace, session.options, mode, ticked, scored_on)
        with st.container(horizontal=True):
            title = "Labels to spend" if replay else "Picks for each"
            if mode != "audit":
                protocol = replace(
                    protocol, budget=st.number_input(title, 1, value=protocol.budget, step=10, width=160)
                )
            if replay:
                protocol = Protocol(
                    protocol.budget,
                    st.number_input("Labels between rankings", 1, value=protocol.batch, width=170),
                    st.number_input("Seeds", 1, MAX_SEEDS, protocol.seeds, width=160),
                    st.number_input("Random labels to start", 0, value=protocol.start, step=100, width=170),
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
        workspace.start(
            tasks.COMPARE, ComparisonRequest(chosen, mode, file, protocol, options, workspace.answers().digest())
        )
        st.rerun()


def _last_protocol(mode: ComparisonMode, last: Comparison | None) -> Protocol:
    if last and last["mode"] == "replay":
        return Protocol(last["budget"], last["batch"], last["seeds"], last["start"])
    if last and last["mode"] == "picks" and last["budget"]:
        return Protocol(last["budget"])
    return Protocol(DEFAULT_BUDGET if mode == "replay" else DEFAULT_PICKS)
