"""What a user asks a new project to be made from, and the quick checks on it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.state.labeled_sets import check_apart

PathLike = str | os.PathLike[str]
MAX_INPUT_SIDE = 4096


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
    weights: PathLike | None = None
    background: bool = False
    ray: str | None = None

    def check(self) -> None:
        if self.background and self.model is not None and not is_path(self.model):
            raise FailrankError(
                "background: a module that is passed in memory cannot go to another process; give it as file.py:factory"
            )
        cluster_named(self.ray)
        if (self.model is None) == (self.probs is None):
            raise FailrankError("give either a model or its probabilities (probs), and not both")
        if self.model is not None and self.images is None:
            raise FailrankError("a model needs a folder of images to run on")
        if self.model is None and any(value is not None for value in (self.size, self.mean, self.std, self.weights)):
            raise FailrankError("size, mean, std and weights describe a model, but no model was given")
        if self.embeddings is not None and self.encoder not in (None, "none"):
            raise FailrankError("give either embeddings or an encoder, and not both")
        if self.images is None and self.encoder not in (None, "none"):
            raise FailrankError("an encoder needs a folder of images to run on")
        folders = (self.holdout, self.train, self.images)
        check_apart(*(None if folder is None else user_path(folder) for folder in folders))


def cluster_named(ray: object) -> str | None:
    """The address of a Ray cluster, or None for this machine."""
    if ray is not None and not (isinstance(ray, str) and ray.strip()):
        raise FailrankError(f"ray: must be a cluster's address, or none, not {ray!r:.60}")
    return None if ray in (None, "none") else str(ray)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def user_path(value: PathLike) -> Path:
    if not is_path(value) or not os.fspath(value):
        raise FailrankError(f"expected a path, not {value!r:.60}")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
