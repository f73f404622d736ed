"""TestRank's two networks: a GCN over the labeled graph, and the MLP that joins it with the model's output."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import GCNConv

from failrank.ranking.labeled_graph import NO_LINK, Graph
from failrank.records import Floats, Mask

WIDTH = 32
LAYERS = 3
GCN_EPOCHS = 100
MLP_EPOCHS = 100
# Weight decay is this over the number of labels: a fixed prior, which few labels cannot overrule.
DECAY = 3.0

_SEEDING = threading.Lock()
warnings.filterwarnings("ignore", message="Sparse (CSR tensor support is in beta|invariant checks)")


class ContextGCN(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        inputs = [dimensions] + [WIDTH] * (LAYERS - 1)
        self.layers = nn.ModuleList(GCNConv(size, WIDTH, normalize=False) for size in inputs)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, context: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        """The contextual attributes, (N, WIDTH)."""
        hidden: torch.Tensor = context * context.shape[1] ** 0.5  # From unit length to unit variance.
        for layer in self.layers:
            hidden = layer(hidden, adjacency).relu()
        return hidden


@dataclass(frozen=True)
class Networks:
    gcn: ContextGCN
    mlp: nn.Module | None  # Without it, the GCN's own head decides.

    def failure_chance(self, graph: Graph, context: Floats, intrinsic: Floats) -> Floats:
        with torch.no_grad():
            contextual = self.gcn(torch.tensor(context), normalised_adjacency(graph))
            if self.mlp is None:
                logits = self.gcn.head(contextual)
            else:
                logits = self.mlp(torch.cat([contextual, torch.from_numpy(intrinsic)], dim=1))
        chance: Floats = logits[:, 0].double().sigmoid().numpy()
        return chance


def normalised_adjacency(graph: Graph) -> torch.Tensor:
    """D^-1/2 (A + I) D^-1/2 as a sparse matrix with one row for each receiving item."""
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
    features, adjacency, known = torch.tensor(context), normalised_adjacency(graph), torch.tensor(labeled)
    _minimise(gcn, lambda: gcn.head(gcn(features, adjacency)[known]), wrong[labeled], GCN_EPOCHS)
    if intrinsic is None:
        return Networks(gcn, None)
    joined = torch.cat([gcn(features, adjacency).detach(), torch.from_numpy(intrinsic)], dim=1)[known]
    _minimise(mlp, lambda: mlp(joined), wrong[labeled], MLP_EPOCHS)
    return Networks(gcn, mlp)


def _minimise(network: nn.Module, logits: Callable[[], torch.Tensor], wrong: Mask, epochs: int) -> None:
    targets = torch.from_numpy(wrong).float()[:, None]
    share = targets.mean()
    # Class weights make right and wrong count equally, however lopsided the labels.
    loss = nn.BCEWithLogitsLoss(weight=torch.where(targets > 0, 0.5 / share, 0.5 / (1 - share)))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=DECAY / len(wrong))
    for _ in range(epochs):
        optimizer.zero_grad()
        loss(logits(), targets).backward()
        optimizer.step()
