"""What the server and each browser session remember between reruns."""

import os
import sys
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import streamlit as st
from threadpoolctl import threadpool_limits

from failrank.bundle import APP_ROOT
from failrank.jobs.background import Job
from failrank.ranking.selector import Options
from failrank.records import Mask
from failrank.training.plan import Training
from failrank.ui.shell.access import uses_oidc
from failrank.ui.shell.sign_in import labeler
from failrank.workflows.label.request import Seat
from failrank.workspace import Workspace


@dataclass
class Server:
    """Shared by all sessions, so that closing a tab ends no job."""

    workspaces: dict[Path, Workspace] = field(default_factory=dict)
    # What an address without a project opens: the command line's, or else the one that was opened last.
    served: Path | None = field(default_factory=lambda: Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
    latest: Path | None = None
    creation: Job | None = None
    # Tabs that open a project at once must get the same workspace, as it holds their leases.
    opening: threading.Lock = field(default_factory=threading.Lock)

    def open(self, path: Path) -> Workspace:
        workspace = Workspace(path, steady=True)
        with self.opening:
            known = self.workspaces.get(workspace.path)
            # The folder may have been deleted and made anew since it was last open.
            if known and known.identity == workspace.identity:
                workspace = known.latest()
            else:
                workspace.resume_indexing_if_cut_off()
            self.workspaces[workspace.path] = workspace
            self.latest = workspace.path
        return workspace

    def projects(self) -> list[Path]:
        return [*filter(None, [self.served]), *self.workspaces.copy()]

    def ended_jobs(self) -> set[Job]:
        jobs = [job for workspace in self.workspaces.copy().values() for job in workspace.jobs()]
        return {job for job in (*jobs, self.creation) if job and not job.status.active}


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
    options: Options = field(default_factory=Options)
    training: dict[str, Training] = field(default_factory=dict)  # by the form that it was chosen on

    def follow_pool(self) -> Workspace:
        """Take up the pool as it is now. Only here do its rows change for this session."""
        workspace = self.workspace = self.workspace.latest()
        size = len(workspace.names)
        if self.region and len(self.region.members) != size and workspace.is_ready():
            members = workspace.widened(self.region.members)
            newer = int(members.sum() - self.region.members.sum())
            self.region = replace(self.region, members=members, newer=self.region.newer + newer)
        return workspace


@st.cache_resource(show_spinner=False)
def server() -> Server:
    # Idle BLAS threads spin, which on a small machine takes the cores that the browser needs.
    threadpool_limits(max((os.cpu_count() or 1) // 2, 1), user_api="blas")
    return Server()


def own_seat() -> Seat:
    """Whoever is at this browser."""
    return Seat(labeler(), verified=uses_oidc())


def page_path(name: str) -> Path:
    return APP_ROOT / "pages" / f"{name}.py"


def current_session() -> Session | None:
    session: Session | None = st.session_state.get("session")
    return session
