"""Starting, watching and pausing a project's indexer, from any process."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from failrank.devices import VARIABLE
from failrank.errors import FailrankError, cause_of
from failrank.inference.ray_connection import check_cluster, cluster_named
from failrank.processes import GRACE_SECONDS, detached, worker_environment
from failrank.records import Progress, login_name
from failrank.state.partial import indexing_status
from failrank.store.backlog import Run
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest.staged.stages import Indexer, Paused

_POLL_SECONDS = 0.05
_FOLLOW_SECONDS = 0.3


def chosen_run(folder: ProjectFolder, ray: str | None) -> Run:
    """On the device and the cluster of the last run, unless others are named now or the project is a copy."""
    run = folder.backlog.run()
    owner = owner_of(folder.path)
    if run.owner != owner:
        run = replace(run, owner=owner, device=None, cluster=None)
    cluster = run.cluster if ray is None else cluster_named(ray)
    return replace(
        run, device=os.environ.get(VARIABLE) or run.device, cluster=cluster, stage="Starting", counting=False, error=""
    )


def owner_of(path: Path) -> str:
    return f"{login_name()}@{socket.gethostname()}:{path.resolve()}"


def index_here(folder: ProjectFolder, ray: str | None, progress: Progress) -> None:
    """Return once the pool is complete, or indexing is paused. An indexer that runs already is waited for."""
    if not folder.waiting:
        return
    _unpause(folder, ray)
    while status := indexing_status(folder):
        if status["state"] == "paused" or try_indexing(folder.path, ray, progress):
            return
        progress("Indexing in the background", status["done"], status["total"])
        time.sleep(_FOLLOW_SECONDS)


def try_indexing(path: Path, ray: str | None, progress: Progress) -> bool:
    """False if another indexer has the project."""
    backlog = ProjectFolder.backlog_of(path)
    if (lock := backlog.claim()) is None:
        return False
    try:
        if (folder := ProjectFolder(path)).waiting:
            with _on_device((run := chosen_run(folder, ray)).device):
                Indexer(folder, run, progress).finish()
    except Paused:
        pass
    except KeyboardInterrupt:
        backlog.set_paused(True)
        raise
    except Exception as error:
        if backlog.exists():
            with suppress(FailrankError):
                said = str(error) if isinstance(error, FailrankError) else f"{type(error).__name__}: {cause_of(error)}"
                backlog.put_run(replace(backlog.run(), error=said))
        raise
    finally:
        lock.release()
    return True


def index_in_background(folder: ProjectFolder, ray: str | None = None) -> None:
    """Leave a process that outlives this one, unless an indexer runs already."""
    if not folder.waiting or indexing_status(folder) is None:
        return
    backlog = folder.backlog
    _unpause(folder, ray)
    if backlog.is_claimed():
        return
    if not backlog.exists():
        backlog.names()  # Says what to do.
    backlog.put_run(chosen_run(folder, ray))
    with backlog.log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, str(folder.path)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=worker_environment(),
            **detached(),
        )
    threading.Thread(target=process.wait, daemon=True).start()
    while process.returncode is None and not backlog.is_claimed():
        time.sleep(_POLL_SECONDS)


def resume_if_cut_off(folder: ProjectFolder) -> None:
    """Neither what the user paused, nor what has failed. A project that cannot go on can still be opened."""
    if (status := indexing_status(folder)) and status["state"] == "interrupted":
        with suppress(FailrankError, OSError):
            index_in_background(folder)


def pause(folder: ProjectFolder, wait: bool = True) -> None:
    if folder.waiting:
        folder.database.check_writable()
        folder.backlog.set_paused(True)
        if wait:
            _wait_until_stopped(folder)


def _unpause(folder: ProjectFolder, ray: str | None) -> None:
    folder.database.check_writable()
    backlog = folder.backlog
    wanted = chosen_run(folder, ray)
    if wanted.cluster and not backlog.is_claimed():
        try:
            check_cluster(wanted.cluster)
        except FailrankError as error:
            raise FailrankError(
                f"{error.reason}; `failrank index --ray none` indexes on this machine", path=error.path
            ) from error
    if backlog.is_paused():
        _wait_until_stopped(folder)
        backlog.set_paused(False)
    elif backlog.is_claimed() and ((run := backlog.run()).device, run.cluster) != (wanted.device, wanted.cluster):
        raise FailrankError("is being indexed on another device or cluster; stop that with --stop", path=folder.path)


def _wait_until_stopped(folder: ProjectFolder) -> None:
    deadline = time.monotonic() + 5 * GRACE_SECONDS
    while folder.backlog.is_claimed() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


@contextmanager
def _on_device(device: str | None) -> Iterator[None]:
    """For this run alone, if the process has made no choice of its own."""
    if device is None or os.environ.get(VARIABLE):
        yield
        return
    os.environ[VARIABLE] = device
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)
