"""What a user asks a project to be made from or to take in, and the quick checks on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from failrank.errors import FailrankError
from failrank.files import PathLike, is_path, user_path
from failrank.formats.labels.choices import NO_CHOICES, TableChoices
from failrank.images.scale import given_ranges
from failrank.inference.ray_connection import cluster_named
from failrank.records import check_whole
from failrank.state.labeled_sets import check_apart
from failrank.state.recipe import ModelRecipe

DEMO_FOLDER = "failrank-demo"
NOTHING_TO_LEARN_FROM = "a project without a model learns from the images' embeddings"
MIN_ENCODER_SIZE = 28
MAX_ENCODER_SIZE = 1024


def _check_encoder_size(size: int | None) -> None:
    if size is not None:
        check_whole("encoder size", size, MIN_ENCODER_SIZE, MAX_ENCODER_SIZE)


@dataclass(frozen=True, kw_only=True)
class Recipe(ModelRecipe):
    """It holds the arguments of `Project.create`."""

    images: PathLike | None = None
    probs: Any = None
    embeddings: Any = None
    classes: PathLike | Sequence[str] | Mapping[int, str] | Mapping[str, int] | None = None
    train: PathLike | None = None
    holdout: PathLike | None = None
    labels: PathLike | None = None
    truth: PathLike | None = None
    table: TableChoices = NO_CHOICES  # for the labels and the truth
    encoder: str | None = None
    encoder_size: int | None = None
    metadata: PathLike | None = None
    pixel_range: str | Sequence[float] | None = None
    background: bool = False
    ray: str | None = None

    @property
    def has_no_model(self) -> bool:
        return self.model is None and self.probs is None

    def check(self) -> None:
        if self.background and self.model is not None and not is_path(self.model):
            raise FailrankError(
                "background: a module that is passed in memory cannot go to another process; give it as file.py:factory"
            )
        cluster_named(self.ray)
        if given_ranges(self.pixel_range) and self.images is None:
            raise FailrankError("a pixel range describes images, but none were given")
        if self.model is not None and self.probs is not None:
            raise FailrankError("give either a model or its probabilities (probs), and not both")
        if self.has_no_model and self.embeddings is None:
            if self.images is None:
                raise FailrankError("give images, embeddings, or a model's probabilities (probs)")
            if self.encoder == "none":
                raise FailrankError(f"{NOTHING_TO_LEARN_FROM}, so the encoder cannot be none")
        if self.model is not None and self.images is None:
            raise FailrankError("a model needs a folder of images to run on")
        if self.model is None and (described := self.described()):
            raise FailrankError(f"{', '.join(described)}: given to describe a model, but no model was given")
        if self.embeddings is not None and self.encoder not in (None, "none"):
            raise FailrankError("give either embeddings or an encoder, and not both")
        if self.images is None and self.encoder not in (None, "none"):
            raise FailrankError("an encoder needs a folder of images to run on")
        _check_encoder_size(self.encoder_size)
        if self.encoder_size and (self.images is None or self.embeddings is not None or self.encoder == "none"):
            raise FailrankError("an encoder size was given, but no encoder runs: that takes images, and no embeddings")
        folders = (self.holdout, self.train, self.images)
        check_apart(*(None if folder is None else user_path(folder) for folder in folders))


@dataclass(frozen=True)
class SyncRequest:
    images: PathLike | None = None  # where the pool is now, if not where it was
    probs: Any = None  # for the new images, in a project that cannot compute its own
    embeddings: Any = None
    ray: str | None = None


@dataclass(frozen=True)
class Embedding:
    """It holds the arguments of `Project.embed`."""

    encoder: str | None = None
    encoder_size: int | None = None
    ray: str | None = None

    def check(self) -> None:
        cluster_named(self.ray)
        _check_encoder_size(self.encoder_size)
        if self.encoder is not None and (not is_path(self.encoder) or self.encoder in ("", "none")):
            raise FailrankError(f"encoder: must be a Hugging Face name or folder, not {self.encoder!r:.60}")


@dataclass(frozen=True)
class Attachment:
    """Each part that is given takes the place of the project's own."""

    train: PathLike | None = None
    holdout: PathLike | None = None
    metadata: PathLike | None = None
