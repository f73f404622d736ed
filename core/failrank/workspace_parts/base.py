"""What every part of a workspace has: its rows, its successors and its long tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from failrank.jobs import tasks
from failrank.jobs.background import Job
from failrank.jobs.resident import ResidentWorker
from failrank.jobs.saliency import SaliencyWorker
from failrank.jobs.task import NoRequest, Request, Result, Task
from failrank.jobs.terminal import run_in_place, terminal_progress
from failrank.ranking.selector import Options
from failrank.records import Mask
from failrank.state.open_project import OpenProject
from failrank.state.picture_records import Recorder, record_on_opening
from failrank.workflows.explore.text_queries import Query, QueryEmbedder, TextScores
from failrank.workflows.label.finish_planner import Planner
from failrank.workflows.label.leases import Leases
from failrank.workflows.label.request import SignalRequest

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass
class _Shared:
    """A workspace hands this on to its successors."""

    latest: Any  # the newest workspace
    planner: Planner
    jobs: dict[str, Job] = field(default_factory=dict)
    leases: Leases = field(default_factory=Leases)
    recorder: Recorder = field(default_factory=Recorder)
    saliency: SaliencyWorker = field(default_factory=SaliencyWorker)
    text_worker: ResidentWorker[Query, list[float]] = field(
        default_factory=lambda: ResidentWorker("failrank.jobs.text_worker")
    )
    query_embedder: QueryEmbedder = field(default_factory=QueryEmbedder)
    text_scores: TextScores = field(default_factory=TextScores)


class WorkspaceBase(OpenProject):
    """A `steady` one keeps its rows, so that they cannot change under a page that is being drawn."""

    def __init__(self, path: Path, module: "Module | None" = None, steady: bool = False) -> None:
        super().__init__(path, module, terminal_progress)
        self._steady = steady
        self._shared = _Shared(self, Planner(partial(OpenProject, self.path, module)))
        if not steady:
            record_on_opening(self.folder)

    def _has_new_rows(self) -> bool:
        return not self._steady and self.was_synced()

    def refresh(self) -> Self:
        folder = self.folder
        if super().refresh().folder is not folder:
            self._forget_done_jobs()
        return self

    def latest(self) -> Self:
        """This one or, if the items or the context have changed, a successor with the same jobs and leases."""
        with self._lock:
            while (last := self._shared.latest).was_synced():
                successor = self._shared.latest = type(self)(last.path, self._module, self._steady)
                successor._lock = self._lock
                successor._shared = self._shared
                last._rankers = {}
                self._forget_done_jobs()
            return cast(Self, last.refresh())

    def newest(self) -> Self:
        """What `latest` last gave. Unlike that, it does not wait for a ranking."""
        return cast(Self, self._shared.latest)

    def run(self, task: Task[Request, Result], request: Request) -> Result:
        """Run the task in this process, with its progress on standard error."""
        return run_in_place(task, request, self.path, self.refresh().predictor)

    def start(self, task: Task[Request, Any], request: Request) -> Job:
        """Run the task in a worker, unless one is at it already. It raises at once if a precondition fails."""
        if task.writes:
            self.folder.database.check_writable()
        if task.check:
            task.check(self.predictor, request)
        return self._job(task.name, task, request, restart=True, marked=not (task.automatic or self.read_only))

    def job(self, task: Task[Any, Any]) -> Job | None:
        """The latest that `start` gave."""
        return self._shared.jobs.get(task.name)

    def jobs(self) -> list[Job]:
        return list(self._shared.jobs.values())

    def is_running(self, task: Task[Any, Any]) -> bool:
        return (job := self.job(task)) is not None and job.status.active

    def unfinished(self, task: Task[Any, Any]) -> Job | None:
        """The task's job, if it is running, failed or was cancelled."""
        return job if (job := self.job(task)) and job.status.state != "done" else None

    def cut_off_jobs(self) -> dict[str, datetime]:
        """The tasks that a server began and never saw end, with when. This server's own are shown as their jobs."""
        marked = {} if self.read_only else self.folder.job_marks_of(self.path).cut_off()
        return {task: began for task, began in marked.items() if task not in self._shared.jobs}

    def dismiss_cut_off(self, task: str) -> None:
        if task in self.cut_off_jobs():
            self.folder.job_marks_of(self.path).clear(task)

    def rebuild_job(self, restart: bool = False) -> Job:
        key = tasks.REBUILD.name
        return self._job(key, tasks.REBUILD, NoRequest(), restart or (self._is_done(key) and not self.is_ready()))

    def signal_job(self, selector: str, options: Options, restart: bool = False) -> Job | None:
        """The job that computes what the selector still lacks, or None if it can rank."""
        finished = set(filter(self._is_done, self._shared.jobs.copy()))
        if (name := self.on_demand.missing(selector, options)) in finished:
            # Its result is not there: the cache was deleted since, or the job saw another training set.
            self.on_demand.list_again()
            name = self.on_demand.missing(selector, options)
        if name is None:
            return None
        return self._job(name, tasks.SIGNALS, SignalRequest(selector, options), restart or name in finished)

    def started_signal_job(self, selector: str, options: Options) -> Job | None:
        """As `signal_job`, but it starts none."""
        return self._shared.jobs.get(self.on_demand.missing(selector, options) or "")

    def _job(self, key: str, task: Task[Any, Any], request: Any, restart: bool, marked: bool = False) -> Job:
        """The job under `key`. It starts when first asked for; one that has ended runs again only on `restart`."""
        with self._lock:
            job = self._shared.jobs.get(key)
            if job is None or (restart and not job.status.active):
                job = self._shared.jobs[key] = Job(task.name, marked, path=str(self.path), **asdict(request))
            return job

    def _is_done(self, key: str) -> bool:
        return (job := self._shared.jobs.get(key)) is not None and job.status.state == "done"

    def _forget_done_jobs(self) -> None:
        """A sync's job, an embedding's and an added version's stay, for the page to say what they changed."""
        with self._lock:
            for key in set(filter(self._is_done, self._shared.jobs)) - {
                tasks.SYNC.name,
                tasks.EMBED.name,
                tasks.ADD_VERSION.name,
            }:
                del self._shared.jobs[key]

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def identity(self) -> str:
        """It tells this project from any other, a copy of it included."""
        return self.folder.identity

    @property
    def naming(self) -> str | None:
        """It changes whenever a sync gives rows other names."""
        return self.folder.naming

    @property
    def waiting(self) -> int:
        """How many images were not indexed yet when the rows were read."""
        return self.folder.waiting

    @property
    def row_of(self) -> Mapping[str, int]:
        return self.folder.row_of

    def mask_of(self, rows: Sequence[int]) -> Mask:
        mask = np.zeros(len(self.names), dtype=bool)
        mask[np.asarray(rows, dtype=np.int64)] = True
        return mask

    def was_synced(self) -> bool:
        return self.folder.was_synced()

    @property
    def read_only(self) -> bool:
        return self.folder.read_only
