"""An ONNX graph run by torch's own operations, so that it can be traced for bounds."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# A node's attributes, by name. Their types depend on the operator.
_Attributes = dict[str, Any]

_FLOAT_TYPES = (1, 11)  # TensorProto's FLOAT and DOUBLE


class UnknownOperator(Exception):
    pass


class OnnxGraph(nn.Module):
    """It takes the first input that is not a weight, and gives the first output or the class scores in `output`."""

    def __init__(self, model: Any, output: str = "") -> None:
        super().__init__()
        graph = model.graph
        self._opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 13)
        self._output = output or graph.output[0].name
        self._as_scores = bool(output)
        self._nodes: list[tuple[Any, _Attributes]] = []
        wanted = {self._output}
        for node in reversed(graph.node):
            if wanted & set(node.output):
                if node.op_type not in _OPERATORS:
                    raise UnknownOperator(node.op_type)
                self._nodes.insert(0, (node, {each.name: _attribute(each) for each in node.attribute}))
                wanted.update(node.input)
        self._weights = {each.name: _tensor(each) for each in graph.initializer}
        self.inputs = [each for each in graph.input if each.name not in self._weights]

    def forward(self, inputs: Tensor) -> Tensor:
        values: dict[str, Any] = {"": None, **self._weights, self.inputs[0].name: inputs}
        for node, attributes in self._nodes:
            results = _OPERATORS[node.op_type](
                attributes | {"opset": self._opset, "outputs": len(node.output)}, *(values[name] for name in node.input)
            )
            values.update(zip(node.output, results if isinstance(results, tuple) else [results], strict=False))
        result: Tensor = values[self._output]
        return result.flatten(1) if self._as_scores else result


def _tensor(proto: Any) -> Tensor:
    from onnx import numpy_helper

    tensor = torch.from_numpy(numpy_helper.to_array(proto).copy())
    return tensor.float() if tensor.is_floating_point() else tensor


def _attribute(proto: Any) -> Any:
    from onnx import helper

    value = helper.get_attribute_value(proto)
    return value.decode() if isinstance(value, bytes) else _tensor(value) if hasattr(value, "raw_data") else value


def _listed(given: Tensor | None, attributes: _Attributes, name: str) -> Any:
    """Later opsets take as an input what earlier ones took as an attribute."""
    return attributes.get(name) if given is None else given.tolist()


def _gemm(at: _Attributes, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    left = left.flatten(1).T if at.get("transA") else left.flatten(1)
    right = right.T if at.get("transB") else right
    return torch.addmm(
        torch.zeros(()) if bias is None else bias, left, right, beta=at.get("beta", 1), alpha=at.get("alpha", 1)
    )


def _window(
    at: _Attributes, sides: Sequence[int], kernel: Sequence[int]
) -> tuple[list[int], list[int], list[int], list[int]]:
    """Strides, dilations, and the padding before and after each side."""
    count = len(kernel)
    strides = at.get("strides", [1] * count)
    dilations = at.get("dilations", [1] * count)
    pads = at.get("pads", [0] * 2 * count)
    if at.get("auto_pad", "").startswith("SAME"):
        totals = [
            max((math.ceil(n / s) - 1) * s + d * (k - 1) + 1 - n, 0)
            for n, s, d, k in zip(sides, strides, dilations, kernel, strict=True)
        ]
        before = [(total + (at["auto_pad"] == "SAME_LOWER")) // 2 for total in totals]
        pads = before + [total - first for total, first in zip(totals, before, strict=True)]
    return strides, dilations, pads[:count], pads[count:]


def _padded(
    values: Tensor, before: Sequence[int], after: Sequence[int], mode: str = "constant", fill: float = 0
) -> Tensor:
    pads = [pad for pair in reversed(list(zip(before, after, strict=True))) for pad in pair]
    return functional.pad(values, pads, value=fill) if mode == "constant" else functional.pad(values, pads[:4], mode)


def _conv(at: _Attributes, images: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, after = _window(at, images.shape[2:], weights.shape[2:])
    if before != after:
        images = _padded(images, before, after)
        before = [0] * len(before)
    return torch.convolution(
        images, weights, bias, strides, before, dilations, False, [0] * len(before), at.get("group", 1)
    )


def _max_pool(at: _Attributes, images: Tensor) -> Tensor:
    strides, dilations, before, after = _window(at, images.shape[2:], at["kernel_shape"])
    if before != after and max(dilations) > 1:
        raise UnknownOperator("MaxPool with dilation and uneven padding")
    if before != after:  # The edge is in every window that the padding is in.
        images = _padded(images, before, after, "replicate")
        before = [0] * len(before)
    pool = functional.max_pool2d if images.ndim == 4 else functional.max_pool1d
    result: Tensor = pool(images, at["kernel_shape"], strides, before, dilations, bool(at.get("ceil_mode")))
    return result


def _average_pool(at: _Attributes, images: Tensor) -> Tensor:
    strides, _, before, after = _window(at, images.shape[2:], at["kernel_shape"])
    pool = functional.avg_pool2d if images.ndim == 4 else functional.avg_pool1d

    def pooled(values: Tensor) -> Tensor:
        return pool(_padded(values, before, after), at["kernel_shape"], strides, 0, bool(at.get("ceil_mode")))

    return (
        pooled(images)
        if at.get("count_include_pad") or not any(before + after)
        else pooled(images) / pooled(torch.ones_like(images))
    )


def _pad(at: _Attributes, values: Tensor, pads: Tensor | None = None, fill: Tensor | None = None) -> Tensor:
    listed = _listed(pads, at, "pads")
    mode = at.get("mode", "constant").replace("edge", "replicate")
    return _padded(
        values, listed[: values.ndim], listed[values.ndim :], mode, at.get("value", 0) if fill is None else float(fill)
    )


def _reshape(at: _Attributes, values: Tensor, shape: Tensor) -> Tensor:
    return values.reshape([side or values.shape[axis] for axis, side in enumerate(shape.tolist())])


def _unsqueeze(at: _Attributes, values: Tensor, given: Tensor | None = None) -> Tensor:
    axes = _listed(given, at, "axes")
    return reduce(torch.unsqueeze, sorted(axis % (values.ndim + len(axes)) for axis in axes), values)


def _slice(at: _Attributes, values: Tensor, *given: Tensor | None) -> Tensor:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        _listed(each, at, name) for each, name in zip((*given, *[None] * 4), names, strict=False)
    )
    for place, axis in enumerate(axes or range(len(starts))):
        kept = range(values.shape[axis])[starts[place] : ends[place] : steps[place] if steps else 1]
        values = values.index_select(axis, torch.tensor(kept, dtype=torch.long))
    return values


def _gather(at: _Attributes, values: Tensor, indices: Tensor) -> Tensor:
    axis = at.get("axis", 0) % values.ndim
    taken = values.index_select(axis, indices.long().flatten() % values.shape[axis])
    return taken.reshape([*values.shape[:axis], *indices.shape, *values.shape[axis + 1 :]])


def _split(at: _Attributes, values: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, ...]:
    axis = at.get("axis", 0)
    listed = _listed(sizes, at, "split")
    return tuple(torch.split(values, listed or math.ceil(values.shape[axis] / at["outputs"]), axis))


def _reduction(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(at: _Attributes, values: Tensor, axes: Tensor | None = None) -> Tensor:
        if at.get("noop_with_empty_axes") and not _listed(axes, at, "axes"):
            return values
        return operation(values, _listed(axes, at, "axes") or list(range(values.ndim)), bool(at.get("keepdims", 1)))

    return run


def _softmax(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(at: _Attributes, values: Tensor) -> Tensor:
        if at["opset"] >= 13:
            return operation(values, at.get("axis", -1))
        return operation(values.flatten(at.get("axis", 1)), -1).view_as(values)

    return run


def _clip(at: _Attributes, values: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    return values.clamp(
        *(
            math.inf * sign if (limit := _listed(each, at, name)) is None else limit
            for each, name, sign in ((least, "min", -1), (most, "max", 1))
        )
    )


def _plain(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda at, *values: operation(*values)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: _plain(getattr(torch, name.lower()))
        for name in ("Add", "Sub", "Mul", "Neg", "MatMul", "Relu", "Sigmoid", "Tanh")
    },
    "Div": lambda at, one, other: one / other if one.is_floating_point() else one // other,
    "Sum": lambda at, *values: reduce(torch.add, values),
    "Max": lambda at, *values: reduce(torch.maximum, values),
    "Min": lambda at, *values: reduce(torch.minimum, values),
    "Gemm": _gemm,
    "Conv": _conv,
    "BatchNormalization": lambda at, values, scale, bias, mean, variance: functional.batch_norm(
        values, mean, variance, scale, bias, eps=at.get("epsilon", 1e-5)
    ),
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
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
    **dict.fromkeys(("Identity", "Dropout"), lambda at, values, *_: values),
    "Cast": lambda at, values: values.float() if at["to"] in _FLOAT_TYPES else values.long(),
    "Constant": lambda at: torch.as_tensor(next(value for name, value in at.items() if name.startswith("value"))),
    "ConstantOfShape": lambda at, shape: at.get("value", torch.zeros(1))[0].expand(shape.tolist()).clone(),
    "Shape": lambda at, values: torch.tensor(values.shape[at.get("start") : at.get("end")]),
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
