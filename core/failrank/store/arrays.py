"""A folder of arrays: memory-mapped, written atomically, never pickled."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.files import atomic_write, patiently
from failrank.records import UNANSWERED, UNUSED
from failrank.store.mapping import mapped

# These are written longer before the new items are stored.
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
        if (array := mapped(self.path(name))) is None:
            return None
        if name in _GROWING:
            array = array[: self._rows]
        elif array.ndim == 1 and name in _FILLERS and len(array) != self._rows:
            array = np.pad(array, (0, self._rows), constant_values=_FILLERS[name])[: self._rows]
        return array if array.shape[:1] == (self._rows,) else None

    def leading_rows(self, name: str) -> NDArray[Any] | None:
        """Of an array that may have fewer rows than the pool, or more."""
        return None if (array := mapped(self.path(name))) is None else array[: self._rows]

    def append(self, name: str, rows: NDArray[Any]) -> bool:
        """Write rows past the last, where no reader looks yet. False if there is no array to add to."""
        if (old := self.get(name)) is None:
            return False
        header = np.lib.format.header_data_from_array_1_0(old := np.ascontiguousarray(old))
        with atomic_write(self.path(name)) as stream:
            np.lib.format.write_array_header_1_0(stream, header | {"shape": (len(old) + len(rows), *old.shape[1:])})
            for part in (old, np.ascontiguousarray(rows, old.dtype).reshape(len(rows), *old.shape[1:])):
                stream.write(part.data)
        return True

    def drop_shorter(self, spared: Collection[str]) -> None:
        """Delete the arrays, under any key, that were made for fewer rows."""
        for file in set(self.folder.glob("*.npy")) - set(map(self.path, spared)):
            if (array := mapped(file)) is not None and len(array) < self._rows:
                with suppress(OSError):  # Another process may be deleting too.
                    patiently(file.unlink)

    def drop_all(self, spared: Collection[Path]) -> None:
        """Delete the arrays under any key."""
        for file in set(self.folder.glob("*.npy")) - set(spared):
            with suppress(OSError):  # Another process may be deleting too.
                patiently(file.unlink)

    def put(self, name: str, array: NDArray[Any]) -> None:
        with atomic_write(self.path(name)) as stream:
            np.save(stream, array, allow_pickle=False)
