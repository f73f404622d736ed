"""The images that wait to be indexed, with what the user gave for them, and the state of whoever indexes them."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from failrank.errors import FailrankError
from failrank.files import atomic_write, patiently
from failrank.records import Floats
from failrank.store.arrays import ArrayFolder

_NAMES = "names.json"
_KNOWN = "known.json"
_RUN = "run.json"
_PAUSED = "paused"


@dataclass(frozen=True)
class Known:
    """What was given with the pool, by item. Metadata is by field first."""

    truth: dict[str, int]
    metadata: dict[str, dict[str, str]]
    source_metadata: dict[str, dict[str, str]]
    fair_labels: dict[str, int]  # those that can judge the model's set-up


@dataclass(frozen=True)
class Run:
    """What the latest indexer said of itself. Losing it loses no result."""

    owner: str = ""  # who chose the device and the cluster
    device: str | None = None
    cluster: str | None = None
    stage: str = ""
    counting: bool = False  # whether that stage is the one that `done` counts
    done: int = 0
    stage_end: int = 0
    rate: float = 0  # images a second
    adding_seconds: float = 0  # that the latest stage took to join the pool
    model_checked: bool = False
    error: str = ""


class Backlog:
    """It lists the whole pool in the order of indexing. The database says how far that has come."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "log.txt"

    def write(self, names: list[str], known: Known, arrays: Mapping[str, Floats]) -> None:
        self._write(_NAMES, names)
        self._write(_KNOWN, vars(known))
        for kind, array in arrays.items():
            ArrayFolder(self.path, len(names)).put(kind, array)

    def exists(self) -> bool:
        return (self.path / _NAMES).exists()

    def names(self) -> list[str]:
        with self._reading(_NAMES) as content:
            return list(json.loads(content))

    def known(self) -> Known:
        with self._reading(_KNOWN) as content:
            return Known(**json.loads(content))

    def array(self, kind: str, rows: int) -> Floats:
        arrays = ArrayFolder(self.path, rows)
        if (array := arrays.get(kind)) is None:
            raise self._damaged(arrays.path(kind))
        return array

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def run(self) -> Run:
        with suppress(FailrankError), self._reading(_RUN) as content:
            return Run(**json.loads(content))
        return Run()

    def put_run(self, run: Run) -> None:
        self._write(_RUN, asdict(run))

    def is_paused(self) -> bool:
        return (self.path / _PAUSED).exists()

    def set_paused(self, paused: bool) -> None:
        with suppress(FileNotFoundError):
            (self.path / _PAUSED).touch() if paused else (self.path / _PAUSED).unlink()

    def claim(self) -> FileLock | None:
        """The indexer's lock, unless another has it. The system frees it when its process ends, however it ends."""
        with self._turn():
            return self._take()

    def is_claimed(self) -> bool:
        with suppress(OSError):  # Nobody indexes a project that cannot be written.
            if self.path.is_dir():
                with self._turn():
                    if (lock := self._take()) is None:
                        return True
                    lock.release()
        return False

    def _turn(self) -> FileLock:
        """Asking takes the lock for a moment, which must not look like an indexer to anyone else."""
        return FileLock(self.path.with_name(f".{self.path.name}-turn.lock"))

    def _take(self) -> FileLock | None:
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return None
        return lock

    def _write(self, name: str, value: object) -> None:
        with atomic_write(self.path / name) as stream:
            stream.write(json.dumps(value).encode())

    @contextmanager
    def _reading(self, name: str) -> Iterator[bytes]:
        try:
            yield patiently((self.path / name).read_bytes)
        except (OSError, ValueError, TypeError) as error:
            raise self._damaged(self.path / name) from error

    def _damaged(self, file: Path) -> FailrankError:
        way_out = f"restore it from a copy, or delete {self.path} and run `failrank sync`"
        return FailrankError(f"is missing or damaged; {way_out}", path=file)
