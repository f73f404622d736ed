"""Putting a `Network` together node by node, within the size that bounds can handle."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from failrank.certification.linear_maps import Diagonal, LinearMap, Sparse, scaling
from failrank.certification.network import Activation, Affine, Network, Node

MAX_NEURONS = 100_000
MAX_WIDTH = 200_000
MAX_COST = 100_000_000


class Unsupported(Exception):
    """The message reads on from the model's name."""


class UnsupportedLayer(Unsupported):
    def __init__(self, layer: str) -> None:
        super().__init__(f"has an unsupported layer: {layer}")


class Builder:
    """Every value of every node has a code, from 1 up. `codes` gives a tensor's, with 0 for a constant."""

    def __init__(self, inputs: int, codes: Callable[[Tensor], Tensor]) -> None:
        self.codes = codes
        self._nodes: list[Node] = []
        self._starts = [1]
        self._neurons = 0
        self._cost = 0
        self._add(Affine((), torch.zeros(inputs)), inputs)

    def network(self, output: int) -> Network:
        if output == 0:
            output = self.linear(0, scaling(self.width(0)))
        return Network(self._nodes, [self.width(node) for node in range(len(self._nodes))]).ending_at(output)

    def width(self, node: int) -> int:
        return self._starts[node + 1] - self._starts[node]

    def codes_of(self, node: int) -> Tensor:
        return torch.arange(self._starts[node], self._starts[node + 1], dtype=torch.float64)

    def varies(self, value: object) -> bool:
        return isinstance(value, Tensor) and bool(self.codes(value).any())

    def constant(self, value: Tensor | float, layer: str) -> Tensor:
        if self.varies(value):
            raise UnsupportedLayer(f"{layer} of two activations")
        return torch.as_tensor(value).detach().float()

    def read(self, value: Tensor | float, like: Tensor | None = None) -> int:
        """The node that holds these values in order, after broadcasting them to `like`."""
        tensor = torch.as_tensor(value)
        tensor = tensor if like is None else tensor.expand_as(like)
        codes = self.codes(tensor).flatten()
        return self.gathered(codes, torch.where(codes == 0, tensor.detach().flatten().float(), 0))

    def gathered(self, codes: Tensor, constants: Tensor | None = None) -> int:
        owners = torch.searchsorted(torch.tensor(self._starts), codes.long(), right=True) - 1
        if (first := int(owners[0])) >= 0 and codes.equal(self.codes_of(first)):
            return first
        terms: list[tuple[int, LinearMap]] = []
        for node in sorted(set(owners.tolist()) - {-1}):
            (targets,) = torch.where(owners == node)
            sources = codes[targets].long() - self._starts[node]
            terms.append((node, Sparse(targets, sources, torch.ones(len(targets)), (len(codes), self.width(node)))))
        return self.affine(terms, torch.zeros(len(codes)) if constants is None else constants)

    def affine(
        self, terms: list[tuple[int, LinearMap]], bias: Tensor, greater_of: tuple[int, int] | None = None
    ) -> int:
        self._cost += sum(linear.cost for _, linear in terms)
        if self._cost > MAX_COST:
            raise Unsupported(f"is too large: it takes over {MAX_COST:,} multiplications an image")
        if not all(values.isfinite().all() for values in (bias, *(linear.weights for _, linear in terms))):
            raise Unsupported("has a weight that is NaN or infinite")
        return self._add(Affine(tuple(terms), bias.detach().float().flatten().clone(), greater_of), bias.numel())

    def linear(self, node: int, linear: LinearMap, bias: Tensor | None = None) -> int:
        return self.affine([(node, linear)], linear(torch.zeros(self.width(node))) if bias is None else bias)

    def scaled(self, node: int, factor: Tensor | float, shift: Tensor | float = 0.0) -> int:
        factors, shifts = (torch.as_tensor(each).float().flatten().expand(self.width(node)) for each in (factor, shift))
        return self.affine([(node, Diagonal(factors.clone()))], shifts)

    def summed(self, one: int, other: int, factor: float = 1.0, greater_of: tuple[int, int] | None = None) -> int:
        width = self.width(one)
        return self.affine([(one, scaling(width)), (other, scaling(width, factor))], torch.zeros(width), greater_of)

    def activation(self, node: int, kind: Literal["relu", "tanh"] = "relu") -> int:
        self._neurons += self.width(node)
        if self._neurons > MAX_NEURONS:
            raise Unsupported(f"is too large: it has over {MAX_NEURONS:,} neurons")
        # Its own copy of the input, since bounds and splits on a node are those of its one activation.
        taken = any(isinstance(each, Activation) and each.source == node for each in self._nodes)
        source = self.scaled(node, 1.0) if taken or node == 0 or isinstance(self._nodes[node], Activation) else node
        return self._add(Activation(source, kind), self.width(node))

    def greater(self, one: int, other: int) -> int:
        """As `other` + ReLU(`one` - `other`), so that pooling needs no bounds, splits or integers of its own."""
        return self.summed(other, self.activation(self.summed(one, other, -1.0)), greater_of=(one, other))

    def check_width(self, width: int) -> None:
        if width > MAX_WIDTH:
            raise Unsupported(f"is too large: a layer has {width:,} values, and the limit is {MAX_WIDTH:,}")

    def _add(self, node: Node, width: int) -> int:
        self.check_width(width)
        self._nodes.append(node)
        self._starts.append(self._starts[-1] + width)
        return len(self._nodes) - 1
