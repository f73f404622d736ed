"""A task running in a worker process, with progress and a way to cancel it."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from failrank.processes import GRACE_SECONDS, worker_environment
from failrank.results import Curve
from failrank.store.folder import ProjectFolder

_TELLING_SECONDS = 3.0
_looked_at: ContextVar[set["Job"] | None] = ContextVar("looked_at", default=None)


@contextmanager
def jobs_looked_at() -> Iterator[set["Job"]]:
    """The set gains each job whose status this thread reads within the block."""
    jobs: set[Job] = set()
    token = _looked_at.set(jobs)
    try:
        yield jobs
    finally:
        _looked_at.reset(token)


@dataclass(frozen=True)
class JobStatus:
    state: Literal["running", "cancelling", "done", "failed", "cancelled"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    error: str = ""
    curve: Curve = field(default_factory=list)  # of a round, so far
    steps: int = 0  # that the curve will have in the end

    @property
    def active(self) -> bool:
        return self.state in ("running", "cancelling")


class Job:
    """The worker stops when its standard input closes: on `cancel`, or when this process ends.

    A `marked` job leaves a mark in the project unless it is done, cancelled or has given its reason for failing.
    """

    def __init__(self, task: str, marked: bool = False, /, **arguments: Any) -> None:
        self.arguments = arguments
        self._task = task
        self._marks = ProjectFolder.job_marks_of(Path(arguments["path"]))
        self._claim = self._marks.begin(task) if marked else None
        self._progress = JobStatus()
        self._cancelled = False
        self._started = self._stage_started = time.monotonic()
        self._process = subprocess.Popen(
            # -P: a stray random.py or torch.py in the user's folder must not shadow a library.
            [sys.executable, "-P", "-m", "failrank.jobs.worker", task, json.dumps(arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=worker_environment(),
        )
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    @property
    def status(self) -> JobStatus:
        if (jobs := _looked_at.get()) is not None:
            jobs.add(self)
        status = self._progress
        return replace(status, state="cancelling") if self._cancelled and status.active else status

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float | None:
        """In the current stage, once it has run long enough to tell."""
        status = self._progress
        spent = time.monotonic() - self._stage_started
        return spent * (status.total - status.done) / status.done if status.done and spent > _TELLING_SECONDS else None

    def cancel(self) -> None:
        self._cancelled = True
        self._unmark()
        if self._process.stdin:
            self._process.stdin.close()
        # Compiled code can keep the worker from noticing.
        deadline = threading.Timer(GRACE_SECONDS, self._process.kill)
        deadline.daemon = True
        deadline.start()

    def wait(self, timeout: float | None = None) -> JobStatus:
        self._follower.join(timeout)
        return self.status

    def _unmark(self) -> None:
        if self._claim and self._claim.is_locked:  # Afterwards the mark may be a later job's.
            self._marks.clear(self._task)

    def _follow(self) -> None:
        for line in self._process.stdout or ():
            with suppress(ValueError):  # A killed worker can leave half a line.
                status = replace(self._progress, **json.loads(line))
                if status.stage != self._progress.stage:
                    self._stage_started = time.monotonic()
                self._progress = status
        code = self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()
        if self._progress.error:
            self._unmark()
        if self._claim:
            self._claim.release()
        if code == 0:
            self._progress = replace(self._progress, state="done")
        elif self._cancelled:
            self._progress = replace(self._progress, state="cancelled")
        else:
            self._progress = replace(self._progress, state="failed", error=self._progress.error or _unexplained(code))


def _unexplained(code: int) -> str:
    if sys.platform != "win32" and code == -signal.SIGKILL:
        return "The worker was killed before it finished. The system does that when memory runs out."
    return f"The worker stopped with exit code {code}; see the terminal."
