"""A module's weights as a safetensors file, under the module's own names for them."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from failrank.errors import FailrankError, cause_of


def weights_as_bytes(module: nn.Module) -> bytes:
    # Copies, because the format refuses tied weights and `load_state_dict` wants every name.
    state = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, value in module.state_dict().items()
        if isinstance(value, torch.Tensor)
    }
    return save(state, {"format": "pt"})


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        state = load_file(path)
    except (OSError, SafetensorError) as error:
        raise FailrankError(f"is missing or damaged: {cause_of(error)}", path=path) from error
    extras = {name: value for name, value in module.state_dict().items() if not isinstance(value, torch.Tensor)}
    try:
        module.load_state_dict(state | extras)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise FailrankError(f"does not fit the model, whose code must have changed: {cause}", path=path) from error
