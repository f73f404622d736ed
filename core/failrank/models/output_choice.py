"""Deciding, once, what a new model's outputs are."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from PIL import Image

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.models.outputs import are_chances, kind_of

# Far outside any image's range. A softmax or a sigmoid stays within [0, 1] even there, and logits do not.
_FAR = 20
_MULTI_LABEL = (
    "failrank gives each image one class: it takes the highest score as the prediction, and as probabilities each "
    "class's chance given that exactly one applies. Retraining teaches it one class an image too."
)


def choose_outputs(
    classifier: Classifier, sample: Sequence[Image.Image], given: str | None, multi_label: bool, notes: list[str]
) -> str:
    """`given` is the user's word or the library's, and `multi_label` is what the model's config says."""
    name = classifier.name
    images = torch.stack([classifier.prepare(image) for image in sample])
    outputs = classifier.run(classifier.outputs, images[:2])
    if given in ("probabilities", "sigmoids") and not are_chances(outputs):
        found = f"{outputs.min():.3g} to {outputs.max():.3g}"
        raise FailrankError(f"gives values from {found}, which are no {given}; see --outputs", path=name)
    if given == "log-probabilities" and not are_chances(outputs.exp()):
        raise FailrankError(f"gives values up to {outputs.max():.3g}, which are no {given}; see --outputs", path=name)
    kind = given or (kind_of(_on_varied_inputs(classifier, images)) if are_chances(outputs) else "logits")
    if outputs.shape[1] == 1:
        score = {"logits": "logit", "log-probabilities": "log-probability"}.get(kind, "probability")
        advice = "" if given else " If it is not, give --outputs."
        notes.append(f"{name} has one output, which is taken as the {score} of the second of two classes.{advice}")
    elif kind == "sigmoids":
        advice = "" if given else " If they are logits or probabilities after all, give --outputs."
        notes.append(f"{name} has a multi-label head: its outputs are independent sigmoids. {_MULTI_LABEL}{advice}")
    elif multi_label:
        notes.append(f"{name} has a multi-label head, as its config says. {_MULTI_LABEL}")
    return kind


def _on_varied_inputs(classifier: Classifier, images: torch.Tensor) -> torch.Tensor:
    outputs = classifier.run(classifier.outputs, images)
    noise = torch.randn(images.shape[1:], generator=torch.Generator().manual_seed(0))
    extremes = _FAR * torch.stack([noise, noise[:, :1, :1].expand_as(noise), noise.abs(), -noise.abs()])
    with suppress(FailrankError):  # A model may check the range of its input.
        outputs = torch.cat([outputs, classifier.run(classifier.outputs, extremes)])
    return outputs
