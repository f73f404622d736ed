"""What a model scores on a holdout, and whether its gain over another is more than noise."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from failrank.records import Floats, Ints, Mask

_Z = 1.959964  # For 95%.
_LEAST_LOG = math.log(1e-12)


def losses(log_probs: Floats, truth: Ints) -> Floats:
    """Each image's cross-entropy."""
    return np.asarray(-np.maximum(log_probs[np.arange(len(truth)), truth], _LEAST_LOG))


def accuracy(right: Mask) -> dict[str, float]:
    """With Wilson's 95% interval."""
    count, share = len(right), float(right.mean())
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2) / (1 + _Z**2 / count)
    return {"accuracy": share, "low": max(centre - reach, 0.0), "high": min(centre + reach, 1.0)}


def paired_gain(right_before: Mask, right_after: Mask) -> dict[str, Any]:
    """The change in accuracy on the same images, with Bonett and Price's 95% interval."""
    count = len(right_before)
    fixed, broken = int((right_after & ~right_before).sum()), int((right_before & ~right_after).sum())
    up, down = (fixed + 1) / (count + 2), (broken + 1) / (count + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    low, high = max(up - down - reach, -1.0), min(up - down + reach, 1.0)
    verdict = "better" if low > 0 else "worse" if high < 0 else "too close to call"
    return {
        "gain": (fixed - broken) / count,
        "low": low,
        "high": high,
        "fixed": fixed,
        "broken": broken,
        "verdict": verdict,
    }


def standing(right: Mask, other_right: Mask) -> str:
    """Whether runs (seeds, images) are "worse" than the others by more than the images and the seeds explain."""
    differences = right.astype(np.float64) - other_right
    seeds, images = differences.shape
    by_images = (differences.mean(axis=0).var() + 1 / images) / images
    by_seeds = differences.mean(axis=1).var(ddof=1) / seeds if seeds > 1 else 0
    return "worse" if differences.mean() < -_Z * math.sqrt(by_images + by_seeds) else "too close to call"


def class_changes(truth: Ints, right_before: Mask, right_after: Mask, classes: Sequence[str]) -> list[dict[str, Any]]:
    """For each class that the holdout has, the share of its images that are right, and the paired gain."""
    changes = []
    for code in np.unique(truth):
        before, after = right_before[truth == code], right_after[truth == code]
        shares = {"before": float(before.mean()), "after": float(after.mean())}
        changes.append({"class": classes[code], "images": len(before), **shares, **paired_gain(before, after)})
    return changes
