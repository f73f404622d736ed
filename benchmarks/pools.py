"""The benchmark pools, from a data folder laid out as docs/benchmarks.md says."""

import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.special import softmax

from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded
from failrank.records import Floats, Ints

LIVE_ITEMS = 10_000


@dataclass(frozen=True)
class Pool:
    data_set: str
    model: str
    logits: Floats
    embeddings: Floats
    truth: Ints

    @property
    def name(self) -> str:
        return f"{self.data_set} {self.model}"

    @property
    def probs(self) -> Floats:
        return np.asarray(softmax(self.logits, axis=1))

    def live_part(self) -> "Pool":
        rows = slice(-LIVE_ITEMS, None)
        return Pool(self.data_set, self.model, self.logits[rows], self.embeddings[rows], self.truth[rows])


def load_pools(data: Path, data_sets: Sequence[str] = ("cifar10", "fashion")) -> Iterator[Pool]:
    for name in data_sets:
        with np.load(data / "pools" / f"{name}.npz") as arrays:
            embeddings = arrays["embeddings"].astype(np.float32)
            truth = arrays["truth"].astype(np.int32)
            for key in sorted(key for key in arrays if key.startswith("logits_")):
                yield Pool(name, key.removeprefix("logits_"), arrays[key].astype(np.float32), embeddings, truth)


def own_features(data: Path, pool: Pool) -> Floats:
    """Of the live part. Only the CIFAR-10 models are run. For the others, the logits have to serve."""
    if pool.data_set != "cifar10":
        logits = pool.live_part().logits
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))
    module = call_factory(data / "models" / "small_cnn.py", f"cifar_{pool.model}")
    classifier = Loaded(pool.name, module).classifier((32, 32), None, None)
    images = torch.stack([classifier.prepare(image) for image in _live_cifar_images(data)])
    return np.concatenate([classifier.predict(batch)[1] for batch in torch.split(images, 200)])


@cache
def _live_cifar_images(data: Path) -> list[Image.Image]:
    with np.load(data / "pools" / "cifar10.npz") as arrays:
        names = [f"cifar10/{name}" for name in arrays["names"][-LIVE_ITEMS:]]
    wanted = set(names)
    images = {}
    with tarfile.open(data / "cifar10.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.name in wanted and (file := archive.extractfile(member)):
                images[member.name] = Image.open(file).convert("RGB")
    return [images[name] for name in names]
