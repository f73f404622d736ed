"""What the server and each browser session remember between reruns."""

import os
import sys
import uuid
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import streamlit as st
from threadpoolctl import threadpool_limits

from failrank.bundle import APP_ROOT
from failrank.jobs.background import Job
from failrank.ranking.selector import Options
from failrank.records import Floats, Mask
from failrank.state.maps import cached_map
from failrank.store.label_log import LabelLog
from failrank.training.plan import Training
from failrank.ui.shell.sign_in import labeler
from failrank.workflows.ingest.staged.control import resume_if_cut_off
from failrank.workflows.label.leases import Leases
from failrank.workspace import Workspace


@dataclass
class Server:
    """Shared by all sessions, so that closing a tab ends no job."""

    workspaces: dict[Path, Workspace] = field(default_factory=dict)
    # What a new tab opens: the command line's project, until another is opened.
    latest: Path | None = field(default_factory=lambda: Path(sys.argv[1]) if sys.argv[1:] else None)
    creation: Job | None = None
    leases: dict[Path, Leases] = field(default_factory=lambda: defaultdict(Leases))


@dataclass(frozen=True)
class MapPick:
    """A click or a lasso on the map."""

    method: str
    clicked: int | None = None
    lassoed: Mask | None = None
    outline: list[list[float]] | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    layout: str | None = None


@dataclass(frozen=True)
class Region:
    """What the queue is restricted to."""

    members: Mask
    title: str
    newer: int = 0  # images that joined it as the pool grew


@dataclass
class Session:
    workspace: Workspace
    region: Region | None = None
    pick: MapPick | None = None
    options: Options = field(default_factory=Options)
    training: Training = field(default_factory=Training)

    @property
    def log(self) -> LabelLog:
        return own_log(self.workspace)

    def follow_pool(self) -> Workspace:
        """Take up the pool as it is now. Only here do its rows change for this session."""
        workspace = self.workspace = self.workspace.latest()
        size = len(workspace.names)
        if self.region and len(self.region.members) != size and workspace.is_ready():
            members = workspace.widened(self.region.members)
            newer = int(members.sum() - self.region.members.sum())
            self.region = replace(self.region, members=members, newer=self.region.newer + newer)
        if self.pick and self.pick.lassoed is not None:
            # No new image joins what may be ticked for a bulk label, and an outline fits only the layout under it.
            positions = cached_map(workspace.folder, self.pick.method)
            layout = None if positions is None else layout_mark(positions)
            outline = self.pick.outline if self.pick.layout in (None, layout) else None
            lassoed = np.pad(self.pick.lassoed, (0, size))[:size]
            self.pick = replace(self.pick, lassoed=lassoed, outline=outline, layout=layout)
        return workspace


def layout_mark(positions: Floats) -> str:
    """It changes when the map is laid out anew, and not when rows are added."""
    return f"{zlib.crc32(positions[:2].tobytes()):x}"


@st.cache_resource(show_spinner=False)
def server() -> Server:
    # Idle BLAS threads spin, which on a small machine takes the cores that the browser needs.
    threadpool_limits(max((os.cpu_count() or 1) // 2, 1), user_api="blas")
    return Server()


def own_log(workspace: Workspace) -> LabelLog:
    """The log, for writing under the name of whoever is at this browser."""
    return workspace.log.by(labeler())


def page_path(name: str) -> Path:
    return APP_ROOT / "pages" / f"{name}.py"


def current_session() -> Session | None:
    latest = server().latest
    if "session" not in st.session_state and latest is not None:
        open_project(latest)
    session: Session | None = st.session_state.get("session")
    return session


def open_project(path: Path) -> Session:
    workspace = Workspace(path, steady=True)
    known = server().workspaces.get(workspace.folder.path)
    # The folder may have been deleted and made anew since it was last open.
    if known and known.folder.settings.id == workspace.folder.settings.id:
        workspace = known.latest()
    else:
        resume_if_cut_off(workspace.folder)
    server().workspaces[workspace.folder.path] = workspace
    server().latest = workspace.folder.path
    st.session_state["session"] = session = Session(workspace)
    return session
