"""Image files and a small trained model that has never seen one of their three classes."""

import runpy

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from failrank import Project

CLASSES = ["r", "g", "b"]
SIDE = 12
MODEL = """
from pathlib import Path
from safetensors.torch import load_file
from torch import nn

def build():
    body = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*body, nn.Dropout(0.1), nn.Linear(8, 3))

def load():
    model = build()
    model.load_state_dict(load_file(Path(__file__).with_name("model.safetensors")))
    return model.eval()
"""


def draw(count, classes, seed):
    """Noise with a tint, (N, SIDE, SIDE, 3), and the tints."""
    random = np.random.default_rng(seed)
    truth = np.arange(count) % classes
    return (random.integers(180, size=(count, SIDE, SIDE, 3)) + 70 * np.eye(3)[truth][:, None, None]).astype(
        "u1"
    ), truth


def as_tensor(pixels):
    return torch.tensor(pixels).permute(0, 3, 1, 2) / 255


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


class BlindTask:
    pool, pool_truth = draw(150, 3, seed=1)
    train, train_truth = draw(60, 2, seed=2)
    holdout, holdout_truth = draw(90, 3, seed=3)
    embeddings = np.eye(3, 16)[pool_truth] + np.random.default_rng(4).normal(0, 0.15, (150, 16))

    def __init__(self, root):
        self.root = root
        self.truth = {f"{row:03}.png": CLASSES[code] for row, code in enumerate(self.pool_truth)}

    def write(self):
        for item, pixels in zip(self.truth, self.pool, strict=True):
            save(self.root / "pool" / item, pixels)
        for split in ("train", "holdout"):
            for row, (pixels, code) in enumerate(
                zip(getattr(self, split), getattr(self, f"{split}_truth"), strict=True)
            ):
                save(self.root / split / CLASSES[code] / f"{row:03}.png", pixels)
        (self.root / "truth.csv").write_text("".join(f"{item},{label}\n" for item, label in self.truth.items()))
        (self.root / "model.py").write_text(MODEL)
        torch.manual_seed(0)
        model = runpy.run_path(self.root / "model.py")["build"]()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(60):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(as_tensor(self.train)), torch.tensor(self.train_truth)).backward()
            optimizer.step()
        save_file(model.state_dict(), self.root / "model.safetensors")
        return self

    def module(self, weights=None):
        model = runpy.run_path(self.root / "model.py")["load"]()
        if weights:
            model.load_state_dict(load_file(weights))
        return model

    def project(self, name="project", labels=30, **changes):
        given = {split: self.root / split for split in ("train", "holdout")}
        given |= {"images": self.root / "pool", "model": f"{self.root / 'model.py'}:load", "classes": CLASSES}
        project = Project.create(self.root / name, **given | {"embeddings": self.embeddings} | changes)
        project.label({item: self.truth[item] for item in project.items[:labels]})
        return project


def predictions(module, pixels):
    with torch.no_grad():
        return module(as_tensor(pixels)).argmax(dim=1).numpy()
