"""A round's empirical robustness, before and after, on the same few images."""

import hashlib

import numpy as np
from torch import nn

from failrank.generation.gradients import Gradients, gradient_fault, gradients_at
from failrank.generation.robustness import EPSILONS, relative_distances
from failrank.models.classifier import Classifier
from failrank.records import Mask, Progress
from failrank.results import Robustness
from failrank.training.loop import seeded
from failrank.training.obstacles import probe_gradients
from failrank.workflows.retrain.training_data import TrainingData

# By whether inputs are large: the images, and how many go at once.
_SIZES = {False: (100, 100), True: (16, 4)}
_UNMEASURED = "Not measured: the attack, FGSM, follows gradients, and {}. That says nothing of how robust it is."


def measure_robustness(
    data: TrainingData, before: Classifier | None, after: nn.Module, progress: Progress
) -> tuple[Robustness | None, str]:
    """The figures, and what they leave out or why there are none. Figures compare only under one "key".

    It is measured on the holdout folder or else on the pool, as it needs no label.
    """
    if before is None or data.pool is None or not isinstance(after, Classifier):
        return None, ""
    count, batch = _SIZES[data.large_inputs]
    bank = data.pool
    rows = data.sample[:count]
    if data.holdout_images and data.holdout and data.holdout.weights is None:
        bank = data.holdout_images
        rows = np.random.default_rng(0).permutation(data.holdout.rows)[:count]
    distances = np.empty((2, len(rows)))
    withstood = np.empty((2, len(rows)), dtype=bool)
    gradients: list[list[Gradients]] = [[], []]
    with seeded(0):
        if probe_gradients(before, bank.inputs(rows[:2])):
            return None, _UNMEASURED.format("no gradient reaches the image through this model")
        for start in range(0, len(rows), batch):
            progress("Measuring robustness", start, len(rows))
            part = slice(start, start + batch)
            images = bank.inputs(rows[part])
            for side, model in enumerate((before, after)):
                gradients[side].append(found := gradients_at(model, images))
                distances[side, part], withstood[side, part] = relative_distances(model, images, found)
    for when, batches in zip(("before", "after"), gradients, strict=True):
        if fault := gradient_fault(batches):
            return None, _UNMEASURED.format(f"{when} the round the model's gradients {fault}")
    kept = np.asarray(~np.isnan(distances).any(axis=0))
    old, new = distances[:, kept].mean(axis=1).tolist()
    key = hashlib.sha256(repr([bank.digests[bank.names[row]] for row in rows[kept]]).encode()).hexdigest()[:16]
    return {"key": key, "images": int(kept.sum()), "before": old, "after": new}, _gaps(kept, withstood[:, kept])


def _gaps(kept: Mask, withstood: Mask) -> str:
    notes = []
    if not kept.all():
        notes.append(f"Images left out for want of a usable gradient: {(~kept).sum():,}.")
    if withstood.any():
        old, new = withstood.sum(axis=1)
        notes.append(
            f"Images that withstood the largest change tried, {255 * EPSILONS[-1]:.0f} levels in 255: {old:,} before "
            f"the round and {new:,} after. They count with that change, so FGSM would need more than is shown."
        )
    return " ".join(notes)
