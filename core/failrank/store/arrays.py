"""A folder of arrays: memory-mapped, written atomically, never pickled."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.files import atomic_write
from failrank.records import UNANSWERED, UNUSED

# A sync writes these longer before it stores its new items.
_GROWING = ("probs", "embeddings")
# These were written before a sync's items came, and hold this for them.
_FILLERS = {"truth": UNANSWERED, "labels": UNANSWERED, "use": UNUSED}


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
        if array.ndim and name in _GROWING:
            array = array[: self._rows]
        elif array.ndim == 1 and name in _FILLERS and len(array) != self._rows:
            array = np.pad(array, (0, self._rows), constant_values=_FILLERS[name])[: self._rows]
        return array if array.shape[:1] == (self._rows,) else None

    def put(self, name: str, array: NDArray[Any]) -> None:
        with atomic_write(self.path(name)) as stream:
            np.save(stream, array, allow_pickle=False)
