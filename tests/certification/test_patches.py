"""Bounds carried as patches, against those carried as whole maps, and against the values themselves."""

import pytest
import torch
from torch import nn

from failrank.certification import bounds, linear_maps, patches
from failrank.certification.bounds import Crown
from failrank.certification.patches import Patches, neighbourhoods
from failrank.certification.regions import Regions
from failrank.certification.tracing import trace
from small_networks import ACTIVATIONS, BLOCKS


class Folded(nn.Module):
    """Convolves the channels as a batch, in one dimension. A constant and a dense layer follow."""

    def __init__(self):
        super().__init__()
        self.line, self.dense = nn.Conv1d(9, 4, 3, stride=2), nn.Linear(4, 5)

    def forward(self, maps):
        return self.dense(torch.maximum(self.line(maps[0]), torch.linspace(-1, 1, 4)))[None]


MIDDLES = BLOCKS | {
    "folded": lambda act: [act, Folded()],
    "wide padding": lambda act: [act, nn.Conv2d(3, 3, 1, stride=(3, 1), padding=2)],
    "grouped": lambda act: [nn.Conv2d(3, 6, 3, groups=3), act, nn.Conv2d(6, 4, 2, groups=2), nn.Conv2d(4, 3, 1)],
}


def deep_network(block, activation, seed, norm, radius):
    torch.manual_seed(seed)
    act = ACTIVATIONS[activation]()
    model = nn.Sequential(nn.Conv2d(2, 3, 2), *MIDDLES[block](act), nn.Conv2d(3, 3, 3, padding=1), act)
    for weight in model.parameters():
        weight.data *= 2
    model(3 * torch.rand(1, 2, 10, 10))  # Gives batch norm its statistics.
    network = trace(model.eval().requires_grad_(False), torch.rand(1, 2, 10, 10))
    images = (1.4 * torch.rand(2, 200) - 0.2).clamp(0, 1)
    return network, Regions.around(images, torch.tensor([radius, radius / 2]), norm)


CASES = [
    (block, list(ACTIVATIONS)[(place + turn) % 5 * turn], place, *(("linf", 0.05), ("l2", 0.4))[(place + turn) % 2])
    for place, block in enumerate(MIDDLES)
    for turn in (0, 1)
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_patch_gives_crowns_bound_and_a_sound_far_end(case, monkeypatch):
    monkeypatch.setattr(linear_maps, "_BLOCK_VALUES", 20_000)
    network, regions = deep_network(*case)
    crown = Crown(network, regions, centred=True)
    index = network.activations[max(network.activations)].source
    width = network.widths[index]
    signs = torch.randn(width).sign()
    rows = signs.diag().expand(2, -1, -1)
    bands = {node: lines.bands(1) for node, lines in crown.lines.items()}
    some = Patches(network, regions[1:], bands, {node: each[-1] for node, each in crown.roundings.items()})
    corners = regions.worst(crown.linear_bound(index, -rows)[0])
    reached = signs * network.values(corners[1])[index].diag()
    whole = crown.least(index, rows)[1]
    for neurons in (torch.tensor([0]), torch.tensor([width - 1, width - 2]), torch.randperm(width)):
        least, greatest = some.bound(index, neurons, signs[neurons])
        assert torch.allclose(least, whole[neurons], atol=2e-5, rtol=1e-5)
        assert (greatest >= reached[neurons]).all()


@pytest.mark.parametrize("case", CASES[::3], ids=str)
def test_patches_leave_the_same_neurons_undecided_and_hold_every_value(case, monkeypatch):
    network, regions = deep_network(*case)
    whole = Crown(network, regions)
    monkeypatch.setattr(bounds, "_PATCHES_FROM", 0)
    monkeypatch.setattr(patches, "_MOST_NEURONS", 40)
    patched = Crown(network, regions)
    values = network.values(regions.nearest(torch.randn(2, 300, 200)))
    for (lower, upper), value in zip(patched.ranges, values, strict=True):
        assert ((lower[:, None] <= value) & (value <= upper[:, None])).all()
    for node in network.activations.values():
        ours, theirs = (torch.stack(each.ranges[node.source]) for each in (patched, whole))
        undecided = bounds._doubt(node.kind, *theirs) > 0
        assert ((ours[1] - ours[0]) <= 1.01 * (theirs[1] - theirs[0]) + 1e-5)[undecided].all()
        assert (bounds._doubt(node.kind, *ours) > 0).sum() <= undecided.sum() + 1


def test_a_patch_allows_for_rounding_where_large_terms_cancel():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.Conv2d(2, 1, 1, bias=False), nn.ReLU()).requires_grad_(False)
    model[0].weight[:], model[0].bias[:], model[1].weight[0, :, 0, 0] = 0, 1e6, torch.tensor([1.0, -1.0])
    network = trace(model, torch.rand(1, 1, 2, 2))
    crown = Crown(network, Regions.boxes(torch.zeros(1, 4), torch.ones(1, 4)))
    some = Patches(network, crown.regions, {}, {node: each[0] for node, each in crown.roundings.items()})
    least, greatest = some.bound(2, torch.arange(4), torch.ones(4))
    assert torch.allclose(torch.stack([-least, greatest]), torch.tensor(4e6 * 2**-21))


def test_neighbourhoods_are_compact_and_leave_no_neuron_out():
    network = trace(nn.Sequential(nn.Conv2d(1, 16, 1), nn.MaxPool2d(2), nn.ReLU()), torch.rand(1, 1, 16, 16))
    groups = list(neighbourhoods(network.positions[network.output], torch.arange(1024)))
    assert torch.cat(groups).sort().values.equal(torch.arange(1024))
    assert {(len((each % 8).unique()), len((each // 8 % 8).unique())) for each in groups} <= {(2, 4), (4, 2)}
