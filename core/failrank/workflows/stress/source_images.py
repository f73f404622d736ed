"""Choosing and reading the images that a run starts from."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from failrank.errors import FailrankError
from failrank.generation.plan import DEFAULT_SOURCES, Generation
from failrank.generation.subject import Sources, as_file, logits_of
from failrank.inference.image_sets import ImageBank
from failrank.models.classifier import Classifier
from failrank.records import Ints, Mask, Progress
from failrank.results import Origin
from failrank.store.catalog import item_digests
from failrank.store.folder import ProjectFolder
from failrank.workflows.stress.source_order import SourceOrder

# The fewest images to read at once, where those that the model gets wrong are passed over.
_MIN_READ = 16


class SourceImages:
    """The chosen images of one origin that the model is not known to get wrong already."""

    def __init__(self, origin: Origin, bank: ImageBank, labels: Ints, classifier: Classifier) -> None:
        self.origin = origin
        self.bank = bank
        self.labels = labels  # by row of the bank
        self.rows: Ints = np.empty(0, dtype=np.int64)
        self.already_wrong: Ints = self.rows
        self._classifier = classifier
        self._predicted = np.full(len(labels), -1)

    def __len__(self) -> int:
        """Those that are already wrong count too."""
        return len(self.rows) + len(self.already_wrong)

    def take(self, rows: Ints, count: int, only_right: bool, progress: Progress) -> None:
        """Add the first `count` of these rows that can be read."""
        rows = self.bank.load(rows, "Reading the source images", progress)
        if len(rows) and self._predicted.max() < 0:
            self.bank.channels_last = self._classifier.takes_channels_last(self.bank.inputs(rows[:2]))
        for start in range(0, len(rows), self.bank.batch):
            progress("Running the model on the source images", start, len(rows))
            part = rows[start : start + self.bank.batch]
            images = as_file(self._classifier, self.bank.inputs(part))
            self._predicted[part] = logits_of(self._classifier, images).argmax(dim=1).numpy()
        rows = (rows[~self._is_wrong(rows)] if only_right else rows)[:count]
        self.rows = np.concatenate([self.rows, rows[~self._is_wrong(rows)]])
        self.already_wrong = np.concatenate([self.already_wrong, rows[self._is_wrong(rows)]])

    def _is_wrong(self, rows: Ints) -> Mask:
        return np.asarray((self.labels[rows] >= 0) & (self.labels[rows] != self._predicted[rows]))

    def batches(self, size: int, seed: int) -> Iterator[tuple[Ints, Sources]]:
        for start in range(0, len(self.rows), size):
            rows = self.rows[start : start + size]
            seeds = np.array([np.random.default_rng([seed, row]).integers(2**31) for row in rows.tolist()])
            yield rows, Sources(as_file(self._classifier, self.bank.inputs(rows)), self._predicted[rows], seeds)


def choose_sources(
    folder: ProjectFolder,
    order: SourceOrder,
    plan: Generation,
    classifier: Classifier,
    banks: ExitStack,
    progress: Progress,
) -> list[SourceImages]:
    """Return those of each origin that gave any. `banks` closes their files."""
    folder.cache.folder.mkdir(exist_ok=True)
    chosen: dict[Origin, SourceImages] = {}

    def missing() -> int:
        """Until an image is read, its size and so the default number are not known."""
        large = [each.bank.is_large for each in chosen.values() if each.bank.digests]
        return (plan.seeds or (DEFAULT_SOURCES[large[0]] if large else 1)) - sum(map(len, chosen.values()))

    for turn in order.turns():
        if turn.origin not in chosen:
            root, names, labels = order.images(turn.origin)
            bank = ImageBank(root, names, classifier, folder.settings.pixel_ranges, folder.cache.folder)
            chosen[turn.origin] = SourceImages(turn.origin, banks.enter_context(closing(bank)), labels, classifier)
        images = chosen[turn.origin]
        rows = turn.rows[~np.isin(turn.rows, np.concatenate([images.rows, images.already_wrong]))]
        while len(rows) and (count := missing()) > 0:
            is_counted = plan.seeds or any(each.bank.digests for each in chosen.values())
            first, rows = np.split(rows, [max(count, _MIN_READ) if turn.only_right and is_counted else count])
            images.take(first, count, turn.only_right, progress)
    _check(folder, plan, list(chosen.values()))
    return [each for each in chosen.values() if len(each)]


def _check(folder: ProjectFolder, plan: Generation, chosen: list[SourceImages]) -> None:
    root = chosen[0].bank.root
    if (count := sum(map(len, chosen))) == 0:
        others = ": the model gets its labeled ones wrong, or an audit has drawn them, or they cannot be read"
        raise FailrankError(f"has no image to start from{others * (plan.source == 'auto')}", path=root)
    if not any(len(each.rows) for each in chosen):
        raise FailrankError(f"the model already gets all {count:,} chosen images wrong; choose more", path=root)
    for pool in (each for each in chosen if each.origin == "pool"):
        stored = item_digests(folder)
        names = pool.bank.names
        if changed := [names[row] for row in pool.rows if pool.bank.digests[names[row]] != stored[row]]:
            raise FailrankError("the file has changed; run `failrank sync`", path=root / changed[0])
