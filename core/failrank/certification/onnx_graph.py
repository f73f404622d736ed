"""An ONNX graph run by torch's own operations, so that it can be traced for bounds."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from failrank.certification.building import UnsupportedLayer
from failrank.certification.onnx_vocabulary import opsets_of, unknown_part
from failrank.certification.onnx_windows import Attributes, average_pool, convolution, max_pool, padded

# By the names that TensorProto gives them.
_CASTS = {
    "FLOAT": torch.float32,
    "DOUBLE": torch.float64,
    "INT64": torch.int64,
    "INT32": torch.int32,
    "INT16": torch.int16,
    "INT8": torch.int8,
    "UINT8": torch.uint8,
    "BOOL": torch.bool,
}
_KEEPING_VALUES = {"Cast", "Identity", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Shape"}
_ENDLESS = (2**31 - 1, 2**63 - 1)


class OnnxGraph(nn.Module):
    """It takes the first input that is not a weight, and gives the first output or the class scores in `output`.

    Constants keep their own types until they meet a value that depends on the input. Those are in single precision.
    Building or running it raises `UnsupportedLayer` for whatever it cannot follow.
    """

    def __init__(self, model: Any, output: str = "") -> None:
        super().__init__()
        graph = model.graph
        self._opset = max(opsets_of(model), default=13)
        self._output = output or graph.output[0].name
        self._as_scores = bool(output)
        nodes: list[Any] = []
        wanted = {self._output}
        for node in reversed(graph.node):
            if wanted & set(node.output):
                nodes.insert(0, node)
                wanted.update(filter(None, node.input))
        if part := unknown_part(model, nodes):
            raise UnsupportedLayer(part)
        for node in nodes:
            _check_followed(node, wanted)
        if wanted & {each.values.name for each in graph.sparse_initializer}:
            raise UnsupportedLayer("a sparse weight")
        self._nodes = [(node, {each.name: _attribute(each) for each in node.attribute}) for node in nodes]
        self._weights = {each.name: _tensor(each) for each in graph.initializer if each.name in wanted}
        constants = {each.name for each in graph.initializer}
        self.inputs = [each for each in graph.input if each.name not in constants]

    def forward(self, inputs: Tensor) -> Tensor:
        values: dict[str, Any] = {"": None, **self._weights, self.inputs[0].name: inputs}
        varying = {self.inputs[0].name}
        for node, attributes in self._nodes:
            given = [values[name] for name in node.input]
            types = [None if each is None else each.dtype for each in given]
            if torch.float16 in types and node.op_type not in _KEEPING_VALUES:
                raise UnsupportedLayer(f"{node.op_type} in FLOAT16")
            varies = node.op_type != "Shape" and not varying.isdisjoint(node.input)
            if varies:
                varying.update(filter(None, node.output))
                given = [
                    each.float() if kind == torch.float64 else each for each, kind in zip(given, types, strict=True)
                ]
            context = {"opset": self._opset, "outputs": len(node.output), "varies": varies}
            results = _OPERATORS[node.op_type](attributes | context, *given)
            named = zip(node.output, results if isinstance(results, tuple) else [results], strict=False)
            values.update((name, value) for name, value in named if name)
        result: Tensor = values[self._output]
        return result.flatten(1) if self._as_scores else result


def _check_followed(node: Any, wanted: set[str]) -> None:
    if node.op_type not in _OPERATORS:
        raise UnsupportedLayer(node.op_type)
    # Before opset 14, only its further outputs say that it trains.
    if node.op_type == "BatchNormalization" and len(node.output) > 1:
        raise UnsupportedLayer("BatchNormalization in training mode")
    if node.op_type != "Split" and wanted & set(node.output[1:]):
        raise UnsupportedLayer(f"{node.op_type} with a use of its second output")


def _type_name(number: int) -> str:
    from onnx import TensorProto

    names: dict[int, str] = {value: name for name, value in TensorProto.DataType.items()}
    return names.get(number, f"the type {number}")


def _tensor(proto: Any) -> Tensor:
    from onnx import numpy_helper

    if (name := _type_name(proto.data_type)) not in (*_CASTS, "FLOAT16"):
        raise UnsupportedLayer(f"a constant in {name}")
    return torch.from_numpy(numpy_helper.to_array(proto).copy())


def _attribute(proto: Any) -> Any:
    from onnx import helper

    value = helper.get_attribute_value(proto)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return _tensor(value) if proto.type == proto.TENSOR else value


def _listed(given: Tensor | None, attributes: Attributes, name: str) -> Any:
    """Later opsets take as an input what earlier ones took as an attribute."""
    return attributes.get(name) if given is None else given.tolist()


def _gemm(at: Attributes, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    left = left.flatten(1).T if at.get("transA") else left.flatten(1)
    right = right.T if at.get("transB") else right
    return torch.addmm(
        torch.zeros(()) if bias is None else bias, left, right, beta=at.get("beta", 1), alpha=at.get("alpha", 1)
    )


def _cast(at: Attributes, values: Tensor) -> Tensor:
    name = _type_name(at["to"])
    if name not in _CASTS or (at["varies"] and not _CASTS[name].is_floating_point):
        raise UnsupportedLayer(f"Cast to {name}")
    result = values.to(torch.float32 if at["varies"] else _CASTS[name])
    if name != "BOOL" and not result.is_floating_point() and not result.double().equal(values.double().trunc()):
        raise UnsupportedLayer(f"Cast to {name} of a value outside its range")
    return result


def _dropout(at: Attributes, values: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> Tensor:
    if training is not None and training.item():
        raise UnsupportedLayer("Dropout in training mode")
    return values


def _pad(
    at: Attributes, values: Tensor, pads: Tensor | None = None, fill: Tensor | None = None, axes: Tensor | None = None
) -> Tensor:
    listed = _listed(pads, at, "pads")
    chosen = range(values.ndim) if axes is None else axes.tolist()
    before = [0] * values.ndim
    after = [0] * values.ndim
    for axis, first, last in zip(chosen, listed[: len(chosen)], listed[len(chosen) :], strict=True):
        before[axis] = first
        after[axis] = last
    return padded(
        values, before, after, at.get("mode", "constant"), at.get("value", 0) if fill is None else fill.item()
    )


def _reshape(at: Attributes, values: Tensor, shape: Tensor) -> Tensor:
    sides = shape.tolist()
    return values.reshape(
        sides if at.get("allowzero") else [side or values.shape[axis] for axis, side in enumerate(sides)]
    )


def _unsqueeze(at: Attributes, values: Tensor, given: Tensor | None = None) -> Tensor:
    axes = _listed(given, at, "axes")
    return reduce(torch.unsqueeze, sorted(axis % (values.ndim + len(axes)) for axis in axes), values)


def _slice(at: Attributes, values: Tensor, *given: Tensor | None) -> Tensor:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        _listed(each, at, name) for each, name in zip((*given, *[None] * 4), names, strict=False)
    )
    for place, axis in enumerate(axes or range(len(starts))):
        side = values.shape[axis]
        step = steps[place] if steps else 1
        if step < 0 and ends[place] in _ENDLESS:  # ONNX Runtime takes everything, and the standard nothing.
            raise UnsupportedLayer("Slice backwards to the greatest integer")
        # Unlike Python, ONNX moves a start that lies before the first value onto it when it steps backwards, too.
        kept = range(side)[max(starts[place], -side) : ends[place] : step]
        values = values.index_select(axis, torch.tensor(kept, dtype=torch.long))
    return values


def _gather(at: Attributes, values: Tensor, indices: Tensor) -> Tensor:
    axis = at.get("axis", 0) % values.ndim
    taken = values.index_select(axis, indices.long().flatten() % values.shape[axis])
    return taken.reshape([*values.shape[:axis], *indices.shape, *values.shape[axis + 1 :]])


def _split(at: Attributes, values: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, ...]:
    axis = at.get("axis", 0)
    listed = _listed(sizes, at, "split")
    return tuple(torch.split(values, listed or math.ceil(values.shape[axis] / at["outputs"]), axis))


def _reduction(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(at: Attributes, values: Tensor, axes: Tensor | None = None) -> Tensor:
        if at.get("noop_with_empty_axes") and not _listed(axes, at, "axes"):
            return values
        return operation(values, _listed(axes, at, "axes") or list(range(values.ndim)), bool(at.get("keepdims", 1)))

    return run


def _softmax(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(at: Attributes, values: Tensor) -> Tensor:
        if at["opset"] >= 13:
            return operation(values, at.get("axis", -1))
        return operation(values.flatten(at.get("axis", 1)), -1).view_as(values)

    return run


def _clip(at: Attributes, values: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    lower = at.get("min") if least is None else least.item()
    upper = at.get("max") if most is None else most.item()
    return values if lower is None and upper is None else values.clamp(lower, upper)


def _plain(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda at, *values: operation(*values)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: _plain(getattr(torch, name.lower()))
        for name in ("Add", "Sub", "Mul", "Neg", "MatMul", "Relu", "Sigmoid", "Tanh")
    },
    "Div": lambda at, one, other: one.div(other, rounding_mode=None if one.is_floating_point() else "trunc"),
    "Sum": lambda at, *values: reduce(torch.add, values),
    "Max": lambda at, *values: reduce(torch.maximum, values),
    "Min": lambda at, *values: reduce(torch.minimum, values),
    "Gemm": _gemm,
    "Conv": convolution,
    "BatchNormalization": lambda at, values, scale, bias, mean, variance: functional.batch_norm(
        values, mean, variance, scale, bias, eps=at.get("epsilon", 1e-5)
    ),
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "GlobalAveragePool": lambda at, values: values.mean(list(range(2, values.ndim)), keepdim=True),
    "GlobalMaxPool": lambda at, values: values.amax(list(range(2, values.ndim)), keepdim=True),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "ReduceMax": _reduction(torch.amax),
    "LeakyRelu": lambda at, values: functional.leaky_relu(values, at.get("alpha", 0.01)),
    "PRelu": lambda at, values, slopes: slopes * values + (1 - slopes) * values.relu(),
    "Clip": _clip,
    "Softmax": _softmax(torch.softmax),
    "LogSoftmax": _softmax(torch.log_softmax),
    "Identity": lambda at, values: values,
    "Dropout": _dropout,
    "Cast": _cast,
    "Constant": lambda at: torch.as_tensor(next(value for name, value in at.items() if name.startswith("value"))),
    "ConstantOfShape": lambda at, shape: at.get("value", torch.zeros(1))[0].expand(shape.tolist()).clone(),
    "Shape": lambda at, values: torch.tensor(values.shape[at.get("start") : at.get("end")], dtype=torch.long),
    "Flatten": lambda at, values: values.reshape(math.prod(values.shape[: at.get("axis", 1)]), -1),
    "Reshape": _reshape,
    "Squeeze": lambda at, values, axes=None: values.squeeze(_listed(axes, at, "axes") or list(range(values.ndim))),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda at, values: values.permute(at.get("perm") or list(reversed(range(values.ndim)))),
    "Expand": lambda at, values, shape: values * torch.ones(shape.tolist(), dtype=values.dtype),
    "Concat": lambda at, *values: torch.cat(values, at["axis"]),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Pad": _pad,
}
