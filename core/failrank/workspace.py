"""The pages' one door to a project, by row. `Project` goes through it too. It is safe to use from threads."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from failrank.formats.labels.choices import NO_CHOICES, TableChoices
from failrank.formats.report.html import ReportHtml
from failrank.images.scale import PixelRanges
from failrank.jobs import tasks
from failrank.jobs.background import Job
from failrank.jobs.task import NoRequest, Request, Result, Task
from failrank.jobs.terminal import run_in_place, terminal_progress
from failrank.obstacles import Ability, Obstacle
from failrank.ranking.selector import Options
from failrank.records import UNANSWERED, Event, Floats, Ints, Mask, Note, log_note
from failrank.results import (
    CachedCertificates,
    CachedReport,
    Comparison,
    Decision,
    GeneratedCase,
    ImportPreview,
    IndexingStatus,
    ModelInspection,
    Report,
    Run,
    SimulationResult,
    Status,
    SyncResult,
    TeamSummary,
    Version,
)
from failrank.state import cached_results, cases, committee, maps, partial, promotion
from failrank.state.context_notes import current_notes
from failrank.state.folder_warnings import alerts, folder_warnings
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.model_checks import MODEL_CHECK, model_warnings
from failrank.state.open_project import OpenProject
from failrank.state.picture_records import Recorder, record_on_opening, record_some
from failrank.state.predictor import predictor_of
from failrank.state.truth import has_truth
from failrank.state.version_list import list_versions
from failrank.store.opinions import set_overlap
from failrank.store.versions import HoldoutPredictions
from failrank.workflows.certify.results import cached_certificates
from failrank.workflows.explore import regions
from failrank.workflows.explore.request import MapRequest
from failrank.workflows.ingest.staged import control
from failrank.workflows.ingest.sync.given import computed_arrays
from failrank.workflows.label import label_exchange
from failrank.workflows.label.card import MiniMap, reply_to
from failrank.workflows.label.leases import Leases
from failrank.workflows.label.outbox import store_outbox
from failrank.workflows.label.request import CardReply, CardRequest, OutboxEvent, Seat, SignalRequest
from failrank.workflows.label.team import team_summary
from failrank.workflows.report.building import report_state
from failrank.workflows.report.document import report_html
from failrank.workflows.report.status import project_status
from failrank.workflows.retrain.model_export import is_hub_model
from failrank.workflows.retrain.preconditions import next_round
from failrank.workflows.retrain.request import NextRound
from failrank.workflows.stress.preconditions import method_obstacle, rivals

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass
class _Shared:
    """A workspace hands this on to its successors."""

    latest: "Workspace"
    jobs: dict[str, Job] = field(default_factory=dict)
    leases: Leases = field(default_factory=Leases)
    recorder: Recorder = field(default_factory=Recorder)


class Workspace(OpenProject):
    """A `steady` one keeps its rows, so that they cannot change under a page that is being drawn."""

    def __init__(self, path: Path, module: "Module | None" = None, steady: bool = False) -> None:
        super().__init__(path, module, terminal_progress)
        self._steady = steady
        self._shared = _Shared(self)
        if not steady:
            record_on_opening(self.folder)

    def _has_new_rows(self) -> bool:
        return not self._steady and self.was_synced()

    def refresh(self) -> Self:
        folder = self.folder
        if super().refresh().folder is not folder:
            self._forget_done_jobs()
        return self

    def latest(self) -> "Workspace":
        """This one or, if the items or the context have changed, a successor with the same jobs and leases."""
        with self._lock:
            while (last := self._shared.latest).was_synced():
                successor = self._shared.latest = Workspace(last.path, self._module, self._steady)
                successor._lock = self._lock
                successor._shared = self._shared
                last._rankers = {}
                self._forget_done_jobs()
            return last.refresh()

    # Long tasks

    def run(self, task: Task[Request, Result], request: Request) -> Result:
        """Run the task in this process, with its progress on standard error."""
        return run_in_place(task, request, self.path, self.refresh().predictor)

    def start(self, task: Task[Request, Any], request: Request) -> Job:
        """Run the task in a worker, unless one is at it already. It raises at once if a precondition fails."""
        if task.writes:
            self.folder.database.check_writable()
        if task.check:
            task.check(self.predictor, request)
        return self._job(task.name, task, request, restart=True)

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

    def map_job(self, method: str, restart: bool = False) -> Job:
        key = f"map-{method}"
        if self._is_done(key):  # The pool may have grown while it ran.
            restart = restart or self.cached_map(method) is None or maps.map_is_outgrown(self.folder, method)
        return self._job(key, tasks.MAP, MapRequest(method), restart)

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

    def _job(self, key: str, task: Task[Any, Any], request: Any, restart: bool) -> Job:
        """The job under `key`. It starts when first asked for; one that has ended runs again only on `restart`."""
        with self._lock:
            job = self._shared.jobs.get(key)
            if job is None or (restart and not job.status.active):
                job = self._shared.jobs[key] = Job(task.name, path=str(self.path), **asdict(request))
            return job

    def _is_done(self, key: str) -> bool:
        return (job := self._shared.jobs.get(key)) is not None and job.status.state == "done"

    def _forget_done_jobs(self) -> None:
        """A sync's job and an embedding's stay, for the page to say what they changed."""
        with self._lock:
            for key in set(filter(self._is_done, self._shared.jobs)) - {tasks.SYNC.name, tasks.EMBED.name}:
                del self._shared.jobs[key]

    # The pool

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def identity(self) -> str:
        """It tells this project from any other, a copy of it included."""
        return self.folder.identity

    @property
    def waiting(self) -> int:
        """How many images were not indexed yet when the rows were read."""
        return self.folder.waiting

    @property
    def row_of(self) -> Mapping[str, int]:
        return self.folder.row_of

    def was_synced(self) -> bool:
        return self.folder.was_synced()

    def image_root(self) -> Path | None:
        return self.folder.image_root()

    def training_root(self) -> Path | None:
        return self.folder.training_root()

    def holdout_root(self) -> Path | None:
        return self.folder.holdout_root()

    def pixel_ranges(self) -> PixelRanges:
        return self.folder.settings.pixel_ranges

    def move_image_root(self, root: Path) -> None:
        self.folder.move_image_root(root)

    def status(self) -> Status:
        status = project_status(self.refresh())
        status["notes"] = current_notes(self.folder)
        status["warnings"] = [*self.alerts(), *status["warnings"], *self.folder_warnings()]
        return status

    @property
    def read_only(self) -> bool:
        return self.folder.read_only

    def alerts(self) -> list[str]:
        return alerts(self.folder)

    def folder_warnings(self) -> list[str]:
        return folder_warnings(self.folder)

    def source(self) -> Path | None:
        return self.folder.source()

    def arrays_for_sync(self) -> dict[str, Path | None]:
        """Of "probs" and "embeddings", those that a sync must be given, each with its last file if that is there."""
        files = {kind: place.find(self.path) for kind, place in self.folder.settings.array_files.items()}
        needed = (kind for kind, computed in computed_arrays(predictor_of(self.folder, 0)).items() if not computed)
        return {kind: files[kind] if kind in files and files[kind].is_file() else None for kind in needed}

    def last_sync(self) -> SyncResult | None:
        return cached_results.SYNC.get(self.folder)

    def indexing(self) -> IndexingStatus | None:
        return partial.indexing_status(self.folder)

    def indexing_side_stage(self) -> str | None:
        return partial.side_stage(self.folder)

    def index(self, ray: str | None = None, background: bool = True) -> None:
        if background:
            control.index_in_background(self.folder, ray)
        else:
            with terminal_progress() as progress:
                control.index_here(self.folder, ray, progress)

    def pause_indexing(self, wait: bool = True) -> None:
        control.pause(self.folder, wait)

    def resume_indexing_if_cut_off(self) -> None:
        control.resume_if_cut_off(self.folder)

    # Labeling

    def reply_to_card(self, request: CardRequest, seat: Seat) -> CardReply:
        """With no map, one is started in the background."""
        self._shared.recorder.wake(self.folder)
        method, positions = self.any_map()
        is_coming = positions is None and self.map_job(method).status.active
        return reply_to(self, self._shared.leases, request, seat, MiniMap(method, positions, is_coming))

    def store_outbox(self, outbox: list[OutboxEvent], seat: Seat) -> tuple[list[str], str | None]:
        return store_outbox(outbox, self, seat)

    def selector_obstacle(self, selector: str, options: Options, scored_on: int | None = None) -> Obstacle | None:
        """With `scored_on`, it is the obstacle to scoring the selector on that version."""
        on_demand = self.on_demand if scored_on is None else self.on_demand.for_scoring(scored_on)
        return on_demand.obstacle(selector, options)

    def can_rank_at_once(self, selector: str, options: Options) -> bool:
        return self.on_demand.is_ready(selector, options)

    def label(self, codes: Mapping[int, int], labeler: str) -> None:
        self.log.by(labeler).record(codes, "hunted")
        self._shared.recorder.wake(self.folder)

    def record_pictures(self, rows: Collection[int]) -> None:
        """For a caller that may not live to see a thread do it."""
        record_some(self.folder, rows)

    def review(self, codes: Mapping[int, int], labeler: str) -> None:
        self.log.by(labeler).record_review(codes)

    def undo(self, token: str, labeler: str) -> None:
        self.log.by(labeler).undo(token)

    def latest_action(self, labeler: str) -> tuple[Event, int] | None:
        return self.log.by(labeler).latest_action()

    def history(self, limit: int) -> list[Event]:
        return self.log.history(limit)

    def reviewed(self) -> list[int]:
        return self.log.reviewed()

    def answers_by_name(self) -> dict[str, int]:
        """Those for images that are not indexed yet are among them."""
        early = partial.waiting_answers(self.refresh().folder)  # First, or a stage in between would be in neither.
        codes = self.refresh().answers().codes
        return early | {self.names[row]: int(codes[row]) for row in np.flatnonzero(codes != UNANSWERED)}

    def team(self) -> TeamSummary:
        return team_summary(self.folder, self.log)

    def set_overlap(self, share: float) -> None:
        set_overlap(self.folder.database, share)

    def preview_import(self, path: Path, note: Note = log_note, choices: TableChoices = NO_CHOICES) -> ImportPreview:
        return label_exchange.preview_import(self.refresh().folder, self.log, path, note, choices)

    def import_labels(
        self,
        path: Path,
        labeler: str | None,
        note: Note = log_note,
        previewed: str | None = None,
        dry_run: bool = False,
        choices: TableChoices = NO_CHOICES,
    ) -> ImportPreview:
        log = self.refresh().log.by(labeler)
        preview = label_exchange.import_labels(self.folder, log, path, note, previewed, dry_run, choices)
        record_some(self.folder)
        return preview

    def export_labels(self, path: Path, format: str | None, note: Note = log_note) -> int:
        return label_exchange.export_labels(self.refresh().folder, self.log, path, format, note)

    def labeled_image_bytes(self) -> int:
        return label_exchange.labeled_image_bytes(self.folder, self.log)

    # Exploring

    def similar(self, row: int, n: int) -> Ints:
        return regions.similar(self.signals, self.usable, row, n)

    def around(self, rows: Ints) -> Mask:
        return regions.around(self.signals, rows)

    def widened(self, members: Mask) -> Mask:
        return regions.widened(self.signals, members)

    def cached_map(self, method: str) -> Floats | None:
        return maps.cached_map(self.folder, method)

    def map_positions(self, method: str) -> Floats | None:
        """A map that the pool has outgrown serves while a job lays it out anew."""
        positions = self.cached_map(method)
        if positions is not None and maps.map_is_outgrown(self.folder, method):
            self.map_job(method)
        return positions

    def any_map(self) -> tuple[str, Floats | None]:
        method = maps.any_map(self.folder)[0]
        return method, self.map_positions(method)

    # Comparing and reporting

    def has_truth(self) -> bool:
        return has_truth(self.folder)

    def has_audit_labels(self) -> bool:
        return bool(self.audit_state().parts)

    def upload_folder(self) -> Path:
        """A file that is put here can be read by a worker."""
        return self.folder.cache.folder / "uploads"

    def last_comparison(self, mode: str) -> Comparison | None:
        return cached_results.COMPARISONS[mode].get(self.folder)

    def labels_changed_since_comparison(self, mode: str) -> bool:
        return cached_results.COMPARED_LABELS[mode].get(self.folder) != self.answers().digest()

    def last_report(self) -> CachedReport | None:
        return cached_results.REPORT.get(self.folder)

    def report_state(self) -> str:
        return report_state(self.folder, self.answers())

    def report_html(self, report: Report) -> ReportHtml:
        return report_html(self.folder, report)

    # The model and its versions

    @property
    def has_model(self) -> bool:
        return self.predictor.has_model

    @property
    def is_hub_model(self) -> bool:
        return is_hub_model(self.folder)

    def obstacle(self, ability: Ability) -> Obstacle | None:
        return self.predictor.obstacle(ability)

    def lack(self, ability: Ability) -> Obstacle | None:
        return self.predictor.lack(ability)

    def model_warnings(self) -> list[str]:
        return model_warnings(self.folder, self.answers().codes)

    def last_model_check(self) -> ModelInspection | None:
        return MODEL_CHECK.get(self.folder)

    def versions(self) -> list[Version]:
        return list_versions(self.folder)

    def version_numbers(self) -> list[int]:
        return self.folder.versions.numbers()

    def holdout_predictions(self, version: int) -> HoldoutPredictions | None:
        return self.folder.versions.holdout(version)

    def next_round(self) -> NextRound:
        return next_round(self)

    def version_to_roll_back_to(self) -> int | None:
        return promotion.version_to_roll_back_to(self.folder)

    def roll_back(self) -> int:
        return promotion.roll_back(self.folder)

    def last_simulation(self) -> SimulationResult | None:
        return cached_results.SIMULATION.get(self.folder)

    def other_models(self) -> list[str]:
        return [voter.name for voter in committee.voters(self.predictor)]

    def further_models(self) -> list[str]:
        return list(committee.further_models(self.folder))

    def forget_model(self, name: str) -> None:
        committee.forget_model(self.folder, name)

    def last_added_model_notes(self) -> list[str]:
        return added["notes"] if (added := cached_results.ADDED_MODEL.get(self.folder)) else []

    # Stressing and certifying

    def method_obstacle(self, method: str) -> Obstacle | None:
        return method_obstacle(self.predictor, method)

    def origin_obstacle(self, origin: str) -> Obstacle | None:
        return origin_obstacle(self.folder, origin)

    def rivals(self) -> list[str]:
        return [voter.name for voter in rivals(self.predictor)]

    def runs(self) -> list[Run]:
        return self.folder.cases.runs()

    def run_numbered(self, number: int) -> Run:
        return self.folder.cases.run(number)

    def cases(
        self, run: int | None = None, decision: Decision | None = None, start: int = 0, count: int = -1
    ) -> list[GeneratedCase]:
        return cases.described(self.folder, self.folder.cases.select(run, decision, start, count), self.answers().codes)

    def case_page(
        self, run: int, decision: Decision | None, start: int, count: int
    ) -> tuple[list[GeneratedCase], dict[int, int]]:
        """The cases and, by id, the source's row of each that lacks only a label for it."""
        chosen = self.folder.cases.select(run, decision, start, count)
        codes = self.answers().codes
        return cases.described(self.folder, chosen, codes), cases.sources_to_label(self.folder, chosen, codes)

    def trainable_cases(self, run: int) -> int:
        return sum(case.run == run for case in cases.trainable_cases(self.folder, self.answers().codes))

    def decide_cases(self, decisions: Mapping[int, bool | None], labeler: str) -> None:
        cases.decide(self.folder, decisions, labeler)

    def delete_run(self, number: int) -> None:
        self.folder.cases.delete_run(number)

    def last_certificates(self) -> CachedCertificates | None:
        return cached_certificates(self.folder)
