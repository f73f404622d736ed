"""JSMA (Papernot et al., 2016) from ART, since foolbox has none."""

from functools import partial
from typing import Any

import numpy as np
import torch
from art.attacks.evasion import SaliencyMapMethod
from art.estimators import BaseEstimator
from art.estimators.classification import ClassGradientsMixin, ClassifierMixin

from failrank.generation.subject import logits_of, with_gradients
from failrank.models.classifier import Classifier
from failrank.records import Floats, Ints

# It changes two values a step, so the second limit keeps a large image to 300 steps.
_MAX_SHARE = 0.1
_MAX_VALUES = 600


def saliency_attack(classifier: Classifier, images: torch.Tensor, theta: float) -> torch.Tensor:
    """Toward each image's second class. A `theta` of 1 sets values to white, and -1 to black."""
    logits = logits_of(classifier, images)
    targets = np.eye(logits.shape[1], dtype=np.float32)[logits.topk(2).indices[:, 1].numpy()]
    share = min(_MAX_SHARE, _MAX_VALUES / images[0].numel())
    attack = SaliencyMapMethod(_Estimator(classifier, logits.shape[1]), theta, share, len(images), verbose=False)
    return torch.from_numpy(attack.generate(images.contiguous().numpy(), targets))


class _Estimator(ClassGradientsMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """ART's own wrapper for torch makes one backward pass for each class. This makes one in all."""

    input_shape = None

    def __init__(self, classifier: Classifier, classes: int) -> None:
        super().__init__(model=None, clip_values=(0.0, 1.0))
        self._classifier = classifier
        self.nb_classes = classes

    def predict(self, x: Floats, **_: Any) -> Floats:
        return logits_of(self._classifier, torch.from_numpy(x)).numpy()

    def class_gradient(self, x: Floats, label: Ints, **_: Any) -> Floats:
        images = torch.from_numpy(x)
        return with_gradients(self._classifier, partial(self._gradient, images, label), images).numpy()

    def _gradient(self, images: torch.Tensor, classes: Ints) -> torch.Tensor:
        # The log probability rises with the target's logit and falls with the others, as the saliency map asks.
        images = images.clone().requires_grad_()
        wanted = self._classifier(images).log_softmax(dim=1)[np.arange(len(images)), classes]
        return torch.autograd.grad(wanted.sum(), images)[0]

    def fit(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("ART requires this method, and no attack calls it")
