"""The Project page's view of the model: what it sees, what it lacks, and what looks wrong."""

from typing import Any

import streamlit as st

from failrank.state.cached_results import kept
from failrank.state.model_checks import MODEL_CHECK, model_warnings
from failrank.state.predictor import lacking_features, no_model
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.widgets import Tile, facts, heading, job_panel, notice, remark, tiles
from failrank.workspace import Workspace

_COLUMNS = 6


def show_model_view(workspace: Workspace) -> None:
    folder = workspace.folder
    for warning in model_warnings(folder, workspace.log.answers().codes):
        notice(warning, "warning")
    if folder.settings.model is None:
        return
    heading("What the model sees")
    if inspection := kept(folder, MODEL_CHECK):
        _inspection(inspection)
    if not is_shared():
        _check(workspace, inspection is not None)
    if lacking := lacking_features(folder):
        with st.expander(f"What this model lacks ({len(lacking)})"):
            facts({feature: f"{reason[0].upper()}{reason[1:]}." for feature, reason in lacking.items()})


def _inspection(inspection: dict[str, Any]) -> None:
    shown = [
        Tile(caption, source, caption, "")
        for pair in inspection["pictures"]
        for caption, source in zip(("Original", "Model's input"), pair, strict=True)
    ]
    with st.container(width=900):
        tiles(shown, _COLUMNS)
    width, height = inspection["size"]
    evidence, outcome = inspection["evidence"], "see the warning" if inspection["warnings"] else "none does better"
    facts(
        {
            "Input": f"{width}×{height} px, {'greyscale' if inspection['grey'] else 'RGB'}",
            "Normalisation": f"pixels in [0, 1], minus {_numbers(inspection['mean'])}, "
            f"divided by {_numbers(inspection['std'])}",
            "Other normalisations": f"tried on {evidence}: {outcome}"
            if evidence
            else "not tried: that needs imported or audited labels, a training set or a holdout",
        }
    )


def _check(workspace: Workspace, again: bool) -> None:
    if reason := no_model(workspace.folder, None):
        remark(f"Checking {reason}.")
        return
    job = workspace.unfinished(MODEL_CHECK)
    if job and job.status.active:
        job_panel(job)
        return
    if job and job.status.state == "failed":
        notice(job.status.error, "error")
    if not again:
        remark("See a few images as the model gets them, and try other normalisations on the labels that are known.")
    if st.button("Check the model again" if again else "Check the model"):
        workspace.start_model_check()
        st.rerun()


def _numbers(values: list[float]) -> str:
    return " · ".join(f"{round(value, 6) + 0.0:.4g}" for value in values)
