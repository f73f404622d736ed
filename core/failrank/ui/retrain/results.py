"""One model version on the page: its verdict, what can be done with it, and the proof."""

import math
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import streamlit as st

from failrank.case_words import left_out_lines
from failrank.evaluation.gain import same_holdout
from failrank.images.data_uris import THUMBNAIL, placeholder
from failrank.jobs import tasks
from failrank.results import HoldoutFigures, Version
from failrank.training.plan import Training
from failrank.ui.retrain import charts
from failrank.ui.retrain.training_curve import show_training_curve
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.pictures import file_picture, picture_source
from failrank.ui.shell.widgets import Tile, facts, heading, job_panel, notice, remark, showing_errors, table, tiles
from failrank.wording import rounds as words
from failrank.wording.common import counted
from failrank.workflows.retrain.request import Promotion, Round
from failrank.workspace import Workspace

_GALLERY_PAGE = 18
_TONES: dict[str, Literal["success", "warning", "info"]] = {"better": "success", "worse": "warning"}
_CONTROL = "Repeat this training without the new labels, to see how much of the gain comes from more training alone."


def show_version(workspace: Workspace, records: list[Version]) -> None:
    by_number = {record["version"]: record for record in reversed(records)}
    # A finished control shows the round that it belongs to.
    newest = max(by_number)
    controls = {n: control["version"] for n, record in by_number.items() if (control := record["against_control"])}
    first = next((n for n, control in controls.items() if control == newest), newest)
    with st.container(horizontal=True, vertical_alignment="center"):
        number = st.selectbox(
            "Version",
            list(by_number),
            list(by_number).index(first),
            lambda number: words.version_title(by_number[number]),
            key=f"version-{workspace.identity}-{newest}",
            label_visibility="collapsed",
            width=280,
        )
        _actions(workspace, record := by_number[number])
    with st.container():
        if job := workspace.unfinished(tasks.PROMOTE):
            job_panel(job)
    holdout = None if _was_kept(workspace, record) else record["holdout"]
    if holdout:
        notice("\n".join(words.outcome_lines(record)), _TONES.get(holdout["gain"]["verdict"], "info"))
    elif _was_kept(workspace, record):
        notice(words.kept_text(record))
    else:
        remark("This round had no holdout or audit to be measured on, so its gain is not known.")
    if lines := words.cases_trained_on(record):
        notice("\n".join([*lines, *left_out_lines(record["cases_left_out"])]))
    tried_robustness = bool(record["robustness"] or record["robustness_note"])
    titles = ["Gain", "Fixed and broken"] * bool(holdout) + ["Robustness"] * tried_robustness
    *proof, training, everything = st.tabs([*titles, "Training", "All versions"])
    if tried_robustness:
        with proof[-1]:
            _robustness(record, records)
    if holdout:
        with proof[0]:
            _gain(workspace, record, holdout, records)
        with proof[1]:
            _galleries(workspace, record, holdout["audit"])
    with training:
        facts(words.round_facts(record))
        for note in record["notes"]:
            notice(note)
        show_training_curve(record["curve"], record["settings"]["steps"], "stored-curve")
        st.caption("The version has the weights of the last step. The holdout is not used to pick a better step.")
    with everything:
        table(words.version_rows(records))


def _was_kept(workspace: Workspace, record: Version) -> bool:
    """Such a round began from no model, so there is nothing that it could have gained over."""
    return workspace.began_without_model and record["parent"] == 0


def _actions(workspace: Workspace, record: Version) -> None:
    number = record["version"]
    about = "Use this version from now on: it predicts every image, and the queue follows it. Every label is kept."
    if st.button(
        "In use" if record["in_use"] else "Promote",
        f"promote-{number}",
        type="primary",
        help=about,
        disabled=record["in_use"] or workspace.is_running(tasks.PROMOTE),
    ):
        with showing_errors():
            workspace.start(tasks.PROMOTE, Promotion(number))
            st.rerun()
    has_parent = not _was_kept(workspace, record)
    wants_control = has_parent and record["holdout"] and not record["control"] and not record["against_control"]
    if wants_control and st.button("Run a control round", help=_CONTROL, disabled=workspace.is_running(tasks.RETRAIN)):
        with showing_errors():
            workspace.start(tasks.RETRAIN, Round(Training(**record["settings"]), control=True, parent=record["parent"]))
            st.rerun()
    download = partial(st.download_button, icon=":material/download:", on_click="ignore")
    download("Weights", Path(record["weights"]).read_bytes, f"version-{number}.safetensors")
    if not workspace.model_folder_obstacle(number):
        name = f"version-{number}"
        download("Hugging Face folder", partial(workspace.zipped_model_folder, number, name), f"{name}.zip")


def _gain(workspace: Workspace, record: Version, holdout: HoldoutFigures, records: list[Version]) -> None:
    comparable = [other for other in records if same_holdout(other, record) and other["root"] == record["root"]]
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Every round on the audit, as it then stood" if holdout["audit"] else "Every round on this holdout")
        against = st.segmented_control(
            "Against", ["By labels", "By round"], default="By labels", required=True, label_visibility="collapsed"
        )
    with_root = bool(record["root"]) or not workspace.began_without_model
    with st.container(key="history"):
        for column, measure in zip(st.columns(2), charts.MEASURES, strict=True):
            figure = charts.history_figure(comparable, measure, against == "By labels", with_root, record["version"])
            column.plotly_chart(figure, config=STILL)
    st.caption(
        "A bar is the 95% interval of one version's accuracy. A gain compares two versions on the same images, so it "
        "can be clear even where bars overlap. Point at a dot for its version and figure."
    )
    heading(f"Accuracy by class, from version {record['parent']} to {record['version']}")
    st.plotly_chart(charts.classes_figure(holdout["classes"]), config=STILL, key="classes", width=900)


def _robustness(record: Version, records: list[Version]) -> None:
    heading("Empirical robustness by round")
    if not (robustness := record["robustness"]):
        notice(record["robustness_note"])
        return
    comparable = [other for other in records if (each := other["robustness"]) and each["key"] == robustness["key"]]
    figures = f"In version {record['version']}, {words.robustness_of(record)}. Higher is more robust."
    remark(f"{figures} {record['robustness_note']}".strip())
    figure = charts.robustness_figure(comparable, record["version"])
    st.plotly_chart(figure, config=STILL, key="robustness", width=900)


def _galleries(workspace: Workspace, record: Version, on_audit: bool) -> None:
    predictions = workspace.holdout_predictions(record["version"])
    root = workspace.holdout_root()
    if predictions is None or (root is None and not on_audit):
        notice("This version's holdout predictions are missing from its folder.", "warning")
        return

    def thumbnail(name: str, digest: str) -> str:
        if on_audit or root is None:
            row = workspace.row_of.get(name)
            return placeholder("Moved or gone since this round") if row is None else picture_source(workspace, row)
        return file_picture(root / name, digest, THUMBNAIL, workspace.pixel_ranges())

    classes = workspace.measured_classes(record["version"])
    was_right = predictions.before == predictions.truth
    is_right = predictions.after == predictions.truth
    groups = {
        "Fixed": (is_right & ~was_right, "was", predictions.before),
        "Broken": (was_right & ~is_right, "now", predictions.after),
    }
    for column, (title, (members, when, wrong)) in zip(st.columns(2, gap="large"), groups.items(), strict=True):
        # Mixed, or the first pages would hold the first class alone.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(members))
        pages = math.ceil(len(rows) / _GALLERY_PAGE)
        with column:
            heading(f"{title}: {counted(len(rows), 'image')}")
            grid = st.container()
            page = st.pagination(pages, key=f"{title}-page-{record['version']}") if pages > 1 else 1
            shown = [
                Tile(
                    str(predictions.names[row]),
                    thumbnail(str(predictions.names[row]), str(predictions.digests[row])),
                    classes[predictions.truth[row]],
                    f"{when} {classes[wrong[row]]}",
                )
                for row in rows[(page - 1) * _GALLERY_PAGE : page * _GALLERY_PAGE]
            ]
            with grid:
                tiles(shown, columns=6)
