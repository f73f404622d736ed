"""The published TestRank has a GCN over the labeled graph, and an MLP that joins it with the model's output."""

import copy
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import GCNConv

from failrank.devices import is_out_of_memory, torch_device
from failrank.ranking.labeled_graph import NO_LINK, Graph
from failrank.records import Floats, Mask

WIDTH = 32
LAYERS = 3
GCN_EPOCHS = 100
MLP_EPOCHS = 100
# Weight decay is this over the number of labels: a fixed prior, which few labels cannot overrule.
DECAY = 3.0

Network = TypeVar("Network", bound=nn.Module | None)
Result = TypeVar("Result")

_CPU = torch.device("cpu")
_SEEDING = threading.Lock()
warnings.filterwarnings("ignore", message="Sparse (CSR tensor support is in beta|invariant checks)")


class _Spread(torch.autograd.Function):
    """A product with a sparse matrix. Torch's own gradient would transpose the matrix anew in each step."""

    @staticmethod
    def forward(kept: Any, values: torch.Tensor, matrix: torch.Tensor, transposed: torch.Tensor | None) -> Any:
        kept.transposed = transposed
        return torch.sparse.mm(matrix, values)

    @staticmethod
    def backward(kept: Any, *gradients: torch.Tensor) -> Any:
        return torch.sparse.mm(kept.transposed, gradients[0]), None, None


class ContextGCN(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        inputs = [dimensions] + [WIDTH] * (LAYERS - 1)
        self.layers = nn.ModuleList(GCNConv(size, WIDTH, normalize=False) for size in inputs)
        self.head = nn.Linear(WIDTH, 1)

    def forward(
        self, context: torch.Tensor, adjacency: torch.Tensor, transposed: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the contextual attributes, (N, WIDTH). Only training needs the adjacency `transposed`."""
        hidden: torch.Tensor = context * context.shape[1] ** 0.5  # From unit length to unit variance.
        layer: Any
        spread: Callable[..., torch.Tensor] = _Spread.apply
        for layer in self.layers:
            hidden = (spread(layer.lin(hidden), adjacency, transposed) + layer.bias).relu()
        return hidden


@dataclass(frozen=True)
class Networks:
    gcn: ContextGCN
    mlp: nn.Module | None  # Without it, the GCN's own head decides.

    def failure_chance(self, graph: Graph, context: Floats, intrinsic: Floats | None) -> Floats:
        def run(device: torch.device) -> Floats:
            gcn, mlp = (self.gcn, self.mlp) if device == _CPU else (_copy(self.gcn, device), _copy(self.mlp, device))
            with torch.no_grad():
                contextual = gcn(torch.tensor(context, device=device), normalised_adjacency(graph).to(device))
                if mlp is None:
                    logits = gcn.head(contextual)
                else:
                    logits = mlp(torch.cat([contextual, torch.as_tensor(intrinsic, device=device)], dim=1))
            return logits[:, 0].cpu().double().sigmoid().numpy()  # type: ignore[no-any-return]

        return _on_best_device(run)


def _copy(network: Network, device: torch.device) -> Network:
    """Threads share the networks, so they stay on the CPU."""
    return network if network is None else copy.deepcopy(network).to(device)


def _on_best_device(work: Callable[[torch.device], Result]) -> Result:
    """Of the GPUs, only CUDA multiplies sparse matrices. A graph cannot be halved, so one too large takes the CPU."""
    if (device := torch_device()).type == "cuda":
        try:
            return work(device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
    return work(_CPU)


def normalised_adjacency(graph: Graph) -> torch.Tensor:
    """Return D^-1/2 (A + I) D^-1/2 as a sparse matrix with one row for each receiving item."""
    count = len(graph.links)
    sources = np.column_stack([np.arange(count, dtype=np.int32), graph.links])
    weights = np.column_stack([np.ones(count, dtype=np.float32), np.maximum(graph.similarities, 0)])
    scale = weights.sum(axis=1) ** -0.5
    weights *= scale[:, None] * scale[sources]
    linked = sources != NO_LINK
    starts = np.concatenate([[0], np.cumsum(linked.sum(axis=1))]).astype(np.int32)
    rows, columns, values = map(torch.from_numpy, (starts, sources[linked], weights[linked]))
    return torch.sparse_csr_tensor(rows, columns, values, size=(count, count), check_invariants=False)


def train(graph: Graph, context: Floats, intrinsic: Floats | None, labeled: Mask, wrong: Mask, seed: int) -> Networks:
    """Learn from the graph's labeled items. With no `intrinsic` attributes, only the GCN is trained."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**64)
        gcn = ContextGCN(context.shape[1])
        width = WIDTH + (0 if intrinsic is None else intrinsic.shape[1])
        joining = nn.Linear(width, WIDTH)
        mlp = nn.Sequential(joining, nn.ReLU(), nn.Linear(WIDTH, 1))
    # The probabilities' weights start alike, so the order of the classes does not matter.
    nn.init.zeros_(joining.weight[:, WIDTH:-1])

    def run(device: torch.device) -> Networks:
        graph_part = _copy(gcn, device)
        joint_part = _copy(mlp, device)
        features = torch.tensor(context, device=device)
        adjacency = normalised_adjacency(graph)
        both_ways = adjacency.to(device), adjacency.t().to_sparse_csr().to(device)
        known = torch.tensor(labeled, device=device)
        targets = torch.tensor(wrong[labeled, None], device=device).float()
        _minimise(graph_part, lambda: graph_part.head(graph_part(features, *both_ways)[known]), targets, GCN_EPOCHS)
        if intrinsic is None:
            return Networks(graph_part.cpu(), None)
        contextual = graph_part(features, *both_ways).detach()
        joined = torch.cat([contextual, torch.tensor(intrinsic, device=device)], 1)[known]
        _minimise(joint_part, lambda: joint_part(joined), targets, MLP_EPOCHS)
        return Networks(graph_part.cpu(), joint_part.cpu())

    return _on_best_device(run)


def _minimise(network: nn.Module, logits: Callable[[], torch.Tensor], targets: torch.Tensor, epochs: int) -> None:
    share = targets.mean()
    # Class weights make right and wrong count equally, however lopsided the labels.
    loss = nn.BCEWithLogitsLoss(weight=torch.where(targets > 0, 0.5 / share, 0.5 / (1 - share)))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=DECAY / len(targets), foreach=True)
    for _ in range(epochs):
        optimizer.zero_grad()
        loss(logits(), targets).backward()
        optimizer.step()
