"""A round's empirical robustness, before and after, on the same few images."""

import hashlib

import numpy as np
from torch import nn

from failrank.generation.robustness import relative_distances
from failrank.models.classifier import Classifier
from failrank.records import Progress
from failrank.results import Robustness
from failrank.training.loop import seeded
from failrank.training.obstacles import probe_gradients
from failrank.workflows.retrain.training_data import TrainingData

# By whether inputs are large: the images, and how many go at once.
_SIZES = {False: (100, 100), True: (16, 4)}


def measure_robustness(
    data: TrainingData, before: Classifier | None, after: nn.Module, progress: Progress
) -> Robustness | None:
    """On the holdout folder or else on the pool, as it needs no label. Figures compare only under one "key"."""
    if before is None or data.pool is None or not isinstance(after, Classifier):
        return None
    count, batch = _SIZES[data.large_inputs]
    bank = data.pool
    rows = data.sample[:count]
    if data.holdout_images and data.holdout and data.holdout.weights is None:
        bank = data.holdout_images
        rows = np.random.default_rng(0).permutation(data.holdout.rows)[:count]
    with seeded(0):
        if probe_gradients(before, bank.inputs(rows[:2])):
            return None
        parts = []
        for start in range(0, len(rows), batch):
            progress("Measuring robustness", start, len(rows))
            images = bank.inputs(rows[start : start + batch])
            parts.append([relative_distances(model, images) for model in (before, after)])
    old, new = np.hstack(parts).mean(axis=1).tolist()
    key = hashlib.sha256(repr([bank.digests[bank.names[row]] for row in rows]).encode()).hexdigest()[:16]
    return {"key": key, "images": len(rows), "before": old, "after": new}
