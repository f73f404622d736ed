"""Model versions: one folder for each finished round, and the order in which they were promoted.

Version 0 is the model that the project was made with, and has no folder.
"""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError, cause_of
from failrank.files import atomic_write, content_digest, patiently
from failrank.records import Floats, Ints
from failrank.results import RoundRecord, StoredVersion
from failrank.store.arrays import ArrayFolder
from failrank.store.database import Database, get_setting, put_setting
from failrank.store.draft_folders import draft_folder
from failrank.store.mapping import mapped

_PROMOTIONS = "promotions"
_RECORD = "round.json"
_WEIGHTS = "weights.safetensors"
_HOLDOUT = "holdout.npz"
_SEEN = "seen.npy"
_CASES = "cases.npy"
_CONTEXT = "context.txt"
_OUTGROWN = "outgrown"
_RECORD_KEYS = {"parent", "kind", "control", "settings", "labels", "images", "guarded", "holdout", "curve", "notes"}


@dataclass(frozen=True)
class HoldoutPredictions:
    """Each array has one entry for each holdout image that a round was measured on."""

    names: NDArray[np.str_]
    digests: NDArray[np.str_]
    truth: Ints
    original: Ints
    before: Ints
    after: Ints
    weights: Floats | None = None  # an audit's, whose names are items of the pool


def promotions(connection: sqlite3.Connection) -> list[int]:
    """The last is the version in use. Rolling back returns to the one before it."""
    return list(get_setting(connection, _PROMOTIONS) or [0])


def _damaged(path: Path) -> FailrankError:
    return FailrankError("is missing or damaged; restore it from a copy, or run `failrank rollback`", path=path)


class Versions:
    def __init__(self, path: Path, database: Database, item_count: int, context_key: str) -> None:
        self.path = path
        self._database = database
        self._item_count = item_count
        self._context_key = context_key.encode()

    def numbers(self) -> list[int]:
        folders = (file.parent.name for file in self.path.glob(f"*/{_RECORD}"))
        return sorted(int(name) for name in folders if name.isascii() and name.isdecimal())

    def check(self, number: Any) -> int:
        if not isinstance(number, Integral) or int(number) not in [0, *self.numbers()]:
            listed = ", ".join(map(str, [0, *self.numbers()]))
            raise FailrankError(f"has no model version {number!r}; it has {listed}", path=self.path.parent)
        return int(number)

    def record(self, number: int) -> StoredVersion:
        file = self.path / str(number) / _RECORD
        try:
            record = {"version": number, "weights": str(self.weights(number)), **json.loads(file.read_bytes())}
            if missing := _RECORD_KEYS - record.keys():
                raise ValueError(f"it has no {min(missing)!r}")
            record = {"cases": 0, "new_cases": 0, "robustness": None} | record  # Format 2 had no cases.
            if record["holdout"]:
                record["holdout"].setdefault("audit", False)  # Format 1 had no audits.
            return cast(StoredVersion, record)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise FailrankError(f"is missing or damaged: {cause_of(error)}", path=file) from error

    def weights(self, number: int) -> Path:
        return self.path / str(number) / _WEIGHTS

    def stamp(self, number: int) -> str:
        """It differs for a version that took the number of a deleted one."""
        return (content_digest(self.path / str(number) / _RECORD) or "") if number else ""

    def context_key(self, number: int) -> str:
        """Of the context that the version was trained in. One without the file is from the project's first."""
        file = self.path / str(number) / _CONTEXT
        return file.read_text(errors="replace") if file.exists() else ""

    def is_outgrown(self, number: int) -> bool:
        """Whether a sync has brought images that the version could not score."""
        return (self.path / str(number) / _OUTGROWN).exists()

    def mark_outgrown(self, number: int) -> None:
        with atomic_write(self.path / str(number) / _OUTGROWN):
            pass

    def arrays(self, number: int) -> ArrayFolder:
        """Holds "labels" and "use", and "probs" once the version has been promoted."""
        return ArrayFolder(self.path / str(number), self._item_count)

    def array(self, number: int, name: str) -> NDArray[Any]:
        if (array := self.arrays(number).get(name)) is None:
            raise _damaged(self.arrays(number).path(name))
        return array

    def seen(self, number: int) -> NDArray[Any]:
        """A signature of each image that the round learned from."""
        try:
            return np.asarray(np.load(self.path / str(number) / _SEEN))
        except (OSError, ValueError, EOFError) as error:
            raise _damaged(self.path / str(number) / _SEEN) from error

    def cases(self, number: int) -> set[int]:
        """The generated cases that a version was given."""
        given = mapped(self.path / str(number) / _CASES)
        return set() if given is None else set(given.tolist())

    def holdout(self, number: int) -> HoldoutPredictions | None:
        try:
            with np.load(self.path / str(number) / _HOLDOUT) as arrays:
                return HoldoutPredictions(**arrays)
        except (OSError, ValueError, EOFError, TypeError, BadZipFile):
            return None

    def add(
        self,
        record: RoundRecord,
        weights: bytes,
        arrays: dict[str, NDArray[Any]],
        seen: NDArray[Any],
        holdout: HoldoutPredictions | None,
        cases: Collection[int] = (),
    ) -> int:
        """The version appears whole or not at all. Returns its number."""
        with draft_folder(self.path) as draft:
            files = {_RECORD: json.dumps(record).encode(), _WEIGHTS: weights, _CONTEXT: self._context_key}
            for name, content in files.items():
                with atomic_write(draft / name) as stream:
                    stream.write(content)
            for name, array in arrays.items():
                ArrayFolder(draft, self._item_count).put(name, array)
            ArrayFolder(draft, len(seen)).put(Path(_SEEN).stem, seen)
            if cases:
                ArrayFolder(draft, len(cases)).put(Path(_CASES).stem, np.array(sorted(cases)))
            if holdout is not None:
                with atomic_write(draft / _HOLDOUT) as stream:
                    np.savez_compressed(stream, **{k: v for k, v in vars(holdout).items() if v is not None})
            # The write lock keeps two rounds from taking one number. Labels may name a version that was deleted.
            with self._database.writing() as connection:
                (named,) = connection.execute("SELECT coalesce(max(model_version), 0) FROM actions").fetchone()
                number: int = max(named, *promotions(connection), *self.numbers()) + 1
                while (self.path / str(number)).exists():
                    number += 1
                patiently(lambda: draft.rename(self.path / str(number)))
        return number

    def promotions(self) -> list[int]:
        with self._database.reading() as connection:
            return promotions(connection)

    def current(self) -> int:
        return self.promotions()[-1]

    def set_promotions(self, numbers: list[int]) -> None:
        with self._database.writing() as connection:
            put_setting(connection, _PROMOTIONS, numbers)
