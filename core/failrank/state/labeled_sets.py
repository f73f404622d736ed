"""The training set and the holdout: folders with one sub-folder for each class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError
from failrank.formats.names import ClassMatcher
from failrank.images.scan import list_images
from failrank.obstacles import Lack, Obstacle
from failrank.records import Ints
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog


def class_folders(root: Path, names: Sequence[str]) -> list[str]:
    if loose := next((name for name in names if "/" not in name), None):
        raise FailrankError(f"needs one sub-folder for each class, but {loose} is in none", path=root)
    return sorted({name.partition("/")[0] for name in names})


def classes_of_folders(root: Path, folders: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    matcher = ClassMatcher(classes)
    codes = {}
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


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def origin_obstacle(folder: ProjectFolder, origin: str) -> Obstacle | None:
    """Why the images of "train" or "holdout" cannot be had, if they cannot. The pool has no obstacle here."""
    if origin == "train":
        return _absence(folder.training_root(), Lack.NO_TRAINING_SET, Lack.TRAINING_SET_GONE)
    if origin == "holdout":
        return _absence(folder.holdout_root(), Lack.NO_HOLDOUT, Lack.HOLDOUT_GONE)
    return None


def labeled_origin(folder: ProjectFolder, origin: str) -> tuple[Path, list[str], Ints]:
    root = {"train": folder.training_root(), "holdout": folder.holdout_root()}.get(origin)
    if root is None:
        return folder.pool_root(), folder.names, LabelLog(folder.database, len(folder.names)).answers().codes
    return root, *read_labeled_set(root, folder.classes)


def _absence(root: Path | None, never_given: Lack, gone: Lack) -> Obstacle | None:
    if root is None:
        return Obstacle(never_given)
    return None if root.is_dir() else Obstacle(gone, root)
