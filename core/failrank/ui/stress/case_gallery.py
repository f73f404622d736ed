"""A run's cases, each as source, result and difference, to accept or reject."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from html import escape
from pathlib import Path

import numpy as np
import streamlit as st

from failrank.case_words import left_out_lines
from failrank.images.data_uris import placeholder
from failrank.images.decode import UnreadableImage, read_image
from failrank.results import Decision, GeneratedCase, LeftOutCases, Run
from failrank.ui.shell.pictures import compared, comparison_tiles
from failrank.ui.shell.session import page_path
from failrank.ui.shell.sign_in import labeler
from failrank.ui.shell.widgets import notice, remark, showing_errors, tiles_html
from failrank.wording import cases as words
from failrank.wording.common import counted
from failrank.workspace import Workspace

_PAGE = 12
_COLUMNS = 3
_FILTERS: dict[str, Decision | None] = {
    "All": None,
    "Pending": "pending",
    "Accepted": "accepted",
    "Rejected": "rejected",
}


@st.fragment
def case_gallery(workspace: Workspace, number: int) -> None:
    with showing_errors():
        run = workspace.run_numbered(number)
        if not words.case_count(run):
            outcome = "This run found nothing new." if run.get("repeats") else "The model withstood this run."
            remark(f"{outcome} Try more images, or another method.")
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            shown = st.segmented_control(
                "Show", list(_FILTERS), default="All", required=True, label_visibility="collapsed", key=f"show-{number}"
            )
            decision = _FILTERS[shown or "All"]
            pages = math.ceil((run[decision] if decision else words.case_count(run)) / _PAGE)
            page = _page_number(f"cases-{workspace.identity}-{number}-{shown}", pages)
            cases, sources = workspace.case_page(number, decision, (page - 1) * _PAGE, _PAGE)
            pending = [case["id"] for case in cases if case["decision"] == "pending"]
            accept = partial(_decide, workspace, pending, True)
            title = f"Accept the {len(pending)} pending on this page"
            # A key names what its button acts on, so that a late click finds no button instead of other cases.
            st.button(title, f"accept-{pending}", on_click=accept, disabled=not pending)
            if run["pending"] > _PAGE:
                _accept_all(workspace, run)
        _tally(run, *workspace.trainable_cases(number))
        if not cases:
            remark(f"None is {decision}.")
        for start in range(0, len(cases), _COLUMNS):
            for column, case in zip(st.columns(_COLUMNS), cases[start : start + _COLUMNS], strict=False):
                with column.container(border=True, key=f"case-{case['id']}", gap="xsmall"):
                    _card(workspace, case, sources.get(case["id"]), run["border"])


def _page_number(key: str, pages: int) -> int:
    """It stays as decisions shorten the list, or becomes the last."""
    if pages <= 1:
        return 1
    if st.session_state.get(key, 1) > pages:
        st.session_state[key] = pages
    return st.pagination(pages, key=key)


def _accept_all(workspace: Workspace, run: Run) -> None:
    def accept() -> None:
        _decide(workspace, [case["id"] for case in workspace.cases(run["run"], "pending")], True)

    with st.popover("Accept all"):
        remark("Look through a few pages first: a case that has lost its class teaches the model a wrong label.")
        st.button(f"Accept all {run['pending']:,} pending", on_click=accept, type="primary")


def _tally(run: Run, ready: int, left_out: list[LeftOutCases]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        remark(
            f"Reject a case that no longer shows its class. {run['accepted']:,} accepted, {run['rejected']:,} rejected"
            f", {run['pending']:,} pending. {counted(ready, 'case')} can join the next round."
        )
        if ready:
            st.page_link(page_path("retrain"), label="Go to retraining", icon=":material/arrow_forward:")
    with st.container():
        if left_out:
            notice("\n".join(left_out_lines(left_out)), "warning")


def _card(workspace: Workspace, case: GeneratedCase, source: tuple[int, int] | None, border: Sequence[int]) -> None:
    pictures = _pictures(Path(case["source_path"]), Path(case["path"]), tuple(border), workspace.identity)
    shown = comparison_tiles(case["source"], pictures, case["before"], case["predicted"])
    label = f"Label: {case['label']}" if case["label"] else "No label"
    origin = "" if case["origin"] == "pool" else f" in {words.ORIGINS[case['origin']]}"
    lines = dict.fromkeys([f"{label} · {words.recipe_of(case)}", *words.others_of(case)], "")
    lines[f"Case {case['id']} · {case['source']}{origin} · seed {case['seed']}"] = "fr-muted"
    text = "".join(
        f'<span class="fr-line fr-remark {look}" title="{escape(line)}">{escape(line)}</span>'
        for line, look in lines.items()
    )
    st.html(f'<div class="fr-case">{tiles_html(shown, 3)}{text}</div>')
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        for verb, accepted, state in (("Accept", True, "accepted"), ("Reject", False, "rejected")):
            chosen = case["decision"] == state
            title = state.capitalize() if chosen else verb
            st.button(
                title,
                f"{title}-{case['id']}",
                on_click=partial(_decide, workspace, [case["id"]], None if chosen else accepted),
                type="primary" if chosen else "secondary",
            )
        if source:
            _source_label(workspace, case, *source)
        elif case["barred"]:
            remark(f"Not for training: {case['barred']}.")
        elif case["origin"] == "train":
            remark("Its folder gives the label.")
        else:
            remark("Its source is in a random check, on the Label page.")


def _source_label(workspace: Workspace, case: GeneratedCase, row: int, action: int) -> None:
    """`action` is behind the answer that is shown, so that a colleague's newer one is not overwritten unseen."""
    key = f"source-{case['id']}-{action}-{workspace.class_mark}"

    def store() -> None:
        if (code := st.session_state.pop(key)) is not None:
            with showing_errors():
                workspace.label({row: code}, labeler(), seen={row: action})

    st.selectbox(
        "The source's class",
        range(len(workspace.classes)),
        index=None,
        format_func=workspace.classes.__getitem__,
        key=key,
        on_change=store,
        placeholder="Relabel" if case["label"] else "Label the source",
        label_visibility="collapsed",
    )


def _decide(workspace: Workspace, cases: list[int], accepted: bool | None) -> None:
    with showing_errors():
        workspace.decide_cases(dict.fromkeys(cases, accepted), labeler())


@lru_cache(maxsize=256)
def _pictures(source: Path, result: Path, border: tuple[int, ...], _project: str) -> tuple[str, str, str, float]:
    try:
        images = [read_image(path) for path in (source, result)]
    except UnreadableImage as error:
        missing = placeholder(f"Cannot be read: {error.reason}")
        return missing, missing, missing, 1.0
    top, bottom, left, right = (*border[:2], *border[-2:])
    box = (left, top, images[0].width - right, images[0].height - bottom)
    return compared(*(np.asarray(image.crop(box), dtype=np.float32) for image in images))
