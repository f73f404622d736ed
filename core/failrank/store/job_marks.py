"""A file for each job that has begun and not ended, which outlasts a server that stops."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock


class JobMarks:
    """A mark only serves a notice, so one that cannot be written or read stops nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def begin(self, task: str) -> FileLock | None:
        """The lock says that someone still follows the job. The system frees it however its process ends."""
        with suppress(OSError):  # A lock that another server holds raises one too.
            self._path.mkdir(parents=True, exist_ok=True)
            lock = self._lock(task, seconds=0.5)  # A page may be asking for it.
            lock.acquire()
            self._file(task).touch()
            return lock
        return None

    def clear(self, task: str) -> None:
        with suppress(OSError):
            self._file(task).unlink()

    def cut_off(self) -> dict[str, datetime]:
        """The tasks whose mark nobody holds, each with when it began."""
        began = {}
        for file in sorted(self._path.glob("*.begun")):
            with suppress(OSError), self._lock(file.stem, seconds=0):
                began[file.stem] = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        return began

    def _file(self, task: str) -> Path:
        return self._path / f"{task}.begun"

    def _lock(self, task: str, seconds: float) -> FileLock:
        return FileLock(self._path / f"{task}.lock", timeout=seconds, thread_local=False)
