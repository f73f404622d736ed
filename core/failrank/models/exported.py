"""A program saved by `torch.export.save`, as a module that can be watched, copied and trained."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from failrank.errors import FailrankError, cause_of
from failrank.models.input_form import InputForm

_aten = torch.ops.aten
_DROPOUTS = {_aten.dropout.default, _aten.dropout_.default}
_CHANNEL_DROPOUTS = {_aten.feature_dropout.default, _aten.feature_dropout_.default}
_TRAINING_ARGUMENT = 5


class Program(nn.Module):
    """Holds every weight under the original module's name for it, used or not. Copies share the graph."""

    def __init__(self, flat: fx.GraphModule) -> None:
        super().__init__()
        self._modules = flat._modules
        self._parameters = flat._parameters
        self._buffers = flat._buffers
        self._non_persistent_buffers_set = flat._non_persistent_buffers_set
        vars(self).update({name: value for name, value in vars(flat).items() if isinstance(value, torch.Tensor)})
        graph = flat.graph
        self._run: Callable[[nn.Module, torch.Tensor], Any]
        self._run = lambda module, images: _OnDevice(module, graph, images.device).run(images)

    def forward(self, images: torch.Tensor) -> Any:
        return self._run(self, images)


class _OnDevice(fx.Interpreter):
    """A graph names the device that it was exported on wherever it makes or moves a tensor."""

    def __init__(self, module: nn.Module, graph: fx.Graph, device: torch.device) -> None:
        super().__init__(module, graph=graph)
        self._device = device

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def here(value: Any) -> Any:
            return self._device if isinstance(value, torch.device) else value

        return target(*map(here, args), **{name: here(value) for name, value in kwargs.items()})


def load_exported(path: Path) -> tuple[nn.Module, InputForm]:
    from failrank.models.exported_guard import checked_archive  # Imports sympy.

    try:
        with _quiet():
            program = torch.export.load(checked_archive(path))
            form = _input_form(path, program)
            flat = program.module(check_guards=False)
        for node in list(flat.graph.nodes):
            _put_in_eval_mode(node)
            _restore_layer(flat, node)
            if node.target is _aten._assert_tensor_metadata.default:  # It would forbid training in full precision.
                flat.graph.erase_node(node)
    except FailrankError:
        raise
    except Exception as error:
        raise FailrankError(f"cannot be loaded as an exported program: {cause_of(error)}", path=path) from error
    return Program(flat), form


def _input_form(path: Path, program: torch.export.ExportedProgram) -> InputForm:
    names = program.graph_signature.user_inputs
    examples = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    if len(names) != 1 or len(examples) != 1:
        raise FailrankError(f"takes {len(names)} inputs, but must take only the images", path=path)
    (example,) = examples
    shape = [side if isinstance(side, int) else None for side in example.shape]
    form = InputForm.declared(str(path), shape, example.dtype)
    if form.size is None:
        traced = [side if isinstance(side, int) else side.node.hint for side in example.shape]
        form = replace(form, size=InputForm.declared(str(path), traced, example.dtype).size)
    if shape[0] is None and (bounds := program.range_constraints.get(example.shape[0].node.expr)):
        most = int(bounds.upper) if bounds.upper < 2**31 else None
        form = replace(form, least_batch=max(int(bounds.lower), 1), most_batch=most)
    return form


def _put_in_eval_mode(node: fx.Node) -> None:
    """Also for a module that was exported in training mode. Dropout becomes the call that its selectors look for."""
    if node.target in _DROPOUTS | _CHANNEL_DROPOUTS:
        by_channel = node.target in _CHANNEL_DROPOUTS and node.meta["val"].ndim == 4
        node.target = functional.dropout2d if by_channel else functional.dropout
        node.args = (*node.args[:2], False)
    elif node.target is _aten.batch_norm.default and node.args[3] is not None:
        node.update_arg(_TRAINING_ARGUMENT, False)


def _restore_layer(flat: fx.GraphModule, node: fx.Node) -> None:
    """Make a linear or convolutional operation a layer again, so that it takes hooks."""
    if node.target not in (_aten.linear.default, _aten.conv2d.default, _aten.conv2d.padding) or node.kwargs:
        return
    images, weight, *rest = node.args
    if not isinstance(weight, fx.Node) or weight.op != "get_attr" or not str(weight.target).endswith(".weight"):
        return
    name = str(weight.target).removesuffix(".weight")
    holder = flat.get_submodule(name)
    bias = getattr(rest[0], "target", None) if rest else None
    held = dict(holder.named_parameters())
    if type(holder) is not nn.Module or list(holder.children()) or held.keys() != holder.state_dict().keys():
        return
    if {f"{name}.{key}" for key in held} != {weight.target, bias} - {None}:
        return
    layer = _empty_layer(held["weight"].shape, *rest[1:])
    layer.weight, layer.bias = held["weight"], held.get("bias")
    flat.set_submodule(name, layer)
    node.op = "call_module"
    node.target = name
    node.args = (images,)


def _empty_layer(
    shape: torch.Size, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
) -> nn.Linear | nn.Conv2d:
    if len(shape) == 2:
        return nn.Linear(shape[1], shape[0], device="meta")
    kernel = (shape[2], shape[3])
    return nn.Conv2d(shape[1] * groups, shape[0], kernel, stride, padding, dilation, groups, device="meta")


@contextmanager
def _quiet() -> Iterator[None]:
    """torch logs a traceback before it raises, and warns of its own deprecations."""
    logger = logging.getLogger("torch.export")
    disabled = logger.disabled
    logger.disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = disabled
