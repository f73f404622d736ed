"""Making a project folder: it appears whole, and an interrupted attempt leaves only the indexing that it had done."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from failrank.errors import FailrankError, cause_of
from failrank.files import patiently
from failrank.store.folder import JOURNAL, PARTS, is_project

_WORK = ".unfinished"
_MOVING = "moving"


@contextmanager
def alone(lock: Path, busy: FailrankError) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends."""
    try:
        held = FileLock(lock, blocking=False).acquire()
    except Timeout:
        raise busy from None
    with held:
        yield


def check_can_create(path: Path) -> None:
    if is_project(path):
        raise FailrankError("already holds a project", path=path)
    if path.is_file():
        raise FailrankError("is a file, not a folder", path=path)
    for part in PARTS:
        if (path / part).exists() and not (path / _WORK / _MOVING).exists():
            raise FailrankError(f"already has {part!r}, a name that a project needs", path=path)


def journal_beside(draft: Path) -> Path:
    return draft.with_name(JOURNAL)


@contextmanager
def new_project_folder(path: Path) -> Iterator[Path]:
    """A draft folder to fill. It becomes the project at `path` only if the block ends without an error."""
    work = path / _WORK
    draft = path / _WORK / "draft"
    try:
        check_can_create(path)
        made = [folder for folder in (path, *path.parents) if not folder.exists()]
        work.mkdir(parents=True, exist_ok=True)
        busy = FailrankError("another process is making a project here", path=path)
        with _emptied([work, *made]), alone(work / "lock", busy), _tidied(work):
            for leftover in (draft, *(path / part for part in PARTS if (work / _MOVING).exists())):
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir()
            yield draft
            (work / _MOVING).touch()
            for part in PARTS:
                if (draft / part).exists():
                    patiently(partial((draft / part).rename, path / part))
    except OSError as error:
        raise FailrankError(cause_of(error), path=error.filename or path) from error


@contextmanager
def _tidied(work: Path) -> Iterator[None]:
    resumable = False
    try:
        yield
    except (KeyboardInterrupt, BrokenPipeError):
        resumable = any((work / JOURNAL).glob("*.npz"))
        raise
    finally:
        shutil.rmtree(work / "draft" if resumable else work, ignore_errors=True)


@contextmanager
def _emptied(folders: list[Path]) -> Iterator[None]:
    """Removes them after the lock is freed, as Windows keeps its file until then."""
    try:
        yield
    finally:
        for folder in folders:
            with suppress(OSError):  # Fails, as it should, once anything is inside.
                folder.rmdir()
