"""From a model's description to a Classifier."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from PIL import Image
from torch import nn

from failrank.errors import FailrankError
from failrank.models.loaded import Loaded
from failrank.models.own_weights import OwnWeights, some_of

_DEFAULT_SIZE = (224, 224)
_MAX_NATIVE_SIDE = 512


def native_size(images: Sequence[Image.Image]) -> tuple[int, int]:
    """The input size to use when none is given: the images' own, if most share a small one."""
    size, count = Counter(image.size for image in images).most_common(1)[0]
    return size if count > len(images) / 2 and max(size) <= _MAX_NATIVE_SIDE else _DEFAULT_SIZE


def checked_module(module: object) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise FailrankError(f"model: expected a spec or a torch module, not {type(module).__name__}")
    return module


def load_hub(name: str, weights: OwnWeights | None) -> Loaded:
    from transformers import AutoModelForImageClassification  # Takes seconds to import.

    from failrank.models.hub import load_pretrained, saved_names, with_classes

    model = load_pretrained(name, AutoModelForImageClassification)
    module = model.module
    headless = any("classifier" in key or "head" in key for key in model.untrained)
    if weights:
        weights.rename(saved_names(module))
        module = weights.load_into(module, partial(with_classes, module))
    elif headless:
        raise FailrankError("has no trained classification head", path=name)
    elif missing := [key for key in model.untrained if not key.endswith("num_batches_tracked")]:
        raise FailrankError(f"its weights lack {some_of(missing)}", path=name)
    named = module is model.module and not headless
    labels = [str(label) for _, label in sorted(module.config.id2label.items())] if named else None
    multi_label = module.config.problem_type == "multi_label_classification"
    return Loaded(name, module, model.prepare, model.mean, model.std, labels, outputs="logits", multi_label=multi_label)
