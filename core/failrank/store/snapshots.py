"""A private copy of a database that cannot be written, which follows its original.

SQLite cannot read one in place without making files beside it, or else passing over its write-ahead log.
"""

import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from failrank.errors import FailrankError, cause_of, reported_as
from failrank.files import patiently
from failrank.store.scratch import scratch_root

_BUSY_SECONDS = 30


@dataclass(frozen=True)
class _Snapshot:
    path: Path
    state: object


_snapshots: dict[Path, _Snapshot] = {}
_copying = threading.Lock()


def snapshot_of(database: Path, settle: Callable[[Path], None]) -> Path:
    """A file that is only ever replaced whole. `settle` turns a copy with its log into one file of today's format."""
    deadline = time.monotonic() + _BUSY_SECONDS
    with _copying:
        try:
            while (known := _snapshots.get(database)) is None or not _is_current(known, database):
                path = known.path if known and known.path.exists() else scratch_root() / f"{uuid.uuid4().hex}.db"
                if (state := _copy(database, path, settle)) is not None:
                    _snapshots[database] = _Snapshot(path, state)
                    return path
                if time.monotonic() > deadline:
                    raise FailrankError("is read-only here, and changes too often to be copied", path=database)
        except OSError as error:
            raise FailrankError(f"cannot be copied for reading: {cause_of(error)}", path=database) from error
        return known.path


def _is_current(snapshot: _Snapshot, database: Path) -> bool:
    return snapshot.state == _state(database) and snapshot.path.exists()


def _copy(database: Path, target: Path, settle: Callable[[Path], None]) -> object:
    """Returns the state that was copied, or None if someone wrote meanwhile."""
    with TemporaryDirectory(dir=target.parent) as name, reported_as(draft := Path(name), database.parent):
        state = _state(database)
        shutil.copyfile(database, draft / database.name)
        with suppress(FileNotFoundError):
            shutil.copyfile(_log_of(database), _log_of(draft / database.name))
        if _state(database) != state:
            return None
        settle(draft / database.name)
        patiently(lambda: (draft / database.name).replace(target))
        return state


def _state(database: Path) -> object:
    state = []
    for file in (database, _log_of(database)):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:  # Other readers make an empty log.
                state.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return state


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")
