"""The way that a user names a model and describes its input and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from failrank.files import PathLike


@dataclass(frozen=True, kw_only=True)
class ModelRecipe:
    model: Any = None  # a spec, or a torch module
    weights: PathLike | None = None
    size: int | Sequence[int] | str | None = None  # one side, or height and width
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    crop: bool | float | None = None
    bgr: bool | None = None
    scale: int | None = None
    outputs: str | None = None

    def described(self) -> list[str]:
        """The arguments that were given to describe the model."""
        names = (field.name for field in fields(ModelRecipe) if field.name != "model")
        return [name for name in names if getattr(self, name) is not None]
