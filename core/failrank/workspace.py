"""An open project, addressed by row: what `Project` and the app's pages share. Safe to use from threads."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.images.decode import read_image
from failrank.jobs.background import Job
from failrank.jobs.derived import cached_map, cached_signals, load_signals
from failrank.jobs.terminal import terminal_progress
from failrank.ranking.ranker import Ranker, Ranking, top_rows
from failrank.ranking.registry import selector_named
from failrank.ranking.selector import Signals
from failrank.records import (
    BAD_IMAGE,
    NONE_OF_THESE,
    SKIPPED,
    Answers,
    Floats,
    Ints,
    Mask,
    is_failure,
    is_open,
    is_verdict,
)
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

_RANKERS_KEPT = 8


class Workspace:
    def __init__(self, path: Path) -> None:
        self.folder = ProjectFolder(path)
        self.names = self.folder.names
        self.classes = self.folder.classes
        self.log = LabelLog(self.folder.database, len(self.names))
        self.jobs: dict[str, Job] = {}
        self._lock = threading.RLock()
        self._signals: Signals | None = None
        self._usable: Mask = np.ones(len(self.names), dtype=bool)
        self._rankers: dict[tuple[str, int], Ranker] = {}

    def is_ready(self) -> bool:
        """Whether ranking can start without computing a deleted cache again."""
        return self._signals is not None or cached_signals(self.folder) is not None

    @property
    def signals(self) -> Signals:
        with self._lock:
            if self._signals is None:
                with terminal_progress() as progress:
                    self._signals = load_signals(self.folder, progress)
                row_of = self.folder.row_of
                self._usable[[row_of[name] for name in self.folder.set_aside() if name in row_of]] = False
            return self._signals

    def rank(
        self, n: int, selector: str, seed: int = 0, among: Mask | None = None, background: bool = False
    ) -> Ranking:
        with self._lock:
            ranker = self._rankers.pop((selector, seed), None) or Ranker(selector_named(selector)(self.signals, seed))
            self._rankers[selector, seed] = ranker
            if len(self._rankers) > _RANKERS_KEPT:
                del self._rankers[next(iter(self._rankers))]
            allowed = self._usable if among is None else self._usable & among
            return ranker.rank(self.log.answers(), n, allowed, background)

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

    def nearest_labeled(self, rows: Ints, answers: Answers, n: int) -> list[list[tuple[int, float]]]:
        """For each row, the labeled items most like it, with their similarities."""
        labeled = np.flatnonzero(is_verdict(answers.codes))
        similarities = self.signals.context[rows] @ self.signals.context[labeled].T
        return [
            [(int(labeled[i]), float(similarity[i])) for i in top_rows(similarity, np.flatnonzero(labeled != row), n)]
            for row, similarity in zip(rows, similarities, strict=True)
        ]

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        root = self.folder.image_root()
        if root is None:
            raise FailrankError(f"{self.folder.path}: was made from arrays alone and has no images")
        return read_image(root / self.names[row], at_least)

    def map_positions(self, method: str) -> Floats | None:
        return cached_map(self.folder, method)

    def map_job(self, method: str, restart: bool = False) -> Job:
        return self._job(f"map-{method}", "map", restart, method=method)

    def rebuild_job(self, restart: bool = False) -> Job:
        return self._job("rebuild", "rebuild", restart)

    def _job(self, key: str, task: str, restart: bool, **arguments: str) -> Job:
        """The job under `key`. It starts when first asked for; one that has ended runs again only on `restart`."""
        with self._lock:
            job = self.jobs.get(key)
            if job is None or (restart and not job.status.active):
                job = self.jobs[key] = Job(task, path=str(self.folder.path), **arguments)
            return job
