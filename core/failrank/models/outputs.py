"""What a model's outputs are, and the logits that they stand for."""

import math

import numpy as np
import torch
from torch.nn import functional

from failrank.models.description import Outputs

# Probabilities that are only divided by their sum, as in a project that did not store what its outputs are.
PLAIN_SOFTMAX = "softmax"
# A single output above this stands for the second class.
THRESHOLDS = {"logits": 0.0, "log-probabilities": math.log(0.5), "probabilities": 0.5, "sigmoids": 0.5}

_TINY = 1e-30
_HALF_ROUNDING = 0.01
_COARSEST_STEP = 0.01
_BYTE_STEP = 1 / 255
_LEAST_LOST = 1e-3


def as_logits(outputs: torch.Tensor, kind: str | None) -> torch.Tensor:
    """One output becomes two classes, and is the second one's score."""
    if outputs.shape[1] == 1:
        if kind in ("logits", None):
            return functional.logsigmoid(torch.cat([-outputs, outputs], dim=1))
        chance = outputs.exp() if kind == "log-probabilities" else outputs
        return _log(torch.cat([1 - chance, chance], dim=1))
    if kind == "sigmoids":  # A softmax of the log-odds is each class's chance, given that exactly one applies.
        return _log(outputs) - _log(1 - outputs)
    if kind == "probabilities":
        return _log(_with_lost_share(outputs))
    return _log(outputs) if kind == PLAIN_SOFTMAX else outputs


def is_plain_softmax(outputs: torch.Tensor) -> bool:
    rounding = max(1e-4, torch.finfo(outputs.dtype).eps * 2) if outputs.is_floating_point() else 0
    sums_to_one = torch.allclose(outputs.float().sum(dim=1), torch.ones(len(outputs)), atol=rounding)
    return outputs.shape[1] > 1 and sums_to_one and bool((outputs >= 0).all())


def are_chances(outputs: torch.Tensor) -> bool:
    """NaN is left to whatever can name its image. A quantiser's top level may lie a little over one."""
    return not bool(((outputs < 0) | (outputs > 1 + _HALF_ROUNDING)).any())


def kind_of(outputs: torch.Tensor) -> Outputs:
    """`outputs` are for varied inputs. Log-probabilities count as logits, since a softmax gives them back."""
    outputs = outputs[outputs.isfinite().all(dim=1)].float()
    if not len(outputs) or not are_chances(outputs):
        return "logits"
    if outputs.shape[1] == 1:
        return "probabilities"
    # Quantising moves each value by up to a step, so of a thousand classes most of the sum can be lost.
    step = float(np.diff(np.unique([0, *outputs.flatten().tolist()])).min(initial=_COARSEST_STEP))
    excess = outputs.sum(dim=1) - 1
    too_much = excess > _HALF_ROUNDING + (outputs > 0).sum(dim=1) * step / 2
    too_little = -excess > _HALF_ROUNDING + outputs.shape[1] * step
    return "sigmoids" if (too_much | too_little).any() else "probabilities"


def _with_lost_share(probs: torch.Tensor) -> torch.Tensor:
    """What quantising took from the sum goes to the classes that it left at zero, so the others keep their values."""
    zero = probs == 0
    lost = 1 - probs.sum(dim=1, keepdim=True)
    share = (lost / zero.sum(dim=1, keepdim=True).clamp_min(1)).clamp_max(_BYTE_STEP)
    share = torch.minimum(share, probs.amax(dim=1, keepdim=True) / 2)
    return torch.where(zero & (lost > _LEAST_LOST), share.detach(), probs)


def _log(values: torch.Tensor) -> torch.Tensor:
    return values.clamp_min(_TINY).log()
