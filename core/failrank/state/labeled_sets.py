"""The training set and the holdout: folders with one sub-folder for each class."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError, reported_as
from failrank.formats.metadata_csv import read_metadata
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.images.scan import list_images
from failrank.records import Ints, Progress, no_progress
from failrank.sources.opening import open_labeled_set
from failrank.state.partial import split_early, waiting_names
from failrank.store.catalog import attach_metadata
from failrank.store.folder import ProjectFolder


def class_folders(root: Path, names: Sequence[str]) -> list[str]:
    if loose := next((name for name in names if "/" not in name), None):
        raise FailrankError(f"needs one sub-folder for each class, but {loose} is in none", path=root)
    return sorted({name.partition("/")[0] for name in names})


def classes_of_folders(root: Path, folders: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    matcher, codes = ClassMatcher(classes), {}
    for folder in folders:
        if (code := matcher.find_name_or_index(folder)) is None:
            raise FailrankError(f"the sub-folder {folder!r} is not one of the classes", path=root)
        codes[folder] = code
    return codes


def read_labeled_set(root: Path, classes: Sequence[str]) -> tuple[list[str], Ints]:
    """The images' names, and their classes."""
    names = list_images(root)
    codes = classes_of_folders(root, class_folders(root, names), classes)
    return names, np.array([codes[name.partition("/")[0]] for name in names])


def check_apart(holdout: Path | None, train: Path | None, pool: Path | None) -> None:
    for role, other in (("training set", train), ("pool", pool)):
        if holdout is not None and other is not None and _overlap(holdout.resolve(), other.resolve()):
            raise FailrankError(f"a holdout must not share its folder with the {role}", path=holdout)


def attach(
    folder: ProjectFolder,
    train: Path | None,
    holdout: Path | None,
    metadata: Path | None,
    progress: Progress = no_progress,
) -> list[str]:
    """Give a project any of these, in place of what it has. Returns notes."""
    if train is None and holdout is None and metadata is None:
        raise FailrankError("give a training set, a holdout or a metadata file")
    check_apart(holdout or folder.holdout_root(), train or folder.training_root(), folder.source())
    waiting = waiting_names(folder) if metadata else []
    items = ItemMatcher([*folder.names, *waiting], folder.image_root())
    fields, notes = read_metadata(metadata, items) if metadata else ({}, [])
    try:
        sets = {"train": train, "holdout": holdout}
        folder.set_labeled_sets(*(_opened(folder, part, source, progress) for part, source in sets.items()))
    finally:
        for copy in (*folder.unused_copies("train"), *folder.unused_copies("holdout")):
            shutil.rmtree(copy, ignore_errors=True)
    if fields:
        attach_metadata(folder, {field: split_early(folder, waiting, cells) for field, cells in fields.items()})
    return notes


def _opened(folder: ProjectFolder, part: str, source: Path | None, progress: Progress) -> Path | None:
    if source is None:
        return None
    root = open_labeled_set(source, folder.inputs.folder / f"{part}-{uuid.uuid4().hex[:8]}", progress)[0]
    with reported_as(root, source):
        read_labeled_set(root, folder.classes)
    return root


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
