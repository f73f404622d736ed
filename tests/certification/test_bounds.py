"""Bounds and radii on small random networks, against sampling, attacks and an exact distance."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from failrank.certification.bounds import Crown, intervals
from failrank.certification.building import Unsupported
from failrank.certification.falsifying import nearest_failures
from failrank.certification.optimising import bound_goals
from failrank.certification.proven import failure_chances, noise_levels
from failrank.certification.radius import certified_radii
from failrank.certification.regions import Goals, Regions
from failrank.certification.relaxations import relaxation
from failrank.certification.tracing import trace
from small_networks import ACTIVATIONS, BLOCKS, SHAPE, dense_network, exact_distance, random_network

BOTH_WAYS = torch.cat([torch.eye(3), -torch.eye(3)])


def lowest_found(model, images, radius, norm):
    """Of each output and its negative, by PGD on the module itself from random starts: (images, 6)."""
    centres = images[:, None].expand(-1, 6 * 8, -1)
    points, lowest = centres + radius * torch.randn(centres.shape).sign(), torch.tensor(torch.inf)
    for _ in range(12):
        change = (points - centres).clamp(-radius, radius)
        change = change if norm == "linf" else change * (radius / change.norm(dim=2, keepdim=True)).clamp_max(1)
        points = (centres + change).clamp(0, 1).detach().requires_grad_()
        values = (model(points.reshape(-1, *SHAPE[1:])).view(len(images), 8, 6, 3) * BOTH_WAYS).sum(dim=3)
        (slope,) = torch.autograd.grad(values.sum(), points)
        lowest = torch.minimum(lowest, values.detach().amin(dim=1))
        points = points - radius / 2 * (slope.sign() if norm == "linf" else nn.functional.normalize(slope, dim=2))
    return lowest


@pytest.mark.parametrize("block", BLOCKS)
@settings(max_examples=7)
@given(
    st.sampled_from(list(ACTIVATIONS)),
    st.sampled_from(["linf", "l2"]),
    st.sampled_from([0.003, 0.05, 0.4]),
    st.integers(0, 999),
)
def test_no_sampled_or_attacked_point_is_outside_the_bounds(block, activation, norm, radius, seed):
    model, images = random_network(block, activation, seed), torch.rand(2, 72)
    network, regions = trace(model, torch.rand(SHAPE)), Regions.around(images, torch.full((2,), radius), norm)
    assert torch.allclose(network(images), model(images.view(2, *SHAPE[1:])), atol=1e-4)
    goals = Goals(BOTH_WAYS[None, :, None].repeat(2, 1, 1, 1), torch.full((2, 6, 1), -100.0))  # None is ever proved.
    lower, upper = intervals(network, regions)[-1]
    crown = Crown(network, regions)
    plain, optimised = (bound_goals(crown, goals, steps, True).least + 100 for steps in (0, 5))
    found = lowest_found(model, images, radius, norm)
    assert (torch.cat([lower, -upper], dim=1) <= plain + 1e-3).all()
    assert (plain <= optimised).all()
    assert (optimised <= found + 1e-4).all()
    if radius < 0.01:  # Nearly linear, so sound bounds that say nothing would fail here.
        assert (found - optimised).sum() < 0.3 * (
            model(images.view(2, *SHAPE[1:])) @ BOTH_WAYS.T - optimised
        ).sum() + 0.01


@given(st.sampled_from(["relu", "tanh"]), st.floats(-30, 30), st.floats(0, 40), st.floats(0, 1))
def test_every_choice_of_slope_gives_lines_on_either_side(kind, lower, width, choice):
    points = torch.linspace(lower, lower + width, 400)
    lines = relaxation(kind, points[None, :1], points[None, -1:])
    slopes, constants = lines.backward(torch.tensor([[[1.0], [-1.0]]]), torch.tensor([[[choice]]]))
    assert (slopes[0] * points + constants.T <= torch.tensor([[1], [-1]]) * getattr(points, kind)() + 1e-4).all()


def test_crown_by_hand_and_what_optimised_slopes_add():
    # relu(x) - x / 2 on [-1, 2]: intervals give -1, CROWN's slope of 1 gives -0.5, and a slope of 1/2 gives 0.
    network = trace(lambda x: x.relu() - x / 2, torch.ones(1))
    regions, goals = (
        Regions.boxes(-torch.ones(1, 1), 2 * torch.ones(1, 1)),
        Goals(torch.ones(1, 1, 1, 1), torch.zeros(1, 1, 1)),
    )
    found = [bound_goals(Crown(network, regions), goals, steps).least.item() for steps in (0, 40)]
    assert [intervals(network, regions)[-1][0].item(), *found] == pytest.approx([-1, -0.5, 0], abs=0.01)


@settings(max_examples=10)
@given(st.sampled_from([(4, 6, 3), (5, 5, 4, 3), (3, 4, 4, 4, 2)]), st.integers(0, 999))
def test_the_exact_distance_lies_between_the_radius_and_the_attack(widths, seed):
    model = dense_network(widths, seed)
    network, images = trace(model, torch.rand(widths[0])), torch.rand(2, widths[0])
    goals = Goals.keeping(logits := model(images), logits.argmax(dim=1)).tightened(logits)
    exact = np.array([exact_distance(model, image) for image in images])
    distances, points = nearest_failures(network, images, goals, "linf")
    radii = certified_radii(network, images, goals, "linf").numpy()
    assert (radii <= exact).all()
    assert (radii >= 0.2 * np.minimum(exact, 1)).all()
    assert (exact <= distances.numpy() + 1e-3).all()
    assert (certified_radii(network, images, goals, "l2").numpy() <= exact * widths[0] ** 0.5).all()
    assert torch.allclose((points - images).abs().amax(dim=1)[distances.isfinite()], distances[distances.isfinite()])


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_a_linear_models_bracket_closes_on_its_margin(norm, dual):
    model, images = dense_network((30, 4), 0), 0.4 + 0.2 * torch.rand(5, 30)
    network, logits = trace(model, images[0]), model(images)
    goals = Goals.keeping(logits, logits.argmax(dim=1))
    exact = (
        goals.margins(logits[:, None, None])[..., 0] / (goals.rows[:, :, 0] @ model[0].weight).norm(dual, dim=2)
    ).amin(dim=1)
    radii, attacks = certified_radii(network, images, goals, norm), nearest_failures(network, images, goals, norm)[0]
    assert ((0.97 * exact <= radii) & (radii <= exact) & (exact <= 1.0001 * attacks) & (attacks <= 1.02 * exact)).all()


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_random_noise_fails_no_more_often_than_proven_says(noise):
    model, images = dense_network((100, 10, 3), 1), (3 * torch.rand(6, 100) - 1).clamp(0, 1)  # Many are at a limit.
    network, logits = trace(model, images[0]), model(images)
    goals = Goals.keeping(logits, logits.argmax(dim=1))
    sizes = noise_levels(network, images, goals, noise, 0.7)
    draws = 2 * torch.rand(4000, 6, 100) - 1 if noise == "uniform" else torch.randn(4000, 6, 100)
    for factor in (1, 1.3):
        rates = (
            (model((images + factor * sizes[:, None] * draws).clamp(0, 1)).argmax(dim=2) != logits.argmax(dim=1))
            .float()
            .mean(dim=0)
        )
        chances = failure_chances(network, images, goals, factor * sizes, noise, 0.15).exp()
        assert (rates <= chances).all()
        assert ((chances <= 0.3) == (factor == 1)).all()
    if noise == "uniform":
        assert (sizes > certified_radii(network, images, goals, "linf")).all()


def test_proven_is_hoeffdings_bound_for_a_linear_model():
    network = trace(lambda x: torch.stack([x.sum() - 49, 0 * x[0]]), images := torch.full((100,), 0.5))
    goals = Goals.keeping(network(images[None]), torch.tensor([0]))
    chance = failure_chances(network, images[None], goals, torch.tensor([0.05]), "uniform", 0)
    assert chance.item() == pytest.approx(-1 / (2 * 100 * 0.05**2), rel=1e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (nn.GELU(), "unsupported layer: gelu"),
        (nn.LayerNorm(6), "unsupported layer: layer_norm"),
        (nn.BatchNorm2d(2, track_running_stats=False), "own statistics"),
        (lambda x: x * x, "a product of two activations"),
        (lambda x: x if x.sum() > 0 else -x, "unsupported layer"),
        (lambda x: x.flatten().softmax(0) * 2, "softmax that is not its last"),
        (lambda x: torch.from_numpy(x.numpy() ** 2), "outside torch"),
        (lambda x: x * (2 if x.mean().tolist() > 0.99 else 1), "outside torch"),
        (lambda x: x + x.max(dim=1)[1], "place of a maximum"),
        (lambda x: x + torch.rand(6), "random numbers"),
        (lambda x: x.half(), "conversion to float16"),
        (nn.Conv2d(2, 6000, 1), "too large: a layer has 216,000 values"),
        (nn.Sequential(nn.Conv2d(2, 3000, 1), nn.ReLU()), "too large: it has over 100,000 neurons"),
    ],
)
def test_what_cannot_be_bounded_is_named(function, message):
    with pytest.raises(Unsupported, match=message):
        trace(function, torch.rand(SHAPE), only_order=True)
