"""Finding a network's last layer, giving it fresh weights, and choosing how fast it may learn."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import nn

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier

_SMALL_MODEL, _SMALL_MODEL_RATE = 300_000, 2e-3
_SCRATCH_RATE = 3e-3
# Adam moves every weight of a linear layer by about the rate, and so a logit by that times its inputs' sum.
_LOGIT_STEP = 0.3


def last_layer(classifier: Classifier, sample: torch.Tensor) -> tuple[nn.Module, bool]:
    """The last layer with weights that runs, and whether it is a linear one that gives the scores by itself."""
    calls: list[tuple[nn.Module, object]] = []
    with ExitStack() as hooks:
        for layer in classifier.module.modules():
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(lambda *call: calls.append((call[0], call[2]))))
        logits = classifier.run(classifier, sample)
    if not calls:
        raise FailrankError(f"{classifier.name}: shows no linear or convolutional layer to train; fine-tune it whole")
    layer, output = calls[-1]
    alone = isinstance(layer, nn.Linear) and sum(called is layer for called, _ in calls) == 1
    if not (alone and isinstance(output, torch.Tensor) and output.shape == logits.shape):
        return layer, False
    return layer, torch.allclose(output.float().cpu().softmax(dim=1), logits.softmax(dim=1), atol=1e-5)


def trainable(module: nn.Module, from_scratch: bool) -> list[nn.Parameter]:
    """What its owner froze stays frozen, unless that is everything."""
    weights = [weight for weight in module.parameters() if weight.is_floating_point()]
    return weights if from_scratch else [weight for weight in weights if weight.requires_grad] or weights


def train_only(network: nn.Module, parameters: list[nn.Parameter]) -> list[nn.Parameter]:
    network.requires_grad_(False).zero_grad()
    for weight in parameters:
        weight.requires_grad_()
    return parameters


def reinitialise(module: nn.Module) -> None:
    """Forget all that was learned."""
    if hasattr(module, "save_pretrained"):  # A Hugging Face model sets its weights when it is built.
        module.load_state_dict(type(module)(module.config).state_dict())
        return
    with torch.no_grad():
        # For weights that no layer resets, such as position embeddings.
        for weight in module.parameters():
            if weight.ndim > 1:
                nn.init.trunc_normal_(weight, std=0.02)
        for layer in module.modules():
            if reset := getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None):
                reset()


def network_rate(parameters: Sequence[nn.Parameter], from_scratch: bool) -> float:
    """Larger models take smaller steps."""
    shrink = min(1, _SMALL_MODEL / sum(weight.numel() for weight in parameters))
    return _rounded(_SCRATCH_RATE * shrink**0.25 if from_scratch else _SMALL_MODEL_RATE * shrink**0.7)


def linear_rate(inputs: torch.Tensor) -> float:
    return _rounded(min(_LOGIT_STEP / (1 + inputs.abs().sum(dim=1).mean().item()), 1))


def _rounded(rate: float) -> float:
    return round(rate, 1 - math.floor(math.log10(rate)))
