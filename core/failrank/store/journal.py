"""What indexing has computed so far, by image content, so that a run that was cut short is not lost."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from failrank.files import atomic_write
from failrank.records import Floats

_SAVING_SECONDS = 2.0


class Journal:
    """`witness` is what the networks give for a fixed picture. Entries that other networks made are passed over."""

    def __init__(self, folder: Path, witness: Floats) -> None:
        self._folder, self._witness = folder, witness
        self._unsaved: list[str] = []
        self._saved_at = time.monotonic()
        self.outputs: dict[str, dict[str, Floats]] = {}  # By digest, then "probs" or "embeddings".
        for file in folder.glob("*.npz"):
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as stored:
                arrays = dict(stored)
                theirs, digests = arrays.pop("witness"), arrays.pop("digests").tolist()
                if theirs.shape == witness.shape and np.allclose(theirs, witness, rtol=1e-3, atol=1e-5):
                    self._remember(digests, arrays)

    def add(self, digests: Sequence[str], arrays: Mapping[str, Floats]) -> None:
        self._remember(digests, arrays)
        self._unsaved += digests
        if time.monotonic() - self._saved_at > _SAVING_SECONDS:
            columns = {kind: self.column(kind, self._unsaved) for kind in arrays}
            with atomic_write(self._folder / f"{uuid.uuid4().hex}.npz") as stream:
                np.savez(stream, allow_pickle=False, witness=self._witness, digests=self._unsaved, **columns)
            self._unsaved, self._saved_at = [], time.monotonic()

    def column(self, kind: str, digests: Sequence[str]) -> Floats:
        return np.stack([self.outputs[digest][kind] for digest in digests])

    def _remember(self, digests: Sequence[str], arrays: Mapping[str, Floats]) -> None:
        for row, digest in enumerate(digests):
            self.outputs[digest] = {kind: array[row] for kind, array in arrays.items()}
