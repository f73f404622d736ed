"""Taking the picture digests that indexing did not, while the files are still unchanged.

Rows of an older format have none. A JPEG that was indexed at a reduced scale has only the coded one, and gets that of
its pixels once someone has worked on it.
"""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from failrank.errors import FailrankError
from failrank.images.decode import ImageFile, UnreadableImage
from failrank.images.scale import PixelRanges
from failrank.inference.feeding import reading_threads
from failrank.records import Progress
from failrank.store.folder import ProjectFolder
from failrank.store.pictures import MISSED, RowFile

# Work that nobody asked for takes this long at a time, and one image more.
SECONDS = 0.3
_TURNS_FOR_ANSWERS = 10
_REST_SECONDS = 1.0
_ROWS_AT_ONCE = 4096
_FILES_AT_ONCE = 64
_STAGE = "Recording the pictures"


def record_all(folder: ProjectFolder, progress: Progress) -> None:
    folder.pictures.forget_missed()
    record_files(folder, folder.pictures.lacking_pixels(), progress)
    record_files(folder, list(_lacking_any(folder)), progress, coded=True)


def record_files(folder: ProjectFolder, files: Sequence[RowFile], progress: Progress, coded: bool = False) -> None:
    digest_of = partial(_digest, folder.pool_root(), folder.settings.pixel_ranges, coded=coded)
    digests: dict[int, str] = {}
    with ThreadPoolExecutor(reading_threads()) as threads:
        for start in range(0, len(files), _FILES_AT_ONCE):
            progress(_STAGE, start, len(files))
            chunk = files[start : start + _FILES_AT_ONCE]
            found = zip(chunk, threads.map(digest_of, chunk), strict=True)
            digests |= {file.row: digest for file, digest in found if digest is not None}
            if len(digests) >= _ROWS_AT_ONCE:
                folder.pictures.put(digests)
                digests = {}
    folder.pictures.put(digests)


def record_on_opening(folder: ProjectFolder) -> None:
    """Answers that have no digest at all are worth a longer wait, which comes only after an upgrade."""
    record_some(folder, turns=_TURNS_FOR_ANSWERS if folder.pictures.answered_without_any() else 1)


def record_some(folder: ProjectFolder, rows: Collection[int] | None = None, turns: int = 1) -> bool:
    """For a moment: of these rows, or else first of those that were worked on. Returns whether to call it again."""
    if folder.settings.images is None or folder.read_only:
        return False
    digests: dict[int, str] = {}
    deadline = time.monotonic() + turns * SECONDS
    with suppress(FailrankError):  # A full disk must not stop the work that was asked for.
        for file, coded in _wanted(folder, rows):
            if (digest := _digest(folder.pool_root(), folder.settings.pixel_ranges, file, coded)) is not None:
                digests[file.row] = digest
            if time.monotonic() > deadline:
                break
        folder.pictures.put(digests)
        return time.monotonic() > deadline and any(digests.values())
    return False


def unrecorded_warnings(folder: ProjectFolder) -> list[str]:
    if not (count := folder.pictures.answered_without_any()):
        return []
    return [
        f"Answered images whose pixels are not on record yet: {count:,}. Their answers would not outlast saving the "
        "files again. `failrank sync` records them."
    ]


class Recorder:
    """It records in a thread of its own, so that no key press waits for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next: ProjectFolder | None = None
        self._running = False

    def wake(self, folder: ProjectFolder) -> None:
        with self._lock:
            self._next = folder
            if not self._running and folder.settings.images:
                self._running = True
                threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(_REST_SECONDS)
            with self._lock:
                folder = self._next
                self._next = None
                if folder is None:
                    self._running = False
                    return
            if record_some(folder):
                with self._lock:
                    self._next = self._next or folder


def _wanted(folder: ProjectFolder, rows: Collection[int] | None) -> Iterator[tuple[RowFile, bool]]:
    """Each with whether the coded digest will do."""
    first = folder.pictures.lacking_pixels(rows)
    yield from ((file, False) for file in first)
    if rows is None:
        taken = {file.row for file in first}
        yield from ((file, True) for file in _lacking_any(folder) if file.row not in taken)


def _lacking_any(folder: ProjectFolder) -> Iterator[RowFile]:
    after = -1
    while files := folder.pictures.lacking_any(after, _ROWS_AT_ONCE):
        yield from files
        after = files[-1].row


def _digest(root: Path, ranges: PixelRanges, file: RowFile, coded: bool) -> str | None:
    """None if the file is away."""
    try:
        image = ImageFile(root / file.name, ranges)
        return image.picture_digest(coded) if image.digest() == file.digest else MISSED
    except UnreadableImage:
        return None
