"""The Stress page: starting a run, and choosing one to look at."""

from typing import Any

import streamlit as st

from failrank.case_words import sources_text
from failrank.generation import plan
from failrank.generation.plan import Generation
from failrank.jobs import tasks
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.next_steps import needs_model
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.ui.stress.further_models import further_models_panel
from failrank.ui.stress.mutation import mutation_section
from failrank.ui.stress.results import show_run
from failrank.wording import cases as words
from failrank.workspace import Workspace

_STACKINGS = {"random": "Three at random", "guided": "Guided by coverage, as in the paper"}
_PURPOSE = (
    "This page alters images, with fog or noise for example, until the model's prediction changes. "
    "An original image is called a source, and an altered one that fools the model is a case."
)
_FIRST_STEP = (
    "No cases yet. Press Generate to make some. Then accept those that still show their class, and retrain on them."
)


def show_stress_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    runs = workspace.runs()
    off = workspace.obstacle("run")
    remark(_PURPOSE)
    with st.container():
        if workspace.is_from_labels:
            needs_model("Generating cases")
        elif off:
            notice(f"Generating cases {off}. Add a model as a version on the Retrain page, and promote it.", "warning")
        elif is_shared():
            remark("The project's owner makes cases, with `failrank generate`. You can review them here.")
        else:
            _controls(workspace)
    with st.container():
        if job := workspace.unfinished(tasks.GENERATE):
            job_panel(job)
    if runs:
        show_run(workspace, runs)
    elif not (off or is_shared() or workspace.is_running(tasks.GENERATE)):
        notice(_FIRST_STEP)
    mutation_section(workspace)


def _controls(workspace: Workspace) -> None:
    reasons = {method: workspace.method_obstacle(method) for method in plan.METHODS}
    origins = [origin for origin in plan.SOURCE_CHOICES if not workspace.origin_obstacle(origin)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        method = st.selectbox("Method", plan.METHODS, format_func=lambda name: words.METHODS[name][0], width=190)
        seeds = st.number_input("Images", 1, plan.MAX_SOURCES, None, step=50, placeholder="Automatic", width=160)
        source = st.selectbox("From", origins, format_func=words.SOURCE_TITLES.__getitem__, width=220)
        with st.popover("Settings"):
            settings = _settings(workspace, method)
        pressed = st.button(
            "Generate", type="primary", disabled=workspace.is_running(tasks.GENERATE) or bool(reasons[method])
        )
    with st.container(), showing_errors():
        sources = workspace.expected_sources(Generation(method, seeds, source, settings["seed"]))
        remark(f"{words.METHODS[method][1]} {sources_text(sources)}")
        if untrainable := workspace.obstacle("last_layer"):
            notice(f"No case can be trained on for now: retraining {untrainable}.", "warning")
    if reason := reasons[method]:
        notice(f"{words.METHODS[method][0]} {reason}.", "warning")
    elif reasons["fgsm"] and reasons["fgsm"] == reasons["deepxplore"]:
        notice(f"DeepXplore and the attacks are off: each {reasons['fgsm']}.")
    if method == "deepxplore":
        further_models_panel(workspace, expanded=bool(reason))
    if pressed:
        with showing_errors():
            request = Generation(method, seeds, source, **settings)
            workspace.start(tasks.GENERATE, request)
            st.rerun()


def _settings(workspace: Workspace, method: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if method == "deeptest":
        names: tuple[str, ...] = plan.TRANSFORMATIONS
        settings["transformations"] = st.pills(
            "Transformations", names, selection_mode="multi", default=names, width=340
        )
        settings["calls"] = st.number_input("Stacked tries for each image", 0, plan.MAX_CALLS, Generation.calls, 10)
        settings["stacking"] = st.radio("Stacking", plan.STACKINGS, format_func=_STACKINGS.__getitem__)
        settings["keep"] = st.number_input("Cases to keep for each image", 1, plan.MAX_KEPT, Generation.keep)
    elif method == "deephunter":
        names = (*plan.PIXEL_VALUE, *plan.AFFINE)
        settings["transformations"] = st.pills(
            "Changes, besides noise", names, selection_mode="multi", default=names, width=340
        )
        settings["calls"] = st.number_input("Tries for each image", 1, plan.MAX_CALLS, Generation.calls, 10)
        settings["keep"] = st.number_input("Cases to keep for each image", 1, plan.MAX_KEPT, Generation.keep)
    elif method == "deepxplore":
        settings["against"] = st.multiselect("Other models", workspace.rivals(), placeholder="All", width=340)
    elif method in plan.BOUNDED_ATTACKS:
        settings["epsilon"] = st.number_input("Largest ε, in 255ths", 1, 255, round(255 * Generation.epsilon)) / 255
    seed = st.number_input("Seed, to repeat a run", 0, plan.MAX_SEED, None, placeholder="New cases each run")
    return settings | {"seed": Generation.seed if seed is None else seed}
