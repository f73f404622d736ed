"""A model gives on a GPU what it gives on the CPU. Without a GPU, `test_devices` runs these on a stand-in."""

import copy
import os
import pickle
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from blind_task import SIDE, BlindTask, as_tensor, predictions
from failrank import devices
from failrank.models import placement
from failrank.models.classifier import copy_of
from failrank.models.dropout import DropoutRunner
from failrank.models.exported import load_exported
from failrank.models.loaded import Loaded
from failrank.models.neurons import neuron_outputs
from failrank.models.scripted import load_scripted
from failrank.training.loop import optimise, seeded

STAND_IN = "FAILRANK_TEST_STAND_IN" in os.environ
if STAND_IN:
    import other_device

pytestmark = [
    pytest.mark.skipif(
        not (STAND_IN or torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU"
    ),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"),
]
needs_stand_in = pytest.mark.skipif(not STAND_IN, reason="needs a device that fails when told to")

IMAGES = as_tensor(BlindTask.pool[:11])
CLOSE = 1e-5 if STAND_IN else 2e-2


@pytest.fixture
def on_gpu(monkeypatch):
    """Outside this context everything runs on the CPU."""
    monkeypatch.setenv(devices.VARIABLE, "cpu")
    placement.note_once.cache_clear()

    @contextmanager
    def context(**faults):
        with monkeypatch.context() as patch:
            if STAND_IN:
                patch.setattr(placement, "torch_device", lambda: other_device.DEVICE)
                for name, value in faults.items():
                    patch.setattr(other_device.state, name, value)
            else:
                patch.setenv(devices.VARIABLE, "auto")
            yield

    return context


def wrapped(module):
    return Loaded("net", module).classifier((SIDE, SIDE), [0.1], [0.9])


def is_on_gpu(classifier):
    return placement.device_of(classifier.module).type != "cpu"


def everything(classifier):
    passes = DropoutRunner(classifier, IMAGES[:2]).probabilities(IMAGES, 3)
    return [*classifier.predict(IMAGES), *neuron_outputs(classifier, IMAGES), passes]


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.dtype == "float32"
        assert one == pytest.approx(other, abs=CLOSE, rel=CLOSE)


class WithLooseTensors(nn.Sequential):
    """It keeps one tensor as a plain attribute, and makes another as it runs."""

    def __init__(self, *layers):
        super().__init__(*layers)
        self.scale = torch.tensor([1.0, 0.5, 0.8])

    def forward(self, images):
        return super().forward(images) * self.scale + torch.ones(3, device=images.device).cumsum(0)


@pytest.mark.parametrize("kind", ["module", "exported", "grey"])
def test_every_signal_is_the_cpus(on_gpu, task_original, tmp_path, caplog, kind):
    module = WithLooseTensors(*task_original.module()).eval()
    if kind == "exported":
        torch.export.save(torch.export.export(module, (IMAGES[:4].contiguous(),)), tmp_path / "net.pt2")
        module, form = load_exported(tmp_path / "net.pt2")
        classifier = Loaded("net", module, form=form).classifier((SIDE, SIDE), None, None)
    else:
        classifier = wrapped(module)
    if kind == "grey":
        module[0], classifier.grey = nn.Conv2d(1, 8, 3), True
    expected = everything(classifier)
    with on_gpu():
        assert_close(everything(classifier), expected)
    assert is_on_gpu(classifier)
    assert "on the CPU" not in caplog.text
    assert {value.device.type for value in module.state_dict().values()} == {"cpu"}  # The owner's has not moved.


@pytest.mark.skipif(STAND_IN, reason="TorchScript cannot hold the stand-in's tensors")
def test_torchscript_runs_on_the_gpu(on_gpu, task_original, tmp_path):
    torch.jit.script(task_original.module()).save(tmp_path / "net.pt")
    classifier = wrapped(load_scripted(tmp_path / "net.pt")[0])
    expected = classifier.predict(IMAGES)
    with on_gpu():
        assert_close(classifier.predict(IMAGES), expected)
    assert is_on_gpu(classifier)


def test_a_pickled_or_copied_classifier_is_on_the_cpu(on_gpu, task_original):
    classifier = wrapped(task_original.module())
    with on_gpu():
        expected = classifier.predict(IMAGES)
    for other in (pickle.loads(pickle.dumps(classifier)), copy_of(classifier)):
        assert not is_on_gpu(other)
        assert_close(other.predict(IMAGES), expected)
    assert is_on_gpu(classifier)


class TiedToTheCpu(nn.Sequential):
    def forward(self, images):
        return super().forward(images) + torch.zeros(3)


@pytest.mark.parametrize("kind", ["tied", "frozen", "quantised"])
def test_a_model_that_cannot_use_the_gpu_says_so_once_and_uses_the_cpu(on_gpu, task_original, caplog, kind):
    module = task_original.module()
    if kind == "quantised":
        module[-1] = torch.ao.nn.quantized.dynamic.Linear(8, 3)
    else:
        module = TiedToTheCpu(*module) if kind == "tied" else torch.jit.freeze(torch.jit.script(module))
    classifier = wrapped(module)
    expected = classifier.predict(IMAGES)
    with on_gpu():
        for _ in range(2):
            assert_close(classifier.predict(IMAGES), expected)
    assert caplog.text.count("net runs on the CPU") == 1


class NeedsPlainLayout(nn.Sequential):
    def forward(self, images):
        images.view(len(images), -1)
        return super().forward(images)


def test_refusing_a_memory_layout_is_no_reason_to_leave_the_gpu(on_gpu, task_original):
    classifier = wrapped(NeedsPlainLayout(*task_original.module()))
    with on_gpu():
        assert not classifier.takes_channels_last(IMAGES)
    assert is_on_gpu(classifier)


@pytest.mark.parametrize("mode", ["finetune", "last_layer", "scratch"])
def test_a_round_learns_and_saves_float32(on_gpu, task, caplog, mode):
    with on_gpu():
        record = task.project().retrain(mode=mode, steps=150 if mode == "last_layer" else 60, learning_rate=0.05)
    assert "on the CPU" not in caplog.text
    weights = load_file(record["weights"])
    assert {value.dtype for value in weights.values() if value.is_floating_point()} == {torch.float32}
    accuracy = (predictions(task.module(record["weights"]), task.holdout) == task.holdout_truth).mean()
    assert accuracy == pytest.approx(record["holdout"]["after"]["accuracy"], abs=0.03)
    assert accuracy > record["holdout"]["before"]["accuracy"] + 0.1


def test_a_head_trains_on_the_gpu_and_comes_back(on_gpu, caplog):
    head, places = nn.Linear(4, 4), []
    head.register_forward_pre_hook(lambda _, given: places.append(given[0].device.type))
    with on_gpu():
        losses = list(optimise(head, list(head.parameters()), iter([(torch.eye(4), torch.eye(4))] * 9), 9, 0.1))
    assert "cpu" not in places and not caplog.text
    assert losses[-1] < losses[0] and head.weight.device.type == "cpu"


@needs_stand_in
def test_signals_come_in_smaller_batches_when_memory_is_short(on_gpu, task_original):
    classifier = wrapped(task_original.module())
    expected = everything(classifier)
    with on_gpu(most_images=3):
        assert_close(everything(classifier), expected)
    assert is_on_gpu(classifier)


@needs_stand_in
def test_training_that_the_gpu_gives_up_midway_goes_on_where_it_was(on_gpu, caplog):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(400, 3))
    feed = [(IMAGES, torch.eye(3)[BlindTask.pool_truth[:11]])] * 6
    plain, moved = (copy_of(wrapped(copy.deepcopy(module))) for _ in range(2))
    expected = list(optimise(plain, list(plain.parameters()), iter(feed), 6, 0.01))
    run = optimise(moved, list(moved.parameters()), iter(feed), 6, 0.01)
    with on_gpu():
        losses = [next(run) for _ in range(3)]
    assert is_on_gpu(moved)
    with on_gpu(lacks="addmm"):
        losses += run
    assert losses == pytest.approx(expected, rel=1e-4)
    assert "net runs on the CPU" in caplog.text and not is_on_gpu(moved)


@pytest.mark.skipif(STAND_IN, reason="the stand-in has no generator of its own")
def test_a_seed_holds_on_the_gpu_and_leaves_the_callers_numbers(on_gpu):
    def drawn(seed):
        with seeded(seed):
            return torch.rand(5, device=devices.torch_device()).tolist()

    with on_gpu():
        torch.manual_seed(9)
        expected = torch.rand(5, device=devices.torch_device()).tolist()
        torch.manual_seed(9)
        assert drawn(1) == drawn(1) != drawn(2)
        assert torch.rand(5, device=devices.torch_device()).tolist() == expected
