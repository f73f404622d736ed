"""From the way that a user names a model to its stored settings, and from those to a classifier."""

import math
import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from failrank.errors import FailrankError
from failrank.files import is_path, user_path
from failrank.models.file_kinds import MODEL_SUFFIXES, model_file_kind
from failrank.records import MAX_INPUT_SIDE
from failrank.state.recipe import ModelRecipe
from failrank.store.settings import Location, ModelKind, ModelSettings

if TYPE_CHECKING:
    from torch.nn import Module

    from failrank.models.classifier import Classifier
    from failrank.models.input_form import InputForm
    from failrank.models.loaded import Loaded


def model_settings(recipe: ModelRecipe, project: Path) -> ModelSettings:
    if recipe.size is not None and not (isinstance(recipe.size, Integral) and 0 < recipe.size <= MAX_INPUT_SIDE):
        raise FailrankError(f"size: must be a whole number from 1 to {MAX_INPUT_SIDE}, not {recipe.size!r}")
    size = (int(recipe.size), int(recipe.size)) if recipe.size else None
    mean = _channels("mean", recipe.mean)
    std = _channels("std", recipe.std)
    if std and min(std) <= 0:
        raise FailrankError("std: must be above zero")
    if mean and max(mean) > 1:
        raise FailrankError("mean: applies to pixels in [0, 1]; divide mean and std by 255")
    if not is_path(recipe.model):
        if recipe.weights is not None:
            raise FailrankError("weights: a module that is passed in memory must hold its weights already")
        return ModelSettings(type(recipe.model).__name__, None, None, size, mean, std, loadable=False, kind="module")
    kind, name, path, factory = _parse_spec(os.fspath(recipe.model))
    location = Location.of(path, project) if path else None
    weights = _weights(recipe, kind, project)
    return ModelSettings(name, location, factory, size, mean, std, kind=kind, weights=weights)


def prepare_model(
    model: ModelSettings, recipe: ModelRecipe, project: Path, sample: list[Image.Image], notes: list[str]
) -> tuple[ModelSettings, "Classifier"]:
    """Load a new project's model, and complete its settings with what only the model can tell."""
    from failrank.models.loading import native_size
    from failrank.state.bounded_network import probe_bounds
    from failrank.training.obstacles import find_obstacles

    if model.kind == "hub" and _is_timm_repository(model, project):
        model = replace(model, kind="timm")
    loaded = _load(model, project, None if is_path(recipe.model) else recipe.model, notes)
    if model.size is None and loaded.prepare is None:
        size = loaded.form.size or native_size(sample)
        model = replace(model, size=size)
        if loaded.form.size is None and any(image.size != size for image in sample):
            notes.append(f"No input size was given, so the model gets images at {size[0]}×{size[1]}.")
    classifier = loaded.classifier(model.size, model.mean, model.std)
    classifier.probe(sample[:2])
    lacks = find_obstacles(classifier, sample[:2])
    if obstacle := probe_bounds(classifier, classifier.prepare(sample[0])):
        lacks["radius"] = obstacle.detail
    return replace(model, lacks=lacks), classifier


def load_classifier(settings: ModelSettings, project: Path, module: "Module | None" = None) -> "Classifier":
    """The model that the settings name, or else `module`. One with no preprocessing of its own needs a size."""
    return _load(settings, project, module, []).classifier(settings.size, settings.mean, settings.std)


def _load(settings: ModelSettings, project: Path, module: "Module | None", notes: list[str]) -> "Loaded":
    from failrank.models import loading, zoos  # Imports torch.
    from failrank.models.loaded import Loaded
    from failrank.models.own_weights import OwnWeights

    name = settings.name
    kind = settings.kind
    location = settings.location.find(project) if settings.location else None
    weights = OwnWeights(settings.weights.find(project), notes) if settings.weights else None
    if kind == "hub":
        return loading.load_hub(str(location or name), weights)
    if kind == "timm":
        source = f"local-dir:{location}" if location else name.removeprefix("timm:")
        return zoos.load_timm(name, f"hf-hub:{source}" if "/" in source and ":" not in source else source, weights)
    if kind == "torchvision":
        return zoos.load_torchvision(name, name.removeprefix("torchvision:"), weights)
    if location is None:
        return Loaded(name, loading.checked_module(module))
    network, form = _load_file(settings, location)
    return Loaded(name, weights.load_into(network) if weights else network, form=form)


def _load_file(settings: ModelSettings, file: Path) -> tuple["Module", "InputForm"]:
    from failrank.models import exported, factory, onnx_file, scripted
    from failrank.models.input_form import InputForm

    if settings.factory is not None:
        return factory.call_factory(file, settings.factory), InputForm()
    if settings.kind == "exported":
        return exported.load_exported(file)
    return onnx_file.load_onnx(file) if settings.kind == "onnx" else scripted.load_scripted(file)


def _is_timm_repository(model: ModelSettings, project: Path) -> bool:
    if model.location is None and model.name.startswith("timm/"):
        return True
    from failrank.models.hub import is_timm_repository

    return is_timm_repository(str(model.location.find(project)) if model.location else model.name)


def _parse_spec(spec: str) -> tuple[ModelKind, str, Path | None, str | None]:
    """The model's kind, its name, its file or folder, and its factory."""
    file, _, factory = spec.rpartition(":")
    if file.endswith(".py"):
        path = user_path(file)
        if not path.is_file():
            raise FailrankError("no such file", path=file)
        return "factory", f"{path.name}:{factory}", path, factory
    if spec.startswith(("timm:", "torchvision:")):
        return "timm" if spec.startswith("timm:") else "torchvision", spec, None, None
    path = user_path(spec)
    if spec.endswith(".py"):
        raise FailrankError(f"name the function that builds the model, as in {path.name}:load", path=spec)
    if path.is_dir():
        return "hub", path.resolve().name, path, None
    if path.is_file():
        return model_file_kind(path), path.name, path, None
    if spec.count("/") > 1 or spec.startswith((".", "/", "~")) or path.suffix.lower() in MODEL_SUFFIXES:
        raise FailrankError("no such file or folder", path=spec)
    return "hub", spec, None, None


def _weights(recipe: ModelRecipe, kind: ModelKind, project: Path) -> Location | None:
    if recipe.weights is None:
        return None
    if not (path := user_path(recipe.weights)).is_file():
        raise FailrankError(
            f"{'is a folder; name the file of weights' if path.is_dir() else 'no such file'}", path=path
        )
    if kind == "onnx":
        raise FailrankError("cannot be loaded into an ONNX model, which holds its own weights", path=path)
    return Location.of(path, project)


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
