"""The smallest attack that can be found on any model, confirmed by the real one. Imports torch."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from failrank.certification.black_box import Attack, Target, bisected, square_search
from failrank.certification.falsifying import nearest_failures
from failrank.certification.regions import Goals
from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.results import AttackSearch
from failrank.state.bounded_network import in_torch, is_plain_torch
from failrank.training.obstacles import probe_gradients

# For some images, flat: the distance of a point that should change each prediction, and that point.
Leads = tuple[Tensor, Tensor]


def with_gradients(classifier: Classifier, image: Tensor) -> Classifier | None:
    """The model, or a copy of it in torch and single precision, if gradients pass through that."""
    try:
        model = classifier if is_plain_torch(classifier) else in_torch(classifier)
    except Exception:  # Whatever cannot be copied is searched without gradients.
        return None
    return None if probe_gradients(model, image[None]) else model


def gradient_leads(network: Callable[[Tensor], Tensor], targets: list[Target], rivals: int | None = None) -> Leads:
    """`network` takes flat images. Only so many of the closest other classes are tried."""
    flat = torch.stack([target.image.flatten() for target in targets])
    goals = Goals.keeping(network(flat), torch.tensor([target.predicted for target in targets]))[:, :rivals]
    return nearest_failures(network, flat, Goals(goals.rows, goals.offsets + 2 * targets[0].lead), targets[0].norm)


def model_leads(model: Classifier | None, targets: list[Target], rivals: int) -> Leads:
    """As `gradient_leads`, for what `with_gradients` gave."""
    images = torch.stack([target.image for target in targets])
    if model is not None:
        with suppress(FailrankError):  # Backward passes take more memory than the model has needed so far.
            return model.attempt(
                lambda: gradient_leads(lambda flat: model(flat.view(-1, *images.shape[1:])), targets, rivals), images
            )
    return torch.full((len(images),), torch.inf), images.flatten(1)


def confirmed(
    target: Target, distance: Tensor, point: Tensor, random: np.random.Generator
) -> tuple[Attack | None, AttackSearch]:
    """A lead is bisected on the real model. Where there is none, or it fails there, the search needs no gradients."""
    if distance.isfinite() and (found := bisected(target, point.view_as(target.image) - target.image)):
        return found, "gradients"
    return square_search(target, random), "scores"
