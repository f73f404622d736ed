"""What a model scores on a holdout, and whether its gain over another is more than noise."""

import math
from collections.abc import Sequence

import numpy as np

from failrank.evaluation.intervals import Z, weighted_share
from failrank.records import Floats, Ints, Mask
from failrank.results import Accuracy, ClassChange, Gain, Standing, StoredVersion

_MIN_LOG = math.log(1e-12)


def mean_loss(log_probs: Floats, truth: Ints, weights: Floats | None = None) -> float:
    """The cross-entropy of the images that have a class."""
    rows = np.flatnonzero(truth >= 0)
    losses = -np.maximum(log_probs[rows, truth[rows]], _MIN_LOG)
    return float(np.average(losses, weights=None if weights is None else weights[rows])) if len(rows) else 0.0


def accuracy(right: Mask, weights: Floats | None = None) -> Accuracy:
    """With Wilson's 95% interval."""
    weights = np.ones(len(right)) if weights is None else weights
    share, low, high = weighted_share(right, weights, weights**2)
    return {"accuracy": share, "low": low, "high": high}


def paired_gain(right_before: Mask, right_after: Mask, weights: Floats | None = None) -> Gain:
    """The change in accuracy on the same images, with Bonett and Price's 95% interval.

    That adds one fixed image and one broken one. Among weighted images, they weigh as much as a typical one.
    """
    weights = np.ones(len(right_before)) if weights is None else weights
    changes = right_after.astype(np.float64) - right_before
    padded = np.append(changes, [1, -1])
    padded_weights = np.append(weights, [weights @ weights / weights.sum()] * 2)
    centre = float(np.average(padded, weights=padded_weights))
    reach = Z * float(np.linalg.norm(padded_weights * (padded - centre)) / padded_weights.sum())
    low = max(centre - reach, -1.0)
    high = min(centre + reach, 1.0)
    return {
        "gain": float(np.average(changes, weights=weights)),
        "low": low,
        "high": high,
        "fixed": int(np.sum(changes > 0)),
        "broken": int(np.sum(changes < 0)),
        "verdict": "better" if low > 0 else "worse" if high < 0 else "too close to call",
    }


def standing(right: Mask, other_right: Mask) -> Standing:
    """Whether runs (seeds, images) are "worse" than the others by more than the images and the seeds explain."""
    differences = right.astype(np.float64) - other_right
    seeds, images = differences.shape
    by_images = (differences.mean(axis=0).var() + 1 / images) / images
    by_seeds = differences.mean(axis=1).var(ddof=1) / seeds if seeds > 1 else 0
    return "worse" if differences.mean() < -Z * math.sqrt(by_images + by_seeds) else "too close to call"


def class_changes(
    truth: Ints, right_before: Mask, right_after: Mask, classes: Sequence[str], weights: Floats | None = None
) -> list[ClassChange]:
    """For each class that the holdout has, the share of its images that are right, and the paired gain."""
    changes: list[ClassChange] = []
    for code in np.unique(truth[truth >= 0]):
        own = truth == code
        before = right_before[own]
        after = right_after[own]
        part = None if weights is None else weights[own]
        changes.append(
            {
                "class": classes[code],
                "images": len(before),
                "before": accuracy(before, part)["accuracy"],
                "after": accuracy(after, part)["accuracy"],
                **paired_gain(before, after, part),
            }
        )
    return changes


def same_holdout(one: StoredVersion, other: StoredVersion) -> bool:
    """Whether both rounds were measured on one holdout, or both on the audit."""
    ours = one["holdout"]
    theirs = other["holdout"]
    return bool(ours and theirs and (ours["key"] == theirs["key"] or (ours["audit"] and theirs["audit"])))
