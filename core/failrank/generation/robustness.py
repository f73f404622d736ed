"""Empirical robustness (Moosavi-Dezfooli et al., 2016): how far FGSM must go to change a prediction."""

import numpy as np
import torch

from failrank.generation.subject import logits_of, with_gradients
from failrank.models.classifier import Classifier
from failrank.records import Floats

# Each is 1.4 times the one before.
EPSILONS = tuple(2 ** (power / 2) / 255 for power in range(-4, 13))


def relative_distances(classifier: Classifier, images: torch.Tensor) -> Floats:
    """For each image ‖change‖₂ / ‖image‖₂ at the least ε that works, or else at the greatest.

    It needs no attack library, so that every round can measure it.
    """
    classes = logits_of(classifier, images).argmax(dim=1)

    def direction() -> torch.Tensor:
        batch = images.clone().requires_grad_()
        loss = torch.nn.functional.cross_entropy(classifier(batch).double(), classes, reduction="sum")
        return torch.autograd.grad(loss, batch)[0].nan_to_num().sign()

    signs = with_gradients(classifier, direction, images)
    changed = images.clone()
    left = torch.arange(len(images))
    for epsilon in EPSILONS:
        changed[left] = (images[left] + epsilon * signs[left]).clamp(0, 1)
        if len(left := left[logits_of(classifier, changed[left]).argmax(dim=1) == classes[left]]) == 0:
            break
    return np.asarray((changed - images).flatten(1).norm(dim=1) / images.flatten(1).norm(dim=1).clamp_min(1))
