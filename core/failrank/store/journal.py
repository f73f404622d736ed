"""What indexing has computed so far, by image content, so that a run that was cut short is not lost."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError
from failrank.files import atomic_write
from failrank.records import Floats, Ints

# Sorted, for `holds`.
Digests = NDArray[np.bytes_]
NO_DIGESTS: Digests = np.empty(0, "S32")

# A kill loses at most this share of the time so far, within these limits. So a long run writes few files.
_SHARE_AT_RISK = 0.05
_MIN_SECONDS = 2.0
_MAX_SECONDS = 120.0
_MAX_UNSAVED_BYTES = 64 * 2**20
_DAMAGE = (OSError, ValueError, KeyError, EOFError, BadZipFile)


def holds(digests: Digests, digest: str) -> bool:
    key = digest.encode()
    return len(digests) > 0 and bool(digests[min(int(digests.searchsorted(key)), len(digests) - 1)] == key)


class Journal:
    """`reference_outputs` are the networks' for a fixed picture. Entries that other networks made are passed over.

    `digests` are of the entries that were there on opening. Their arrays stay on the disk until `fill`.
    """

    def __init__(self, folder: Path, reference_outputs: Floats) -> None:
        self._folder = folder
        self._reference_outputs = reference_outputs
        self._unsaved: list[tuple[Sequence[str], Mapping[str, NDArray[Any]]]] = []
        self._unsaved_bytes = 0
        self._opened_at = self._saved_at = time.monotonic()
        self._files: dict[Path, Digests] = {}
        for file in sorted(folder.glob("*.npz")):
            with suppress(*_DAMAGE), file.open("rb") as stream, np.load(stream) as stored:
                theirs = stored["witness"]
                if theirs.shape == reference_outputs.shape and np.allclose(
                    theirs, reference_outputs, rtol=1e-3, atol=1e-5
                ):
                    self._files[file] = stored["digests"].astype(NO_DIGESTS.dtype)
        self.digests: Digests = np.sort(np.concatenate([NO_DIGESTS, *self._files.values()]))

    def add(self, digests: Sequence[str], arrays: Mapping[str, NDArray[Any]]) -> None:
        if digests:
            self._unsaved.append((digests, arrays))
            self._unsaved_bytes += sum(array.nbytes for array in arrays.values())
        now = time.monotonic()
        wait = min(max((now - self._opened_at) * _SHARE_AT_RISK, _MIN_SECONDS), _MAX_SECONDS)
        if now - self._saved_at > wait or self._unsaved_bytes > _MAX_UNSAVED_BYTES:
            self._save()

    def close(self) -> None:
        with suppress(FailrankError):  # It only saves time, and must not hide why a run ended.
            self._save()

    def fill(self, arrays: Mapping[str, NDArray[Any]], rows: Ints, digests: Digests) -> Ints:
        """Copy each digest's entry to its row, a file at a time. Returns the rows that no sound file has."""
        order = np.argsort(digests)
        rows, digests, filled = rows[order], digests[order], np.zeros(len(rows), bool)
        for file, theirs in self._files.items() if len(rows) else ():
            # Copies of an image make one entry serve a run of rows.
            first = digests.searchsorted(theirs)
            counts = digests.searchsorted(theirs, "right") - first
            entries = np.repeat(np.arange(len(theirs)), counts)
            if len(entries):
                places = np.arange(len(entries)) + (first - (counts.cumsum() - counts))[entries]
                with suppress(*_DAMAGE), file.open("rb") as stream, np.load(stream) as stored:
                    for kind, array in arrays.items():
                        array[rows[places]] = stored[kind][entries]
                    filled[places] = True
        return np.sort(rows[~filled])

    def _save(self) -> None:
        if self._unsaved:
            digests = np.array([digest for part, _ in self._unsaved for digest in part], NO_DIGESTS.dtype)
            kinds = self._unsaved[0][1]
            columns = {kind: np.concatenate([arrays[kind] for _, arrays in self._unsaved]) for kind in kinds}
            with atomic_write(self._folder / f"{uuid.uuid4().hex}.npz") as stream:
                np.savez(stream, allow_pickle=False, witness=self._reference_outputs, digests=digests, **columns)
        self._unsaved, self._unsaved_bytes, self._saved_at = [], 0, time.monotonic()
