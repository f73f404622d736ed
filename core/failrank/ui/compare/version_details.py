"""Where one version gains on another: by class, by slice, image by image, and on the known failures."""

import math
from collections.abc import Mapping, Sequence

import streamlit as st

from failrank.records import Ints
from failrank.ui.shell.pictures import picture_source
from failrank.ui.shell.widgets import Tile, heading, remark, tiles
from failrank.version_records import PartGain, VersionComparison
from failrank.wording import version_pairs as words
from failrank.wording.common import prediction_title
from failrank.workspace import Workspace

_TILES = 12
# One label can make a class look 100 points worse.
_LABELS_FOR_A_GAIN = 3
_COLUMNS = {
    "gain": ("Gain", f"In points of accuracy. It shows once {_LABELS_FOR_A_GAIN} random images are fixed or broken."),
    "low": ("From", "The low end of the gain's interval."),
    "high": ("To", "The high end of the gain's interval."),
    "fixed": ("Fixed", "Among the random labels."),
    "broken": ("Broken", "Among the random labels."),
    "differing": ("Differing", "The images on which the two versions differ."),
    "images": ("Images", "The images that are compared."),
}
# A version may wrongly give a class to more images than the class has.
_CLASS_COLUMNS = _COLUMNS | {
    "differing": ("Given by one only", "The images that only one of the two versions gives this class."),
    "images": ("Size, estimated", "The images of this class. It is an estimate while any image is unlabeled."),
}
_SHARES = ("gain", "low", "high")


def show_details(workspace: Workspace, result: VersionComparison, titles: words.Titles) -> None:
    if not result["differing"]:
        return
    # The random ones come first. Among the others, a worse version may well have fixed more than it broke.
    fixed, broken = workspace.changed_rows(result["version"], result["against"])
    classes, slices, images = st.tabs(["By class", "By slice", "Fixed and broken"])
    with classes:
        _parts(result["classes"], "Class", "Classes that the two predict differently", _CLASS_COLUMNS)
    with slices:
        for sliced in result["slices"]:
            heading(sliced["field"])
            _parts(sliced["slices"], "Slice", "Slices", _COLUMNS)
        if not result["slices"]:
            remark("The pool has no sub-folders or metadata to slice by. `failrank attach --metadata` adds some.")
    with images:
        among = "the whole pool" if result["basis"] == "exact" else "the random labels"
        remark(f"These are the images among {among} that one version gets right and the other wrong.")
        _galleries(workspace, result, fixed[: result["fixed"]], broken[: result["broken"]], "random")
    with st.container(border=True):
        heading("Known failures fixed")
        st.text(words.known_failures_of(result["known_failures"], titles[result["version"]], titles[result["against"]]))
        st.caption(
            "This is not accuracy. These images were not drawn at random, and the queue picks a version's own "
            "failures, on which even a worse model looks better."
        )
        if len(fixed) + len(broken) > result["fixed"] + result["broken"]:
            with st.expander("Other labeled images that were fixed or broken"):
                _galleries(workspace, result, fixed[result["fixed"] :], broken[result["broken"] :], "other")


def _parts(parts: Sequence[PartGain], kind: str, plural: str, headings: Mapping[str, tuple[str, str]]) -> None:
    """It is a table that scrolls, sorts and searches, as there may be a thousand rows."""
    if not any(part["gain"] is not None for part in parts):
        remark("These figures come with the first random labels.")
        return
    remark(f"{words.parts_summary(parts, plural)} The intervals are widened so that all hold at once.")

    def cells(part: PartGain) -> dict[str, object]:
        figures = {key: part.get(key) for key in _COLUMNS}
        if part["fixed"] + part["broken"] < _LABELS_FOR_A_GAIN and part["low"] < part["high"]:
            figures["gain"] = None
        in_points = {key: 100 * share for key in _SHARES if isinstance(share := figures[key], float | int)}
        return {kind: part["name"], "Verdict": part["verdict"], **figures, **in_points}

    columns = {
        key: st.column_config.NumberColumn(title, help=meaning, format="%+.1f" if key in _SHARES else "localized")
        for key, (title, meaning) in headings.items()
    }
    decided_first = sorted(parts, key=lambda part: part["verdict"] == words.UNDECIDED)
    st.dataframe(list(map(cells, decided_first)), hide_index=True, column_config=columns, placeholder="-")


@st.fragment
def _galleries(workspace: Workspace, result: VersionComparison, fixed: Ints, broken: Ints, kind: str) -> None:
    key = f"{kind}-{result['version']}-{result['against']}"
    left, right = st.columns(2, gap="medium")
    with left:
        _gallery(workspace, "Fixed", fixed, result["against"], key)
    with right:
        _gallery(workspace, "Broken", broken, result["version"], key)


def _gallery(workspace: Workspace, title: str, rows: Ints, mistaken: int, key: str) -> None:
    heading(f"{title}: {len(rows):,}")
    if len(rows) == 0:
        return
    st.caption(f"Under each are its label, and what version {mistaken} says instead.")
    grid = st.container()
    pages = math.ceil(len(rows) / _TILES)
    page = st.pagination(pages, key=f"{title}-{key}-{pages}") if pages > 1 else 1
    codes = workspace.answers().codes
    predicted = workspace.predicted_by(mistaken)
    shown = [
        Tile(
            workspace.names[row],
            picture_source(workspace, row),
            workspace.classes[codes[row]],
            f"✗ {prediction_title(predicted[row], workspace.classes)}",
        )
        for row in rows[(page - 1) * _TILES : page * _TILES]
    ]
    with grid:
        tiles(shown, columns=4)
