"""A pool of images to index in stages, and a model that goes only as far as a test lets it."""

import csv
import re

import numpy as np

from failrank import Project
from failrank.workflows.ingest import creation
from failrank.workflows.ingest.staged import first_slice
from pools import CLASSES, blind_spot_pool, write_images

SIZE, FIRST = 400, 32
GATED_MODEL = """
import os, pathlib, time, torch
HERE = pathlib.Path(__file__).parent
class Gated(torch.nn.Module):
    def forward(self, images):
        if len(images) > 9:
            while (HERE / "seen").stat().st_size >= int((HERE / "allowed").read_text() or 0):
                time.sleep(0.02)
            time.sleep(float((HERE / "delay").read_text() or 0))
            with (HERE / "seen").open("a") as stream:
                stream.write("." * len(images))
        return 10 * images.mean(dim=(2, 3))
def load():
    (HERE / "device").write_text(os.environ.get("FAILRANK_DEVICE", ""))
    return Gated()
"""


class StagedPool:
    def __init__(self, root):
        self.root, self.pool = root, blind_spot_pool(SIZE)
        self.names = sorted(f"{'ab'[row % 2]}/{row // 2:03}.png" for row in range(SIZE))
        self.colours = dict(zip(self.names, np.random.default_rng(0).integers(256, size=(SIZE, 3)), strict=True))
        self.images = write_images(root / "images", self.colours)
        self.arrays = {"probs": self.pool.probs, "embeddings": self.pool.embeddings, "classes": CLASSES}
        self.model = {"model": f"{root / 'gated.py'}:load", "encoder": "none", "classes": ["r", "g", "b"]}
        for name, text in {"gated.py": GATED_MODEL, "seen": "", "delay": ""}.items():
            (root / name).write_text(text)
        self.allow(10 * SIZE)

    def allow(self, images):
        (self.root / "allowed").write_text(str(images))

    def seen(self):
        return (self.root / "seen").stat().st_size

    def table(self, name, header, rows):
        with (self.root / name).open("w", newline="") as stream:
            csv.writer(stream).writerows([header, *rows])
        return self.root / name

    def cut_off(self, monkeypatch, **given):
        """A project whose indexer never started."""
        with monkeypatch.context() as patch:
            patch.setattr(first_slice, "MAX_IMAGES", FIRST)
            patch.setattr(creation, "index_in_background", lambda *_: None)
            return Project.create(self.root / "project", **{"images": self.images} | given, background=True)


def indexer_id(project):
    return int(re.findall(r"Process (\d+)", (project.path / "inputs" / "backlog" / "log.txt").read_text())[-1])
