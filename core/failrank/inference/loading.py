"""From file names to digests and the networks' inputs, with the loading threads where they help."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from failrank.images.decode import ImageFile, UnreadableImage
from failrank.images.digests import pixel_digest
from failrank.images.scale import PixelRanges
from failrank.inference.input_needs import least_side
from failrank.store.journal import Digests, holds

if TYPE_CHECKING:
    from failrank.models.resizing import Resizing

# A file that loads faster than this is mostly Python's work.
_QUICK_SECONDS = 0.0004
_FEWEST_TIMED = 4
_MOST_TIMED = 64
_FIRST_STRETCH = 256
# Bytes of files, or pixels, that wait between two steps.
_MOST_WAITING = 200_000


@dataclass(slots=True)
class LoadedFile:
    name: str
    digest: str = ""
    why_unreadable: str | None = None
    inputs: list[Any] | None = None  # One for each network. A known or unreadable file has none.
    picture_digest: str | None = ""  # None until that of its pixels is made.
    file: ImageFile | None = field(default=None, repr=False)  # These two last until the next step.
    picture: Image.Image | None = field(default=None, repr=False)


def is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


class Loader:
    """Known files are hashed but not decoded."""

    def __init__(
        self, root: Path, networks: list[Any], known: Digests, digest_pictures: bool, ranges: PixelRanges
    ) -> None:
        self._root = str(root)
        self._least_side = partial(least_side, networks)
        self._resizings = [_resizing_of(network) for network in networks]
        # A plain resizing leaves bytes, which are turned into floats for a whole batch at once.
        self._preparers = [
            plain.pixels if plain else network.prepare for plain, network in zip(self._resizings, networks, strict=True)
        ]
        self._known = known
        self._digest_pictures = digest_pictures
        self._ranges = ranges

    def in_order(
        self, names: Sequence[str], pool: ThreadPoolExecutor, task: int, ahead: int
    ) -> Generator[LoadedFile, None, None]:
        """Quick files are loaded right here, since threads would spend most of their time handing over Python's lock.

        If the files prove slow, the pool gets a stretch of them, which grows for as long as the next ones do too.
        """
        position = 0
        count = _FEWEST_TIMED
        stretch = _FIRST_STRETCH
        while position < len(names):
            start = time.perf_counter()
            files = self._load(names[position : position + count])
            were_quick = time.perf_counter() - start < count * _QUICK_SECONDS
            position += count
            yield from files
            if were_quick:
                count = min(4 * count, _MOST_TIMED)
                stretch = _FIRST_STRETCH
            elif count > _FEWEST_TIMED:
                count = max(count // 2, _FEWEST_TIMED)
            else:
                yield from self._in_threads(names[position : position + stretch], pool, task, ahead)
                position += stretch
                stretch *= 4

    def _in_threads(
        self, names: Sequence[str], pool: ThreadPoolExecutor, task: int, ahead: int
    ) -> Generator[LoadedFile, None, None]:
        """`pool.map` would load them all into memory."""
        waiting: deque[Future[list[LoadedFile]]] = deque()
        for start in range(0, len(names), task):
            waiting.append(pool.submit(self._load, names[start : start + task]))
            if len(waiting) > ahead:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()

    def _load(self, names: Sequence[str]) -> list[LoadedFile]:
        """Each step runs on several small files in a row, which keeps its code in the processor's cache."""
        read = _in_runs(map(self._read, names), lambda each: each.file.byte_count if each.file else 0)
        decoded = _in_runs(map(self._decoded, read), lambda each: math.prod(each.picture.size) if each.picture else 0)
        return list(map(self._prepared, decoded))

    def _read(self, name: str) -> LoadedFile:
        if not is_unicode(name):
            return LoadedFile(name, why_unreadable="its name is not valid Unicode; rename it")
        try:
            file = ImageFile(os.path.join(self._root, name), self._ranges)  # noqa: PTH118
            digest = file.digest()
        except UnreadableImage as error:
            return LoadedFile(name, why_unreadable=error.reason)
        return LoadedFile(name, digest, file=None if holds(self._known, digest) else file)

    def _decoded(self, loaded: LoadedFile) -> LoadedFile:
        try:
            if loaded.file and self._digest_pictures:
                loaded.picture, loaded.picture_digest = loaded.file.decode_for_digest(self._least_side)
            elif loaded.file:
                loaded.picture = loaded.file.decode(self._least_side)
        except UnreadableImage as error:
            loaded.why_unreadable = error.reason
        loaded.file = None
        return loaded

    def _prepared(self, loaded: LoadedFile) -> LoadedFile:
        if picture := loaded.picture:
            loaded.inputs = [prepare(picture) for prepare in self._preparers]
            if loaded.picture_digest is None:
                is_kept = self._resizings and self._resizings[0] and self._resizings[0].keeps(picture)
                loaded.picture_digest = pixel_digest(picture, loaded.inputs[0] if is_kept else None)
        loaded.picture = None
        return loaded


def _in_runs(files: Iterable[LoadedFile], size_of: Callable[[LoadedFile], int]) -> Iterator[LoadedFile]:
    """Hold files back until their sizes add up to the limit."""
    run = []
    total = 0
    for file in files:
        run.append(file)
        total += size_of(file)
        if total >= _MOST_WAITING:
            yield from run
            run = []
            total = 0
    yield from run


def _resizing_of(network: Any) -> "Resizing | None":
    from failrank.models.resizing import Resizing  # It loads torch.

    return network.prepare if isinstance(network.prepare, Resizing) else None
