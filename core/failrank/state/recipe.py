"""The way that a user names a model and describes its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from failrank.files import PathLike


@dataclass(frozen=True, kw_only=True)
class ModelRecipe:
    model: Any = None  # a spec, or a torch module
    weights: PathLike | None = None
    size: int | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
