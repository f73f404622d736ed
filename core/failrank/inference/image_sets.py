"""A folder's images as a model's inputs: streamed from the files, or decoded once and kept for training."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from failrank.errors import FailrankError, cause_of
from failrank.evaluation.leakage import SKETCH_SIDE, sketch
from failrank.images.scale import PixelRanges
from failrank.inference.indexing import Index, tensor_batches
from failrank.records import Floats, Ints, Progress

if TYPE_CHECKING:
    from torch import Tensor

    from failrank.models.classifier import Classifier

_NOT_LOADED = -1
_UNREADABLE = -2
_SKETCH_BYTES = 3 * SKETCH_SIDE**2
_SMALL_INPUT_VALUES = 3 * 64 * 64
_BATCH_VALUES = 800_000
_MIN_IMAGES = 16
_MAX_IMAGES = 512


def is_large_input(shape: Sequence[int]) -> bool:
    return math.prod(shape) > _SMALL_INPUT_VALUES


class ImageFiles:
    def __init__(self, root: Path, names: Sequence[str], classifier: "Classifier | None", ranges: PixelRanges) -> None:
        self.root = root
        self.ranges = ranges
        self.names = names
        self._classifier = classifier

    def batches(self, stage: str, progress: Progress) -> Iterator[tuple[Ints, "Tensor"]]:
        """The rows of the readable images, with their inputs."""
        index = Index()
        row_of = {name: row for row, name in enumerate(self.names)}
        batches = tensor_batches(self.root, self.names, [self._classifier], index, stage, progress, self.ranges)
        for names, (images,) in batches:
            yield np.array([row_of[name] for name in names]), images
        if not index.names:
            raise FailrankError("none of its images can be read", path=self.root)


class ImageBank(ImageFiles):
    """Keeps what it decodes as bytes in a nameless file under `scratch`, so memory is no limit and a crash no mess.

    Without a classifier it keeps only the sketches that near-duplicates are found by.
    """

    def __init__(
        self, root: Path, names: Sequence[str], classifier: "Classifier | None", ranges: PixelRanges, scratch: Path
    ) -> None:
        super().__init__(root, names, classifier, ranges)
        self.digests: dict[str, str | None] = {}
        self.unreadable: dict[str, str] = {}
        self.shape: tuple[int, ...] = (0,)  # Of one input: height, width and channels.
        self.channels_last = False
        self._slots = np.full(len(names), _NOT_LOADED)
        self._stored: Any = np.empty((0, _SKETCH_BYTES), dtype=np.uint8)
        self._scratch = scratch
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 (closed by `close`)

    def close(self) -> None:
        self._file.close()

    def load(self, rows: Ints, stage: str, progress: Progress) -> Ints:
        """Decode those that are new. Returns the rows that are readable."""
        row_of = {self.names[row]: row for row in rows[self._slots[rows] == _NOT_LOADED].tolist()}
        if row_of:
            try:
                self._append(row_of, stage, progress)
            except OSError as error:
                raise FailrankError(f"cannot hold the decoded images: {cause_of(error)}", path=self._scratch) from error
        return rows[self._slots[rows] >= 0]

    def inputs(self, rows: Ints) -> "Tensor":
        import torch

        pixels = torch.from_numpy(self._stored[self._slots[rows], _SKETCH_BYTES:]).reshape(len(rows), *self.shape)
        images = pixels.permute(0, 3, 1, 2)
        return (images if self.channels_last else images.contiguous()) / 255

    def sketches(self, rows: Ints) -> Floats:
        return np.asarray(self._stored[self._slots[rows], :_SKETCH_BYTES]).reshape(-1, SKETCH_SIDE, SKETCH_SIDE, 3)

    @property
    def is_large(self) -> bool:
        return is_large_input(self.shape)

    @property
    def batch(self) -> int:
        """How many images to run at once without gradients."""
        return min(max(_BATCH_VALUES // max(math.prod(self.shape), 1), _MIN_IMAGES), _MAX_IMAGES)

    def batches(self, stage: str, progress: Progress) -> Iterator[tuple[Ints, "Tensor"]]:
        rows = self.load(np.arange(len(self.names)), "Reading images", progress)
        for start in range(0, len(rows), self.batch):
            progress(stage, start, len(rows))
            yield rows[start : start + self.batch], self.inputs(rows[start : start + self.batch])
        progress(stage, len(rows), len(rows))

    def _append(self, row_of: dict[str, int], stage: str, progress: Progress) -> None:
        import torch

        sketcher = SimpleNamespace(prepare=lambda image: torch.tensor(sketch(image)))
        networks = [sketcher, *([self._classifier] if self._classifier else [])]
        index = Index()
        with closing(tensor_batches(self.root, list(row_of), networks, index, stage, progress, self.ranges)) as batches:
            for _, parts in batches:
                if self._classifier:
                    parts[1] = (parts[1] * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1)
                    self.shape = tuple(parts[1].shape[1:])
                self._file.write(torch.cat([part.flatten(1) for part in parts], dim=1).numpy().tobytes())
        self._file.flush()
        count = len(self._stored) + len(index.names)
        self._slots[list(row_of.values())] = _UNREADABLE
        self._slots[[row_of[name] for name in index.names]] = np.arange(len(self._stored), count)
        self.digests |= dict(zip(index.names, index.digests, strict=True))
        self.unreadable |= index.unreadable
        if count:
            width = _SKETCH_BYTES + math.prod(self.shape)
            self._stored = np.asarray(np.memmap(self._file, np.uint8, "r", shape=(count, width)))
