"""An open project, addressed by row: what `Project` and the app's pages share. Safe to use from threads."""

import threading
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from failrank.generation.plan import Generation
from failrank.images.decode import ImageFile, UnreadableImage
from failrank.jobs.background import Job
from failrank.jobs.terminal import terminal_progress
from failrank.ranking.ranker import Ranker, Ranking
from failrank.ranking.registry import DEFAULT_SELECTOR, selector_named
from failrank.ranking.selector import Options, Signals, top_rows
from failrank.records import (
    BAD_IMAGE,
    NONE_OF_THESE,
    SKIPPED,
    UNANSWERED,
    Answers,
    Floats,
    Ints,
    Mask,
    is_failure,
    is_open,
    is_verdict,
)
from failrank.state.auditing import AuditState, start_audit
from failrank.state.derived import is_ready_to_rank, load_signals
from failrank.state.maps import any_map, cached_map, map_is_outgrown
from failrank.state.model_checks import MODEL_CHECK
from failrank.state.on_demand import OnDemandSignals
from failrank.state.partial import waiting_answers
from failrank.state.predictor import pool_root
from failrank.store.catalog import item_digest
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog
from failrank.training.plan import Training
from failrank.workflows.certify.request import Certification
from failrank.workflows.compare.comparing import Request, compare
from failrank.workflows.retrain.request import Simulation

_MAX_RANKERS = 8
_OUTLYING_SHARE = 0.2


class Workspace:
    """`module` is the project's model, if this process was given it in memory.

    A `steady` one keeps its rows, so that they cannot change under a page that is being drawn. `latest` follows them.
    """

    def __init__(self, path: Path, module: object = None, steady: bool = False) -> None:
        self.module, self._steady = module, steady
        self.jobs: dict[str, Job] = {}
        self._lock = threading.RLock()
        self._latest = [self]  # In a list, which its successors share.
        self._read(ProjectFolder(path))

    def _read(self, folder: ProjectFolder) -> None:
        self.folder, self.names, self.classes = folder, folder.names, folder.classes
        self.log = LabelLog(folder.database, len(self.names))
        self.version = folder.versions.current()
        vars(self).pop("on_demand", None)
        self._signals: Signals | None = None
        self._usable: Mask = np.ones(len(self.names), dtype=bool)
        self._rankers: dict[tuple[str, Options, tuple[str, ...]], Ranker] = {}

    def refresh(self) -> "Workspace":
        """Follow a promotion, new items or a change of settings, also one that another process made."""
        with self._lock:
            with self.folder.database.one_view():
                self.folder.reload_settings()
                synced, version = not self._steady and self.folder.was_synced(), self.folder.versions.current()
            if synced:
                self._read(ProjectFolder(self.folder.path))
                self._forget_done_jobs()
            elif version != self.version:
                self.version, self._signals, self._rankers = version, None, {}
                vars(self).pop("on_demand", None)
        return self

    def latest(self) -> "Workspace":
        """This one or, if the items have changed, a successor with the same jobs."""
        with self._lock:
            while (last := self._latest[0]).folder.was_synced():
                successor = self._latest[0] = Workspace(last.folder.path, self.module, self._steady)
                successor.jobs, successor._lock, successor._latest = self.jobs, self._lock, self._latest
                last._rankers = {}
                self._forget_done_jobs()
            return last.refresh()

    def _forget_done_jobs(self) -> None:
        for key in [key for key, job in self.jobs.items() if key != "sync" and job.status.state == "done"]:
            del self.jobs[key]

    def is_ready(self) -> bool:
        """Whether ranking can start without computing a deleted cache again."""
        # The arrays are mapped at once, as a sync may delete their files.
        return self._signals is not None or (is_ready_to_rank(self.folder) and self.signals is not None)

    @property
    def signals(self) -> Signals:
        with self._lock:
            if self._signals is None:
                with terminal_progress() as progress:
                    self._signals = load_signals(self.folder, progress, self.version)
                self._usable = self.folder.usable()
            return self._signals

    @cached_property
    def on_demand(self) -> OnDemandSignals:
        return OnDemandSignals(self.folder, self.signals, self.version, self.module)

    def rank(
        self, n: int, selector: str, options: Options, among: Mask | None = None, background: bool = False
    ) -> Ranking:
        """An on-demand signal that is missing is computed here. A page runs `signal_job` first."""
        kind = selector_named(selector)
        with self._lock:
            self.refresh().on_demand.check(selector, options)
            key = (selector, options, self.on_demand.cache_names(selector, options))
            if (ranker := self._rankers.pop(key, None)) is None:
                with terminal_progress() as progress:
                    ranker = Ranker(kind(self.on_demand.signals_for(selector, options, progress), options))
            self._rankers[key] = ranker
            if len(self._rankers) > _MAX_RANKERS:
                del self._rankers[next(iter(self._rankers))]
            allowed = self._usable if among is None else self._usable & among
            return ranker.rank(self.log.answers(), min(n, len(self.names)), allowed, background)

    def audit(self, n: int, seed: int, background: bool = False) -> Ints:
        with self._lock:
            chances = self.rank(0, DEFAULT_SELECTOR, Options(), background=background).scores
            return start_audit(self.folder, self.log.answers(), chances, self.signals.predicted, n, seed)

    def audit_state(self) -> AuditState:
        return AuditState(self.folder, self.log.answers(), self.version)

    def answers_by_name(self) -> dict[str, int]:
        """With those for images that are not indexed yet."""
        early = waiting_answers(self.refresh().folder)  # First, or a stage that comes in between would be in neither.
        codes = self.refresh().log.answers().codes
        return early | {self.names[row]: int(codes[row]) for row in np.flatnonzero(codes != UNANSWERED)}

    def counts(self, answers: Answers) -> dict[str, int]:
        codes = answers.codes
        masks = {
            "labeled": codes >= 0,
            "failures": is_failure(codes, self.signals.predicted),
            "none_of_these": codes == NONE_OF_THESE,
            "bad_images": codes == BAD_IMAGE,
            "skipped": codes == SKIPPED,
            "unlabeled": is_open(codes) & self._usable,
        }
        return {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}

    def similar(self, row: int, n: int) -> Ints:
        """The item itself, then those most like it."""
        similarity = self.signals.context @ self.signals.context[row]
        similarity[row] = np.inf
        return top_rows(similarity, np.flatnonzero(self._usable), n)

    def around(self, rows: Ints) -> Mask:
        """Every item that is as near to the middle of these as most of them are, with a prediction usual among them."""
        predicted = self.signals.predicted
        uses = np.bincount(predicted[rows], minlength=len(self.classes))
        likeness = self.signals.context @ self.signals.context[rows].mean(axis=0)
        near = likeness >= np.quantile(likeness[rows], _OUTLYING_SHARE, method="lower")
        return np.asarray(near & (uses[predicted] >= _OUTLYING_SHARE * uses.max()))

    def widened(self, members: Mask) -> Mask:
        """A part of a smaller pool, with each newer item whose nearest older one is in it, if predicted as one is."""
        members, signals = members[: len(self.names)], self.signals
        neighbors = signals.neighbors[len(members) :]
        older = (neighbors >= 0) & (neighbors < len(members))
        nearest = np.take_along_axis(np.where(older, neighbors, 0), older.argmax(axis=1)[:, None], axis=1)[:, 0]
        usual = np.isin(signals.predicted[len(members) :], signals.predicted[: len(members)][members])
        return np.concatenate([members, members[nearest] & older.any(axis=1) & usual])

    def near_duplicates(self, row: int) -> Ints:
        rows = self.signals.duplicates.of(row)
        return rows[self._usable[rows]]

    def compare(self, request: Request) -> dict[str, Any]:
        with terminal_progress() as progress:
            return compare(self.folder, request, progress, self.module)

    def nearest_labeled(self, rows: Ints, answers: Answers, n: int) -> list[list[tuple[int, float]]]:
        """For each row, the labeled items most like it, with their similarities."""
        labeled = np.flatnonzero(is_verdict(answers.codes))
        similarities = self.signals.context[rows] @ self.signals.context[labeled].T
        return [
            [(int(labeled[i]), float(similarity[i])) for i in top_rows(similarity, np.flatnonzero(labeled != row), n)]
            for row, similarity in zip(rows, similarities, strict=True)
        ]

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        """Never another image than the row's, or a label would go to the wrong one."""
        file = ImageFile(path := pool_root(self.folder) / self.names[row])
        image = file.decode(lambda _: at_least)
        if file.digest() != item_digest(self.folder, row):
            raise UnreadableImage("the file has changed; run `failrank sync`", path=path)
        return image

    def map_positions(self, method: str) -> Floats | None:
        """A map that the pool has outgrown serves while a job lays it out anew."""
        positions = cached_map(self.folder, method)
        if positions is not None and map_is_outgrown(self.folder, method):
            self.map_job(method)
        return positions

    def any_map(self) -> tuple[str, Floats | None]:
        method = any_map(self.folder)[0]
        return method, self.map_positions(method)

    def map_job(self, method: str, restart: bool = False) -> Job:
        folder, job = self.folder, self.jobs.get(key := f"map-{method}")
        if job and job.status.state == "done":  # The pool may have grown while it ran.
            restart = restart or cached_map(folder, method) is None or map_is_outgrown(folder, method)
        return self._job(key, "map", restart, method=method)

    def rebuild_job(self, restart: bool = False) -> Job:
        done = "rebuild" in self.jobs and self.jobs["rebuild"].status.state == "done"
        return self._job("rebuild", "rebuild", restart or (done and not self.is_ready()))

    def signal_job(self, selector: str, options: Options, restart: bool = False) -> Job | None:
        """The job that computes what the selector still lacks, or None if it can rank."""
        finished = {name for name, job in self.jobs.copy().items() if job.status.state == "done"}
        if (name := self.on_demand.missing(selector, options)) in finished:
            # Its result is not there: the cache was deleted since, or the job saw another training set.
            self.on_demand.list_again()
            name = self.on_demand.missing(selector, options)
        if name is None:
            return None
        return self._job(name, "signals", restart or name in finished, selector=selector, options=asdict(options))

    def start_comparison(self, request: Request) -> Job:
        return self._job("compare", "compare", True, **asdict(request))

    def start_model_check(self) -> Job:
        return self._job(MODEL_CHECK, MODEL_CHECK, True)

    def start_sync(self) -> Job:
        return self._job("sync", "sync", True)

    def start_report(self, state: str) -> Job:
        return self._job("report", "report", True, state=state)

    def start_round(self, training: Training, control: bool = False, parent: int | None = None) -> Job:
        return self._job("round", "round", True, training=asdict(training), control=control, parent=parent)

    def start_promotion(self, version: int) -> Job:
        return self._job("promote", "promote", True, version=version)

    def start_simulation(self, request: Simulation) -> Job:
        return self._job("simulate", "simulate", True, **asdict(request))

    def start_generation(self, plan: Generation) -> Job:
        return self._job("generate", "generate", True, **asdict(plan))

    def start_certification(self, request: Certification) -> Job:
        return self._job("certify", "certify", True, **asdict(request))

    def start_adding_model(self, recipe: dict[str, Any]) -> Job:
        return self._job("add_model", "add_model", True, **recipe)

    def is_running(self, key: str) -> bool:
        return key in self.jobs and self.jobs[key].status.active

    def unfinished(self, key: str) -> Job | None:
        """The job under `key`, if it is running, failed or was cancelled."""
        job = self.jobs.get(key)
        return job if job and job.status.state != "done" else None

    def _job(self, key: str, task: str, restart: bool, **arguments: Any) -> Job:
        """The job under `key`. It starts when first asked for; one that has ended runs again only on `restart`."""
        with self._lock:
            job = self.jobs.get(key)
            if job is None or (restart and not job.status.active):
                job = self.jobs[key] = Job(task, path=str(self.folder.path), **arguments)
            return job
