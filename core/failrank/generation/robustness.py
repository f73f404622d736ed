"""Empirical robustness (Moosavi-Dezfooli et al., 2016): how far FGSM must go to change a prediction."""

import numpy as np
import torch

from failrank.generation.gradients import Gradients
from failrank.generation.subject import logits_of
from failrank.models.classifier import Classifier
from failrank.records import Floats, Mask

# Each is 1.4 times the one before.
EPSILONS = tuple(2 ** (power / 2) / 255 for power in range(-4, 13))


def relative_distances(classifier: Classifier, images: torch.Tensor, gradients: Gradients) -> tuple[Floats, Mask]:
    """For each image ‖change‖₂ / ‖image‖₂ at the least ε that works, and whether it withstood them all.

    One that did counts with the greatest, and one with no usable gradient is NaN. It needs no attack library, so that
    every round can measure it.
    """
    classes = logits_of(classifier, images).argmax(dim=1)
    changed = images.clone()
    left = torch.from_numpy(np.flatnonzero(gradients.usable))
    for epsilon in EPSILONS:
        if len(left):
            changed[left] = (images[left] + epsilon * gradients.signs[left]).clamp(0, 1)
            left = left[logits_of(classifier, changed[left]).argmax(dim=1) == classes[left]]
    distances = (changed - images).flatten(1).norm(dim=1) / images.flatten(1).norm(dim=1).clamp_min(1)
    return np.where(gradients.usable, distances.numpy(), np.nan), np.isin(np.arange(len(images)), left.numpy())
