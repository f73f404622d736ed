"""Trying a classifier on labeled images under the other usual normalisations."""

from dataclasses import dataclass

import numpy as np
import torch

from failrank.models.classifier import Classifier
from failrank.models.label_signs import is_clearly_better, least_to_put_right
from failrank.records import Ints, Progress

Numbers = tuple[float, ...]

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_BYTE = (0.003922,)
_TYPICAL: dict[str, tuple[Numbers, Numbers]] = {
    "ImageNet's normalisation": (_IMAGENET_MEAN, (0.229, 0.224, 0.225)),
    "pixels from -1 to 1": ((0.5,), (0.5,)),
    "pixels from 0 to 1": ((0.0,), (1.0,)),
    "pixels from 0 to 255": ((0.0,), _BYTE),
}
_FOR_GREY = {"MNIST's normalisation": ((0.1307,), (0.3081,))}
_FOR_BGR = {"Caffe's normalisation": (_IMAGENET_MEAN[::-1], _BYTE)}
_BATCH = 32


@dataclass(frozen=True)
class _Trial:
    name: str | None  # None for the classifier's own normalisation
    mean: Numbers
    std: Numbers
    bgr: bool

    def advice(self) -> str:
        mean, std = (" ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        flags = [f"with {self.name} (--mean {mean} --std {std})"] if self.name else []
        bgr = ["with its channels in BGR order (reverse them in the model, as with images.flip(1))"] * self.bgr
        return " and ".join(flags + bgr)


def predicted_classes(classifier: Classifier, images: torch.Tensor) -> Ints:
    logits = [classifier.run(classifier, batch) for batch in torch.split(images, _BATCH)]
    return torch.cat(logits).argmax(dim=1).numpy()


def normalisation_warning(
    classifier: Classifier, images: torch.Tensor, truth: Ints, predicted: Ints, evidence: str, progress: Progress
) -> str | None:
    """`predicted` is under its own normalisation. `evidence` says in words what the labels are."""
    wrong = predicted != truth
    needed = least_to_put_right(len(truth))
    if wrong.sum() < needed:
        return None
    best: tuple[float, _Trial] | None = None
    trials = _trials(classifier)
    for done, trial in enumerate(trials):
        progress("Trying other normalisations", done, len(trials))
        other = classifier.normalised_by(trial.mean, trial.std)
        inputs = images.flip(1) if trial.bgr else images
        after = predicted.copy()
        # Most trials put too few failures right for the other images to matter.
        after[wrong] = predicted_classes(other, inputs[wrong])
        if np.sum(after[wrong] == truth[wrong]) < needed:
            continue
        if not wrong.all():
            after[~wrong] = predicted_classes(other, inputs[~wrong])
        accuracy = float(np.mean(after == truth))
        if is_clearly_better(truth, predicted, after) and (best is None or accuracy > best[0]):
            best = accuracy, trial
    progress("Trying other normalisations", len(trials), len(trials))
    if best is None:
        return None
    return (
        f"The normalisation looks wrong. Of {len(truth):,} {evidence}, the model gets {1 - wrong.mean():.0%} right, "
        f"but {best[0]:.0%} {best[1].advice()}. Make the project again that way."
    )


def _trials(classifier: Classifier) -> list[_Trial]:
    """The smaller changes come first, and win a tie."""
    own = tuple(classifier.mean.flatten().tolist()), tuple(classifier.std.flatten().tolist())
    usual = _TYPICAL | (_FOR_GREY if classifier.grey else {})
    others = {name: pair for name, pair in usual.items() if not all(map(_same, pair, own))}
    trials = [_Trial(name, *pair, False) for name, pair in others.items()]
    if not classifier.grey:
        trials += [
            _Trial(None, own[0], own[1], True),
            *(_Trial(name, mean, std, True) for name, (mean, std) in (others | _FOR_BGR).items()),
        ]
    return trials


def _same(one: Numbers, other: Numbers) -> bool:
    return bool(np.allclose(one, other, atol=1e-4))
