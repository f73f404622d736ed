"""A project folder: what it holds, and the catalog that a new one starts with."""

import copy
import hashlib
import json
import re
import shutil
import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from failrank.errors import FailrankError
from failrank.files import content_digest, patiently
from failrank.records import Ints, Mask
from failrank.store.array_sets import ArraySets
from failrank.store.arrays import ArrayFolder
from failrank.store.audits import Audits
from failrank.store.backlog import Backlog
from failrank.store.cases import Cases
from failrank.store.class_list import ClassList
from failrank.store.database import CATALOG, Database, get_setting, put_setting
from failrank.store.finishing import Finishing
from failrank.store.job_marks import JobMarks
from failrank.store.label_log import LabelLog
from failrank.store.pair_samples import PairSamples
from failrank.store.pictures import Pictures
from failrank.store.scratch import ScratchCache
from failrank.store.settings import Location, Settings
from failrank.store.thumbnails import Thumbnails
from failrank.store.versions import Versions

_INPUTS = "inputs"
_CACHE = "cache"
_SETS = "sets"
_VERSIONS = "versions"
_DATABASE = "failrank.db"
# The database goes in last: a folder is a project once it has one.
PARTS = (_INPUTS, _CACHE, _VERSIONS, _DATABASE)
JOURNAL = "indexed"
# Not every project has this setting: where its images were unpacked or listed from.
SOURCE = "source"
# A token of the last sync that renamed items; and while some wait to be indexed, "waiting" of "total".
NAMING = "naming"
BACKLOG = "backlog"
_RETIRED = "/.removed/"
_IMAGES_COMPARED = 15

Value = TypeVar("Value")


def is_project(path: Path) -> bool:
    try:
        return (path / _DATABASE).is_file()
    except OSError:
        return False


def retired_name(row: int, name: str) -> str:
    """For an image that has left the pool. It keeps its row and its labels, in case it comes back."""
    return f"{_RETIRED}{row}/{name}"


def is_retired(name: str) -> bool:
    return name.startswith(_RETIRED)


def last_name(name: str) -> str:
    """What an item was called while it was in the pool."""
    return name.removeprefix(_RETIRED).partition("/")[2] if is_retired(name) else name


class ProjectFolder:
    def __init__(self, path: Path) -> None:
        if not is_project(path):
            raise FailrankError("not a failrank project; make one with `failrank init`", path=path)
        self.path = path.resolve()
        self.database = Database(self.path / _DATABASE)
        self.read_only = self.database.is_read_only()
        self.database.upgrade()
        with self.database.reading() as connection:
            self.class_list = ClassList.read(connection)
            self.names: list[str] = [name for (name,) in connection.execute("SELECT name FROM items ORDER BY row")]
            self.catalog = get_setting(connection, CATALOG)
            self.naming: str | None = get_setting(connection, NAMING)
            self.waiting: int = (get_setting(connection, BACKLOG) or {}).get("waiting", 0)
            project = get_setting(connection, "id")
        self.classes = self.class_list.names
        # Unlike the id, this tells a copy from its original.
        self.identity = f"{project}-{hashlib.sha256(bytes(self.path)).hexdigest()[:8]}"
        key = hashlib.sha256(ascii((self.identity, self.catalog)).encode()).hexdigest()[:16]
        self._scratch = ScratchCache(self.path / _CACHE, key) if self.read_only else None
        self._cache_path = self._scratch.path if self._scratch else self.path / _CACHE
        self.journal = self._cache_path / JOURNAL
        self.thumbnails = Thumbnails(self._cache_path)
        self.backlog = self.backlog_of(self.path)
        self.cases = Cases(self.path / _INPUTS / "cases", self.database, self.class_list)
        self.pictures = Pictures(self.database)
        self.settings, self._fingerprint = self._read_settings()
        self._size_parts()
        self._image_root: Path | None = None

    def _size_parts(self) -> None:
        rows = len(self.names)
        context = self.settings.context_key
        self.removed: Mask = np.array([is_retired(name) for name in self.names])
        self.inputs = ArrayFolder(self.path / _INPUTS, rows)
        self.versions = Versions(self.path / _VERSIONS, self.database, rows, self.settings, self.class_list)
        self.audits = Audits(self.database, rows)
        self.pair_samples = PairSamples(self.database, rows)
        self.finishing = Finishing(self.database, rows, self.class_list)
        # Each context has its own names, so that no process reads or writes another's. `model_cache` outlasts them.
        self.cache = ArrayFolder(self._cache_path, rows, key=f"{self._fingerprint}{context}")
        self.model_cache = ArrayFolder(self._cache_path, rows, key=self._fingerprint)
        # For arrays that change throughout when the pool grows, so that the new ones can lie beside those in use.
        self.sized_cache = ArrayFolder(self._cache_path, rows, key=f"{rows}-{self._fingerprint}{context}")
        self.cached_sets = ArraySets(self._cache_path / f"{_SETS}{context}", rows)

    def label_log(self) -> LabelLog:
        return LabelLog(self.database, len(self.names), self.class_list)

    def grown_by(self, names: Sequence[str]) -> "ProjectFolder":
        """As it will be once these items are added, to write their arrays first."""
        grown = copy.copy(self)
        grown.names = [*self.names, *names]
        vars(grown).pop("row_of", None)
        grown._size_parts()
        return grown

    def with_encoder(self, name: str, side: int) -> "ProjectFolder":
        """As it will be once the pool is embedded again, to write that context's arrays first."""
        drafted = copy.copy(self)
        key = uuid.uuid4().hex[:8]
        drafted.settings = replace(
            self.settings, context="encoder", encoder=name, encoder_side=side, side_always_holds=True, context_key=key
        )
        drafted._size_parts()
        return drafted

    @staticmethod
    def backlog_of(path: Path) -> Backlog:
        return Backlog(path / _INPUTS / BACKLOG)

    @staticmethod
    def job_marks_of(path: Path) -> JobMarks:
        return JobMarks(path / _CACHE / "jobs")

    def indexing_counts(self) -> tuple[int, int, int] | None:
        """As they stand now: the items, the images that wait, and all that were listed. None if none waits."""
        with self.database.reading() as connection:
            (last,) = connection.execute("SELECT max(row) FROM items").fetchone()
            backlog = get_setting(connection, BACKLOG)
        return (last + 1, backlog["waiting"], backlog["total"]) if backlog else None

    def reload_settings(self) -> None:
        """Those of another context do not go with this one's arrays. `was_synced` tells of them."""
        if (settings := self._read_settings()[0]).context_key == self.settings.context_key:
            self.settings = settings

    def was_synced(self) -> bool:
        """Whether the items, classes or context have changed since, or the folder has become writable or read-only."""
        if self.read_only != self.database.is_read_only():
            return True
        with self.database.reading() as connection:
            return bool(get_setting(connection, CATALOG) != self.catalog)

    def source(self) -> Path | None:
        """What a sync reads: the image root, or the archive or table that it comes from."""
        with self.database.reading() as connection:
            stored = get_setting(connection, SOURCE)
        in_place = not stored or (self.settings.images and stored == asdict(self.settings.images))
        return self.image_root() if in_place else Location(**stored).find(self.path)

    def unused_copies(self, part: str) -> list[Path]:
        """The folders that "images", "train" or "holdout" were once unpacked into."""
        used = [root for root in (self.image_root(), self.training_root(), self.holdout_root()) if root]
        copies = (
            path for path in self.inputs.folder.glob("*") if re.fullmatch(rf"{part}-(0|[0-9a-f]{{8}})", path.name)
        )
        return [path for path in copies if not any(root.is_relative_to(path) for root in used)]

    def forget_cached_results(self) -> None:
        """Those that name items."""
        for file in (*self.cache.folder.glob("report-*.json"), *self.cache.folder.glob("comparison-*.json")):
            file.unlink(missing_ok=True)

    def forget_derived_arrays(self) -> None:
        """All in the cache but the probabilities and the embeddings."""
        self.cache.drop_all(spared=[self.model_cache.path("probs"), self.cache.path("embeddings")])
        shutil.rmtree(self.cached_sets.folder, ignore_errors=True)

    def forget_other_contexts(self, lasting: tuple[str, ...], results: tuple[str, ...]) -> None:
        """Their arrays go unless the name begins with one of `lasting`, and their JSON if with one of `results`."""
        cache = self.cache.folder
        arrays = [file for file in cache.glob("*.np[yz]") if not file.name.startswith(lasting)]
        for file in (*arrays, *(file for file in cache.glob("*.json") if file.name.startswith(results))):
            if not file.stem.endswith(self.cache.path("").stem):
                with suppress(OSError):  # Another process may be deleting too.
                    patiently(file.unlink)
        for sets in set(cache.glob(f"{_SETS}*")) - {self.cached_sets.folder}:
            shutil.rmtree(sets, ignore_errors=True)

    def _read_settings(self) -> tuple[Settings, str]:
        with self.database.reading() as connection:
            rows = connection.execute("SELECT * FROM settings")
            values = {key: json.loads(value) for key, value in rows}
        own = {field.name: values[field.name] for field in fields(Settings) if field.name in values}
        if self._scratch:
            own["notes"] = list(dict.fromkeys([*own["notes"], *self._scratch.get("notes")]))
        return Settings.from_values(own), values["fingerprint"]

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names) if not self.removed[row]}

    def rows_of(self, names: Sequence[str]) -> Ints:
        """Of those that are still items."""
        return np.array([self.row_of[name] for name in names if name in self.row_of], dtype=np.int64)

    def by_row(self, values: Mapping[str, Value]) -> dict[int, Value]:
        """Names that are not items are passed over."""
        return {self.row_of[name]: value for name, value in values.items() if name in self.row_of}

    def home_of(self, array: str) -> ArrayFolder:
        """The cache for "probs" or "embeddings" that can be computed again; the inputs for those that cannot.

        Once there is a version to compare them with, "probs" lie among the versions, as the model may be overwritten.
        """
        context = self.settings.context
        model = self.settings.model
        from_model = array == "probs" or context == "model"
        computable = bool(model and model.loadable) if from_model else context == "encoder"
        if not computable:
            return self.inputs
        if array != "probs":
            return self.cache
        return kept if (kept := self.versions.arrays(0)).path("probs").exists() else self.model_cache

    def image_root(self) -> Path | None:
        """Beside the project if the images there are its own, or else where they were. It may not exist."""
        if self.settings.images and not (self._image_root and self._image_root.is_dir()):
            beside, original = self.settings.images.candidates(self.path)
            own_copy = self.settings.images.relative.startswith(f"{_INPUTS}/")
            self._image_root = beside if own_copy or beside == original or self.holds_images(beside) else original
        return self._image_root

    def pool_root(self) -> Path:
        """As `image_root`, for work that cannot do without images."""
        if (root := self.image_root()) is None:
            raise FailrankError("was made from arrays alone and has no images", path=self.path)
        return root

    def move_image_root(self, root: Path) -> None:
        if not self.holds_images(root):
            raise FailrankError(f"does not hold this project's images, such as {next(iter(self.row_of))}", path=root)
        in_place = self.source() == self.image_root()
        self._update_settings(replace(self.settings, images=Location.of(root, self.path)))
        if in_place:
            with self.database.writing() as connection:
                put_setting(connection, SOURCE, None)
        self._image_root = None

    def training_root(self) -> Path | None:
        return self.settings.train.find(self.path) if self.settings.train else None

    def holdout_root(self) -> Path | None:
        return self.settings.holdout.find(self.path) if self.settings.holdout else None

    def set_labeled_sets(self, train: Path | None, holdout: Path | None) -> None:
        """None leaves that set as it is."""
        self._update_settings(
            replace(
                self.settings,
                train=Location.of(train, self.path) if train else self.settings.train,
                holdout=Location.of(holdout, self.path) if holdout else self.settings.holdout,
            )
        )

    def record_given_arrays(self, files: Mapping[str, Path], partial_probs: bool) -> None:
        old = self.settings
        places = {kind: Location.of(file, self.path) for kind, file in files.items()}
        self._update_settings(
            replace(old, array_files=old.array_files | places, partial_probs=old.partial_probs or partial_probs)
        )

    def set_pixel_ranges(self, ranges: dict[str, list[float]] | None) -> None:
        self._update_settings(replace(self.settings, pixel_ranges=ranges))

    def add_note(self, note: str) -> None:
        if self._scratch:
            self._scratch.add("notes", {note: None})
            self.reload_settings()
        else:
            self._update_settings(replace(self.settings, notes=list(dict.fromkeys([*self.settings.notes, note]))))

    def _update_settings(self, settings: Settings) -> None:
        old = asdict(self.settings)
        changes = [(json.dumps(value), key) for key, value in asdict(settings).items() if value != old[key]]
        with self.database.writing() as connection:
            connection.executemany("INSERT OR REPLACE INTO settings (value, key) VALUES (?, ?)", changes)
        self.settings = settings

    def holds_images(self, root: Path) -> bool:
        rows = np.flatnonzero(~self.removed)
        query = "SELECT name, digest FROM items WHERE row = ?"
        rows = rows[:: len(rows) // _IMAGES_COMPARED + 1]
        with self.database.reading() as connection:
            sample = [connection.execute(query, [row]).fetchone() for row in rows.tolist()]
        return 2 * sum(content_digest(root / name) == digest for name, digest in sample) > len(sample)

    def set_aside(self) -> dict[str, str]:
        """The files that take no part, with the reason for each."""
        with self.database.reading() as connection:
            stored = dict(connection.execute("SELECT name, reason FROM set_aside ORDER BY name"))
        return stored | self._scratch.get("set-aside") if self._scratch else stored

    def usable(self) -> Mask:
        """The items that are neither set aside nor removed."""
        usable = ~self.removed
        usable[[self.row_of[name] for name in self.set_aside() if name in self.row_of]] = False
        return usable

    def add_set_aside(self, reasons: dict[str, str]) -> None:
        """Only a sync takes them in again, since it computes their rows in every array."""
        if self._scratch:
            self._scratch.add("set-aside", reasons)
        else:
            with self.database.writing() as connection:
                insert_set_aside(connection, reasons)


def write_catalog(
    folder: Path,
    settings: Settings,
    classes: Sequence[str],
    names: Sequence[str],
    digests: Sequence[str | None],
    set_aside: dict[str, str],
    source: Location | None,
) -> ProjectFolder:
    """Make the database of a new project. `digests` is empty for a pool without images."""
    values = asdict(settings)
    values["fingerprint"] = hashlib.sha256(json.dumps([values, digests]).encode()).hexdigest()[:16]
    values[SOURCE] = source and asdict(source)
    items = [(row, name, digests[row] if digests else None) for row, name in enumerate(names)]
    database = Database(folder / _DATABASE)
    database.create()
    with database.writing() as connection:
        connection.executemany("INSERT INTO settings VALUES (?, ?)", [(k, json.dumps(v)) for k, v in values.items()])
        connection.executemany("INSERT INTO classes (id, name) VALUES (?, ?)", enumerate(classes))
        connection.executemany("INSERT INTO items VALUES (?, ?, ?)", items)
        insert_set_aside(connection, set_aside)
    return ProjectFolder(folder)


def insert_set_aside(connection: sqlite3.Connection, reasons: dict[str, str]) -> None:
    # A file name that is not valid Unicode is kept in escaped form.
    rows = [[text.encode(errors="backslashreplace").decode() for text in pair] for pair in reasons.items()]
    connection.executemany("INSERT OR REPLACE INTO set_aside VALUES (?, ?)", rows)
