"""Shifts and mirror images, each only where the model already treats it as the same picture.

So digits and text are never mirrored, and a model that counts on centred images does not get shifted ones.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from failrank.records import Floats

# Images (N, 3, H, W) to changed ones, with chance from torch's own generator.
Augmentation = Callable[[torch.Tensor], torch.Tensor]

_MAX_SHIFT = 1 / 12
_MIN_AGREEMENT = 0.9
_MIN_CLASS_AGREEMENT = 0.6
_MIN_IN_CLASS = 8
_MAX_ADDED_DOUBT = 1.15
_MIN_DOUBT = 0.005


def shift(images: torch.Tensor) -> torch.Tensor:
    count, _, height, width = images.shape

    def positions(side: int) -> torch.Tensor:
        reach = round(side * _MAX_SHIFT)
        return (torch.arange(side) + torch.randint(-reach, reach + 1, (count, 1))).clamp(0, side - 1)

    places = (torch.arange(count)[:, None, None] * height + positions(height)[:, :, None]) * width
    places = places + positions(width)[:, None, :]
    pixels = images.permute(0, 2, 3, 1).reshape(-1, 3)
    shifted = pixels.index_select(0, places.flatten()).view(count, height, width, 3).permute(0, 3, 1, 2)
    return shifted.contiguous() if images.is_contiguous() else shifted  # The model may need its layout.


def mirror(images: torch.Tensor) -> torch.Tensor:
    return torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, images.flip(3), images)


def tolerated(predict: Callable[[Augmentation], Floats]) -> dict[str, Augmentation]:
    """`predict` gives the model's log probabilities for one sample of images after a change."""
    plain = predict(lambda images: images)
    # A prediction that is a toss-up changes with anything.
    sure = plain.max(axis=1) >= np.median(plain.max(axis=1))
    predicted = plain.argmax(axis=1)[sure]
    sizes = np.bincount(predicted)

    def keeps_predictions(change: Augmentation) -> bool:
        changed = predict(change)
        # A model that is less sure of such images was not trained on them, and would spend the round catching up.
        if _doubt(changed) > _MAX_ADDED_DOUBT * (_doubt(plain) + _MIN_DOUBT):
            return False
        same = changed.argmax(axis=1)[sure] == predicted
        by_class = np.bincount(predicted, same)[sizes >= _MIN_IN_CLASS] / sizes[sizes >= _MIN_IN_CLASS]
        return bool(same.mean() >= _MIN_AGREEMENT and (by_class >= _MIN_CLASS_AGREEMENT).all())

    trials = {"shift": (shift, shift), "mirror": (mirror, lambda images: images.flip(3))}
    return {name: change for name, (change, trial) in trials.items() if keeps_predictions(trial)}


def _doubt(log_probs: Floats) -> float:
    return float(1 - np.exp(log_probs.max(axis=1)).mean())


def augmented(images: torch.Tensor, changes: Sequence[Augmentation]) -> torch.Tensor:
    for change in changes:
        images = change(images)
    return images
