"""Networks as bytes for another machine, which has the same libraries but none of the user's files."""

import io
import site
import sys
import sysconfig
import warnings
from functools import reduce
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from ray import cloudpickle
from torch import fx, nn

# Workers have these, even where they are run from a checkout.
_EXPECTED = ("failrank", "torch", "transformers", "__main__")


def packed(networks: object) -> bytes:
    """For `pickle.loads`. The user's own code goes along, and every tensor arrives on the CPU."""
    pickler = _Pickler(stream := io.BytesIO())
    try:
        with warnings.catch_warnings(action="ignore"):
            pickler.dump(networks)
    finally:
        for module in pickler.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.by_value: set[ModuleType] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            if module is not None and module not in self.by_value and _is_users_own(module):
                cloudpickle.register_pickle_by_value(module)
                self.by_value.add(module)
        elif isinstance(value, torch.Tensor) and (value.device.type != "cpu" or not value.is_leaf):
            plain = value.detach().cpu()
            return (nn.Parameter, (plain, False)) if isinstance(value, nn.Parameter) else (torch.as_tensor, (plain,))
        elif isinstance(value, torch.jit.ScriptModule):
            torch.jit.save(value, stream := io.BytesIO())
            return _scripted, (stream.getvalue(),)
        elif isinstance(value, fx.Graph):
            return _graph, ([_described(node) for node in value.nodes], value._codegen)
        elif isinstance(value, torch._ops.OpOverload):
            return _operator, (str(value),)
        return super().reducer_override(value)


def _is_users_own(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    if not file or not file.endswith(".py") or module.__name__.partition(".")[0] in _EXPECTED:
        return False
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return Path(file).is_file() and not any(Path(file).is_relative_to(folder) for folder in libraries)


def _scripted(content: bytes) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(io.BytesIO(content), map_location="cpu")  # type: ignore[no-untyped-call]


class _NodeName(str):
    """In place of a node. A graph's own pickle recurses through every one, and trips over what tracing left on it."""


def _described(node: fx.Node) -> tuple[Any, ...]:
    return node.name, node.op, node.target, fx.map_arg((node.args, node.kwargs), lambda used: _NodeName(used.name))


def _graph(described: list[tuple[Any, ...]], codegen: Any) -> fx.Graph:
    graph = fx.Graph()
    graph.set_codegen(codegen)  # It packs the inputs and the outputs.
    nodes: dict[str, fx.Node] = {}
    for name, op, target, arguments in described:
        args, kwargs = fx.node.map_aggregate(arguments, lambda part: nodes[part] if type(part) is _NodeName else part)
        nodes[name] = graph.create_node(op, target, args, kwargs, name)
    return graph


def _operator(name: str) -> Any:
    return reduce(getattr, name.split("."), torch.ops)
