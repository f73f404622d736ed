"""From the way that a user names a model to its stored settings, and from those to a classifier."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from failrank.errors import FailrankError
from failrank.files import is_path, user_path
from failrank.models.file_kinds import MODEL_SUFFIXES, model_file_kind
from failrank.state.model_description import described_settings, with_own_steps
from failrank.state.recipe import ModelRecipe
from failrank.store.settings import Location, ModelKind, ModelSettings

if TYPE_CHECKING:
    from torch.nn import Module

    from failrank.models.classifier import Classifier
    from failrank.models.input_form import InputForm
    from failrank.models.loaded import Loaded


def model_settings(recipe: ModelRecipe, project: Path) -> ModelSettings:
    described = described_settings(recipe)
    if not is_path(recipe.model):
        if recipe.weights is not None:
            raise FailrankError("weights: a module that is passed in memory must hold its weights already")
        return ModelSettings(type(recipe.model).__name__, None, None, loadable=False, kind="module", **described)
    kind, name, path, factory = _parse_spec(os.fspath(recipe.model))
    location = Location.of(path, project) if path else None
    weights = _weights(recipe, kind, project)
    return ModelSettings(name, location, factory, kind=kind, weights=weights, **described)


def prepare_model(
    model: ModelSettings, recipe: ModelRecipe, project: Path, sample: list[Image.Image], notes: list[str]
) -> tuple[ModelSettings, "Classifier"]:
    """Load a new project's model, and complete its settings with what only the model can tell."""
    from failrank.models.output_choice import choose_outputs
    from failrank.state.bounded_network import probe_bounds
    from failrank.training.obstacles import find_obstacles

    if model.kind == "hub" and _is_timm_repository(model, project):
        model = replace(model, kind="timm")
    loaded = _load(model, project, None if is_path(recipe.model) else recipe.model, notes)
    model = with_own_steps(model, loaded, recipe.crop is not None, sample, notes)
    classifier = _classifier(loaded, model)
    count = classifier.probe(sample[:2])
    if classifier.classes and len(classifier.classes) != count:
        notes.append(f"{model.name} has {count:,} classes but {len(loaded.labels or ()):,} names, which are not used.")
        classifier.classes = None
    outputs = choose_outputs(classifier, sample, model.outputs or loaded.outputs, loaded.multi_label, notes)
    classifier.output_kind = outputs
    lacks = find_obstacles(classifier, sample[:2])
    if obstacle := probe_bounds(classifier, classifier.prepare(sample[0])):
        lacks["radius"] = obstacle.detail
    return replace(model, lacks=lacks, outputs=outputs), classifier


def load_classifier(settings: ModelSettings, project: Path, module: "Module | None" = None) -> "Classifier":
    """The model that the settings name, or else `module`. One with no preprocessing of its own needs a size."""
    return _classifier(_load(settings, project, module, []), settings)


def _classifier(loaded: "Loaded", settings: ModelSettings) -> "Classifier":
    from failrank.models.resizing import Resizing

    resizing = settings.size and Resizing(settings.size, settings.resample, settings.crop, settings.stretch)
    classifier = loaded.classifier(resizing, settings.mean, settings.std, settings.bgr)
    classifier.output_kind = settings.outputs
    return classifier


def _load(settings: ModelSettings, project: Path, module: "Module | None", notes: list[str]) -> "Loaded":
    from failrank.models import loading, onnx_file, onnx_metadata, zoos  # Imports torch.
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
    if kind == "onnx":
        return onnx_metadata.with_metadata(name, *onnx_file.load_onnx(location), notes)
    network, form = _load_file(settings, location)
    return Loaded(name, weights.load_into(network) if weights else network, form=form)


def _load_file(settings: ModelSettings, file: Path) -> tuple["Module", "InputForm"]:
    from failrank.models import exported, factory, scripted
    from failrank.models.input_form import InputForm

    if settings.factory is not None:
        return factory.call_factory(file, settings.factory), InputForm()
    return exported.load_exported(file) if settings.kind == "exported" else scripted.load_scripted(file)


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
