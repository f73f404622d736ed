"""Each supported torch operation as nodes. A rule takes the builder, the operation's result and its arguments."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from failrank.certification.building import Builder, UnsupportedLayer
from failrank.certification.linear_maps import Convolution, Dense, Sparse


def _add(build: Builder, result: Tensor, one: Tensor, other: Tensor | float, alpha: float = 1, sign: float = 1) -> int:
    if not build.varies(other):
        return build.scaled(build.read(one, result), 1.0, sign * alpha * torch.as_tensor(other).expand_as(result))
    if not build.varies(one):
        return build.scaled(build.read(other, result), sign * alpha, torch.as_tensor(one).expand_as(result))
    return build.summed(build.read(one, result), build.read(other, result), sign * alpha)


def _multiply(build: Builder, result: Tensor, one: Tensor, other: Tensor) -> int:
    one, other = (one, other) if build.varies(one) else (other, one)
    return build.scaled(build.read(one, result), build.constant(other, "a product").expand_as(result))


def _divide(build: Builder, result: Tensor, one: Tensor, other: Tensor, rounding_mode: str | None = None) -> int:
    if rounding_mode or build.varies(other):
        raise UnsupportedLayer("a division by an activation, or with rounding")
    return _multiply(build, result, one, 1 / torch.as_tensor(other).double())


def _product(
    build: Builder, result: Tensor, bias: Tensor | float, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1
) -> int:
    left = left.reshape(-1, left.shape[-1])
    right = right.reshape(len(right), -1)
    if build.varies(right):
        weights = alpha * build.constant(left, "a product")
        turned = build.linear(build.read(right.T), Dense(weights, right.shape[1]))
        node = build.gathered(build.codes_of(turned).view(right.shape[1], -1).T.flatten())
        return build.summed(node, build.read(bias, result), beta)
    linear = Dense(alpha * right.detach().T, len(left))
    if build.varies(bias):
        return build.summed(build.linear(build.read(left), linear), build.read(bias, result), beta)
    return build.linear(build.read(left), linear, beta * torch.as_tensor(bias).expand_as(result))


def _batched_product(build: Builder, result: Tensor, left: Tensor, right: Tensor) -> int:
    if len(left) > 1:
        raise UnsupportedLayer("a batch of matrix products, as in attention")
    return _product(build, result[0], 0.0, left[0], right[0])


def _convolution(
    build: Builder, result: Tensor, images: Tensor, weights: Tensor, bias: Tensor | None, *rest: Any
) -> int:
    stride, padding, dilation, is_transposed, _, groups = rest[:6]
    if is_transposed or images.ndim not in (3, 4):
        raise UnsupportedLayer("a transposed or 3D convolution")
    kernel = build.constant(weights, "a convolution")
    before = images
    after = result
    if images.ndim == 3:
        kernel = kernel[:, :, None]
        before = images[:, :, None]
        after = result[:, :, None]
        stride = [1, *stride]
        padding = [0, *padding]
        dilation = [1, *dilation]
    linear = Convolution(kernel, (before.shape, after.shape), (_pair(stride), _pair(padding), _pair(dilation), groups))
    shift = None if bias is None else _by_channel(build.constant(bias, "a convolution"), result)
    return build.linear(build.read(images), linear, shift)


def _batch_norm(build: Builder, result: Tensor, values: Tensor, *rest: Any) -> int:
    weight, bias, mean, variance, *middle, epsilon = rest
    if mean is None or middle[0] is True:
        raise UnsupportedLayer("normalisation by each input's own statistics")
    if any(map(build.varies, (weight, bias, mean, variance))):
        raise UnsupportedLayer("batch norm whose weights or statistics depend on the input")
    factor = (1 if weight is None else weight) / (variance + epsilon).sqrt()
    shift = (0 if bias is None else bias) - factor * mean
    return build.scaled(build.read(values), _by_channel(factor, result), _by_channel(shift, result))


def _average(operation: Callable[..., Tensor], build: Builder, result: Tensor, images: Tensor, *settings: Any) -> int:
    """The pooling's own results for single rows and columns give its windows, whatever it does at the edges."""
    (height, width) = images.shape[-2:]
    (rows, columns) = result.shape[-2:]
    before = height * width
    after = rows * columns
    in_rows = operation(torch.eye(height)[:, None, :, None].repeat(1, 1, 1, width), *settings)[:, 0].any(dim=2)
    in_columns = operation(torch.eye(width)[:, None, None, :].repeat(1, 1, height, 1), *settings)[:, 0].any(dim=1)
    (from_row, to_row) = torch.where(in_rows)
    (from_column, to_column) = torch.where(in_columns)
    targets = (to_row[:, None] * columns + to_column).flatten()
    sources = (from_row[:, None] * width + from_column).flatten()
    weights = operation(torch.ones(1, 1, height, width), *settings).flatten()[targets] / targets.bincount()[targets]
    planes = torch.arange(images.numel() // before)[:, None]
    entries = (planes * after + targets).flatten(), (planes * before + sources).flatten(), weights.repeat(len(planes))
    return build.linear(build.read(images), Sparse(*entries, (result.numel(), images.numel())))


def _grouped(values: Tensor, dims: Sequence[int] | int | None) -> Tensor:
    """(results, members) of a reduction."""
    reduced = [dims] if isinstance(dims, int) else list(dims or range(values.ndim))
    moved = values.movedim(reduced, list(range(-len(reduced), 0)))
    return moved.reshape(-1, math.prod(values.shape[dim] for dim in reduced))


def _total(averaged: bool, build: Builder, result: Tensor, values: Tensor, dims: Any = None, *_: Any, **__: Any) -> int:
    members = _grouped(torch.arange(values.numel()).view(values.shape), dims)
    weights = torch.full((members.numel(),), 1 / members.shape[1] if averaged else 1.0)
    targets = torch.arange(len(members)).repeat_interleave(members.shape[1])
    return build.linear(build.read(values), Sparse(targets, members.flatten(), weights, (len(members), values.numel())))


def _greatest(build: Builder, windows: Tensor) -> int:
    """Of each row of codes, by a tournament."""
    while (half := windows.shape[1] // 2) > 0:
        one, other = (build.gathered(part.flatten()) for part in (windows[:, :half], windows[:, half : 2 * half]))
        windows = torch.cat([build.codes_of(build.greater(one, other)).view(-1, half), windows[:, 2 * half :]], dim=1)
    return build.gathered(windows.flatten())


def _max_pool(
    build: Builder,
    result: Tensor,
    images: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> int:
    kernel, stride, padding, dilation = map(_pair, (kernel, stride or kernel, padding, dilation))
    planes = build.codes_of(build.read(images)).view(-1, 1, *images.shape[-2:])
    planes = functional.pad(planes, (padding[1], padding[1] + stride[1], padding[0], padding[0] + stride[0]))
    for axis in (0, 1):
        windows = planes.unfold(2 + axis, dilation[axis] * (kernel[axis] - 1) + 1, stride[axis])
        planes = windows.narrow(2 + axis, 0, result.shape[axis - 2])[..., :: dilation[axis]]
    windows = planes.reshape(result.numel(), -1)
    # Padding takes no part, so a member stands in for it.
    return _greatest(build, torch.where(windows == 0, windows.amax(dim=1, keepdim=True), windows))


def _adaptive_max_pool(build: Builder, result: Tensor, images: Tensor, size: Sequence[int]) -> int:
    if any(side % cells for side, cells in zip(images.shape[-2:], size, strict=True)):
        raise UnsupportedLayer("adaptive max pooling with uneven windows")
    return _max_pool(
        build, result, images, [side // cells for side, cells in zip(images.shape[-2:], size, strict=True)]
    )


def _amax(build: Builder, result: Tensor, values: Tensor, dims: Any = None, *_: Any) -> int:
    if isinstance(dims, Tensor):
        return _extreme(1.0, build, result, values, dims)
    return _greatest(build, _grouped(build.codes_of(build.read(values)).view(values.shape), dims))


def _extreme(sign: float, build: Builder, result: Tensor, one: Tensor, other: Tensor | float) -> int:
    pair = [build.scaled(build.read(each, result), sign) for each in (one, other)]
    return build.scaled(build.greater(*pair), sign)


def _clamp(build: Builder, result: Tensor, values: Tensor, least: Any = None, most: Any = None) -> int:
    node = build.read(values, result)
    for sign, limit in ((1.0, least), (-1.0, most)):
        if limit is not None and (edge := build.constant(limit, "a clamp").expand_as(result)).abs().min() < 1e30:
            if edge.any():  # As what is cut off, which is exactly zero far from the limit.
                node = build.summed(node, build.activation(build.scaled(node, -sign, sign * edge)), sign)
            else:
                node = build.scaled(build.activation(build.scaled(node, sign)), sign)
    return node


def _leaky_relu(build: Builder, result: Tensor, values: Tensor, slope: Tensor | float = 0.01) -> int:
    node = build.read(values)
    slopes = build.constant(slope, "a product").expand_as(result)
    return build.summed(build.scaled(node, slopes), build.scaled(build.activation(node), 1 - slopes))


def _sigmoid(build: Builder, result: Tensor, values: Tensor) -> int:
    return build.scaled(build.activation(build.scaled(build.read(values), 0.5), "tanh"), 0.5, 0.5)


def _pair(value: Any) -> list[int]:
    return [value] * 2 if isinstance(value, int) else list(value) * (2 // len(value))


def _by_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.detach().view(-1, *[1] * (like.ndim - 2)).expand_as(like)


RULES: dict[str, Callable[..., int]] = {
    "add": _add,
    "sub": partial(_add, sign=-1),
    "rsub": lambda build, result, one, other, alpha=1: _add(build, result, other, one, alpha, -1),
    "neg": lambda build, result, values: build.scaled(build.read(values), -1.0),
    "mul": _multiply,
    "div": _divide,
    "addmm": _product,
    **dict.fromkeys(("mm", "mv", "dot"), lambda build, result, left, right: _product(build, result, 0.0, left, right)),
    "bmm": _batched_product,
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **dict.fromkeys(("native_batch_norm", "_native_batch_norm_legit_no_training"), _batch_norm),
    "avg_pool2d": partial(_average, torch.ops.aten.avg_pool2d),
    "_adaptive_avg_pool2d": partial(_average, torch.ops.aten._adaptive_avg_pool2d),
    "mean": partial(_total, True),
    "sum": partial(_total, False),
    **dict.fromkeys(("max_pool2d_with_indices", "max_pool2d"), _max_pool),
    "adaptive_max_pool2d": _adaptive_max_pool,
    **dict.fromkeys(("amax", "max"), _amax),
    "maximum": partial(_extreme, 1.0),
    "minimum": partial(_extreme, -1.0),
    "relu": lambda build, result, values: build.activation(build.read(values)),
    "tanh": lambda build, result, values: build.activation(build.read(values), "tanh"),
    "sigmoid": _sigmoid,
    **dict.fromkeys(("leaky_relu", "_prelu_kernel"), _leaky_relu),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda build, result, values, most: _clamp(build, result, values, None, most),
    "hardtanh": lambda build, result, values, least=-1, most=1: _clamp(build, result, values, least, most),
}
