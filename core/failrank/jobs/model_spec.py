"""From the way that a user names a model to its stored settings, and from those to a classifier."""

import math
import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from failrank.errors import FailrankError
from failrank.jobs.recipe import LARGEST_INPUT_SIDE, Recipe, is_path, user_path
from failrank.store.settings import Location, ModelSettings

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier


def model_settings(recipe: Recipe, project: Path) -> ModelSettings:
    if recipe.size is not None and not (isinstance(recipe.size, Integral) and 0 < recipe.size <= LARGEST_INPUT_SIDE):
        raise FailrankError(f"size: must be a whole number from 1 to {LARGEST_INPUT_SIDE}, not {recipe.size!r}")
    size = (int(recipe.size), int(recipe.size)) if recipe.size else None
    mean, std = _channels("mean", recipe.mean), _channels("std", recipe.std)
    if std and min(std) <= 0:
        raise FailrankError("std: must be above zero")
    if mean and max(mean) > 1:
        raise FailrankError("mean: applies to pixels in [0, 1]; divide mean and std by 255")
    if not is_path(recipe.model):
        return ModelSettings(type(recipe.model).__name__, None, None, size, mean, std, loadable=False)
    name, path, factory = _parse_spec(os.fspath(recipe.model))
    return ModelSettings(name, Location.of(path, project) if path else None, factory, size, mean, std)


def prepare_model(
    model: ModelSettings, recipe: Recipe, project: Path, sample: list[Image.Image], notes: list[str]
) -> tuple[ModelSettings, "Classifier"]:
    from failrank.models.loading import native_size

    module = None if is_path(recipe.model) else recipe.model
    if model.size is None and (module is not None or model.factory is not None):
        size = native_size(sample)
        model = replace(model, size=size)
        if any(image.size != size for image in sample):
            notes.append(f"No input size was given, so the model gets images at {size[0]}×{size[1]}.")
    return model, load_classifier(model, project, module)


def load_classifier(settings: ModelSettings, project: Path, module: object = None) -> "Classifier":
    """The model that the settings name, or else `module`. Anything but a Hugging Face model needs a size."""
    from failrank.models import factory, loading  # Imports torch.

    location = settings.location.find(project) if settings.location else None
    if location and settings.factory is not None:
        module = factory.call_factory(location, settings.factory)
    if module is not None and settings.size:
        return loading.wrap_module(settings.name, module, settings.size, settings.mean, settings.std)
    return loading.load_hub_classifier(str(location or settings.name), settings.size, settings.mean, settings.std)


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
