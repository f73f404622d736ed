"""The Certify page: choosing images and versions, and starting the job that certifies them."""

from typing import Any

import streamlit as st

from failrank.generation.plan import SEVERITIES
from failrank.jobs import tasks
from failrank.training.plan import MAX_SEED
from failrank.ui.certify.picking import picked_items, picture_picker
from failrank.ui.certify.results import show_certificates
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.next_steps import needs_model
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.wording.certificates import NORMS
from failrank.workflows.certify.request import (
    DEFAULT_NOISE_SIZE,
    DEFAULT_SAMPLES,
    DEFAULT_SEVERITY,
    MAX_IMAGES,
    MAX_SAMPLES,
    NOISES,
    Certification,
)
from failrank.workspace import Workspace

_CHOICES = {"pool": "Random, from the pool", "holdout": "Random, from the holdout", "picked": "Chosen by picture"}
_KINDS = {"gaussian": "Gaussian noise", "uniform": "Uniform noise", "transformations": "Stress's transformations"}
_ABOUT_NORMS = "How a change is measured: L∞ by the colour value that changes most, L2 by all of them together."
_PURPOSE = (
    "This page measures how much an image can change before the model's prediction does. No change within the "
    "certified radius can alter the prediction. An attack is a change that was found to alter it."
)
_FIRST_STEP = "Nothing is certified yet. Press Certify to try a few images."
_WITH_PROOF = "Each gets a certified radius, and the smallest attack found."
_WITHOUT_PROOF = "A proof {lack}. You get the smallest attack found, and a statistical bound from random samples."


def show_certify_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    off = workspace.obstacle("run")
    result = workspace.last_certificates()
    is_picking = False
    remark(_PURPOSE)
    with st.container():
        if workspace.is_from_labels:
            needs_model("Certifying")
        elif off:
            notice(f"Certifying {off}.", "warning")
        elif is_shared():
            remark("The project's owner certifies images, with `failrank certify`.")
        else:
            is_picking = _controls(workspace)
    with st.container():
        if job := workspace.unfinished(tasks.CERTIFY):
            job_panel(job)
    with st.container():
        if is_picking:
            picture_picker(workspace)
    if result:
        show_certificates(workspace, result)
    elif not (off or is_shared() or workspace.is_running(tasks.CERTIFY)):
        lack = workspace.lack("radius")
        notice(f"{_FIRST_STEP} {_WITHOUT_PROOF.format(lack=lack) if lack else _WITH_PROOF}")


def _controls(workspace: Workspace) -> bool:
    """Returns whether the images are chosen by picture."""
    choices = [choice for choice in _CHOICES if choice == "picked" or not workspace.origin_obstacle(choice)]
    numbers = [each["version"] for each in workspace.all_versions() if each["kind"] == "model" and not each["hidden"]]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        choice = st.selectbox("Images", choices, format_func=_CHOICES.__getitem__, width=240)
        which = {} if choice == "picked" else _random(choice)
        norm: Any = st.selectbox("Norm", list(NORMS), format_func=NORMS.__getitem__, help=_ABOUT_NORMS, width=100)
        versions: list[int] = []
        if len(numbers) > 1:
            in_use = [number for number in numbers if number == workspace.version]
            versions = st.multiselect("Versions", numbers, in_use, placeholder="The one in use", width=260)
        with st.popover("Settings"):
            settings = _sampling_settings() | _settings(norm)
        pressed = st.button("Certify", type="primary", disabled=workspace.is_running(tasks.CERTIFY))
    if pressed:
        with showing_errors():
            which = which or {"items": picked_items(workspace)}
            workspace.start(tasks.CERTIFY, Certification(norm=norm, versions=versions, **which, **settings))
            st.rerun()
    return choice == "picked"


def _random(source: str) -> dict[str, Any]:
    count = st.number_input("How many", 1, MAX_IMAGES, None, step=10, placeholder="Automatic", width=160)
    return {"source": source, "n": count}


def _sampling_settings() -> dict[str, Any]:
    about = "It counts how many random changes of an image alter its prediction. This is not a proof."
    unasked = "Only where there is no proof"
    kind = st.selectbox("Statistical bound", list(_KINDS), None, _KINDS.__getitem__, help=about, placeholder=unasked)
    if kind is None:
        return {}
    strength: float
    if kind == "transformations":
        strength = st.number_input("Severity", 1, max(SEVERITIES), DEFAULT_SEVERITY)
    else:
        title = "σ, in 255ths" if kind == "gaussian" else "Largest change, in 255ths"
        strength = st.number_input(title, 0.001, 255.0, 255 * DEFAULT_NOISE_SIZE, 1.0, "%g") / 255
    samples = st.number_input("Samples for each image", 1, MAX_SAMPLES, DEFAULT_SAMPLES, 100)
    return {"sample": kind, "strength": strength, "samples": samples}


def _settings(norm: str) -> dict[str, Any]:
    about = (
        "The confidence level of the statistical bound. It is also how likely a prediction must be to withstand the "
        "noise that is chosen below."
    )
    confidence = st.number_input("Confidence", 0.5, 0.999999, Certification.confidence, 0.005, "%g", help=about)
    unit, title = (255, "Decide at size ε, in 255ths") if norm == "linf" else (1, "Decide at size ε")
    about = "Each image is then proved safe up to this size, broken by an attack within it, or left undecided."
    epsilon = st.number_input(title, 0.001, 255.0, None, 1.0, "%g", help=about, placeholder="No")
    timeout = st.number_input("Seconds for that, an image", 1, 3600, round(Certification.timeout), disabled=not epsilon)
    about = "PROVEN: how much random noise a prediction withstands. It needs a model for which there are proofs."
    noise = st.selectbox(
        "Find the noise that it withstands", NOISES, None, str.capitalize, help=about, placeholder="No"
    )
    settings = {"epsilon": epsilon and epsilon / unit, "timeout": timeout, "noise": noise, "confidence": confidence}
    return settings | {"seed": st.number_input("Seed", 0, MAX_SEED, Certification.seed)}
