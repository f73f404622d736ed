"""Indexing on a Ray cluster gives what this machine gives, and says in one line what is wrong."""

import os
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from scipy.special import softmax

from blind_task import SIDE
from failrank import FailrankError, Project
from failrank.inference import cluster as cluster_module
from failrank.inference.indexing import index_images
from failrank.inference.ray_connection import connected
from failrank.models.encoder import Encoder
from failrank.models.loaded import Loaded
from failrank.records import no_progress
from failrank.state.model_spec import model_settings, prepare_model
from failrank.workflows.ingest.request import Recipe
from failrank.workspace import Workspace
from ray_cluster import PRIVATE, two_nodes
from staged_pool import StagedPool

os.environ.update(PRIVATE)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")

# It notes who ran it. If told to, it kills the worker that is first to get the white image.
MODEL = """
import os, pathlib, torch
import colour_parts
HERE = pathlib.Path(__file__).parent
class Colour(torch.nn.Module):
    def forward(self, images):
        if len(images) > 2 and "RAY_JOB_ID" in os.environ:
            import ray
            with (HERE / "seen").open("a") as stream:
                stream.write(f"{ray.get_runtime_context().get_node_id()} {len(images)} {len(ray.get_gpu_ids())}\\n")
            if images.amin(dim=(1, 2, 3)).max() == 1 and (HERE / "kill").exists():
                (HERE / "kill").unlink()
                os.kill(os.getpid(), 9)
        return colour_parts.scores(images)
def load():
    return Colour()
"""


def opened(spec, folder, **options):
    recipe = Recipe(model=spec, **options)
    return prepare_model(model_settings(recipe, folder), recipe, folder, [Image.new("RGB", (SIDE, SIDE))] * 2, [])[1]


def write_pool(root, count):
    root.mkdir()
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(count, SIDE, SIDE, 3), dtype=np.uint8)
    ):
        Image.fromarray(pixels | (255 if number == 100 else 0)).save(root / f"{number:03}.jpg")
    (root / "003.jpg").write_bytes(b"no image")
    (root / "005.jpg").rename(root / os.fsdecode(b"caf\xe9.jpg"))
    return sorted(file.name for file in root.iterdir())


def every_kind(folder, module):
    example = torch.rand(2, 3, SIDE, SIDE)
    torch.export.save(torch.export.export(module, (example,)), folder / "net.pt2")
    torch.jit.trace(module, example).save(folder / "net.pt")
    torch.onnx.export(module, (example,), folder / "net.onnx", dynamo=False)
    for name in ("net.pt2", "net.pt", "net.onnx"):
        yield opened(folder / name, folder)
    yield opened(InMemory(module), folder)


class InMemory(torch.nn.Sequential):
    """Workers cannot import this file."""


def hub_networks(folder):
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    transformers.Dinov2ForImageClassification(config).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 28}).save_pretrained(folder)
    return opened(folder, folder), Encoder(str(folder), 28)


def assert_same(found, expected):
    assert (found.names, found.digests, found.unreadable) == (expected.names, expected.digests, expected.unreadable)
    assert found.probs == pytest.approx(expected.probs, abs=1e-5)
    assert found.embeddings == pytest.approx(expected.embeddings, abs=1e-4)


def test_two_nodes_give_the_local_results(tmp_path, task_original, monkeypatch, capfd):
    """One test, so that the cluster is started once however the tests are shared out."""
    root, seen = tmp_path / "pool", tmp_path / "seen"
    names = write_pool(root, 400)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "colour_parts.py").write_text("def scores(images):\n    return 10 * images.mean(dim=(2, 3))\n")
    colour = opened(f"{tmp_path / 'model.py'}:load", tmp_path)
    journals = (tmp_path / f"journal{number}" for number in range(100))

    def index(address, classifier=colour, encoder=None, names=names, root=root, journal=None, progress=no_progress):
        seen.write_text("")
        return index_images(root, names, classifier, encoder, not encoder, journal or next(journals), progress, address)

    def work():
        return [line.split() for line in seen.read_text().splitlines()]

    def cancel(stage, done, total):
        if done:
            raise KeyboardInterrupt

    local, steps = index(None), []
    assert (len(local.names), len(local.unreadable)) == (398, 2)
    monkeypatch.setenv("FAILRANK_DEVICE", "cpu")
    with two_nodes() as cluster:
        with connected(cluster.address):
            (tmp_path / "kill").touch()
            assert_same(index(cluster.address, progress=lambda *step: steps.append(step[1:])), local)
            assert not (tmp_path / "kill").exists()
            assert len({node for node, _, _ in work()}) == 2
            assert steps == sorted(steps) and len(steps) > 5 and steps[-1] == (400, 400)

            with pytest.raises(KeyboardInterrupt):
                index(cluster.address, journal=tmp_path / "cut", progress=cancel)
            assert not any("StreamingExecutor" in thread.name for thread in threading.enumerate())

            # From here on, only the node with the GPU works.
            monkeypatch.delenv("FAILRANK_DEVICE")
            assert_same(index(cluster.address, journal=tmp_path / "cut"), local)
            on_gpu = sum(int(count) for _, count, gpus in work() if gpus == "1")
            assert 300 < on_gpu < 398

            staged = StagedPool(tmp_path)
            project = staged.cut_off(monkeypatch, **staged.model, ray=cluster.address)
            assert project.index() is None
            pool = Workspace(project.path)
            colours = np.array([staged.colours[name] for name in pool.names])
            assert pool.signals.probs == pytest.approx(softmax(colours / 25.5, axis=1), abs=1e-4)

            kinds = [(each, None) for each in every_kind(tmp_path, task_original.module())]
            for networks in [*kinds, hub_networks(tmp_path / "hub")]:
                assert_same(index(cluster.address, *networks, names[:9]), index(None, *networks, names[:9]))

            if sys.platform == "linux":  # This path leads somewhere else in each process.
                monkeypatch.chdir(tmp_path)
                with pytest.raises(FailrankError, match=r"000.jpg: .*workers cannot read it \(No such.*same path"):
                    index(cluster.address, names=names[:3], root=Path("/proc/self/cwd/pool"))

            locked = InMemory(task_original.module())
            locked.lock = threading.Lock()
            with pytest.raises(FailrankError, match=r"^net: cannot be sent to the cluster: .*lock.*$"):
                index(cluster.address, Loaded("net", locked).classifier((SIDE, SIDE), None, None))

            with (
                monkeypatch.context() as patch,
                pytest.raises(FailrankError, match=r"^\S+: .*no progress for 0.2 s.*$"),
            ):
                patch.setattr(sys.modules["ray"].data.DataContext.get_current(), "execution_no_progress_timeout_s", 0.2)
                patch.setattr(cluster_module, "_workers", lambda *_: (1, {"num_cpus": 99}))  # Never free.
                index(cluster.address, names=names[:3])
            assert cluster.hosts() <= {"127.0.0.1", "::1"}
        assert not sys.modules["ray"].is_initialized()
    assert "Traceback" not in "".join(capfd.readouterr())


def test_another_file_at_the_same_path_is_refused(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"ours")
    with pytest.raises(FailrankError, match=r"a\.jpg: the cluster's workers see another file"):
        cluster_module._checked([cluster_module.Batch({"a.jpg": "0" * 32})], tmp_path, {})


def refusal(address):
    start = time.monotonic()
    with pytest.raises(FailrankError) as caught, connected(address):
        pass
    assert time.monotonic() - start < 15  # Ray alone would try for minutes.
    return str(caught.value)


def test_a_closed_port_is_refused():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert refusal(address) == f"{address}: no Ray cluster answers there: Connection refused"


def test_a_wrong_address_is_refused_before_anything_is_loaded(tmp_path, images):
    with pytest.raises(FailrankError, match="HOST:PORT"):
        Project.create(tmp_path / "new", images, model="missing.py:load", ray="auto", background=True)
    assert not (tmp_path / "new").exists()


def test_another_kind_of_server_is_refused():
    def answer():
        with server.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        assert "answers, but not as the head" in refusal(f"127.0.0.1:{server.getsockname()[1]}")


@pytest.mark.parametrize("address", ["", "auto", "local", "6379", "127.0.0.1:", "127.0.0.1:99999", "ray://127.0.0.1:0"])
def test_an_address_needs_a_host_and_a_port(address):
    assert "HOST:PORT" in refusal(address)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install '.[ray]'" in refusal("127.0.0.1:0")
