"""An open project, addressed by row, with what was loaded to rank it. It is safe to use from threads."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.images.data_uris import encode, placeholder
from failrank.images.decode import ImageFile, UnreadableImage
from failrank.ranking.ranker import Ranker, Ranking
from failrank.ranking.registry import DEFAULT_SELECTOR, on_demand_needs, selector_named
from failrank.ranking.selector import Options, SelectorClass, Signals
from failrank.records import (
    BAD_IMAGE,
    NO_PREDICTION,
    NONE_OF_THESE,
    SKIPPED,
    UNANSWERED,
    Answers,
    Ints,
    Mask,
    Progress,
    is_failure,
    is_open,
    no_progress,
)
from failrank.results import Counts
from failrank.state.auditing import AuditState, start_audit
from failrank.state.in_sync import unpredicted
from failrank.state.on_demand import OnDemandSignals
from failrank.state.predictor import predictor_of
from failrank.state.signals import is_ready_to_rank, signals_with_gaps
from failrank.state.training_fit import sample_stamp
from failrank.store.catalog import item_digest
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

if TYPE_CHECKING:
    from torch.nn import Module

_MAX_RANKERS = 8


class OpenProject:
    """`module` is the project's model, if this process was given it in memory.

    `showing_progress` reports on the work that a missing cache causes.
    """

    def __init__(
        self,
        path: Path,
        module: "Module | None" = None,
        showing_progress: Callable[[], AbstractContextManager[Progress]] = lambda: nullcontext(no_progress),
    ) -> None:
        self._module = module
        self._showing_progress = showing_progress
        self._lock = threading.RLock()
        self._read(ProjectFolder(path))

    def _read(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self.names = folder.names
        self.classes = folder.classes
        self.log = LabelLog(folder.database, len(self.names))
        self._usable: Mask = np.ones(len(self.names), dtype=bool)
        self._use_version(folder.versions.current())

    def _use_version(self, version: int) -> None:
        self.version = version
        self.predictor = predictor_of(self.folder, version, self._module)
        self._train = self.folder.settings.train
        self._training_stamp = sample_stamp(self.folder)
        self._signals: Signals | None = None
        self._predicted: Ints | None = None
        self._rankers: dict[tuple[SelectorClass, Options, tuple[str, ...]], Ranker] = {}
        vars(self).pop("on_demand", None)

    def _has_new_rows(self) -> bool:
        return self.folder.was_synced()

    def _has_other_training_sample(self) -> bool:
        """One that only went with the cache stays in use."""
        is_replaced = self._training_stamp is not None and self.folder.settings.train != self._train
        return is_replaced or sample_stamp(self.folder) not in (None, self._training_stamp)

    def refresh(self) -> Self:
        """Follow a promotion, new items, a new context or a change of settings, also one that another process made."""
        with self._lock:
            with self.folder.database.one_view():
                self.folder.reload_settings()
                has_new_rows = self._has_new_rows()
                version = self.folder.versions.current()
            if has_new_rows:
                self._read(ProjectFolder(self.folder.path))
            elif version != self.version or self._has_other_training_sample():
                self._use_version(version)
        return self

    def is_ready(self) -> bool:
        """Whether ranking can start without computing a deleted cache again."""
        # The arrays are mapped at once, as a sync may delete their files.
        return self._signals is not None or (is_ready_to_rank(self.folder) and self.signals is not None)

    @property
    def signals(self) -> Signals:
        with self._lock:
            if self._signals is None:
                with self._showing_progress() as progress:
                    self._signals = signals_with_gaps(self.folder, progress, self.version)
                self._usable = self.folder.usable()
            return self._signals

    @property
    def predicted(self) -> Ints:
        """Each row's predicted class, or `NO_PREDICTION`. What is shown or counted comes from here."""
        with self._lock:
            if self._predicted is None:
                predicted = self.signals.predicted  # First: computing the cache again can set images aside.
                self._predicted = np.where(unpredicted(self.folder, self.version), NO_PREDICTION, predicted)
            return self._predicted

    @property
    def usable(self) -> Mask:
        """The items that were neither set aside nor removed when signals were last loaded."""
        return self._usable

    @cached_property
    def on_demand(self) -> OnDemandSignals:
        return OnDemandSignals(self.predictor, self.signals)

    def answers(self) -> Answers:
        return self.log.answers()

    def rank(
        self, n: int, selector: str, options: Options, among: Mask | None = None, background: bool = False
    ) -> Ranking:
        """An on-demand signal that is missing is computed here, so a page has a job compute it first."""
        kind = selector_named(selector)
        with self._lock:
            self.refresh().on_demand.check(selector, options)
            key = (kind, options, self.on_demand.cache_names(selector, options))
            if (ranker := self._rankers.pop(key, None)) is None:
                with self._showing_progress() as progress:
                    ranker = Ranker(kind(self.on_demand.signals_for(selector, options, progress), options))
                self._usable = self.folder.usable()  # Computing a signal can set images aside.
            self._rankers[key] = ranker
            if len(self._rankers) > _MAX_RANKERS:
                del self._rankers[next(iter(self._rankers))]
            allowed = self._usable if among is None else self._usable & among
            answers = self.answers()
            # A label must not be held against a prediction or a signal that was never computed.
            unmeasured = ~self._usable if on_demand_needs(selector) else self.predicted == NO_PREDICTION
            if unmeasured.any():
                answers = replace(answers, codes=np.where(unmeasured, UNANSWERED, answers.codes))
            return ranker.rank(answers, min(n, len(self.names)), allowed, background)

    def audit(self, n: int, seed: int, background: bool = False) -> Ints:
        """Draw and store a new audit of up to `n` rows."""
        with self._lock:
            chances = self.rank(0, DEFAULT_SELECTOR, Options(), background=background).scores
            return start_audit(self.folder, self.answers(), chances, self.signals.predicted, n, seed)

    def audit_state(self) -> AuditState:
        return AuditState(self.folder, self.answers(), self.version)

    def counts(self, answers: Answers) -> Counts:
        codes = answers.codes
        return {
            "labeled": _count(codes >= 0),
            "failures": _count(is_failure(codes, self.predicted)),
            "none_of_these": _count(codes == NONE_OF_THESE),
            "bad_images": _count(codes == BAD_IMAGE),
            "skipped": _count(codes == SKIPPED),
            "unlabeled": _count(is_open(codes) & self._usable),
        }

    def near_duplicates(self, row: int) -> Ints:
        rows = self.signals.duplicates.of(row)
        return rows[self._usable[rows]]

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        """It is never another image than the row's, or a label would go to the wrong one."""
        file = ImageFile(path := self.folder.pool_root() / self.names[row], self.folder.settings.pixel_ranges)
        image = file.decode(lambda _: at_least)
        if file.digest() != item_digest(self.folder, row):
            raise UnreadableImage("the file has changed; run `failrank sync`", path=path)
        return image

    def picture(self, row: int, side: int) -> str:
        """A data URI of the image within `side` pixels, or of a card that says why there is none."""
        try:
            if not (slot := _picture_slot(self.folder.identity, int(row), side)):
                slot.append(encode(self.image(row, at_least=side), side))
            return slot[0]
        except UnreadableImage as error:
            return placeholder(f"Cannot be read: {error.reason}")
        except FailrankError:
            return placeholder(f"Row {row} (no image)")


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


@lru_cache(maxsize=1024)
def _picture_slot(project: str, row: int, side: int) -> list[str]:
    """An open project as the key would keep every earlier state of a growing pool alive."""
    return []
