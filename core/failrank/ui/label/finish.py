"""The Finish view: naming an accuracy, labeling what that takes, and the promise at the end."""

import streamlit as st

from failrank.finish_records import DEFAULT_ACCURACY, FinishState, Forecast, Outlook, Stage
from failrank.finish_words import flag_lines, flagged, forecast_text, promise_text, share_text
from failrank.ui.label.card import show_card
from failrank.ui.label.finish_classes import show_class_outcomes
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.label_export import show_export
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import add_styles
from failrank.ui.shell.session import Session, page_path
from failrank.ui.shell.widgets import heading, notice, remark, showing_errors
from failrank.wording.finishing import stage_text
from failrank.workspace import Workspace

_AT_WORK = (Stage.ASKING, Stage.CHECKING, Stage.BLOCKED)
_LOWEST_PERCENT = 50.0
_TEXT_WIDTH = 720


def finish_toolbar(workspace: Workspace, view: str) -> None:
    """On the Finish view it is the way to stop, and on the queue the way back."""
    if workspace.read_only or view not in ("queue", "finish") or not workspace.has_finish_goal():
        return
    state = workspace.finish_state()
    if state.stage not in _AT_WORK or state.accuracy is None:
        return
    if view == "queue":
        title = f"Go on finishing at {share_text(state.accuracy)}"
        st.button(title, "resume-finish", type="tertiary", on_click=st.query_params.update, kwargs={"view": "finish"})
        return
    about = "It stops for everyone. All answers are kept, and count if you start again, also with another target."
    if st.button("Stop, or change the target", "stop-finish", help=about):
        st.session_state[f"finish-target-{workspace.identity}"] = state.accuracy
        with showing_errors():
            workspace.stop_finish()
            st.rerun()


def show_finish(session: Session) -> None:
    workspace = session.workspace
    state = workspace.finish_state()
    if state.stage in _AT_WORK and not workspace.read_only:
        add_styles("queue_page.css")
        show_card(session, workspace.version, finishing=True)
        return
    collect_outbox(workspace)
    if (state := workspace.finish_state()).stage in _AT_WORK and not workspace.read_only:
        st.rerun()  # An undo from the outbox has reopened it.
    if state.promise is None:
        heading("Let the machine label the rest")
        with st.container(width=_TEXT_WIDTH), showing_errors():
            _start_form(workspace, state)
        return
    classes = flagged(workspace.finish_classes())
    promise, export = st.columns([3, 2], gap="large")
    with promise, showing_errors():
        _promise(workspace, state, flag_lines(classes))
    with export, showing_errors():
        show_export(workspace, with_machine=True)
        if not (workspace.has_predictions or is_shared()):
            st.page_link(page_path("retrain"), label="Take the classifier with you", icon=":material/arrow_forward:")
    st.divider()
    show_class_outcomes(workspace, classes)


def _promise(workspace: Workspace, state: FinishState, warnings: list[str]) -> None:
    promise = state.promise
    assert promise is not None
    heading("The pool is labeled" if promise.stands else "The promise has lapsed")
    notice(promise_text(promise), "success" if promise.stands else "warning")
    if warnings:
        notice("\n".join([*warnings, "Choose a class below to see its images."]), "warning")
    figures = {
        "By people": state.people,
        "By the machine": promise.machine_labels,
        **({"Without a label": promise.uncovered} if promise.uncovered else {}),
    }
    with st.container(horizontal=True, gap="medium"):
        for title, count in figures.items():
            st.metric(title, f"{count:,}", width="content")
    if state.checked:
        remark(
            f"People checked {state.checked:,} of the machine's guesses, and corrected {state.found_wrong:,}. "
            "Doubtful guesses were checked more often."
        )
    if workspace.read_only:
        return
    if not promise.stands or st.toggle("Aim at another accuracy", key=f"finish-again-{promise.time}"):
        _start_form(workspace, state)
    with st.popover("Discard the machine's labels"):
        st.write("People's labels stay, and so does the checking sample, which counts if you finish again.")
        if st.button("Discard them", "discard-machine-labels", type="primary"):
            workspace.discard_machine_labels()
            st.rerun()


def _start_form(workspace: Workspace, state: FinishState) -> None:
    if state.promise is None:
        if state.people == state.size and not workspace.waiting:
            notice("Every image has an answer, so nothing is left to the machine. Export them on the Project page.")
            return
        st.write(
            "Finish labels all the images without your having to see each one. You label the doubtful ones, and a "
            "random sample that checks the machine. The machine labels the rest, and promises with 95% confidence that "
            "all the labels together reach the accuracy that you choose. Its labels are kept apart from people's."
        )
    if workspace.read_only and state.stage in _AT_WORK:
        remark(stage_text(state))
    remembered = f"finish-target-{workspace.identity}"
    first = state.accuracy or st.session_state.get(remembered)
    first = first or (state.promise.accuracy if state.promise else DEFAULT_ACCURACY)
    percent = round(100.0 * first, 4)
    title = "Accuracy to promise, in percent"
    percent = st.number_input(title, min(_LOWEST_PERCENT, percent), 100.0, percent, 0.5, "%g", width=260)
    accuracy = round(percent / 100, 6)
    # The button is drawn first, so that nobody must wait for the estimate, and it stays where it is.
    outlook = st.container(key="finish-outlook")
    if workspace.read_only:
        remark("The project is read-only, so nothing can be labeled.")
    elif st.button("Start", "start-finish", type="primary", disabled=workspace.waiting > 0):
        workspace.start_finish(accuracy)
        st.rerun()
    with outlook:
        forecast = _forecast(workspace, accuracy, state)
        is_hard = forecast.outlook in (Outlook.NEARLY_ALL, Outlook.OUT_OF_REACH)
        notice(_forecast_text(forecast), "warning" if is_hard else "info")


def _forecast_text(forecast: Forecast) -> str:
    if forecast.outlook is Outlook.UNKNOWN:
        return f"{forecast_text(forecast)} Start, and the estimate shows in the side panel."
    if forecast.labels == 0:
        return "It takes no more labels."
    return forecast_text(forecast)


def _forecast(workspace: Workspace, accuracy: float, state: FinishState) -> Forecast:
    """It is worked out once for the same target, pool and number of answers."""
    mark = (workspace.identity, workspace.class_mark, workspace.version, accuracy, state.size, state.people)
    known, forecast = st.session_state.get("finish-forecast", (None, None))
    if known != mark:
        with st.spinner("Working out how many labels that takes", show_time=True):
            forecast = workspace.forecast_aside(accuracy)
        st.session_state["finish-forecast"] = (mark, forecast)
    assert isinstance(forecast, Forecast)
    return forecast
