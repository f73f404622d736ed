"""A network as bounds see it: a list of affine nodes and activations on flat vectors. Node 0 is the input."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from failrank.certification.linear_maps import Convolution, Dense, LinearMap, Sparse


@dataclass(frozen=True)
class Affine:
    terms: tuple[tuple[int, LinearMap], ...]  # each an earlier node, and the map of its values
    bias: Tensor
    greater_of: tuple[int, int] | None = None  # two nodes whose maximum this is, which tightens its interval

    @property
    def sources(self) -> list[int]:
        return [source for source, _ in self.terms] + list(self.greater_of or ())


@dataclass(frozen=True)
class Activation:
    source: int
    kind: Literal["relu", "tanh"]  # a sigmoid is a scaled tanh

    @property
    def sources(self) -> list[int]:
        return [self.source]

    def __call__(self, values: Tensor) -> Tensor:
        return values.relu() if self.kind == "relu" else values.tanh()


Node = Affine | Activation


@dataclass(frozen=True)
class Network:
    """The last node is the output."""

    nodes: list[Node]
    widths: list[int]

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.values(inputs)[-1]

    def values(self, inputs: Tensor) -> list[Tensor]:
        values = [inputs]
        for node in self.nodes[1:]:
            if isinstance(node, Activation):
                values.append(node(values[node.source]))
            else:
                start = node.bias.expand(*inputs.shape[:-1], -1)
                values.append(sum((linear(values[source]) for source, linear in node.terms), start))
        return values

    @property
    def output(self) -> int:
        return len(self.nodes) - 1

    @cached_property
    def activations(self) -> dict[int, Activation]:
        return {index: node for index, node in enumerate(self.nodes) if isinstance(node, Activation)}

    @property
    def is_piecewise_linear(self) -> bool:
        return all(node.kind == "relu" for node in self.activations.values())

    @cached_property
    def costs(self) -> list[int]:
        """For each node, about how many multiplications take one bound from it back to the input."""
        costs = [self.widths[0]]
        for node, width in zip(self.nodes[1:], self.widths[1:], strict=True):
            costs.append(
                costs[-1] + (8 * width if isinstance(node, Activation) else sum(m.cost for _, m in node.terms))
            )
        return costs

    @cached_property
    def mixings(self) -> list[int]:
        """Up to 1, a node's interval over a box is exact."""
        counts = [0]
        for node in self.nodes[1:]:
            simple = isinstance(node, Affine) and len(node.terms) == 1
            counts.append(
                counts[node.terms[0][0]] + node.terms[0][1].mixes if isinstance(node, Affine) and simple else 2
            )
        return counts

    @cached_property
    def gains(self) -> dict[int, Tensor]:
        """For those nodes, how far each value can move when the input moves by 1 in L2."""
        gains = {0: torch.ones(self.widths[0])}
        for index, node in enumerate(self.nodes[1:], start=1):
            if isinstance(node, Affine) and self.mixings[index] <= 1:
                gains[index] = node.terms[0][1].lengths(gains[node.terms[0][0]])
        return gains

    @cached_property
    def positions(self) -> dict[int, Tensor]:
        """Where each value is in the image, (2, n) in [0, 1], for nodes after a convolution and no dense layer."""
        positions: dict[int, Tensor] = {}
        for index, node in enumerate(self.nodes):
            if isinstance(node, Activation):
                if node.source in positions:
                    positions[index] = positions[node.source]
            elif node.terms and isinstance(first := node.terms[0][1], Convolution):
                cells = torch.from_numpy(first.coordinates[1:]) + 0.5
                positions[index] = cells / (cells.amax(dim=1, keepdim=True) + 0.5)
            elif sums := [
                linear.spread(torch.cat([positions[source], torch.ones(1, self.widths[source])]))
                for source, linear in node.terms
                if source in positions and not isinstance(linear, Dense)
            ]:
                total = torch.stack(sums).sum(dim=0)
                positions[index] = (total[:2] / total[2]).nan_to_num(0, 0, 0)
        return positions

    def ending_at(self, output: int) -> "Network":
        """Without the nodes that `output` does not depend on."""
        used = {0, output}
        for index in range(output, 0, -1):
            used.update(self.nodes[index].sources if index in used else ())
        place = {old: new for new, old in enumerate(sorted(used))}

        def moved(node: Node) -> Node:
            if isinstance(node, Activation):
                return replace(node, source=place[node.source])
            pair = node.greater_of and (place[node.greater_of[0]], place[node.greater_of[1]])
            return Affine(tuple((place[source], linear) for source, linear in node.terms), node.bias, pair)

        return Network([moved(self.nodes[old]) for old in place], [self.widths[old] for old in place])

    def with_inputs(self) -> "Network":
        """Its outputs, followed by its inputs."""
        outputs = self.widths[-1]
        inputs = self.widths[0]
        terms = tuple(
            (
                node,
                Sparse(start + torch.arange(width), torch.arange(width), torch.ones(width), (outputs + inputs, width)),
            )
            for node, start, width in ((self.output, 0, outputs), (0, outputs, inputs))
        )
        return Network([*self.nodes, Affine(terms, torch.zeros(outputs + inputs))], [*self.widths, outputs + inputs])
