"""ONNX's padding, convolution and pooling, by torch's own operations."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from failrank.certification.building import UnsupportedLayer

# A node's attributes, by name. Their types depend on the operator.
Attributes = dict[str, Any]


class _Windows(NamedTuple):
    """Each has an entry for every side of the image."""

    strides: list[int]
    dilations: list[int]
    before: list[int]  # padding
    after: list[int]
    counts: list[int]


def padded(
    values: Tensor, before: Sequence[int], after: Sequence[int], mode: Any = "constant", fill: float = 0
) -> Tensor:
    """The padding is for the last axes, and `mode` is ONNX's."""
    pairs = list(zip(before, after, strict=True))
    if mode == "constant":
        return functional.pad(values, [pad for pair in reversed(pairs) for pad in pair], value=fill)
    for axis, pair in enumerate(pairs, values.ndim - len(pairs)):
        if min(pair) < 0 or (mode != "edge" and max(pair) > values.shape[axis] - (mode == "reflect")):
            raise UnsupportedLayer(f"Pad in the mode {mode} that crops, or is wider than its input")
        if any(pair):
            values = values.index_select(axis, torch.tensor(np.pad(np.arange(values.shape[axis]), pair, mode)))
    return values


def convolution(at: Attributes, images: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, after, _ = _windows("Conv", at, images.shape[2:], weights.shape[2:])
    if before != after:
        images = padded(images, before, after)
        before = [0] * len(before)
    return torch.convolution(
        images, weights, bias, strides, before, dilations, False, [0] * len(before), at.get("group", 1)
    )


def max_pool(at: Attributes, images: Tensor) -> Tensor:
    kernel = at["kernel_shape"]
    strides, dilations, before, after, counts = _windows("MaxPool", at, images.shape[2:], kernel)
    if before != after or any(2 * pad > size for pad, size in zip(before, kernel, strict=True)):
        if max(dilations) > 1:
            raise UnsupportedLayer("MaxPool with dilation and uneven padding, or padding over half its kernel")
        images = padded(images, before, after, "edge")  # The edge is in every window that the padding is in.
        before = [0] * len(before)
    pool = functional.max_pool2d if images.ndim == 4 else functional.max_pool1d
    return _cropped(pool(images, kernel, strides, before, dilations, bool(at.get("ceil_mode"))), counts)


def average_pool(at: Attributes, images: Tensor) -> Tensor:
    kernel = at["kernel_shape"]
    strides, dilations, before, after, counts = _windows("AveragePool", at, images.shape[2:], kernel)
    # Under ceil_mode the last window may reach past the padding, and what lies there is never counted.
    beyond = after if not at.get("ceil_mode") else [pad + stride for pad, stride in zip(after, strides, strict=True)]

    def sums(values: Tensor, pads: list[int]) -> Tensor:
        channels = values.shape[1]
        settings = {"strides": strides, "dilations": dilations, "pads": pads, "group": channels}
        return _cropped(convolution(settings, values, torch.ones(channels, 1, *kernel, dtype=values.dtype)), counts)

    ones = torch.ones(1, 1, *images.shape[2:], dtype=images.dtype)
    counted = padded(ones, before, after, fill=at.get("count_include_pad", 0))
    rest = [far - near for far, near in zip(beyond, after, strict=True)]
    return sums(images, before + beyond) / sums(counted, [0] * len(kernel) + rest)


def _cropped(images: Tensor, counts: list[int]) -> Tensor:
    for axis, count in enumerate(counts, 2):
        images = images.narrow(axis, 0, count)
    return images


def _windows(operator: str, at: Attributes, sides: Sequence[int], kernel: Sequence[int]) -> _Windows:
    rank = len(kernel)
    if rank > 2:
        raise UnsupportedLayer(f"{operator} in {rank} dimensions")
    strides = at.get("strides") or [1] * rank
    dilations = at.get("dilations") or [1] * rank
    pads = at.get("pads") or [0] * 2 * rank
    automatic = at.get("auto_pad") or "NOTSET"
    if min(pads) < 0 or (automatic != "NOTSET" and any(pads)):
        raise UnsupportedLayer(f"{operator} with negative pads, or with both pads and auto_pad")
    windows = _Windows(strides, dilations, [], [], [])
    for axis, (side, size, stride, dilation) in enumerate(zip(sides, kernel, strides, dilations, strict=True)):
        span = dilation * (size - 1) + 1
        before, after = pads[axis::rank]
        if automatic.startswith("SAME"):
            total = (math.ceil(side / stride) - 1) * stride + span - side
            is_lower = automatic == "SAME_LOWER"
            # ONNX Runtime and the standard place these windows differently.
            if dilation > 1 or total + is_lower < (-2 if operator == "Conv" else -1):
                raise UnsupportedLayer(f"{operator} with {automatic}, and dilation or strides far over its kernel")
            before = (max(total, 0) + is_lower) // 2
            after = max(total, 0) - before
        steps = (side + before + after - span) / stride
        count = (math.ceil(steps) if at.get("ceil_mode") else math.floor(steps)) + 1
        if at.get("ceil_mode") and (count - 1) * stride >= side + before:
            count -= 1
        if count < 1:
            raise UnsupportedLayer(f"{operator} with a kernel larger than its input")
        places = np.arange(count)[:, None] * stride + np.arange(size) * dilation - before
        if operator != "Conv" and not ((places >= 0) & (places < side)).any(axis=1).all():
            raise UnsupportedLayer(f"{operator} with a window that holds only padding")
        windows.before.append(before)
        windows.after.append(after)
        windows.counts.append(count)
    return windows
