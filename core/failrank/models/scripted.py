"""TorchScript files."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.models.input_form import InputForm

_TRAINING_FLAGS = {"aten::dropout": 2, "aten::feature_dropout": 2, "aten::batch_norm": 5}


def load_scripted(path: Path) -> tuple[nn.Module, InputForm]:
    """A traced module remembers its example input. A scripted one says nothing of it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = torch.jit.load(path, map_location="cpu").eval()  # type: ignore[no-untyped-call]
            example = _traced_input(path)
    except Exception as error:
        raise FailrankError(f"cannot be loaded as TorchScript: {cause_of(error)}", path=path) from error
    if _was_traced_in_training(module):
        raise FailrankError(
            "was traced in training mode, so its answers vary; trace it after `model.eval()`", path=path
        )
    if example is None:
        return module, InputForm()
    form = replace(InputForm.declared(str(path), example.shape, example.dtype), fixed_size=False)
    return module, replace(form, least_batch=1, most_batch=None) if _takes_more(module, example) else form


def _traced_input(path: Path) -> torch.Tensor | None:
    """From a copy, since restoring the shapes specialises a module's graph to them."""
    try:
        module = torch.jit.load(path, map_location="cpu", _restore_shapes=True)  # type: ignore[no-untyped-call]
        declared = list(module.graph.inputs())[1].type()
        return torch.zeros(declared.sizes(), dtype=declared.dtype())
    except (RuntimeError, TypeError, AttributeError, IndexError):
        return None


def _was_traced_in_training(module: Any) -> bool:
    """Tracing makes the flag a constant, which `eval` cannot change."""
    graph = module.inlined_graph  # Its nodes last only as long as it does.
    return any(
        list(node.inputs())[place].toIValue() is True
        for kind, place in _TRAINING_FLAGS.items()
        for node in graph.findAllNodes(kind)
        # Without running statistics, batch norm always uses the batch's.
        if kind != "aten::batch_norm" or not list(node.inputs())[3].node().mustBeNone()
    )


def _takes_more(module: nn.Module, example: torch.Tensor) -> bool:
    """Tracing can turn the batch size into a constant."""
    batch = torch.cat([example, example[:1]])
    try:
        with torch.no_grad():
            outputs = module(batch)
    except RuntimeError:
        return False
    return not isinstance(outputs, torch.Tensor) or len(outputs) == len(batch)
