"""The gradient that attacks follow, and whether it leads anywhere.

An attack that fails for want of a gradient says nothing of robustness (Athalye, Carlini and Wagner, 2018).
"""

from dataclasses import dataclass

import numpy as np
import torch

from failrank.generation.subject import logits_of, with_gradients
from failrank.models.classifier import Classifier
from failrank.records import Mask

# One level of an image file, so that a model which rounds its input still sees the step.
_STEP = 1 / 255
# A gradient that is mere noise leads uphill on half of the images.
_LEAST_USABLE = 0.75


def log_odds_against(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """Its gradient points as the cross-entropy's does, but does not round to zero where the model is very sure."""
    own = classes[:, None]
    return logits.scatter(1, own, -torch.inf).logsumexp(dim=1) - logits.gather(1, own)[:, 0]


@dataclass(frozen=True)
class Gradients:
    signs: torch.Tensor  # of each image's gradient, toward leaving its class
    usable: Mask  # a step along it does more than a step against it
    is_nan: Mask  # somewhere in the image
    is_zero: Mask  # throughout


def gradients_at(classifier: Classifier, images: torch.Tensor) -> Gradients:
    classes = logits_of(classifier, images).argmax(dim=1)

    def backward() -> torch.Tensor:
        batch = images.clone().requires_grad_()
        return torch.autograd.grad(log_odds_against(classifier(batch), classes).sum(), batch)[0]

    gradient = with_gradients(classifier, backward, images)
    signs = gradient.nan_to_num().sign()
    along, against = (
        log_odds_against(logits_of(classifier, (images + step * signs).clamp(0, 1)), classes)
        for step in (_STEP, -_STEP)
    )
    flat = gradient.flatten(1)
    return Gradients(signs, (along > against).numpy(), flat.isnan().any(dim=1).numpy(), (flat == 0).all(dim=1).numpy())


def gradient_fault(batches: list[Gradients]) -> str | None:
    """If too few are usable, what is wrong with them. It reads on from "the gradients"."""
    unusable = ~np.concatenate([each.usable for each in batches])
    if 1 - unusable.mean() >= _LEAST_USABLE:
        return None
    is_nan = np.concatenate([each.is_nan for each in batches])
    is_zero = np.concatenate([each.is_zero for each in batches])
    counts = {
        "are zero": is_zero.sum(),
        "are NaN": (unusable & is_nan).sum(),
        "do not point toward another class": (unusable & ~is_nan & ~is_zero).sum(),
    }
    return " and ".join(f"{fault} on {count:,} of {len(unusable):,} images" for fault, count in counts.items() if count)
