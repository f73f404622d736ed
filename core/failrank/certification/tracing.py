"""Reading any torch code as a `Network`, by running it once and following each value through memory.

Beside every storage that depends on the input lies a shadow, whose entries say which value of which node is there.
So views, slices and writes in place need no rule, and an operation that only moves values is run on the shadows too.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from failrank.certification.building import Builder, Unsupported, UnsupportedLayer
from failrank.certification.network import Network
from failrank.certification.operations import RULES
from failrank.errors import cause_of

_MOVES = {
    *("clone", "_to_copy", "copy", "cat", "stack", "flip", "roll", "repeat", "index", "index_select", "gather"),
    *("constant_pad_nd", "reflection_pad2d", "replication_pad2d", "upsample_nearest2d", "pixel_shuffle", "im2col"),
}
_SHAPE_ONLY = {"empty_like", "zeros_like", "ones_like", "full_like", "new_empty", "new_zeros", "new_ones", "new_full"}
_ORDER_KEEPING = {"_softmax", "_log_softmax"}
_TITLES = {"_local_scalar_dense": "a branch on a value", "bmm": "a product of two activations, as in attention"}
_EXPORTS = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr"}
_LATE_SOFTMAX = "has an unsupported layer: a softmax that is not its last"
_TOLERANCE = 1e-3


def trace(
    function: Callable[[Tensor], Tensor], example: Tensor, only_order: bool = False, threshold: float | None = None
) -> Network:
    """With `only_order`, a softmax at the end is left out. Raises `Unsupported` with the cause.

    With `threshold`, the function gives one score, and the network two: the second leads where the score is above that.
    """
    tracer = _Tracer(example := example.clone(memory_format=torch.contiguous_format), only_order)
    start = example.clone()
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False), _NoExport(tracer), tracer:  # type: ignore[attr-defined]
            output = function(example)
            if threshold is not None:
                logit = tracer.before_sigmoid(output) if threshold == 0.5 else None
                lead = (output - threshold if logit is None else logit).reshape(1, 1)
                output = torch.cat([torch.zeros_like(lead), lead], dim=1)
    except Unsupported:
        raise
    except Exception as error:  # TorchScript raises its own error in place of ours.
        raise tracer.refusal or Unsupported(f"fails when it is traced: {cause_of(error)}") from error
    network = tracer.network_of(output)
    with torch.no_grad():
        noise = torch.randn(2, *start.shape, generator=torch.Generator().manual_seed(0))
        far = (start + 0.5 * noise[1]).clamp(start.min(), start.max())
        for inputs in (start, start + 0.03 * noise[0], far, 0 * start + start.min(), 0 * start + start.max()):
            traced = network(inputs.flatten().float())
            if threshold is not None:
                traced = traced[1:] + threshold if logit is None else traced[1:].sigmoid()
            _check_same(traced, function(inputs.clone()).flatten().float(), tracer.softmax)
    return network


def agrees(traced: Tensor, real: Tensor) -> bool:
    if traced.shape != real.shape or not real.isfinite().all():
        return False
    return bool((traced - real).abs().max() <= _TOLERANCE * real.abs().max() + 1e-6)


def _check_same(traced: Tensor, real: Tensor, softmax: str | None) -> None:
    if softmax:
        traced = traced.softmax(dim=0) if softmax == "_softmax" else traced.log_softmax(dim=0)
    if not agrees(traced, real):
        raise Unsupported("gives NaN, draws random numbers, or depends on rounding")


class _NoExport(TorchFunctionMode):
    """These calls pass by the dispatcher, and what came of them would look like a constant."""

    def __init__(self, tracer: "_Tracer") -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in _EXPORTS and self._tracer.follows(args[0]):
            self._tracer.refusal = Unsupported("computes part of its result outside torch's operations")
            raise self._tracer.refusal
        return function(*args, **(kwargs or {}))


class _Tracer(TorchDispatchMode):
    def __init__(self, example: Tensor, only_order: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}  # The tensor is held, or its address could be used again.
        self._builder = Builder(example.numel(), self._codes)
        self._only_order = only_order
        self._last: tuple[Tensor, int, str] | None = None  # A softmax's result, its input's node, and its name.
        self._sigmoid: tuple[Tensor, Tensor] | None = None  # The last single one's codes, and its input.
        self._unfollowed: dict[int, Tensor] = {}  # They depend on the input, and have no node.
        self.refusal: Unsupported | None = None
        self.softmax: str | None = None
        self._write(example, self._builder.codes_of(0))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operation would import the compiler, which takes seconds.

    def follows(self, tensor: Tensor) -> bool:
        return _address(tensor) in self._shadows.keys() | self._unfollowed.keys() or self._is_softmax(tensor)

    def _is_softmax(self, tensor: Tensor) -> bool:
        return self._last is not None and _address(tensor) == _address(self._last[0])

    def before_sigmoid(self, output: Tensor) -> Tensor | None:
        """The logit, if `output` is just its sigmoid. Without that layer the bounds are tighter, and can be exact."""
        if self._sigmoid and self._codes(output).flatten().equal(self._sigmoid[0]):
            return self._sigmoid[1]
        return None

    def network_of(self, output: Tensor) -> Network:
        if self._last and self._is_softmax(output):
            if output.numel() != self._last[0].numel():
                raise Unsupported(_LATE_SOFTMAX)
            _, node, self.softmax = self._last
            return self._builder.network(node)
        return self._builder.network(self._builder.read(output))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._follow(func, args, kwargs or {})
        except Unsupported as error:
            self.refusal = self.refusal or error
            raise

    def _follow(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        addresses = {_address(each) for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)}
        if addresses & self._unfollowed.keys() and not (func.is_view or name == "squeeze"):
            raise UnsupportedLayer("a use of the place of a maximum")
        after_softmax = self._last is not None and _address(self._last[0]) in addresses
        if name in _SHAPE_ONLY or not (after_softmax or addresses & self._shadows.keys()):
            return func(*args, **kwargs)
        if func.is_view or name in ("_unsafe_view", "squeeze", "unsqueeze"):
            return func(*args, **kwargs)
        if after_softmax and self._last:
            if (
                name in ("cat", "clone", "_to_copy")
                and (copy := func(*args, **kwargs)).numel() == self._last[0].numel()
            ):
                self._last = copy, *self._last[1:]
                return copy
            raise Unsupported(_LATE_SOFTMAX)
        # What is written in place must still be read as it was.
        given = (self._kept(args[0]), *args[1:]) if func._schema.is_mutable else args
        if name in _MOVES:
            return self._move(func, name, args, kwargs)
        if name in _ORDER_KEEPING and self._only_order and args[0].shape[args[1]] == args[0].numel():
            self._last = func(*args, **kwargs), self._builder.read(args[0]), name
            return self._last[0]
        if name not in RULES:
            raise UnsupportedLayer(f"{_TITLES.get(name, name.strip('_').removeprefix('native_'))}")
        result = func(*args, **kwargs)
        first = result[0] if isinstance(result, tuple | list) else result
        if "max" in name and first is not result:
            self._unfollowed[_address(result[1])] = result[1]
        self._builder.check_width(first.numel())
        self._write(first, self._builder.codes_of(RULES[name](self._builder, first, *given, **kwargs)))
        if name == "sigmoid" and first.numel() == 1:
            self._sigmoid = self._codes(first).flatten(), self._kept(given[0])
        return result

    def _move(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        shadows = tree_map(lambda each: self._codes(each) if _is_float(each) else each, args)
        result: Tensor = func(*args, **kwargs)
        if not result.is_floating_point() or result.element_size() < 4:
            raise UnsupportedLayer(f"a conversion to {str(result.dtype).removeprefix('torch.')}")
        if name in ("clone", "_to_copy", "copy"):
            self._write(result, shadows[name == "copy"].expand_as(result))
        else:
            self._write(result, func(*shadows[: 2 if name == "constant_pad_nd" else None], **kwargs))
        return result

    def _kept(self, tensor: Tensor) -> Tensor:
        copy = tensor.clone()
        self._write(copy, self._codes(tensor))
        return copy

    def _codes(self, tensor: Tensor) -> Tensor:
        """Shaped like it. 0 stands for a constant."""
        if _address(tensor) not in self._shadows:
            return torch.zeros((), dtype=torch.float64).expand(tensor.shape)
        return self._shadow(tensor).clone()

    def _write(self, tensor: Tensor, codes: Tensor) -> None:
        if _address(tensor) not in self._shadows:
            size = math.ceil(tensor.untyped_storage().nbytes() / tensor.element_size())
            self._shadows[_address(tensor)] = tensor, torch.zeros(size, dtype=torch.float64)
        self._shadow(tensor).copy_(codes.reshape(tensor.shape))

    def _shadow(self, tensor: Tensor) -> Tensor:
        return self._shadows[_address(tensor)][1].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else -1


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
