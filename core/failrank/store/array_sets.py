"""Cached arrays that belong together, whatever their shapes: one folder a set, which appears whole or not at all."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from failrank.files import atomic_write
from failrank.store.arrays import ArrayFolder
from failrank.store.mapping import mapped

# A set can be a gigabyte. A model version has two, and so has the one to roll back to.
_SETS_KEPT = 4
_CONTENTS = "contents.txt"


class ArraySets:
    """The sets of a pool of `rows` items."""

    def __init__(self, folder: Path, rows: int) -> None:
        self.folder = folder
        self._rows = rows

    def get(self, name: str) -> dict[str, NDArray[Any]] | None:
        """Read-only, or None if any part is missing or damaged."""
        folder = self._path(name)
        try:
            found = {part: mapped(folder / f"{part}.npy") for part in (folder / _CONTENTS).read_text().split()}
        except (OSError, ValueError):
            return None
        whole = {part: array for part, array in found.items() if array is not None}
        return whole if whole and len(whole) == len(found) else None

    def get_or_compute(
        self, name: str, compute: Callable[[], Mapping[str, NDArray[Any]]]
    ) -> Mapping[str, NDArray[Any]]:
        """The stored set, computed first if need be."""
        if (stored := self.get(name)) is not None:
            with suppress(OSError):
                os.utime(self._path(name))  # The least recently used goes first.
            return stored
        arrays = compute()
        folder = self._path(name)
        for part, array in arrays.items():
            ArrayFolder(folder, self._rows).put(part, array)
        with atomic_write(folder / _CONTENTS) as stream:  # Last, as a set counts only once it has this.
            stream.write("\n".join(arrays).encode())
        with suppress(OSError):  # Another process may be deleting too.
            for old in sorted(self.folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-_SETS_KEPT]:
                shutil.rmtree(old, ignore_errors=True)
        return self.get(name) or arrays

    def drop_shorter(self) -> None:
        """Delete the sets that were made for fewer rows."""
        for old in self.folder.glob("*-*"):
            if (rows := old.name.partition("-")[0]).isdecimal() and int(rows) < self._rows:
                shutil.rmtree(old, ignore_errors=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{self._rows}-{name}"
