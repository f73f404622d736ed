"""The pass over the images gives what one image at a time gives, however it is batched, reduced or resumed."""

import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from failrank import Project
from failrank.files import content_digest
from failrank.images import decode
from failrank.images.decode import read_image
from failrank.inference.indexing import Index, index_images, tensor_batches
from failrank.inference.input_needs import batch_size
from failrank.inference.networks import Networks
from failrank.models import encoder as encoder_module
from failrank.models.loaded import Loaded
from failrank.models.resizing import Resizing
from failrank.records import no_progress
from failrank.store import journal as journal_module
from failrank.store.folder import ProjectFolder
from failrank.store.journal import Journal, holds
from pools import write_images

WITNESS = np.ones(3, np.float32)


class Counting(nn.Module):
    """It leaves out the two reference images."""

    def __init__(self, gain):
        super().__init__()
        self.gain, self.seen = gain, 0

    def forward(self, images):
        self.seen += len(images) * bool((images == images[..., :1, :1]).all())
        return self.gain * images.mean(dim=(2, 3))


def counting(gain=5):
    return Loaded("net", Counting(gain)).classifier((8, 8), None, None)


@pytest.fixture
def pool(tmp_path):
    """With copies, and with unreadable files at both ends and between."""
    colours = {f"{row:03}.png": (row % 90, 255 - row % 90, 3 * (row % 7)) for row in range(100)}
    root = write_images(tmp_path / "pool", colours | {"100.png": colours["001.png"]})
    for name in ("000.png", "040.png", "101.png"):
        (root / name).write_bytes(b"\x89PNG, cut short")
    return root, sorted(file.name for file in root.iterdir())


def index(pool, classifier, names=None, progress=no_progress):
    return index_images(pool[0], names or pool[1], classifier, None, True, pool[0].parent / "journal", progress)


def assert_right(found, pool, gain=5):
    root, names = pool
    assert list(found.unreadable) == ["000.png", "040.png", "101.png"]
    assert found.names == [name for name in names if name not in found.unreadable]
    assert found.digests == [content_digest(root / name) for name in found.names]
    logits = gain * np.array([Image.open(root / name).getpixel((0, 0)) for name in found.names]) / 255
    assert found.embeddings == pytest.approx(logits, abs=1e-5)
    assert found.probs == pytest.approx(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), abs=1e-5)


def test_each_file_is_opened_once_and_gets_its_own_row(pool, monkeypatch):
    opened, plain_open, plain_file, steps = [], Path.open, decode.FileIO, []
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, *a, **k: opened.append(path.name) or plain_open(path, *a, **k))
        patch.setattr(decode, "FileIO", lambda path: opened.append(Path(path).name) or plain_file(path))
        found = index(pool, counting(), progress=lambda *step: steps.append(step[1:]))
    assert sorted(name for name in opened if name.endswith(".png")) == pool[1]
    assert steps == sorted(steps) and (steps[0], steps[-1]) == ((0, 102), (102, 102))
    assert_right(found, pool)


class Layouts(nn.Module):
    def __init__(self, flatten):
        super().__init__()
        self.flatten, self.plain = flatten, None

    def forward(self, images):
        self.plain = images.is_contiguous()
        return 5 * self.flatten(images).reshape(len(images), 3, -1).mean(dim=2)


@pytest.mark.parametrize(
    ("flatten", "plain"),
    [
        (lambda images: images.flatten(1), False),
        (lambda images: images.view(len(images), -1), True),
        (lambda images: images.as_strided((images.numel(),), (1,)), True),
    ],
    ids=["takes it", "fails on it", "misreads it"],
)
def test_a_model_gets_channels_last_only_if_that_changes_nothing(pool, monkeypatch, flatten, plain):
    monkeypatch.setenv("FAILRANK_DEVICE", "cpu")
    assert_right(index(pool, classifier := Loaded("net", Layouts(flatten)).classifier((8, 8), None, None)), pool)
    assert classifier.module.plain == plain


def test_growing_slices_compute_each_image_once(pool):
    classifier = counting()
    index(pool, classifier, pool[1][:10])
    index(pool, classifier, pool[1][:60])
    assert_right(index(pool, classifier), pool)
    assert classifier.module.seen == 98


def test_a_cancelled_run_keeps_its_work_and_leaves_no_thread(pool):
    def cancel(stage, done, total):
        if done > 50:
            raise KeyboardInterrupt

    classifier, threads = counting(), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        index(pool, classifier, progress=cancel)
    assert set(threading.enumerate()) <= threads
    assert 50 < classifier.module.seen < 98
    assert_right(index(pool, classifier), pool)
    assert classifier.module.seen == 98


KILLED_MIDWAY = """
import os, pathlib, sys, torch
from failrank.inference.indexing import index_images
from failrank.models.loaded import Loaded
from failrank.models.loaded import Loaded
from failrank.store import journal
class Net(torch.nn.Module):
    def forward(self, images):
        return 5 * images.mean(dim=(2, 3))
def kill(stage, done, total):
    if done > 50:
        os.kill(os.getpid(), 9)
journal._MAX_UNSAVED_BYTES, root = 0, pathlib.Path(sys.argv[1])
net = Loaded("net", Net()).classifier((8, 8), None, None)
index_images(root, sorted(os.listdir(root)), net, None, True, root.parent / "journal", kill)
"""


def test_a_killed_run_keeps_what_it_had_saved(pool):
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, pool[0]]).returncode != 0
    assert_right(index(pool, classifier := counting()), pool)
    assert 0 < classifier.module.seen < 50


def test_another_models_entries_are_passed_over(pool):
    index(pool, counting())
    assert_right(index(pool, counting(gain=6)), pool, gain=6)


@pytest.mark.parametrize("damage", ["cut", "values"])
def test_a_damaged_journal_is_computed_again(pool, damage):
    first = index(pool, counting())
    for file in (pool[0].parent / "journal").iterdir():
        content, value = file.read_bytes(), first.probs[5].tobytes()
        file.write_bytes(content[:200] if damage == "cut" else content.replace(value, bytes(len(value))))
    assert_right(index(pool, classifier := counting()), pool)
    assert classifier.module.seen > 0


@given(st.lists(st.lists(st.integers(0, 20), max_size=8), max_size=4), st.lists(st.integers(0, 20), max_size=30))
def test_the_journal_is_a_mapping_by_digest(runs, wanted):
    with tempfile.TemporaryDirectory() as folder:
        for run in runs:
            with closing(Journal(Path(folder), WITNESS)) as journal:
                journal.add([f"{key:032}" for key in run], {"probs": np.array(run, np.float32)[:, None]})
        journal, stored = Journal(Path(folder), WITNESS), {key for run in runs for key in run}
        found, digests = np.full((len(wanted), 1), -1.0), [f"{key:032}" for key in wanted]
        lost = journal.fill({"probs": found}, np.arange(len(wanted)), np.array(digests, "S32"))
    assert found[:, 0].tolist() == [key if key in stored else -1 for key in wanted]
    assert lost.tolist() == [row for row, key in enumerate(wanted) if key not in stored]
    assert [holds(journal.digests, digest) for digest in digests] == [key in stored for key in wanted]


def test_ten_hours_make_a_few_hundred_journal_files(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: second)
    monkeypatch.setattr(journal_module, "time", clock)
    monkeypatch.setattr("os.fsync", lambda _: None)
    second = 0
    journal = Journal(tmp_path, WITNESS)
    for second in range(0, 36_000, 3):
        journal.add([f"{second:032}"], {"probs": WITNESS[None]})
    assert len(list(tmp_path.iterdir())) < 400
    assert len(Journal(tmp_path, WITNESS).digests) >= (36_000 - 123) / 3


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, blotches = tmp_path_factory.mktemp("photos"), np.random.default_rng(0).integers(256, size=(30, 40, 3))
    turned = Image.Exif()
    turned[0x0112] = 6
    for name, size in (("large.jpg", (3467, 2601)), ("ordinary.jpg", (1600, 1200))):
        Image.fromarray(blotches.astype(np.uint8)).resize(size).save(root / name, exif=turned)
    return root


def network(prepare):
    sizes = []
    return SimpleNamespace(prepare=lambda image: sizes.append(image.size) or prepare(image), sizes=sizes)


def inputs(root, name, *networks):
    ((_, tensors),) = tensor_batches(root, [name], list(networks), Index(), "", no_progress)
    return [tensor[0] for tensor in tensors]


def test_a_large_jpeg_is_decoded_once_as_the_most_demanding_network_needs(photos, monkeypatch):
    small, large = network(Resizing((64, 64))), network(Resizing((400, 400)))
    (alone,) = inputs(photos, "large.jpg", small)
    assert small.sizes[-1] == (651, 867)
    assert (alone - small.prepare(read_image(photos / "large.jpg"))).abs().mean() < 0.005
    opened, plain_open = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: opened.append(a) or plain_open(*a, **k))
    inputs(photos, "large.jpg", small, large)
    assert (len(opened), small.sizes[-1], large.sizes[-1]) == (1, (1301, 1734), (1301, 1734))


@pytest.mark.parametrize(
    ("name", "prepare"),
    [
        ("ordinary.jpg", Resizing((64, 64))),
        ("large.jpg", Resizing((64, 64), Image.Resampling.NEAREST)),
        ("large.jpg", lambda image: Resizing((64, 64))(image.crop((0, 0, 64, 64)))),
    ],
)
def test_a_jpeg_is_decoded_whole_where_less_would_show(photos, name, prepare):
    assert torch.equal(inputs(photos, name, network(prepare))[0], prepare(read_image(photos / name)))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_file_too_large_to_hold_is_streamed(tmp_path, monkeypatch, name):
    Image.new("I;16", (4, 4), 257 * 90).save(tmp_path / name)
    monkeypatch.setattr(decode, "_HELD_BYTES", 10)
    file = decode.ImageFile(tmp_path / name)
    assert (file.digest(), file.decode(lambda _: None).getpixel((0, 0))) == (
        content_digest(tmp_path / name),
        (90, 90, 90),
    )


@pytest.mark.parametrize(("side", "on_cpu", "on_gpu"), [(32, 32, 512), (224, 8, 128), (1024, 2, 4)])
def test_batches_suit_the_largest_input_and_the_device(side, on_cpu, on_gpu):
    networks = [network(Resizing((8, 8))), network(Resizing((side, side)))]
    assert (batch_size(networks, on_gpu=False), batch_size(networks, on_gpu=True)) == (on_cpu, on_gpu)


def saved_encoder(folder, width):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=width, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 28}).save_pretrained(folder)
    return encoder_module.Encoder(str(folder), 28)


@pytest.fixture
def encoder(tmp_path):
    return saved_encoder(tmp_path, 16)


def test_machines_with_and_without_bfloat16_can_share_a_pool(tmp_path, monkeypatch):
    encoder, images, found = saved_encoder(tmp_path, 384), torch.rand(4, 3, 28, 28), []
    monkeypatch.setenv("FAILRANK_DEVICE", "cpu")
    for has in (False, True):
        monkeypatch.setattr(encoder_module, "has_bfloat16", lambda has=has: has)
        found.append(
            (torch.tensor(encoder.embed(images)), Networks(None, encoder, False).reference_outputs["embeddings"])
        )
    (full, reference_outputs), (half, other_witness) = found
    assert torch.equal(full, torch.tensor(encoder.embed(images, mixed=False))) and not torch.equal(full, half)
    assert torch.cosine_similarity(full, half).min() > 0.999
    assert np.array_equal(reference_outputs, other_witness)


def test_a_sync_embeds_at_the_side_that_the_project_was_made_with(encoder, tmp_path):
    root = write_images(tmp_path / "pool", {f"{row}.png": (row * 20, 0, 99) for row in range(9)})
    project = Project.create(tmp_path / "project", root, Counting(5), size=8, encoder=encoder.name, encoder_size=112)
    read_image(root / "4.png").save(root / "same.bmp")
    project.sync()
    folder = ProjectFolder(project.path)
    stored = folder.home_of("embeddings").get("embeddings")
    assert stored[folder.row_of["same.bmp"]] == pytest.approx(stored[folder.row_of["4.png"]], abs=1e-5)


def test_the_encoder_shrinks_its_batch_when_memory_runs_out(encoder):
    def limit(module, arguments, named):
        if len(named["pixel_values"]) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")

    images = torch.rand(11, 3, 28, 28)
    expected = encoder.embed(images)
    encoder.module.register_forward_pre_hook(limit, with_kwargs=True)
    assert encoder.embed(images) == pytest.approx(expected, abs=1e-4)


def test_an_encoder_that_overflows_in_half_precision_gets_full(encoder, monkeypatch):
    @contextmanager
    def half(device):
        tries.append(device)
        with torch.autocast("cpu", torch.float16):
            yield

    images, tries = torch.rand(2, 3, 28, 28), []
    encoder.module.embeddings.patch_embeddings.projection.weight.data *= 1e7
    expected = encoder.embed(images)
    monkeypatch.setattr(encoder_module, "mixed_precision", half)
    assert encoder.embed(images) == pytest.approx(expected) == encoder.embed(images)
    assert len(tries) == 1
