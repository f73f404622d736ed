"""Attacks, robustness and DeepXplore, on linear models whose answers can be worked out."""

import numpy as np
import pytest
import torch
from torch import nn

from failrank.generation.attacks import Attack, epsilon_levels
from failrank.generation.deepxplore import DeepXplore, Member
from failrank.generation.gradients import gradient_fault, gradients_at
from failrank.generation.plan import Generation
from failrank.generation.robustness import EPSILONS, relative_distances
from failrank.generation.subject import Sources
from failrank.generation.transformations import as_saved
from failrank.models.loaded import Loaded

RANDOM = torch.Generator().manual_seed(0)
IMAGES = as_saved(0.3 + 0.4 * torch.rand(12, 3, 8, 8, generator=RANDOM))
NORMAL = torch.randn(192, generator=RANDOM)


def linear(normal, bias):
    """Class 1 where normal · image + bias is positive."""
    layer = nn.Linear(192, 2).requires_grad_(False)
    layer.weight[:], layer.bias[:] = torch.stack([0 * normal, normal]), torch.tensor([0, bias])
    return Loaded("linear", nn.Sequential(nn.Flatten(), layer)).classifier((8, 8), None, None)


MODEL = linear(NORMAL, -0.5 * float(NORMAL.sum()))
MARGINS = MODEL(IMAGES)[:, 1]
SOURCES = Sources(IMAGES, (MARGINS > 0).long().numpy(), np.arange(12))


def attacked(method, wrong=0):
    attack = Attack(MODEL, Generation(method), wrong)
    found = attack.generate(SOURCES)
    images = torch.stack([each.image for each in found])
    assert [each.place for each in found] == list(range(12))
    assert images.equal(as_saved(images))
    assert (MODEL(images)[:, 1] * MARGINS < 0).all()
    return found, (images - IMAGES).flatten(1), attack.figures()


@pytest.mark.parametrize("method", ["fgsm", "bim", "pgd"])
def test_a_bounded_attack_needs_the_epsilon_that_the_margin_says(method):
    found, changes, figures = attacked(method, wrong=4)
    needed = (MARGINS.abs() / NORMAL.abs().sum()).numpy()
    levels = np.array([1, 2, 4, 8, 16]) / 255
    assert [each.parameters["epsilon"] for each in found] == levels[levels.searchsorted(needed)].tolist()
    assert changes.abs().amax(dim=1).numpy() == pytest.approx(levels[levels.searchsorted(needed)], abs=1e-6)
    assert figures["accuracy"] == [(needed > epsilon).sum() / 16 for epsilon in (0, *levels)]


@pytest.mark.parametrize("method", ["deepfool", "cw"])
def test_a_minimal_attack_comes_near_the_boundary_and_survives_rounding(method):
    found, changes, figures = attacked(method)
    least, sizes = MARGINS.abs() / NORMAL.norm(), changes.norm(dim=1)
    assert (least <= sizes).all()
    assert (sizes <= 1.3 * least + 0.03).all()
    assert [each.parameters["distance"] for each in found] == pytest.approx(sizes.tolist())
    assert figures["accuracy"] == pytest.approx(np.linspace(1, 0, 13))


def test_jsma_whitens_the_values_that_matter_most():
    for change, margin in zip(attacked("jsma")[1], MARGINS, strict=True):
        changed = change.nonzero().flatten()
        assert set(changed.tolist()) == set((-margin.sign() * NORMAL).topk(len(changed)).indices.tolist())
        assert len(changed) <= 6


def test_epsilons_are_whole_levels_of_an_image_file():
    assert [epsilon_levels(most) for most in (1 / 255, 0.031, 0.04)] == [[1], [1, 2, 4, 8], [1, 2, 4, 8, 10]]


@pytest.mark.parametrize("sureness", [1, 1e4])
def test_robustness_is_fgsms_least_relative_change_however_sure_the_model_is(sureness):
    model = linear(sureness * NORMAL, -0.5 * sureness * float(NORMAL.sum()))
    needed = np.array(EPSILONS)[np.searchsorted(EPSILONS, (MARGINS.abs() / NORMAL.abs().sum()).numpy())]
    distances, withstood = relative_distances(model, IMAGES, gradients_at(model, IMAGES))
    assert distances == pytest.approx(needed * 192**0.5 / IMAGES.flatten(1).norm(dim=1).numpy(), 1e-3)
    assert not withstood.any()


@pytest.mark.parametrize("method", ["fgsm", "bim"])
def test_a_very_sure_model_is_no_more_robust_to_an_attack(method):
    attack = Attack(linear(1e4 * NORMAL, -0.5e4 * float(NORMAL.sum())), Generation(method))
    attack.generate(SOURCES)
    assert attack.figures() == attacked(method)[2]


def behind(first):
    """The same model with a first step that spoils the gradient."""
    model = linear(NORMAL, -0.5 * float(NORMAL.sum()))
    model.module.register_forward_pre_hook(lambda _, inputs: first(*inputs))
    return model


def misleading(images):
    noise = images * torch.randn(images.shape, generator=torch.Generator().manual_seed(1))
    return images.detach() + noise - noise.detach()


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        (lambda images: (255 * images).round() / 255, "are zero on 12 of 12 images"),
        (lambda images: images + (0 * images).sqrt(), "are NaN on 12 of 12 images"),
        (misleading, "do not point toward another class on"),
    ],
)
def test_a_gradient_that_leads_nowhere_gives_no_distance(first, fault):
    gradients = gradients_at(model := behind(first), IMAGES)
    assert gradient_fault([gradients]).startswith(fault)
    assert np.isnan(relative_distances(model, IMAGES, gradients)[0]).tolist() == (~gradients.usable).tolist()


def test_a_source_without_a_gradient_does_not_count_as_having_withstood_an_attack():
    images = IMAGES.clone()
    images[:2, 0, 0, 0] = 0
    model = behind(lambda images: torch.where(images[:, :1, :1, :1] < 0.2, images.detach(), images))
    assert gradient_fault([gradients_at(model, images)]) is None
    attack = Attack(model, Generation("fgsm"))
    attack.generate(Sources(images, model(images).argmax(dim=1).numpy(), np.arange(12)))
    assert (attack.figures()["no_gradient"], attack.figures()["accuracy"][-1]) == (2, 0)


def test_deepxplore_keeps_to_each_constraint_and_parts_the_models():
    corner = torch.zeros(3, 8, 8)
    corner[:, :2, :2] = 1
    images = as_saved(0.5 + 0.02 * IMAGES)
    # The first goes by the overall light, and is near its boundary. The second never changes its mind.
    subject, steady = linear(torch.ones(192), -192 * 0.505), linear(corner.flatten(), 1.0)
    explorer = DeepXplore([Member("a", subject, (8, 8)), Member("b", steady, (8, 8))])
    found = explorer.generate(Sources(images, np.ones(12, dtype=np.int64), np.arange(12)))
    assert explorer.figures()["constraints"] == {"lighting": 1, "occlusion": 1, "dirt": 1}
    for each in found:
        change, constraint = each.image - images[each.place], each.parameters["constraint"]
        rows, columns = change.any(dim=0).nonzero().T
        assert (subject(each.image[None]).argmax(), steady(each.image[None]).argmax()) == (0, 1)
        if constraint == "lighting":
            assert change.max() - change.min() < 1e-6
        elif constraint == "occlusion":
            assert (rows.max() - rows.min(), columns.max() - columns.min()) == (1, 1)
        else:
            assert change.max() <= 0 < len(rows) <= each.parameters["iterations"]
    alike = DeepXplore([Member("a", subject, (8, 8)), Member("b", subject, (8, 8))])
    assert alike.generate(Sources(images[:2], np.ones(2, dtype=np.int64), np.arange(2))) == []
