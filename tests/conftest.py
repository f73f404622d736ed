import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import warm_start
from blind_task import BlindTask
from failrank import Project
from pools import CLASSES, blind_spot_pool, write_images

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Or another test's process would starve this one's jobs.
os.environ["FAILRANK_NICE"] = "0"
# Exact values are expected. The tests of a GPU choose it themselves.
os.environ["FAILRANK_DEVICE"] = "cpu"
# Tests make their own models, and the default encoder cannot be had. The library reads these on import.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = str(Path(__file__).with_name("no-such-cache"))
# The app notes there which folder an address stands for.
_STATE = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _STATE.name
_STARTUP = str(Path(__file__).with_name("startup"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
warm_start.origin_environment = dict(os.environ)


def pytest_configure(config):
    config.addinivalue_line("markers", "cold: a browser test whose server and jobs start as a user's do")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' objects stay for good, so the garbage collector need not go through them again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        if "streamlit.testing.v1" in sys.modules:
            warm_start.scan_components_once()
        gc.freeze()
        gc.enable()


@pytest.fixture
def warm_jobs(monkeypatch):
    warm_start.fork_jobs(monkeypatch.setattr)


@pytest.fixture(scope="session")
def pool():
    return blind_spot_pool()


@pytest.fixture
def project(tmp_path, pool):
    return Project.create(tmp_path / "project", probs=pool.probs, embeddings=pool.embeddings, classes=CLASSES)


@pytest.fixture(scope="session")
def task_original(tmp_path_factory):
    return BlindTask(tmp_path_factory.mktemp("task")).write()


@pytest.fixture
def task(tmp_path, task_original):
    return BlindTask(shutil.copytree(task_original.root, tmp_path / "task"))


@pytest.fixture
def images(tmp_path):
    """Twelve flat images. Each one's strongest channel is in its name."""
    colours = {f"{name}/{i}.png": np.roll([250 - i, 10 * i, 20], c) for c, name in enumerate("rgb") for i in range(4)}
    return write_images(tmp_path / "images", colours)


@pytest.fixture
def model_file(tmp_path):
    """A model whose logits are ten times the image's mean colour."""
    path = tmp_path / "colour_model.py"
    path.write_text(
        "import torch\n"
        "def load():\n"
        "    print('building the model')\n"
        "    head = torch.nn.Linear(3, 3, bias=False)\n"
        "    head.weight.data = 10 * torch.eye(3)\n"
        "    return torch.nn.Sequential(\n"
        "        torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Dropout(0.5), head\n"
        "    )\n"
    )
    return path
