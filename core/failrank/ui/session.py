"""What the server and each browser session remember between reruns."""

import os
import sys
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st
from threadpoolctl import threadpool_limits

from failrank.bundle import APP_ROOT
from failrank.jobs.background import Job
from failrank.ranking.selector import Options
from failrank.records import Mask
from failrank.store.label_log import LabelLog
from failrank.training.plan import Training
from failrank.ui.leases import Leases
from failrank.ui.sign_in import labeler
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


@dataclass(frozen=True)
class Region:
    """What the queue is restricted to."""

    members: Mask
    title: str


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

    def follow_sync(self) -> None:
        """A part of the pool that was chosen before it grew no longer fits it."""
        size = len(self.workspace.names)
        if self.region and len(self.region.members) != size:
            self.region = None
        if self.pick and self.pick.lassoed is not None and len(self.pick.lassoed) != size:
            self.pick = None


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
    workspace = Workspace(path)
    known = server().workspaces.get(workspace.folder.path)
    # The folder may have been deleted and made anew since it was last open.
    if known and known.folder.settings.id == workspace.folder.settings.id:
        workspace = known
    server().workspaces[workspace.folder.path] = workspace
    server().latest = workspace.folder.path
    st.session_state["session"] = session = Session(workspace)
    return session
