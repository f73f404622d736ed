"""Choosing the images to certify by their pictures."""

import numpy as np
import streamlit as st

from failrank.errors import FailrankError
from failrank.records import Ints
from failrank.ui.shell.asking import mount_asking
from failrank.ui.shell.components import state_of
from failrank.ui.shell.grid.lookups import GridServer
from failrank.ui.shell.grid.placing import serve_grid
from failrank.ui.shell.grid.tiles import blind_among
from failrank.workflows.certify.request import MAX_IMAGES
from failrank.workspace import Workspace


@st.fragment
def picture_picker(workspace: Workspace) -> None:
    part = st.text_input("Find by name", placeholder="Find by name", label_visibility="collapsed", width=300)
    mount_asking("picker", _key(workspace), {"view": part.strip().casefold()}, _grid(workspace).lookups, "ticks")


def picked_items(workspace: Workspace) -> list[str]:
    rows = _grid(workspace).ticked(state_of(_key(workspace), "ticks") or {"ranges": []})
    if not 0 < len(rows) <= MAX_IMAGES:
        raise FailrankError(f"Tick at most {MAX_IMAGES:,} images." if len(rows) else "Tick at least one image below.")
    return [workspace.names[row] for row in rows]


def _key(workspace: Workspace) -> str:
    return f"certify-picker-{workspace.identity}"


def _grid(workspace: Workspace) -> GridServer:
    return serve_grid(workspace, "certify", _named)


def _named(workspace: Workspace, part: object) -> Ints:
    """Open audit images are left out, as a certificate tells the prediction."""
    rows = np.flatnonzero(workspace.usable)
    rows = rows[~blind_among(workspace, rows, sorting=False)]
    return rows[[str(part) in workspace.names[row].casefold() for row in rows.tolist()]] if part and len(rows) else rows
