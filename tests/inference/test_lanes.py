"""Several batches at once give what one at a time gives, and a module that shares state never runs beside itself."""

import threading
import time

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn import functional

from failrank import FailrankError
from failrank.images.decode import ImageFile
from failrank.inference import input_needs, loading
from failrank.inference.indexing import index_images
from failrank.inference.lanes import Lanes, lane_count
from failrank.models.classifier import Classifier
from failrank.models.loaded import Loaded
from failrank.models.replicas import replicas
from failrank.records import no_progress

GAIN = 3
SHARED = {}
LAST = None


def pooled(images):
    return GAIN * functional.adaptive_avg_pool2d(images, 1).flatten(1)


class Net(nn.Module):
    """It keeps its features on itself between two steps, so one instance is not safe in two threads."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 4)

    def forward(self, images):
        self.features = pooled(images)
        return self.head(self.features) + self.features.sum(dim=1, keepdim=True) * torch.arange(4)


class InADict(Net):
    def forward(self, images):
        SHARED["scores"] = super().forward(images)
        return SHARED["scores"]


class InAGlobal(Net):
    def remember(self, scores):
        global LAST
        LAST = scores
        return LAST

    def forward(self, images):
        return self.remember(super().forward(images))


class InItsClass(Net):
    def forward(self, images):
        type(self).scores = super().forward(images)
        return self.scores


class Importing(Net):
    def forward(self, images):
        import random

        return super().forward(images) + 0 * random.random()


def hooked():
    net, seen = Net(), []
    net.head.register_forward_hook(lambda _, inputs, outputs: seen.append(outputs))
    return net


def holding(value):
    net = Net()
    net.held = value
    return net


def resnet():
    return transformers.ResNetModel(transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1]))


@pytest.mark.parametrize(
    ("make", "is_copied"),
    [
        (Net, True),
        (resnet, True),
        (lambda: holding(functional.max_pool2d), True),
        (InADict, False),
        (InAGlobal, False),
        (InItsClass, False),
        (Importing, False),
        (hooked, False),
        (lambda: holding(threading.Lock()), False),
        (lambda: holding([].append), False),
        (nn.Flatten, False),
    ],
)
def test_only_a_module_that_keeps_to_itself_is_copied(make, is_copied):
    module = make()
    with torch.no_grad():
        module(torch.rand(2, 3, 8, 8))
    copies = replicas(module, 2)
    assert (copies is not None) == is_copied
    for other in copies or ():
        assert not {*other.modules()} & {*module.modules()}
        assert {*other.parameters()} == {*module.parameters()}


@pytest.fixture
def pool(tmp_path, monkeypatch):
    monkeypatch.setenv("FAILRANK_DEVICE", "cpu")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(input_needs, "_LANE_BATCH", (10_000, 2, 4))
    (root := tmp_path / "pool").mkdir()
    for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(70, 2, 2, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(root / f"{row:02}.png")
    (root / "09.png").write_bytes(b"")
    return root


def index(root, classifier, progress=no_progress):
    names = sorted(file.name for file in root.iterdir())
    return index_images(root, names, classifier, None, True, root.parent / "journal", progress)


@pytest.mark.parametrize(("make", "in_lanes", "quick"), [(Net, True, 0), (Net, True, 9), (InADict, False, 9)])
def test_a_cancelled_and_resumed_run_gives_each_image_its_own_row(pool, monkeypatch, make, in_lanes, quick):
    def cancel(stage, done, total):
        if done > 30:
            raise KeyboardInterrupt

    ran_in, plain_predict, threads = set(), Classifier.predict, set(threading.enumerate())
    monkeypatch.setattr(
        Classifier, "predict", lambda *a, **k: ran_in.add(threading.get_ident()) or plain_predict(*a, **k)
    )
    monkeypatch.setattr(loading, "_QUICK_SECONDS", quick)
    monkeypatch.setattr(loading, "_FIRST_STRETCH", 7)
    classifier = Loaded("net", module := make()).classifier((2, 2), None, None)
    with pytest.raises(KeyboardInterrupt):
        index(pool, classifier, cancel)
    assert set(threading.enumerate()) <= threads
    found = index(pool, classifier)
    assert (len(ran_in) > 1) == in_lanes
    assert (len(found.names), found.unreadable) == (69, {"09.png": "empty file"})
    images = torch.tensor(np.array([Image.open(pool / name) for name in found.names])).permute(0, 3, 1, 2) / 255
    assert found.probs == pytest.approx(module(images).softmax(dim=1).detach().numpy(), abs=1e-5)
    assert found.embeddings == pytest.approx(pooled(images).numpy(), abs=1e-5)
    assert found.pictures == {name: ImageFile(pool / name).picture_digest() for name in found.names}
    assert not module.head._forward_pre_hooks


class FailingOnBlack(Net):
    def forward(self, images):
        return super().forward(images) / self.features.sum(dim=1, keepdim=True)


def test_a_failure_in_a_lane_names_the_first_image_that_causes_it(pool):
    for name in ("41.png", "45.png"):
        Image.new("RGB", (2, 2)).save(pool / name)
    with pytest.raises(FailrankError, match=r"NaN or infinity for 41\.png"):
        index(pool, Loaded("net", FailingOnBlack()).classifier((2, 2), None, None))


def test_closing_interrupts_a_pass_that_is_under_way():
    def work(networks, item):
        if item:
            begun.set()
        while item and time.monotonic() < deadline:
            networks[0].module(torch.zeros(1, 3, 2, 2))
        return item

    begun, deadline = threading.Event(), time.monotonic() + 60
    lanes = Lanes([[Loaded("net", Net()).classifier((2, 2), None, None)] for _ in range(2)], 1)
    results = lanes.map(work, iter(range(9)))
    assert next(results) == 0 and begun.wait(60)
    results.close()
    assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("threads", "side", "images", "count"),
    [(1, 224, 999, 1), (2, 224, 999, 2), (2, 224, 20, 1), (12, 224, 999, 6), (64, 224, 999, 8), (64, 1024, 999, 2)],
)
def test_lanes_share_the_threads_evenly_and_bound_the_memory(monkeypatch, threads, side, images, count):
    monkeypatch.setenv("FAILRANK_DEVICE", "cpu")
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert lane_count([Loaded("net", Net()).classifier((side, side), None, None)], images) == count
