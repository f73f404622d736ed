"""Small made-up pools."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.special import softmax

from failrank.state.finishing import FinishView

CLASSES = ["ant", "bee", "cat", "dog"]


@dataclass(frozen=True)
class Pool:
    probs: np.ndarray
    embeddings: np.ndarray
    truth: np.ndarray
    blind_spot: np.ndarray

    @property
    def wrong(self):
        return self.probs.argmax(axis=1) != self.truth

    def true_labels(self, items):
        return {str(item): CLASSES[self.truth[int(item)]] for item in items}


def blind_spot_pool(size=600, seed=0):
    """Eight clusters, two a class. The model is noisy everywhere, and confidently wrong on all of one cluster."""
    random = np.random.default_rng(seed)
    cluster = random.integers(8, size=size)
    truth, blind_spot = cluster % 4, cluster == 7
    embeddings = random.normal(size=(8, 24))[cluster] + random.normal(0, 0.5, (size, 24))
    logits = 2.5 * np.eye(4)[truth] + random.normal(size=(size, 4))
    logits[blind_spot] = random.normal([5, 0, 0, 0], 0.5, (blind_spot.sum(), 4))
    return Pool(softmax(logits, axis=1).astype(np.float32), embeddings.astype(np.float32), truth, blind_spot)


def write_images(root, colours, size=(16, 16)):
    for name, colour in colours.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, tuple(int(value) for value in colour)).save(root / name)
    return root


def checking_sample(workspace):
    return FinishView(workspace.folder, workspace.answers()).sampled
