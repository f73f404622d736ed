"""A folder of arrays: memory-mapped, written atomically, never pickled."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.files import atomic_write


class ArrayFolder:
    """`key` goes into every file name, so arrays made from other inputs are never mistaken for these."""

    def __init__(self, folder: Path, key: str = "") -> None:
        self.folder = folder
        self._suffix = f"-{key}.npy" if key else ".npy"

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{self._suffix}"

    def get(self, name: str) -> NDArray[Any] | None:
        """The array, read-only, or None if it is missing or damaged."""
        try:
            return np.asarray(np.load(self.path(name), mmap_mode="r", allow_pickle=False))
        except (OSError, ValueError, EOFError):
            return None

    def put(self, name: str, array: NDArray[Any]) -> None:
        with atomic_write(self.path(name)) as stream:
            np.save(stream, array, allow_pickle=False)
