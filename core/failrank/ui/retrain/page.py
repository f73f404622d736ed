"""The Retrain page: starting a round, watching it, and choosing a version to look at."""

import numpy as np
import streamlit as st

from failrank.jobs.background import JobStatus
from failrank.records import UNANSWERED, is_verdict
from failrank.state.cases import trainable_cases
from failrank.state.predictor import no_retraining
from failrank.state.promotion import roll_back, version_to_roll_back_to
from failrank.state.version_list import list_versions
from failrank.ui.retrain.charts import training_figure
from failrank.ui.retrain.results import show_version
from failrank.ui.retrain.simulation import show_simulation
from failrank.ui.retrain.training_options import training_inputs
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.indexing_view import indexing_panel
from failrank.ui.shell.labeled_sets import attach_form
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.session import Session, page_path
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording import rounds as words
from failrank.wording.project import counted
from failrank.workflows.label.outbox import collect_outbox
from failrank.workspace import Workspace

_ROUNDS, _SELECTORS = "Rounds", "Selectors for retraining"


def show_retrain_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    if is_shared():
        notice("Retraining loads and changes the model, so it is for the project's owner, with `failrank retrain`.")
        return
    if workspace.folder.waiting:
        notice("Retraining needs the whole pool, so it waits until indexing is complete. You can label meanwhile.")
        indexing_panel(workspace.folder)
        return
    first = st.session_state.setdefault("retrain-view", _SELECTORS if workspace.is_running("simulate") else _ROUNDS)
    view = st.segmented_control(
        "View", [_ROUNDS, _SELECTORS], default=first, required=True, label_visibility="collapsed"
    )
    if workspace.folder.settings.model is None:
        notice(words.HEAD_ONLY)
    if view == _SELECTORS:
        show_simulation(session)
    else:
        _rounds(session)


def _rounds(session: Session) -> None:
    workspace, folder = session.workspace, session.workspace.folder
    _controls(session)
    with st.container():
        _readiness(workspace)
    with st.container():
        if job := workspace.unfinished("round"):
            job_panel(job, beneath=_live_curve)
    records = list_versions(folder)
    if records:
        show_version(workspace, records)
    elif not workspace.is_running("round"):
        if (workspace.log.answers().codes >= 0).any() or folder.cases.select(decision="accepted", count=1):
            notice(
                "No rounds yet. Press Retrain to train a copy of the model on your labels, and see what they bought."
            )
        else:
            notice("No rounds yet, and no labels to learn from. Label some images, then come back and press Retrain.")
            st.page_link(page_path("label"), label="Go to labeling", icon=":material/arrow_forward:")


def _controls(session: Session) -> None:
    workspace, folder = session.workspace, session.workspace.folder
    codes = np.where(workspace.audit_state().drawn, UNANSWERED, workspace.log.answers().codes)
    known = folder.versions.arrays(workspace.version).get("labels")
    labels, new = int(np.sum(codes >= 0)), int(np.sum((codes >= 0) & (codes != known)))
    cases = {case.id for case in trainable_cases(folder, codes)}
    with st.container(horizontal=True, vertical_alignment="center"):
        start = st.container(width="content")
        with st.popover("Settings"):
            training = training_inputs(session, "round", len(cases))
        reason = no_retraining(folder, training.mode, None)
        off = workspace.is_running("round") or reason is not None
        if start.button("Retrain", type="primary", disabled=off):
            workspace.start_round(training)
            st.rerun()
        in_use = words.in_use(workspace.version)
        material = f"{counted(labels, 'label')} to train on, {new:,} new to it."
        if cases and training.cases:
            new_cases = len(cases - folder.versions.cases(workspace.version))
            material += f" Also {counted(len(cases), 'generated case')}, {new_cases:,} new."
        remark(f"{in_use}, and the next round starts from it. {material}")
        if (earlier := version_to_roll_back_to(folder)) is not None:
            st.space("stretch")
            busy = workspace.is_running("promote")
            if st.button(f"Roll back to version {earlier}", icon=":material/undo:", disabled=busy):
                with showing_errors():
                    roll_back(folder)
                    st.rerun()
    if reason:
        notice(f"{'Training from scratch' if training.mode == 'scratch' else 'Retraining'} {reason}.", "warning")


def _readiness(workspace: Workspace) -> None:
    folder = workspace.folder
    has_model, roots = folder.settings.model is not None, (folder.training_root(), folder.holdout_root())
    if not (has_model and roots[1]):
        audit_state = workspace.audit_state()
        if audit_state.is_representative and (
            audited := int(is_verdict(audit_state.codes[audit_state.counted_rows]).sum())
        ):
            remark(f"A round is measured on your {counted(audited, 'audit label')}. More of them make its gain surer.")
        else:
            notice(words.unmeasured("model" if has_model else "head"), "warning")
    if has_model and roots[0] is None:
        remark("With no training set to replay, a round keeps to the current model's predictions, so as not to forget.")
    if has_model and not all(root and root.is_dir() for root in roots):
        with st.expander("Give a training set or a holdout"):
            if attach_form(workspace):
                st.rerun()


def _live_curve(status: JobStatus) -> None:
    st.caption("You can go on labeling, or close this tab. Labels given now count in the next round.")
    if status.curve:
        steps = status.total if status.stage == "Training" else None
        st.plotly_chart(training_figure(status.curve, steps), config=STILL, key="live-curve")
