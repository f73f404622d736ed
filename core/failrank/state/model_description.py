"""Checking how a user describes a model's input and outputs, and completing that from the model itself."""

import math
import re
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from PIL import Image

from failrank.errors import FailrankError
from failrank.models.description import MIN_CROP, OUTPUTS, SCALES, size_text
from failrank.records import MAX_INPUT_SIDE
from failrank.state.recipe import ModelRecipe
from failrank.store.settings import ModelSettings

if TYPE_CHECKING:
    from failrank.models.loaded import Loaded


def described_settings(recipe: ModelRecipe) -> dict[str, Any]:
    """The fields of `ModelSettings` that the user's words decide."""
    if recipe.outputs is not None and recipe.outputs not in OUTPUTS:
        raise FailrankError(f"outputs: must be one of {', '.join(OUTPUTS)}, not {recipe.outputs!r}")
    if recipe.bgr not in (None, True, False):
        raise FailrankError(f"bgr: must be True or False, not {recipe.bgr!r}")
    mean, std = _normalisation(recipe)
    bgr = None if recipe.bgr is None else bool(recipe.bgr)
    sizes = {"size": _size(recipe.size), "crop": _crop(recipe.crop)}
    return {**sizes, "mean": mean, "std": std, "bgr": bgr, "outputs": recipe.outputs}


def with_own_steps(
    model: ModelSettings, loaded: "Loaded", crop_given: bool, sample: list[Image.Image], notes: list[str]
) -> ModelSettings:
    """Each step of preprocessing that the user left open is the model's own."""
    from failrank.models.loading import native_size
    from failrank.models.resizing import input_size, measured

    if loaded.prepare is None:
        size = model.size or loaded.form.size or native_size(sample)
        if not (model.size or loaded.form.size) and any(image.size != size for image in sample):
            notes.append(f"No input size was given, so the model gets images at {size_text(*size)}.")
        if loaded.crop and not crop_given:
            notes.append(f"{model.name} is marked as an Ultralytics classifier, so it gets the centre of each image.")
        return replace(model, size=size, crop=model.crop if crop_given else loaded.crop)
    own_size = input_size(loaded.prepare)
    is_own_size = model.size is None or model.size == own_size == input_size(loaded.prepare, (96, 64))
    if is_own_size and not crop_given:
        return replace(model, size=None)
    model = replace(model, size=model.size or own_size, bgr=loaded.bgr if model.bgr is None else model.bgr)
    if (own := measured(loaded.prepare)) is None:
        if not crop_given:
            notes.append(f"The preprocessing of {model.name} pads images. With --size they are stretched instead.")
        return model
    model = replace(model, resample=own.resample)
    return model if crop_given else replace(model, crop=own.crop, stretch=own.stretch)


def _size(given: Any) -> tuple[int, int] | None:
    """The user's height and width become width and height."""
    if given is None:
        return None
    sides = list(given) if isinstance(given, list | tuple) else [given]
    if isinstance(given, str) and (found := re.fullmatch(r"\s*(\d{1,9})(?:[\sxX×,]+(\d{1,9}))?\s*", given)):
        sides = [int(side) for side in found.groups() if side]
    if len(sides) not in (1, 2) or not all(
        isinstance(side, Integral) and 0 < int(side) <= MAX_INPUT_SIDE for side in sides
    ):
        raise FailrankError(
            f"size: must be a whole number from 1 to {MAX_INPUT_SIDE}, or two for height and width, not {given!r}"
        )
    return int(sides[-1]), int(sides[0])


def _crop(given: Any) -> float | None:
    if given is None or given is False:
        return None
    if not (isinstance(given, Real) and MIN_CROP <= float(given) <= 1):
        raise FailrankError(
            f"crop: must be the share of the side to keep, from {MIN_CROP} to 1, as in 0.875; got {given!r}"
        )
    return float(given)


def _normalisation(recipe: ModelRecipe) -> tuple[list[float] | None, list[float] | None]:
    """The mean and std for pixels in [0, 1]."""
    mean = _channels("mean", recipe.mean)
    std = _channels("std", recipe.std)
    if recipe.scale is not None and recipe.scale not in SCALES:
        raise FailrankError(f"scale: must be 1 or 255, not {recipe.scale!r}")
    if std and min(std) <= 0:
        raise FailrankError("std: must be above zero")
    if recipe.scale == 255:
        if mean and max(mean) > 255:
            raise FailrankError("mean: must be at most 255")
        return [value / 255 for value in mean or [0]], [value / 255 for value in std or [1]]
    if mean and max(mean) > 1:
        raise FailrankError("mean: applies to pixels in [0, 1]; divide mean and std by 255, or give --scale 255")
    return mean, std


def _channels(argument: str, given: Any) -> list[float] | None:
    if given is None:
        return None
    try:
        parts: Any = given.replace(",", " ").split() if isinstance(given, str) else given
        values = [float(part) for part in (parts if hasattr(parts, "__len__") else [parts])]
    except (TypeError, ValueError):
        values = []
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise FailrankError(f"{argument}: needs one number, or three, one for each channel; got {given!r}")
    return values
