"""Model versions: one folder for each finished round or added version, and the order in which they were promoted.

Version 0 is the model that the project was made with. `ProjectFolder.home_of` says where its arrays lie.
"""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError, cause_of
from failrank.files import atomic_write, content_digest, patiently
from failrank.records import UNANSWERED, UNUSED, WITH_LABEL, Floats, Ints, Mask
from failrank.results import RoundRecord, StoredVersion
from failrank.store.arrays import ArrayFolder
from failrank.store.class_list import ClassChange, ClassList
from failrank.store.database import CATALOG, Database, get_setting, put_setting
from failrank.store.draft_folders import draft_folder
from failrank.store.mapping import mapped
from failrank.store.settings import Settings
from failrank.store.version_register import Added, FileStamp, Register, earlier_further_models

_PROMOTIONS = "promotions"
_RECORD = "round.json"
WEIGHTS = "weights.safetensors"
_HOLDOUT = "holdout.npz"
_SEEN = "seen.npy"
_CASES = "cases.npy"
_CONTEXT = "context.txt"
_OUTGROWN = "outgrown"
_CLASSES = "classes.json"
_FILES = "files.json"
# Further models are numbered apart, since scripts count on the numbers of the rounds that follow one.
_FIRST_FURTHER = 1001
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
    def __init__(self, path: Path, database: Database, item_count: int, settings: Settings, classes: ClassList) -> None:
        self.path = path
        self._database = database
        self._item_count = item_count
        self._context_key = settings.context_key.encode()
        self._no_model = settings.no_model
        self._classes = classes

    def numbers(self) -> list[int]:
        """Those of all versions but 0."""
        register = self.register()
        return sorted({*self._rounds(), *register.added} - set(register.deleted))

    def rounds(self) -> list[int]:
        return sorted(set(self._rounds()) - set(self.register().deleted))

    def _rounds(self) -> list[int]:
        folders = (file.parent.name for file in self.path.glob(f"*/{_RECORD}"))
        return [int(name) for name in folders if name.isascii() and name.isdecimal()]

    def register(self) -> Register:
        with self._database.reading() as connection:
            return self._register(connection)

    def _register(self, connection: sqlite3.Connection) -> Register:
        """The further models of earlier formats are among them, and the first write stores them so."""
        register = Register.read(connection)
        for number, (name, added) in enumerate(earlier_further_models(connection).items(), _FIRST_FURTHER):
            register.added[number] = added
            register.names[number] = name
        return register

    @contextmanager
    def editing(self) -> Iterator[Register]:
        with self._editing() as (_, register):
            yield register

    @contextmanager
    def _editing(self) -> Iterator[tuple[sqlite3.Connection, Register]]:
        with self._database.writing() as connection:
            register = self._register(connection)
            yield connection, register
            register.write(connection)

    def _next_number(self, connection: sqlite3.Connection, register: Register, further: bool) -> int:
        """Labels may name a version whose folder was deleted by hand."""
        named = (number for (number,) in connection.execute("SELECT DISTINCT coalesce(model_version, 0) FROM actions"))
        used = {*named, *promotions(connection), *self._rounds(), *register.added, *register.deleted}
        number: int = _FIRST_FURTHER if further else max(each for each in {0, *used} if each < _FIRST_FURTHER)
        while number in used or not number or (self.path / str(number)).exists():
            number += 1
        return number

    def added(self, number: int) -> Added | None:
        """None for version 0 and for a round."""
        return self.register().added.get(number) if number else None

    def lineage(self, number: int) -> list[int]:
        """The version and its ancestors. The last, its root, is version 0 or an added one."""
        added = self.register().added if number else {}
        line = [number]
        while line[-1] and line[-1] not in added:
            line.append(self.record(line[-1])["parent"])
        return line

    def root(self, number: int) -> int:
        """Where a damaged record hides it, it is version 0, so that the project still opens."""
        if not (number and self.register().added):
            return 0
        try:
            return self.lineage(number)[-1]
        except FailrankError:
            return 0

    def children(self, number: int) -> list[int]:
        found = []
        for other in self.rounds():
            with suppress(FailrankError):
                found += [other] * (self.record(other)["parent"] == number)
        return found

    def is_from_labels(self, number: int) -> bool:
        """Whether no model is behind the version: it is version 0 of a project without one, or descends from that."""
        return self._no_model and self.root(number) == 0

    def trained_elsewhere(self, number: int) -> Mask:
        """The images that the version has learned and has no earlier prediction for. No figure of it counts them.

        They are those that its root had learned when it was added or, if it is from labels alone, its own round's.
        """
        if number and self.is_from_labels(number) and (use := self.arrays(number).get("use")) is not None:
            return np.asarray(use == WITH_LABEL)
        if (added := self.added(root := self.root(number))) and added.trained_on:
            return np.asarray(self.array(root, "use") == WITH_LABEL)
        return np.zeros(self._item_count, dtype=bool)

    def gaps(self, number: int) -> Mask:
        """The rows whose stored probabilities only hold a place, as the version could not score them."""
        gaps = np.zeros(self._item_count, dtype=bool)
        if (stored := self.arrays(number).leading_rows("gaps")) is not None:
            gaps[: len(stored)] = stored
        return gaps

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
            record.setdefault("cases_left_out", [])
            record.setdefault("robustness_note", "")
            # Up to format 4, a model without gradients was stored with a robustness of 0.
            if (robustness := record["robustness"]) and not (robustness["before"] and robustness["after"]):
                record |= {
                    "robustness": None,
                    "robustness_note": "Not measured: the model's gradients were zero or NaN.",
                }
            if record["holdout"]:
                record["holdout"].setdefault("audit", False)  # Format 1 had no audits.
            return cast(StoredVersion, record)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise FailrankError(f"is missing or damaged: {cause_of(error)}", path=file) from error

    def weights(self, number: int) -> Path:
        return self.path / str(number) / WEIGHTS

    def stamp(self, number: int) -> str:
        """It differs for a version that took the number of a deleted one."""
        if added := self.added(number):
            return added.token
        return (content_digest(self.path / str(number) / _RECORD) or "") if number else ""

    def context_key(self, number: int) -> str:
        """Of the context that the version was trained in. One without the file is from the project's first."""
        file = self.path / str(number) / _CONTEXT
        return file.read_text(errors="replace") if file.exists() else ""

    def outputs(self, number: int) -> list[int]:
        """The id of the class that each of the version's own outputs stands for."""
        return self._of_classes(number, "outputs") or self._classes.first_ids

    def class_list(self, number: int) -> ClassList:
        """The classes when the version was made. Its labels and holdout predictions are codes of these."""
        changes = (ClassChange(**change) for change in self._of_classes(number, "changes"))
        return ClassList(self._classes.first_names, changes)

    def _of_classes(self, number: int, which: str) -> list[Any]:
        """A version without the file is from before the classes could change."""
        file = self.path / str(number) / _CLASSES
        try:
            return list(json.loads(file.read_bytes())[which])
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise _damaged(file) from error

    def is_outgrown(self, number: int) -> bool:
        """Whether a sync has brought images that the version could not score."""
        return (self.path / str(number) / _OUTGROWN).exists()

    def mark_outgrown(self, number: int) -> None:
        with atomic_write(self.path / str(number) / _OUTGROWN):
            pass

    def arrays(self, number: int) -> ArrayFolder:
        """Holds "labels" and "use", "probs" once the version has been scored, and "gaps" if it has had any."""
        return ArrayFolder(self.path / str(number), self._item_count)

    def array(self, number: int, name: str) -> NDArray[Any]:
        if (array := self.arrays(number).get(name)) is None:
            if name != "probs" and (added := self.added(number)) and not added.trained_on:
                return np.full(self._item_count, UNUSED if name == "use" else UNANSWERED, dtype=np.int32)
            raise _damaged(self.arrays(number).path(name))
        return array

    def keep_original(self, probs: Floats, files: list[FileStamp] | None) -> None:
        """Store version 0's probabilities, with the record of the files that gave them."""
        with atomic_write(self.path / "0" / _FILES) as stream:
            stream.write(json.dumps(files).encode())
        self.arrays(0).put("probs", probs)

    def original_files(self) -> list[FileStamp] | None:
        try:
            return cast(list[FileStamp] | None, json.loads((self.path / "0" / _FILES).read_bytes()))
        except (OSError, ValueError):
            return None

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
        outputs: Sequence[int],
        cases: Collection[int] = (),
    ) -> int:
        """The version appears whole or not at all. Returns its number."""
        with draft_folder(self.path) as draft:
            files = {_RECORD: json.dumps(record).encode(), WEIGHTS: weights, _CONTEXT: self._context_key}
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
            with self._numbering(draft, outputs) as (number, register):
                if record["parent"] in register.deleted:
                    raise FailrankError(f"version {record['parent']} was deleted during the round", path=self.path)
        return number

    def add_from_outside(self, draft: Path, added: Added, name: str, outputs: Sequence[int]) -> int:
        """`draft` holds its arrays and its model. Returns its number."""
        with self._numbering(draft, outputs, added.further) as (number, register):
            register.added[number] = added
            register.names[number] = name
        return number

    @contextmanager
    def _numbering(self, draft: Path, outputs: Sequence[int], further: bool = False) -> Iterator[tuple[int, Register]]:
        """The write lock keeps two versions from taking one number."""
        with atomic_write(draft / _CLASSES) as stream:
            changes = [asdict(change) for change in self._classes.changes]
            stream.write(json.dumps({"outputs": list(outputs), "changes": changes}).encode())
        with self._editing() as (connection, register):
            number = self._next_number(connection, register, further)
            yield number, register
            patiently(lambda: draft.rename(self.path / str(number)))

    def delete(self, number: int) -> None:
        with self._editing() as (connection, register):
            if (promoted := promotions(connection))[-1] == number:
                raise FailrankError(f"version {number} is in use; promote another first", path=self.path.parent)
            put_setting(connection, _PROMOTIONS, [each for each, _ in groupby(n for n in promoted if n != number)])
            register.added.pop(number, None)
            register.names.pop(number, None)
            register.hidden = [each for each in register.hidden if each != number]
            register.deleted.append(number)
        shutil.rmtree(self.path / str(number), ignore_errors=True)

    def announce(self) -> None:
        """Have every process that has the project open read it anew, since stored predictions have changed."""
        with self._database.writing() as connection:
            put_setting(connection, CATALOG, uuid.uuid4().hex)

    def promotions(self) -> list[int]:
        with self._database.reading() as connection:
            return promotions(connection)

    def current(self) -> int:
        return self.promotions()[-1]

    def set_promotions(self, numbers: list[int]) -> None:
        """The version in use is never hidden."""
        with self._editing() as (connection, register):
            register.hidden = [number for number in register.hidden if number != numbers[-1]]
            put_setting(connection, _PROMOTIONS, numbers)
