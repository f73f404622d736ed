"""A broken driver or an old card ends in one note and the CPU. The stand-ins fail as faiss and PyTorch do."""

import os
import sys
import warnings

import faiss
import numpy as np
import pytest
import torch

from failrank import devices, neighbors
from failrank.devices import torch_device, use_device
from failrank.neighbors import nearest, searches, unit_length

POINTS = unit_length(np.random.default_rng(0).normal(size=(50, 8)))
FAISS = """
import os, sys
def abort(said):
    print(said, file=sys.stderr, flush=True)
    os.abort()
def get_num_gpus():
    open(__file__ + ".asked", "a").write(".")
    return {count}
def StandardGpuResources():
    {search}
"""


@pytest.fixture
def searched(tmp_path, monkeypatch, caplog):
    """Searches twice. Gives the notes, and how often the stand-in was asked for its GPUs."""

    def search_with(device, count="1", search="pass"):
        (tmp_path / "faiss.py").write_text(FAISS.format(count=count, search=search))
        (asked := tmp_path / "faiss.py.asked").touch()
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
        monkeypatch.setenv(devices.VARIABLE, device)
        for _ in range(2):
            assert np.array_equal(nearest(POINTS, POINTS, 3)[0], np.argsort(-POINTS @ POINTS.T)[:, :3])
        return caplog.messages, len(asked.read_text())

    monkeypatch.chdir(tmp_path)  # For a core dump.
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: pytest.fail("asked in this process"))
    monkeypatch.setattr(searches, "QUERY_CHUNK", 10)
    monkeypatch.setattr(neighbors, "_gpus", None)
    return search_with


def test_the_cpu_never_asks_for_gpus(searched, monkeypatch):
    assert searched("cpu", count="abort('asked')") == ([], 0)
    for name in ("is_available", "device_count"):
        monkeypatch.setattr(torch.cuda, name, lambda: pytest.fail("asked"))
    assert torch_device().type == "cpu"


@pytest.mark.parametrize("failing", ["count", "search"])
def test_an_abort_in_faiss_is_one_note(searched, failing):
    note = "faiss cannot use the GPU, so neighbours are found on the CPU: CUDA error 803"
    assert searched("auto", **{failing: "abort('CUDA error 803')"}) == ([note], 1)


@pytest.mark.parametrize("faiss_has", [{"count": "0"}, {"search": "raise RuntimeError('cudaMalloc: out of memory')"}])
def test_no_gpu_or_a_full_one_needs_no_note(searched, faiss_has):
    assert searched("auto", **faiss_has) == ([], 1)


def broken_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver is too old", stacklevel=1)
    return False


def no_kernel(*_, **__):
    raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")


@pytest.mark.parametrize(
    ("device", "available", "capability", "cause"),
    [
        ("auto", broken_driver, (8, 0), "CUDA initialization: The NVIDIA driver is too old"),
        ("auto", lambda: True, (6, 1), "its compute capability is 6.1, and this build needs 7.5 or more"),
        ("cuda:0", lambda: True, (6, 1), "its compute capability is 6.1, and this build needs 7.5 or more"),
        ("auto", lambda: True, (13, 0), "CUDA error: no kernel image is available"),
    ],
)
def test_a_card_that_pytorch_cannot_use_is_one_note(monkeypatch, caplog, device, available, capability, cause):
    monkeypatch.setenv(devices.VARIABLE, "cpu")
    monkeypatch.setattr(devices, "_cuda_works", devices.cache(devices._cuda_works.__wrapped__))
    monkeypatch.setattr(torch.cuda, "is_available", available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_100", "sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", no_kernel)
    use_device(device)
    assert torch_device().type == torch_device().type == "cpu"
    assert caplog.messages == [f"PyTorch cannot use the GPU, so models run on the CPU: {cause}"]
