"""Mutants, against copies of the model whose weights are really changed."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from failrank.errors import FailrankError
from failrank.models.loaded import Loaded
from failrank.models.mutants import MutantRunner, mutable_layers
from failrank.models.mutation_plan import OPERATORS, MutationPlan

IMAGES = torch.rand(6, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Residual(nn.Module):
    """It has a shortcut, writes in place, and applies a linear layer to tokens."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.conv = nn.Conv2d(8, 8, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(8)
        self.mix = nn.Linear(8, 12)
        self.head = nn.Linear(12, 4)

    def forward(self, images):
        shortcut = self.stem(images).relu_()
        inner = self.norm(self.conv(self.depthwise(shortcut)))
        inner += shortcut
        return self.head(self.mix(inner.flatten(2).transpose(1, 2)).relu_().mean(dim=1))


def wrapped(module):
    return Loaded("m", module).classifier((8, 8), None, None)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Residual().eval().requires_grad_(False)


def really_mutated(model, mutant):
    """Return the copy, and its layer before and after."""
    name = ("stem", "depthwise", "conv", "mix", "head")[mutant.layer - 1]
    other = copy.deepcopy(model)
    layer = getattr(other, name)
    layer.weight[mutant.rows[:, None], mutant.columns] += mutant.weight
    if mutant.bias is not None:
        layer.bias[mutant.rows] += mutant.bias
    return other, getattr(model, name), layer


def test_a_mutant_gives_the_logits_of_a_copy_with_its_weights(model):
    before = copy.deepcopy(model.state_dict())
    runner = MutantRunner(wrapped(model), IMAGES[:2], MutationPlan(20, 0.25))
    own, *mutated = runner.logits(IMAGES)
    assert runner.mutated_layers == {1, 3, 4, 5}
    assert torch.equal(own, model(IMAGES))
    for mutant, logits in zip(runner.mutants, mutated, strict=True):
        torch.testing.assert_close(logits, really_mutated(model, mutant)[0](IMAGES))
    assert sum(not torch.allclose(logits, own) for logits in mutated) >= 15  # Some neurons are never active.
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_each_operator_does_what_it_is_named_for(model):
    mutants = MutantRunner(wrapped(model), IMAGES, MutationPlan(15, 0.25)).mutants
    assert [mutant.operator for mutant in mutants] == 3 * list(OPERATORS)
    for mutant in mutants:
        _, old, new = really_mutated(model, mutant)
        moved = (old.weight != new.weight).reshape(*old.weight.shape[:2], -1).any(dim=2)
        rows, columns = moved.any(dim=1), moved.any(dim=0)
        on_inputs = mutant.operator in ("neuron_blocking", "neuron_switch")
        assert (columns if on_inputs else rows).float().mean() == 0.25
        if mutant.operator == "neuron_blocking":
            assert not new.weight[:, columns].any()
        elif mutant.operator == "neuron_switch":
            torch.testing.assert_close(new.weight.sort(dim=1).values, old.weight.sort(dim=1).values)
        elif mutant.operator == "weight_shuffling":
            torch.testing.assert_close(new.weight.flatten(1).sort().values, old.weight.flatten(1).sort().values)
        elif mutant.operator == "activation_inverse":
            inputs = torch.rand(1, old.weight.shape[1], *[3, 3][: old.weight.ndim - 2])
            torch.testing.assert_close(new(inputs)[:, rows], -old(inputs)[:, rows])


def test_the_seed_decides_the_mutants_and_the_batch_does_not(model):
    state = torch.get_rng_state()
    first, again, other = (MutantRunner(wrapped(model), IMAGES, MutationPlan(10, 0.5, seed)) for seed in (1, 1, 2))
    whole = torch.stack(list(first.logits(IMAGES)))
    torch.testing.assert_close(whole[:, 4:], torch.stack(list(again.logits(IMAGES[4:]))))
    assert not torch.allclose(whole, torch.stack(list(other.logits(IMAGES))))
    assert np.array_equal(first.predictions(IMAGES), whole.argmax(dim=2).T)
    assert torch.equal(state, torch.get_rng_state())


def test_only_the_layers_with_little_work_after_them_are_mutated():
    convs = [nn.Conv2d(3, 64, 3, padding=1), *(nn.Conv2d(64, 64, 3, padding=1) for _ in range(2))]
    layers, count = mutable_layers(wrapped(nn.Sequential(*convs, nn.Flatten(), nn.Linear(4096, 3))), IMAGES)
    assert ([layer.number for layer in layers], count) == ([3, 4], 4)
    with pytest.raises(FailrankError, match="no linear or convolutional layer to mutate"):
        mutable_layers(wrapped(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())), IMAGES)


@pytest.mark.parametrize("given", [{"mutants": 0}, {"ratio": 0}, {"ratio": np.nan}, {"ratio": "1"}, {"seed": -1}])
def test_a_bad_plan_is_refused(given):
    with pytest.raises(FailrankError, match=f"{next(iter(given))}: must be"):
        MutationPlan(**given)
