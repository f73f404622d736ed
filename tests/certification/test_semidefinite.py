"""Semidefinite bounds, against every corner of a box, exact distances and attacks."""

import time

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard

from failrank.certification.bounds import Crown
from failrank.certification.regions import Goals, Regions
from failrank.certification.search import Problem
from failrank.certification.semidefinite import FirstLayer, greatest_sum
from failrank.certification.tracing import trace
from failrank.certification.verifier import verify
from small_networks import SHAPE, dense_network, exact_distance, random_network


def never():
    return False


def corners(count):
    return torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * count)


@settings(max_examples=60)
@given(st.integers(0, 9999), st.sampled_from([1e-12, 1.0, 1e12]), st.sampled_from([None, 0, -1, torch.nan, torch.inf]))
def test_any_multipliers_bound_the_greatest_sum(seed, scale, odd):
    torch.manual_seed(seed)
    slopes, sizes = scale * torch.randn(5, 6), scale * torch.randn(5, 4).relu()
    weights, middles = torch.randn(4, 6), torch.randn(4)
    points = corners(6).double()  # The sum is convex, so its maximum is at one of them.
    values = (points @ weights.double().T + middles).abs()
    exact, best = (slopes.double() @ points.T + sizes.double() @ values.T).max(dim=1)
    # Near the multipliers at which the bound can be exact, where a mistake would show.
    signs = (points[best].float() @ weights.T + middles).sign()
    on_inputs = (slopes + (sizes * signs) @ weights).abs() * (1 + 0.1 * torch.rand(5, 6))
    on_signs = sizes * values[best].float()
    if odd is not None:
        on_inputs[0, 0] = on_signs[1, 0] = odd
    assert (greatest_sum(slopes, sizes, weights, middles, on_inputs, on_signs) >= exact * (1 - 1e-12)).all()


def test_two_relus_that_cannot_peak_together_are_bounded_below_their_chords():
    """relu(a + b) + relu(a - b) is at most 2 on [-1, 1]², where the two chords reach 3."""
    model = dense_network((2, 2, 1), 0)
    for layer, weight in ((model[0], [[1.0, 1], [1, -1]]), (model[2], [[-1.0, -1]])):
        layer.weight.data, layer.bias.data = torch.tensor(weight), 0 * layer.bias
    network = trace(model, torch.rand(1, 2))
    crown = Crown(network, Regions.boxes(-torch.ones(1, 2), torch.ones(1, 2)))
    assert crown.least(network.output, torch.ones(1, 1, 1)).item() == pytest.approx(-3, abs=1e-4)
    # The relaxation's own optimum is 1 + √2.
    assert -2.45 < FirstLayer.of(crown).least(crown, network.output, torch.ones(1, 1), 60, never).item() < -2.414


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_proved_beyond_the_exact_distance(seed):
    model, image = dense_network((30, 8, 6, 3), seed), torch.rand(1, 30)
    network, goals = trace(model, image), Goals.keeping(model(image), model(image).argmax(dim=1))
    crown = Crown(network, Regions.around(image, torch.tensor([1.001 * exact_distance(model, image[0])]), "linf"))
    layer = FirstLayer.of(crown)
    assert layer.least(layer.narrowed(crown, never), network.output, goals.rows[0, :, 0], 30, never).min() <= 0


@pytest.mark.parametrize(("block", "activation"), [("residual", "relu"), ("max pool", "leaky"), ("conv", "clipped")])
def test_no_attack_leaves_the_narrowed_ranges(block, activation):
    model, image = random_network(block, activation, 2), torch.rand(SHAPE)
    network, region = trace(model, image), Regions.around(image.view(1, -1), torch.tensor([0.05]), "linf")
    plain = Crown(network, region)
    crown = FirstLayer.of(plain).narrowed(plain, never)
    last = network.activations[max(network.activations)].source
    rows = torch.cat([torch.eye(network.widths[last]), -torch.eye(network.widths[last])])
    points = region.centres.repeat(len(rows), 1)
    for step in range(20):
        (gradient,) = torch.autograd.grad((network.values(points.requires_grad_())[last] * rows).sum(), points)
        points = region.nearest((points.detach() + 0.05 * 0.85**step * gradient.sign())[None])[0]
    for values, (lower, upper) in zip(network.values(points), crown.ranges, strict=True):
        assert ((lower <= values) & (values <= upper)).all()
    assert (crown.ranges[last][1] - crown.ranges[last][0]).sum() < (plain.ranges[last][1] - plain.ranges[last][0]).sum()


def test_it_proves_what_branching_could_not_and_stops_when_told():
    """For 64 orthogonal rows of signs the ReLUs' sum is at most (64 + 64 · 8) / 2, where the chords reach 2,080."""
    model = dense_network((64, 64, 1), 0)
    for layer, weight in ((model[0], torch.tensor(hadamard(64)).float()), (model[2], -torch.ones(1, 64))):
        layer.weight.data, layer.bias.data = weight, 0 * layer.bias
    network, region = trace(model, torch.rand(1, 64)), Regions.boxes(-torch.ones(1, 64), torch.ones(1, 64))
    goals = Goals(torch.ones(1, 1, 1, 1), torch.full((1, 1, 1), 320.0))
    verdict = verify(Problem(network, region, goals, lambda _: None, time.monotonic() + 600))
    assert verdict.reason == "proved by semidefinite bounds"
    crown = Crown(network, region)
    assert FirstLayer.of(crown).least(crown, network.output, goals.rows[0, 0], 20, lambda: True).isneginf().all()
