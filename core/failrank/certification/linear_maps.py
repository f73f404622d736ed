"""The linear parts of a network, on flat vectors with any leading dimensions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Places = NDArray[np.int64]  # in a flat vector

_BLOCK_VALUES = 1_000_000


class LinearMap(ABC):
    weights: Tensor
    cost: int  # multiplications for one vector
    mixes = True  # whether an output can depend on several inputs

    @abstractmethod
    def _apply(self, values: Tensor, weights: Tensor) -> Tensor: ...

    @abstractmethod
    def transposed(self, rows: Tensor) -> Tensor:
        """`rows` @ the map's matrix."""

    def __call__(self, values: Tensor) -> Tensor:
        return self._apply(values, self.weights)

    def spread(self, radii: Tensor) -> Tensor:
        """How far the outputs can move if the inputs move this far."""
        return self._apply(radii, self.weights.abs())

    def lengths(self, scales: Tensor) -> Tensor:
        """The L2 norm of each row, once the columns are scaled by these."""
        return self._apply(scales.square(), self.weights.square()).clamp_min(0).sqrt()


class Diagonal(LinearMap):
    mixes = False

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights.float()
        self.cost = len(weights)
        self._is_identity = bool((weights == 1).all())

    def _apply(self, values: Tensor, weights: Tensor) -> Tensor:
        return values if self._is_identity else values * weights

    def transposed(self, rows: Tensor) -> Tensor:
        return self(rows)


class Dense(LinearMap):
    """`weights` are (outputs, inputs), for each of `repeats` vectors in a row."""

    def __init__(self, weights: Tensor, repeats: int = 1) -> None:
        self.weights = weights.float().contiguous()
        self._repeats = repeats
        self.cost = repeats * weights.numel()

    def _apply(self, values: Tensor, weights: Tensor) -> Tensor:
        return (values.reshape(-1, weights.shape[1]) @ weights.T).view(*values.shape[:-1], -1)

    def transposed(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(self.weights)) @ self.weights).view(*rows.shape[:-1], -1)


class Sparse(LinearMap):
    """Output `targets[i]` gets `weights[i]` times input `sources[i]`: pooling, padding and any change of order."""

    def __init__(self, targets: Tensor, sources: Tensor, weights: Tensor, shape: tuple[int, int]) -> None:
        self._targets = targets
        self._sources = sources
        self.weights = weights.float()
        self._shape = shape
        self.cost = 4 * len(weights)
        self.mixes = any(len(set(each.tolist())) < len(each) for each in (sources, targets))

    def _apply(self, values: Tensor, weights: Tensor) -> Tensor:
        return _scattered(values, self._sources, weights, self._targets, self._shape[0])

    def transposed(self, rows: Tensor) -> Tensor:
        return _scattered(rows, self._targets, self.weights, self._sources, self._shape[1])

    def rows_at(self, targets: Places) -> tuple[Places, Places, NDArray[np.float32]]:
        """For each entry in these outputs' rows: which of them it is in, its input and its weight."""
        starts, counts, sources, weights = self._by_target
        counts = counts[targets]
        which = np.repeat(np.arange(len(targets)), counts)
        entries = (starts[targets] - counts.cumsum() + counts)[which] + np.arange(len(which))
        return which, sources[entries], weights[entries]

    @cached_property
    def _by_target(self) -> tuple[Places, Places, Places, NDArray[np.float32]]:
        order = self._targets.argsort(stable=True)
        counts = self._targets.bincount(minlength=self._shape[0]).numpy()
        return counts.cumsum() - counts, counts, self._sources[order].numpy(), self.weights[order].numpy()


def _scattered(values: Tensor, taken: Tensor, weights: Tensor, given: Tensor, width: int) -> Tensor:
    lead = values.shape[:-1]
    picked = values.gather(-1, taken.expand(*lead, -1)) * weights
    return values.new_zeros(*lead, width).scatter_add_(-1, given.expand(*lead, -1), picked)


class Window(NamedTuple):
    """A rectangle of a convolution's output, with its values in the order (H, W, N, C)."""

    corner: tuple[int, int]
    shape: tuple[int, int, int, int]
    places: Places  # where the values that it was drawn around are in it
    cost: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Convolution(LinearMap):
    """Bounds pass through it as a transposed convolution, as in CNN-Cert, so its matrix is never built.

    The shapes are (N, C, H, W), and `settings` are stride, padding, dilation and groups.
    """

    def __init__(
        self,
        weights: Tensor,
        shapes: tuple[Sequence[int], Sequence[int]],
        settings: tuple[list[int], list[int], list[int], int],
    ) -> None:
        self.weights = weights.float()
        (self._before, self._after) = shapes
        self._settings = settings
        self.cost = math.prod(self._after) * weights[0].numel()
        stride, padding, dilation, _ = settings
        self._leftover = [
            (side + 2 * pad - gap * (kernel - 1) - 1) % step
            for side, kernel, step, pad, gap in zip(
                self._before[2:], weights.shape[2:], stride, padding, dilation, strict=True
            )
        ]

    def _apply(self, values: Tensor, weights: Tensor) -> Tensor:
        result = functional.conv2d(values.reshape(-1, *self._before[1:]), weights, None, *self._settings)
        return result.reshape(*values.shape[:-1], -1)

    def transposed(self, rows: Tensor) -> Tensor:
        (stride, padding, dilation, groups) = self._settings
        maps = rows.reshape(-1, *self._after[1:])
        result = functional.conv_transpose2d(
            maps, self.weights, None, stride, padding, self._leftover, groups, dilation
        )
        return result.reshape(*rows.shape[:-1], -1)

    @cached_property
    def coordinates(self) -> NDArray[np.int64]:
        """Each output's plane, which counts the images' channels, its row and its column."""
        return np.indices((self._after[0] * self._after[1], *self._after[2:])).reshape(3, -1)

    def window_around(self, places: Places) -> Window:
        planes, rows, columns = self.coordinates.take(places, axis=1)
        top = int(rows.min())
        left = int(columns.min())
        shape = (int(rows.max()) + 1 - top, int(columns.max()) + 1 - left, self._after[0], self._after[1])
        inside = ((rows - top) * shape[1] + columns - left) * (shape[2] * shape[3]) + planes
        return Window((top, left), shape, inside, math.prod(shape) * self.weights[0].numel())

    def transposed_in(self, window: Window, maps: Tensor) -> tuple[Places, Tensor]:
        """For coefficients (the window's size, S), the inputs that it reads, and theirs in that order."""
        (stride, padding, dilation, groups) = self._settings
        kernel = self.weights.shape[2:]
        height, width, images, _ = window.shape
        sides = [(window.shape[axis] - 1) * stride[axis] + 1 + dilation[axis] * (kernel[axis] - 1) for axis in (0, 1)]
        result = maps.new_zeros(*sides, images, groups, self.weights.shape[1] * maps.shape[1])
        lines = maps.view(height, width * images, groups, -1, maps.shape[1])
        step = max(_BLOCK_VALUES // (width * result[0, 0].numel() * math.prod(kernel)), 1)
        for top in range(0, height, step):
            # Plain products, since torch's convolutions would set up a kernel for each new shape.
            products = (self._taps @ lines[top : top + step]).view(-1, width, images, groups, *kernel, result.shape[4])
            for row, column in product(*map(range, kernel)):
                moved = result[top * stride[0] + row * dilation[0] :: stride[0], column * dilation[1] :: stride[1]]
                moved[: len(products), :width].add_(products[:, :, :, :, row, column])
        places = np.arange(self._before[0] * self._before[1]) * math.prod(self._before[2:])
        for axis in (1, 0):  # What falls on the padding is cut off.
            start = window.corner[axis] * stride[axis] - padding[axis]
            kept = np.arange(max(start, 0), min(start + sides[axis], self._before[2 + axis]))
            result = result.narrow(axis, int(kept[0]) - start if len(kept) else 0, len(kept))
            places = np.add.outer(kept * (1 if axis else self._before[3]), places)
        return places.ravel(), result

    @cached_property
    def _taps(self) -> Tensor:
        """(groups, kernel's cells × a group's inputs, a group's outputs)."""
        grouped = torch.unflatten(self.weights, 0, (self._settings[3], -1))
        return grouped.permute(0, 3, 4, 2, 1).flatten(1, 3).contiguous()


def scaling(width: int, factor: float = 1.0) -> Diagonal:
    return Diagonal(torch.full((width,), factor))
