"""The Retrain page: starting a round, watching it, and choosing a version to look at."""

import streamlit as st

from failrank.case_words import left_out_lines
from failrank.jobs import tasks
from failrank.jobs.background import JobStatus
from failrank.ui.retrain.live_head import show_live_head
from failrank.ui.retrain.results import show_version
from failrank.ui.retrain.simulation import show_simulation
from failrank.ui.retrain.training_curve import show_training_curve
from failrank.ui.retrain.training_options import training_inputs
from failrank.ui.retrain.versions import roll_back_button, show_versions
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.indexing_view import indexing_panel
from failrank.ui.shell.labeled_sets import attach_form
from failrank.ui.shell.next_steps import link_to_labeling, needs_model
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.session import Session
from failrank.ui.shell.version_offers import show_version_offers
from failrank.ui.shell.view_switch import explained_view_switch
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording import rounds as words
from failrank.wording.common import counted
from failrank.workflows.retrain.request import NextRound, Round
from failrank.workspace import Workspace

_VIEWS = {
    "rounds": ("Rounds", "A round trains on your labels, and saves the result as a new version of the model."),
    "versions": ("Versions", "These are the project's models. Promote one to have the queue and the report use it."),
    "selectors": ("Selectors", "A selector orders the images for labeling. See which one improves the model most."),
}


def show_retrain_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    if is_shared():
        notice("Retraining loads and changes the model, so it is for the project's owner, with `failrank retrain`.")
        return
    if workspace.waiting:
        notice("Retraining needs the whole pool, so it waits until indexing is complete. You can label meanwhile.")
        indexing_panel(workspace)
        return
    busy = {"selectors": workspace.is_running(tasks.SIMULATE), "versions": workspace.is_running(tasks.ADD_VERSION)}
    first = next((view for view, is_busy in busy.items() if is_busy), "rounds")
    view = explained_view_switch(_VIEWS, f"retrain-view-{workspace.identity}", first)
    with st.container():
        show_version_offers(workspace)
    if view == "versions":
        show_versions(workspace)
    elif view == "selectors" and workspace.is_from_labels:
        needs_model("Simulating rounds")
    elif view == "selectors":
        _, has_model = workspace.simulation_start()
        if not has_model:
            notice(words.HEAD_ONLY)
        show_simulation(session)
    else:
        if not (workspace.has_model or workspace.is_from_labels):
            notice(words.HEAD_ONLY)
        _rounds(session)


def _rounds(session: Session) -> None:
    workspace = session.workspace
    if workspace.has_predictions:
        outlook = workspace.next_round()
        _controls(session, outlook)
        with st.container():
            _readiness(workspace, outlook.audit_labels)
    else:
        show_live_head(workspace)
    with st.container():
        if job := workspace.unfinished(tasks.RETRAIN):
            job_panel(job, beneath=_live_curve)
    hidden = {entry["version"] for entry in workspace.all_versions() if entry["hidden"]}
    records = [record for record in workspace.versions() if record["version"] not in hidden]
    if records:
        show_version(workspace, records)
    elif workspace.has_predictions and not workspace.is_running(tasks.RETRAIN):
        if (workspace.answers().codes >= 0).any() or workspace.cases(decision="accepted", count=1):
            notice("No rounds yet. Press Retrain to train a copy of the model on your labels, and see what it gains.")
        else:
            notice("No rounds yet, and no labels to learn from. Label some images, then come back and press Retrain.")
            link_to_labeling()


def _controls(session: Session, outlook: NextRound) -> None:
    workspace = session.workspace
    with st.container(horizontal=True, vertical_alignment="center"):
        start = st.container(width="content")
        with st.popover("Settings"):
            training = training_inputs(session, "round", outlook.cases)
        reason = workspace.obstacle(training.mode)
        off = workspace.is_running(tasks.RETRAIN) or reason is not None
        if start.button("Retrain", type="primary", disabled=off):
            with showing_errors():
                workspace.start(tasks.RETRAIN, Round(training))
                st.rerun()
        in_use = words.in_use(workspace.version)
        to_learn = f"{counted(outlook.labels, 'label')} to train on, {outlook.new_labels:,} of them new."
        if outlook.cases and training.cases:
            to_learn += f" Also {counted(outlook.cases, 'generated case')}, {outlook.new_cases:,} new."
        remark(f"{in_use}, and the next round starts from it. {to_learn}")
        roll_back_button(workspace)
    with st.container():
        if outlook.cases_left_out and training.cases:
            notice("\n".join(["In the next round:", *left_out_lines(outlook.cases_left_out)]), "warning")
    if reason:
        notice(f"{'Training from scratch' if training.mode == 'scratch' else 'Retraining'} {reason}.", "warning")


def _readiness(workspace: Workspace, audited: int) -> None:
    has_model = workspace.has_model
    roots = (workspace.training_root(), workspace.holdout_root())
    if not (has_model and roots[1]):
        if audited:
            remark(f"A round is measured on your {counted(audited, 'audit label')}. More of them narrow the interval.")
        else:
            notice(words.unmeasured("model" if has_model else "head"), "warning")
    if has_model and roots[0] is None:
        remark(
            "This project has no training set. So that the model does not forget what it knows, a round also trains "
            "it on its own current predictions."
        )
    if has_model and not all(root and root.is_dir() for root in roots):
        with st.expander("Give a training set or a holdout"):
            if attach_form(workspace):
                st.rerun()


def _live_curve(status: JobStatus) -> None:
    st.caption("You can go on labeling, or close this tab. Labels given now count in the next round.")
    if status.curve:
        show_training_curve(status.curve, status.steps, "live-curve")
