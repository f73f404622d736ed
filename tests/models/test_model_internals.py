"""Dropout passes and neurons, read from models of awkward shapes."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

from failrank import FailrankError
from failrank.models.dropout import ADDED_RATE, DropoutRunner
from failrank.models.loaded import Loaded
from failrank.models.neurons import neuron_outputs

IMAGES = torch.rand(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Residual(nn.Module):
    """Calls its dropout as a function, branches on data, and writes into a tensor from before the dropout."""

    def __init__(self):
        super().__init__()
        self.conv, self.branch, self.head = nn.Conv2d(3, 4, 3), nn.Linear(4, 4), nn.Linear(4, 3)
        self.dropout = functional.dropout

    def forward(self, images):
        trunk = functional.relu(self.conv(images), inplace=True).mean(dim=(2, 3))
        if trunk.sum() < 0:
            raise AssertionError
        trunk += self.branch(self.dropout(trunk, 0.5, self.training))
        return self.head(trunk.view(len(images), -1))


def classifier_of(module):
    return Loaded("model", module).classifier((8, 8), None, None)


def passes_of(module, passes, images=IMAGES):
    return DropoutRunner(classifier_of(module), images[:2]).probabilities(images, passes)


def seeded_dropout(number, rate):
    random = torch.Generator().manual_seed(number)
    return lambda values, *_: values * (torch.rand(values.shape[1:], generator=random) >= rate) / (1 - rate)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@torch.no_grad()
def test_passes_equal_running_the_whole_model_each_time():
    model = Residual()
    passes = passes_of(model, 6)
    for number in range(6):
        model.dropout = seeded_dropout(number, 0.5)
        assert passes[number] == pytest.approx(model(IMAGES).softmax(dim=1).numpy(), abs=1e-6)
    assert passes.std(axis=0).min() > 0


@torch.no_grad()
def test_a_model_without_dropout_gets_it_before_its_last_layer_and_is_not_changed():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Dropout(0), nn.Linear(144, 3))
    before = copy.deepcopy(model)
    passes = passes_of(model, 3)
    assert model.training
    assert str(model.state_dict()) == str(before.state_dict())
    for number in range(3):
        expected = before.eval()[-1](seeded_dropout(number, ADDED_RATE)(before[:-1](IMAGES)))
        assert passes[number] == pytest.approx(expected.softmax(dim=1).numpy(), abs=1e-6)


def test_the_layers_before_the_first_dropout_run_once():
    runner = DropoutRunner(classifier_of(Residual()), IMAGES)
    with torch.profiler.profile() as profile:
        runner.probabilities(IMAGES, 50)
    calls = {event.key: event.count for event in profile.key_averages()}
    assert (calls["aten::conv2d"], calls["aten::linear"]) == (1, 100)


def test_an_images_passes_do_not_depend_on_its_batch():
    model = nn.Sequential(nn.Conv2d(3, 6, 3), nn.Dropout2d(0.5), nn.Flatten(), nn.Dropout(0.3), nn.Linear(216, 3))
    assert passes_of(model, 4, IMAGES[3:]) == pytest.approx(passes_of(model, 4)[:, 3:], abs=1e-6)


def test_a_model_that_fills_a_cache_on_its_first_pass_still_works():
    class Caching(Residual):
        def forward(self, images):
            if len(images) not in cache:
                cache[len(images)] = torch.ones(len(images), 1, 1, 1)
            return super().forward(images * cache[len(images)])

    cache, plain, caching = {}, Residual(), Caching()
    caching.load_state_dict(plain.state_dict())
    assert passes_of(caching, 4) == pytest.approx(passes_of(plain, 4))


def test_a_model_with_nothing_to_drop_is_refused():
    with pytest.raises(FailrankError, match="model: shows no dropout"):
        passes_of(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), 2)


@torch.no_grad()
def test_a_neuron_is_a_channels_mean_after_its_activation():
    model = Residual().eval()
    hidden, output = neuron_outputs(classifier_of(model), IMAGES)
    assert hidden == pytest.approx(model.conv(IMAGES).relu().mean(dim=(2, 3)).numpy())
    assert output == pytest.approx(model(IMAGES).softmax(dim=1).numpy())


@pytest.mark.parametrize("rate", [0.0, 0.2])
def test_a_transformer_gives_passes_and_one_neuron_for_each_hidden_unit(rate):
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.ViTConfig(**sizes, image_size=8, patch_size=4, num_labels=3, hidden_dropout_prob=rate)
    model = transformers.ViTForImageClassification(config)
    assert [layer.shape for layer in neuron_outputs(classifier_of(model), IMAGES)] == [(5, 12), (5, 12), (5, 3)]
    passes = passes_of(model, 4)
    assert np.all(passes.std(axis=0) > 0)
    assert passes.sum(axis=2) == pytest.approx(1)
