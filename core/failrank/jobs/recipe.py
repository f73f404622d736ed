"""What a user asks a new project to be made from, and the quick checks on it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.jobs.labeled_sets import check_apart
from failrank.store.settings import Location, ModelSettings

PathLike = str | os.PathLike[str]
LARGEST_INPUT_SIDE = 4096


@dataclass(frozen=True)
class Recipe:
    """The arguments of `Project.create`."""

    images: PathLike | None = None
    model: Any = None
    probs: Any = None
    embeddings: Any = None
    classes: PathLike | Sequence[str] | None = None
    train: PathLike | None = None
    holdout: PathLike | None = None
    labels: PathLike | None = None
    truth: PathLike | None = None
    encoder: str | None = None
    size: int | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    metadata: PathLike | None = None

    def check(self) -> None:
        if (self.model is None) == (self.probs is None):
            raise FailrankError("give either a model or its probabilities (probs), and not both")
        if self.model is not None and self.images is None:
            raise FailrankError("a model needs a folder of images to run on")
        if self.model is None and any(value is not None for value in (self.size, self.mean, self.std)):
            raise FailrankError("size, mean and std describe a model's input, but no model was given")
        if self.embeddings is not None and self.encoder not in (None, "none"):
            raise FailrankError("give either embeddings or an encoder, and not both")
        if self.images is None and self.encoder not in (None, "none"):
            raise FailrankError("an encoder needs a folder of images to run on")
        folders = (self.holdout, self.train, self.images)
        check_apart(*(None if folder is None else user_path(folder) for folder in folders))

    def model_settings(self, project: Path) -> ModelSettings:
        if self.size is not None and not (isinstance(self.size, Integral) and 0 < self.size <= LARGEST_INPUT_SIDE):
            raise FailrankError(f"size: must be a whole number from 1 to {LARGEST_INPUT_SIDE}, not {self.size!r}")
        size = (int(self.size), int(self.size)) if self.size else None
        mean, std = _channels("mean", self.mean), _channels("std", self.std)
        if std and min(std) <= 0:
            raise FailrankError("std: must be above zero")
        if mean and max(mean) > 1:
            raise FailrankError("mean: applies to pixels in [0, 1]; divide mean and std by 255")
        if not is_path(self.model):
            return ModelSettings(type(self.model).__name__, None, None, size, mean, std, loadable=False)
        name, path, factory = _parse_spec(os.fspath(self.model))
        return ModelSettings(name, Location.of(path, project) if path else None, factory, size, mean, std)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def user_path(value: PathLike) -> Path:
    if not is_path(value) or not os.fspath(value):
        raise FailrankError(f"expected a path, not {value!r:.60}")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def _parse_spec(spec: str) -> tuple[str, Path | None, str | None]:
    """The model's name, its file or folder, and its factory."""
    file, _, factory = spec.rpartition(":")
    if file.endswith(".py"):
        path = user_path(file)
        if not path.is_file():
            raise FailrankError(f"{file}: no such file")
        return f"{path.name}:{factory}", path, factory
    path = user_path(spec)
    if spec.endswith(".py"):
        raise FailrankError(f"{spec}: name the function that builds the model, as in {path.name}:load")
    if path.is_dir():
        return path.resolve().name, path, None
    if path.is_file():
        raise FailrankError(f"{spec}: not a supported model; load it in a function and pass file.py:factory")
    if spec.count("/") > 1 or spec.startswith((".", "/", "~")):
        raise FailrankError(f"{spec}: no such file or folder")
    return spec, None, None


def _channels(argument: str, given: Any) -> list[float] | None:
    if given is None:
        return None
    try:
        parts: Any = given.replace(",", " ").split() if isinstance(given, str) else given
        values = [float(part) for part in (parts if hasattr(parts, "__len__") else [parts])]
    except (TypeError, ValueError):
        values = []
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise FailrankError(f"{argument}: needs one number, or three for red, green and blue; got {given!r}")
    return values
