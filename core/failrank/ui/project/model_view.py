"""The Project page's view of the model: what it sees, what it lacks, and what looks wrong."""

import streamlit as st

from failrank.jobs import tasks
from failrank.jobs.task import NoRequest
from failrank.models.description import size_text
from failrank.obstacles import Ability
from failrank.results import ModelInspection
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.widgets import Tile, facts, heading, job_panel, notice, remark, tiles
from failrank.workspace import Workspace

_COLUMNS = 6
_FEATURES: dict[Ability, str] = {
    "dropout": "Dropout selectors",
    "mutation": "Mutation testing",
    "coverage": "Coverage selectors",
    "surprise": "Surprise selectors",
    "features": "Its own features as embeddings",
    "finetune": "Fine-tuning",
    "last_layer": "Retraining the last layer",
    "scratch": "Training from scratch",
    "gradients": "DeepXplore and attacks in Stress",
    "radius": "Proved radii",
    "export": "Export of retrained weights",
}


def show_model_view(workspace: Workspace) -> None:
    for warning in workspace.model_warnings():
        notice(warning, "warning")
    if not workspace.has_model:
        return
    heading("What the model sees")
    if inspection := workspace.last_model_check():
        _inspection(inspection)
    if not is_shared():
        _check(workspace, inspection is not None)
    if lacking := lacking_features(workspace):
        with st.expander(f"What this model lacks ({len(lacking)})"):
            facts({feature: f"{reason[0].upper()}{reason[1:]}." for feature, reason in lacking.items()})


def lacking_features(workspace: Workspace) -> dict[str, str]:
    """Each feature that the model lacks is named, with the reason."""
    return {title: str(lack) for ability, title in _FEATURES.items() if (lack := workspace.lack(ability))}


def _inspection(inspection: ModelInspection) -> None:
    shown = [
        Tile(caption, source, caption, "")
        for pair in inspection["pictures"]
        for caption, source in zip(("Original", "Model's input"), pair, strict=True)
    ]
    with st.container(width=900):
        tiles(shown, _COLUMNS)
    width, height = inspection["size"]
    colours = "greyscale" if inspection["grey"] else "BGR" if inspection.get("bgr") else "RGB"
    outputs = inspection.get("outputs")
    evidence = inspection["evidence"]
    outcome = "see the warning" if inspection["warnings"] else "none does better"
    facts(
        {
            "Input": f"{size_text(width, height, ' px')}, {colours}",
            "Normalisation": f"pixels in [0, 1], minus {_numbers(inspection['mean'])}, "
            f"divided by {_numbers(inspection['std'])}",
            **({"Outputs": f"read as {outputs}"} if outputs else {}),
            "Other normalisations": f"tried on {evidence}: {outcome}"
            if evidence
            else "not tried: that needs imported or audited labels, a training set or a holdout",
        }
    )


def _check(workspace: Workspace, again: bool) -> None:
    if reason := workspace.obstacle("run"):
        remark(f"Checking {reason}.")
        return
    job = workspace.unfinished(tasks.CHECK_MODEL)
    if job and job.status.active:
        job_panel(job)
        return
    if job and job.status.state == "failed":
        notice(job.status.error, "error")
    if not again:
        remark("See a few images as the model gets them, and try other normalisations on the labels that are known.")
    if st.button("Check the model again" if again else "Check the model"):
        workspace.start(tasks.CHECK_MODEL, NoRequest())
        st.rerun()


def _numbers(values: list[float]) -> str:
    return " · ".join(f"{round(value, 6) + 0.0:.4g}" for value in values)
