"""Reading a classifier's neurons, for coverage."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from failrank.models.classifier import Classifier
from failrank.records import Floats

_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish"),
    *("hardswish", "hardtanh", "softplus", "sigmoid", "tanh"),
}


def neuron_outputs(classifier: Classifier, images: torch.Tensor) -> list[Floats]:
    """One (N, neurons) array for each activation function that the model applies, then the probabilities.

    A channel is one neuron, averaged over its positions or tokens.
    """

    def step(batch: torch.Tensor) -> list[torch.Tensor]:
        *layers, logits = neurons_and_logits(classifier, batch)
        return [*layers, logits.softmax(dim=1)]

    return [layer.numpy() for layer in classifier.rows(step, images, mixed=True)]


def neurons_and_logits(classifier: Classifier, batch: torch.Tensor) -> list[torch.Tensor]:
    """For one batch that the model takes. Gradients pass through."""
    with _Recorder(len(batch)) as recorder:
        logits = classifier(batch)
    return [*recorder.layers, logits]


class _Recorder(TorchFunctionMode):
    """Hooks would miss the activations that a model calls as functions."""

    def __init__(self, batch: int) -> None:
        self.layers: list[torch.Tensor] = []
        self._batch = batch
        self._channels_last = False

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "").partition(".")[0].rstrip("_")  # An exported one is "relu_.default".
        if name == "linear" or name.startswith("conv"):
            self._channels_last = name == "linear"
        elif name in _ACTIVATIONS and result.ndim > 1 and len(result) == self._batch:
            channels = result.movedim(-1, 1) if self._channels_last else result
            self.layers.append(channels.reshape(*channels.shape[:2], -1).float().mean(dim=2).cpu())
        return result
