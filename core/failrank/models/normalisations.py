"""Trying a classifier on labeled images under the other usual normalisations, channel orders and crops."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from failrank.models.classifier import Classifier
from failrank.models.label_signs import is_clearly_better, least_to_put_right
from failrank.models.resizing import Resizing
from failrank.records import Ints, Progress

Numbers = tuple[float, ...]

_BATCH = 32


@dataclass(frozen=True)
class _Trial:
    changes: tuple[str, ...]  # in words, with their flags
    mean: Numbers
    std: Numbers
    bgr: bool


def _usual(name: str, mean: Numbers, std: Numbers, scale: int = 1) -> _Trial:
    flags = [f"--scale {scale}"] * (scale != 1)
    for flag, values, default in (("--mean", mean, (0,)), ("--std", std, (1,))):
        if scale == 1 or values != default:
            flags += [flag, *(f"{value:g}" for value in values)]
    mean, std = (tuple(value / scale for value in values) for values in (mean, std))
    return _Trial((f"{name} ({' '.join(flags)})",), mean, std, False)


_TYPICAL = [
    _usual("ImageNet's normalisation", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    _usual("pixels from -1 to 1", (0.5,), (0.5,)),
    _usual("pixels from 0 to 1", (0,), (1,)),
    _usual("pixels from 0 to 255", (0,), (1,), 255),
]
_FOR_GREY = _usual("MNIST's normalisation", (0.1307,), (0.3081,))
_FOR_BGR = _usual("Caffe's normalisation", (103.939, 116.779, 123.68), (1,), 255)


def predicted_classes(classifier: Classifier, images: torch.Tensor) -> Ints:
    logits = [classifier.run(classifier, batch) for batch in torch.split(images, _BATCH)]
    return torch.cat(logits).argmax(dim=1).numpy()


def normalisation_warning(
    classifier: Classifier,
    images: torch.Tensor,
    read_for: Callable[[Classifier], torch.Tensor],
    truth: Ints,
    predicted: Ints,
    evidence: str,
    progress: Progress,
) -> str | None:
    """`predicted` is under its own preprocessing, and `read_for` reads the same images under another's.

    `evidence` says in words what the labels are.
    """
    wrong = predicted != truth
    needed = least_to_put_right(len(truth))
    if wrong.sum() < needed:
        return None

    def attempt(trial: _Trial, inputs: torch.Tensor, before: Ints) -> Ints | None:
        """Its predictions, if they are clearly better than those `before`."""
        other = classifier.normalised_by(trial.mean, trial.std, trial.bgr)
        after = predicted.copy()
        # Most trials put too few failures right for the other images to matter.
        after[wrong] = predicted_classes(other, inputs[wrong])
        if np.sum(after[wrong] == truth[wrong]) < needed:
            return None
        if not wrong.all():
            after[~wrong] = predicted_classes(other, inputs[~wrong])
        return after if is_clearly_better(truth, before, after) else None

    best, *trials = _trials(classifier)
    answers = predicted
    for done, trial in enumerate(trials):
        progress("Trying other normalisations", done, len(trials) + 1)
        after = attempt(trial, images, predicted)
        if after is not None and np.sum(after == truth) > np.sum(answers == truth):
            best = trial
            answers = after
    if isinstance(own := classifier.prepare, Resizing):  # A library's own preprocessing knows its crop.
        progress("Trying other normalisations", len(trials), len(trials) + 1)
        other = classifier.sharing_module()
        other.prepare = replace(own, crop=None if own.crop else 1.0, stretch=False)
        inputs = read_for(other)
        differs = inputs.shape == images.shape and not inputs.equal(images)
        if differs and (after := attempt(best, inputs, answers)) is not None:
            change = "whole images (--no-crop)" if own.crop else "a centre crop (--crop)"
            best = replace(best, changes=(*best.changes, change))
            answers = after
    progress("Trying other normalisations", len(trials) + 1, len(trials) + 1)
    if not best.changes:
        return None
    return (
        f"The preprocessing looks wrong. Of {len(truth):,} {evidence}, the model gets {1 - wrong.mean():.0%} right, "
        f"but {np.mean(answers == truth):.0%} with {' and '.join(best.changes)}. Make the project again that way."
    )


def _trials(classifier: Classifier) -> list[_Trial]:
    """Its own comes first, then the smaller changes, which win a tie."""
    bgr = classifier.bgr
    own = _Trial((), tuple(classifier.mean.flatten().tolist()), tuple(classifier.std.flatten().tolist()), bgr)
    usual = [*_TYPICAL, _FOR_GREY if classifier.grey else _FOR_BGR]
    others = [each for each in usual if not (_same(each.mean, own.mean) and _same(each.std, own.std))]
    order = "its channels in RGB order (--no-bgr)" if bgr else "its channels in BGR order (--bgr)"
    trials = [replace(each, bgr=bgr) for each in (own, *others) if bgr or each is not _FOR_BGR]
    if not classifier.grey:
        trials += [replace(each, changes=(*each.changes, order), bgr=not bgr) for each in (own, *others)]
    return trials


def _same(one: Numbers, other: Numbers) -> bool:
    return bool(np.allclose(one, other, atol=1e-4))
