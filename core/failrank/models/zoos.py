"""timm's and torchvision's models, with their own preprocessing. Both libraries are in the extra `vision`."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from typing import Any

from failrank.errors import FailrankError, cause_of
from failrank.models.classifier import split_normalisation
from failrank.models.hub_access import access_error
from failrank.models.loaded import Loaded
from failrank.models.own_names import listed_names
from failrank.models.own_weights import OwnWeights

_AUXILIARY_HEADS = {"googlenet": "aux1", "inception_v3": "AuxLogits"}


def load_timm(name: str, source: str, weights: OwnWeights | None) -> Loaded:
    """`source` is anything that `timm.create_model` takes."""
    timm = _library(name, "timm")
    if ":" not in source and not timm.is_model(source):
        raise _unknown(name, source, timm.list_models())
    with _loading(name, weights):
        module = own = timm.create_model(source, pretrained=weights is None)
        if weights:
            # A backbone has no head, and so shows no class count to compare.
            own = own if own.num_classes else timm.create_model(source, num_classes=1)
            module = weights.load_into(own, lambda count: timm.create_model(source, num_classes=count))
        if not module.num_classes:
            raise FailrankError("has no trained classification head", path=name)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module), is_training=False)
        labels = _timm_labels(timm, module) if module is own else None
        return Loaded(name, module.eval(), *split_normalisation(transform), labels, outputs="logits")


def _timm_labels(timm: Any, module: Any) -> list[str] | None:
    if names := module.pretrained_cfg.get("label_names"):
        return listed_names(names)
    if subset := timm.data.infer_imagenet_subset(module):
        classes = timm.data.ImageNetInfo(subset)
        return [classes.index_to_description(index) for index in range(module.num_classes)]
    return None


def load_torchvision(name: str, source: str, weights: OwnWeights | None) -> Loaded:
    """`source` is an architecture, perhaps with its weights' name, as in resnet50.IMAGENET1K_V1."""
    models = _library(name, "torchvision").models
    architecture, _, version = source.partition(".")
    if (architecture := architecture.lower()) not in (known := models.list_models(models)):
        raise _unknown(name, architecture, known)
    versions = models.get_model_weights(architecture).__members__
    if (published := versions.get(version.upper() or "DEFAULT")) is None:
        raise FailrankError(f"has no weights named {version}; choose from {', '.join(versions)}", path=name)
    transform = published.transforms()
    labels = published.meta["categories"]
    with _loading(name, weights):
        if weights is None:
            module = models.get_model(architecture, weights=published, progress=False)
        else:
            options: dict[str, Any] = {}
            if head := _AUXILIARY_HEADS.get(architecture):
                # The pretrained networks, which the user's most likely started from, transform their input.
                options = {"aux_logits": weights.has_layer(head), "transform_input": True, "init_weights": False}
            elif architecture.startswith("vit_"):
                options = {"image_size": transform.crop_size[0]}
            own = models.get_model(architecture, **options)
            module = weights.load_into(own, lambda count: models.get_model(architecture, num_classes=count, **options))
            labels = labels if module is own else None
    return Loaded(name, module.eval(), *split_normalisation(transform), labels, outputs="logits")


def _library(name: str, library: str) -> Any:
    try:
        return importlib.import_module(library)
    except Exception as error:  # A torchvision that was built for another torch raises RuntimeError.
        raise FailrankError(
            f"needs {library}, which cannot be imported ({cause_of(error)}); "
            "install the extra with `pip install '.[vision]'` in failrank's folder",
            path=name,
        ) from error


def _unknown(name: str, architecture: str, known: list[str]) -> FailrankError:
    near = get_close_matches(architecture, known)
    return FailrankError(f"{name}: no such classifier" + (f"; did you mean {' or '.join(near)}?" if near else ""))


@contextmanager
def _loading(name: str, weights: OwnWeights | None) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # torch announces a download on standard output.
            yield
    except FailrankError:
        raise
    except Exception as error:
        advice = "" if weights else "; if its weights cannot be downloaded, give a file of them as --weights"
        broken = FailrankError(f"cannot be loaded: {cause_of(error)}{advice}", path=name)
        raise access_error(name, error) or broken from error
