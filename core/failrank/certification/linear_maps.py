"""The linear parts of a network, on flat vectors with any leading dimensions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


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


def _scattered(values: Tensor, taken: Tensor, weights: Tensor, given: Tensor, width: int) -> Tensor:
    lead = values.shape[:-1]
    picked = values.gather(-1, taken.expand(*lead, -1)) * weights
    return values.new_zeros(*lead, width).scatter_add_(-1, given.expand(*lead, -1), picked)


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


def scaling(width: int, factor: float = 1.0) -> Diagonal:
    return Diagonal(torch.full((width,), factor))
