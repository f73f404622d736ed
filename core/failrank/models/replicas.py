"""Copies of a module that can run at the same time, since they share nothing that a forward pass could change."""

import copy
import dis
import io
import pickle
import sys
from collections.abc import Iterator
from enum import Enum, EnumType
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

# Their layers keep all that they change in the module.
_LIBRARIES = {
    *("torch", "torchvision", "timm", "transformers", "numpy"),
    *("builtins", "collections", "copyreg", "functools", "math", "operator", "re", "typing"),
}
# These keep theirs in a compiler.
_COMPILERS = ("torch._dynamo", "torch.fx", "torch.jit")
_CONSTANTS = (bool, int, float, str, bytes, type(None), Enum, EnumType, torch.dtype, torch.device)
_OWN_COPYING = {"__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
_CALLED_DUNDERS = {"__call__", "__getattr__", "__setattr__", "__getitem__", "__iter__"}


def replicas(module: nn.Module, count: int) -> list[nn.Module] | None:
    """They share the module's weights. None if it may rely on anything else outside itself.

    The module must have run once, so that any outside variable that it writes to no longer holds None.
    """
    weights = {id(weight): weight for weight in module.parameters()}
    if not weights:  # Then another runtime does its work.
        return None
    try:
        (finder := _CodeFinder()).dump(module)
        checked: set[int] = set()
        if all(_is_constant(code, checked) for code in finder.found):
            return [copy.deepcopy(module, dict(weights)) for _ in range(count)]
    except Exception:  # It holds something that cannot be copied, such as a lock.
        pass
    return None


class _CodeFinder(pickle.Pickler):
    """Walks all that a module holds, and collects what a deep copy would share: classes and functions."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: set[Any] = set()

    def persistent_id(self, value: Any) -> bool | None:
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            self.found.add(value)
            return True
        return isinstance(value, torch.Tensor) or None


def _is_constant(value: Any, checked: set[int]) -> bool:
    """Whether it cannot change, nor lead to anything that can. What is not known to be so counts as changing."""
    if isinstance(value, _CONSTANTS) or id(value) in checked:
        return True
    checked.add(id(value))
    reached: list[Any]
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    if isinstance(value, BuiltinFunctionType):
        reached = [value.__self__]
    elif isinstance(value, tuple | frozenset):
        reached = list(value)
    elif isinstance(value, staticmethod | classmethod):
        reached = [value.__func__]
    elif isinstance(value, property):
        reached = [value.fget, value.fset]
    elif isinstance(value, FunctionType):
        reached = [cell.cell_contents for cell in value.__closure__ or ()]
        if not _is_library(value.__globals__.get("__name__", "")):
            reached += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *vars(value).values()]
            reached += _globals_used(value.__code__, value.__globals__)
    elif isinstance(value, type):
        if _is_library(value.__module__):
            return True
        if _OWN_COPYING & vars(value).keys():
            return False
        reached = [held for name, held in vars(value).items() if not name.startswith("__") or name in _CALLED_DUNDERS]
        reached += value.__bases__
    else:
        return False
    return all(_is_constant(each, checked) for each in reached)


def _is_library(name: str) -> bool:
    return name.partition(".")[0] in _LIBRARIES and not name.startswith(_COMPILERS)


def _globals_used(code: CodeType, known: dict[str, Any]) -> Iterator[Any]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield known.get(instruction.argval)  # None for a built-in.
        elif instruction.opname == "STORE_GLOBAL":
            yield known
        elif instruction.opname == "IMPORT_NAME":
            yield sys.modules.get(instruction.argval, NotImplemented)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_used(inner, known)
