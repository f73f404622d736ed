"""A folder of arrays: memory-mapped, written atomically, never pickled."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.files import atomic_write


class ArrayFolder:
    """Each array has `rows` rows. `key` goes into every file name, to tell these from arrays of other inputs."""

    def __init__(self, folder: Path, rows: int, key: str = "") -> None:
        self.folder = folder
        self._rows = rows
        self._suffix = f"-{key}.npy" if key else ".npy"

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{self._suffix}"

    def get(self, name: str) -> NDArray[Any] | None:
        """The array, read-only, or None if it is missing or damaged."""
        try:
            array = np.asarray(np.load(self.path(name), mmap_mode="r", allow_pickle=False))
        except (OSError, ValueError, EOFError):
            return None
        return array if array.shape[:1] == (self._rows,) else None

    def put(self, name: str, array: NDArray[Any]) -> None:
        with atomic_write(self.path(name)) as stream:
            np.save(stream, array, allow_pickle=False)
