"""From a model's description to a Classifier."""

from collections import Counter
from collections.abc import Sequence

from PIL import Image
from torch import nn

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier, resizing

_USUAL_SIZE = (224, 224)
_LARGEST_NATIVE_SIDE = 512


def native_size(images: Sequence[Image.Image]) -> tuple[int, int]:
    """The input size to use when none is given: the images' own, if most share a small one."""
    size, count = Counter(image.size for image in images).most_common(1)[0]
    return size if count > len(images) / 2 and max(size) <= _LARGEST_NATIVE_SIDE else _USUAL_SIZE


def wrap_module(
    name: str,
    module: object,
    size: tuple[int, int],
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
) -> Classifier:
    if not isinstance(module, nn.Module):
        raise FailrankError(f"model: expected a spec or a torch module, not {type(module).__name__}")
    return Classifier(name, module, resizing(size), mean or [0.0], std or [1.0])


def load_hub_classifier(
    name: str, size: tuple[int, int] | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> Classifier:
    """A Hugging Face classifier. `size`, `mean` and `std` override its own preprocessing."""
    from transformers import AutoModelForImageClassification  # Takes seconds to import.

    from failrank.models.hub import load_pretrained

    model = load_pretrained(name, AutoModelForImageClassification)
    if any("classifier" in key or "head" in key for key in model.untrained):
        raise FailrankError(f"{name}: has no trained classification head")
    labels = [str(label) for _, label in sorted(model.module.config.id2label.items())]
    # ImageNet has two classes named "crane", and labels are stored by name.
    uses = Counter(labels)
    classes = [label if uses[label] == 1 else f"{label} ({index})" for index, label in enumerate(labels)]
    prepare = resizing(size) if size else model.prepare
    return Classifier(name, model.module, prepare, mean or model.mean, std or model.std, classes)
