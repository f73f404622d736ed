"""A workspace's pool: its folders, its status, and its indexing."""

from pathlib import Path

from failrank.images.scale import PixelRanges
from failrank.jobs.terminal import terminal_progress
from failrank.results import (
    IndexingStatus,
    Status,
    SyncResult,
)
from failrank.state import cached_results, partial
from failrank.state.context_notes import current_notes, gap_notes
from failrank.state.folder_warnings import alerts, folder_warnings, missing_image_warnings
from failrank.state.labeled_sets import passed_over_notes
from failrank.state.predictor import predictor_of
from failrank.workflows.ingest.demo import is_demo
from failrank.workflows.ingest.staged import control
from failrank.workflows.ingest.sync.given import needed_arrays, receiver_of
from failrank.workflows.report.status import project_status
from failrank.workspace_parts.base import WorkspaceBase


class PoolPart(WorkspaceBase):
    def is_demo(self) -> bool:
        return is_demo(self.folder.settings)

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
        status["notes"] = [*current_notes(self.folder), *passed_over_notes(self.folder)]
        gaps = gap_notes(self.folder, self.version)  # The status has these with their remedy.
        status["warnings"] = [
            *(alert for alert in self.alerts() if alert not in gaps),
            *status["warnings"],
            *self.folder_warnings(),
            *missing_image_warnings(self.folder),
        ]
        return status

    def alerts(self) -> list[str]:
        return alerts(self.folder)

    def folder_warnings(self) -> list[str]:
        return folder_warnings(self.folder)

    def source(self) -> Path | None:
        return self.folder.source()

    def arrays_for_sync(self) -> dict[str, Path | None]:
        """Of "probs" and "embeddings", those that a sync must be given, each with its last file if that is there."""
        files = {kind: place.find(self.path) for kind, place in self.folder.settings.array_files.items()}
        needed = needed_arrays(original := predictor_of(self.folder, 0))
        if not receiver_of(original).is_original:
            files.pop("probs", None)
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
