"""Clusters of found and suspected failures that look alike and share a true class."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from scipy.cluster import hierarchy, vq

from failrank.neighbors import unit_length
from failrank.ranking.selector import top_rows
from failrank.records import Floats, Ints, Mask

_FITTED = 5000
_MAX_PIECES = 60
# How much two images' being of one true class counts, beside a cosine similarity of their context.
_CLASS_WEIGHT = 0.5
_MERGING_DISTANCE = 0.4
_MIN_FAILURES = 1.5


@dataclass(frozen=True)
class FailureGroup:
    rows: Ints  # the most typical first
    failures: float  # expected among them


def calibrated(chances: Floats, total: float) -> Floats:
    """The chances with all their odds scaled alike, so that they sum to `total`."""
    odds = special.logit(np.clip(chances, 1e-9, 1 - 1e-9))
    if not 0 < total < len(chances):
        return np.full(len(chances), float(total > 0))
    shift = optimize.brentq(lambda shift: special.expit(odds + shift).sum() - total, -100, 100)
    return np.asarray(special.expit(odds + shift))


def suspected_rows(chances: Floats, unlabeled: Mask) -> Ints:
    """The likeliest failures among the unlabeled items, as many as they are expected to hold."""
    return top_rows(chances, np.flatnonzero(unlabeled), round(float(chances[unlabeled].sum())))


def failure_groups(rows: Ints, chances: Floats, true_classes: Ints, context: Floats) -> list[FailureGroup]:
    """Largest first. `chances` and `true_classes`, known or guessed, are for each of `rows`.

    k-means cuts small pieces, whose means are far less noisy than single images; alike pieces then merge.
    """
    if len(rows) < 2:
        return []
    random = np.random.default_rng(0)
    kinds, kind = np.unique(true_classes, return_inverse=True)
    # Random directions stand for the classes: all but orthogonal, and few also for a thousand classes.
    directions = np.eye(len(kinds)) if len(kinds) <= 64 else unit_length(random.normal(size=(len(kinds), 64)))
    looks = context[rows]
    classes = directions.astype(np.float32)[kind]
    points = np.hstack([looks, _CLASS_WEIGHT * classes])
    fitted = np.unique(points[random.permutation(len(rows))[:_FITTED]], axis=0)
    count = min(math.ceil(1.5 * math.sqrt(len(rows))), _MAX_PIECES, len(fitted))
    with warnings.catch_warnings(action="ignore"):  # Of a piece that came out empty.
        centres = vq.kmeans2(fitted, count, iter=20, minit="++", seed=random)[0]
    pieces, piece = np.unique(vq.vq(points, centres)[0], return_inverse=True)

    means = [
        unit_length(np.array([part[piece == p].mean(axis=0) for p in range(len(pieces))])) for part in (looks, classes)
    ]
    merged = np.ones(1, dtype=np.int64)
    if len(pieces) > 1:
        tree = hierarchy.linkage(np.hstack(means), "average", "cosine")
        merged = hierarchy.fcluster(tree, _MERGING_DISTANCE, "distance")
    groups = []
    for number in np.unique(merged):
        members = np.flatnonzero(merged[piece] == number)
        typical = chances[members] * (points[members] @ points[members].mean(axis=0))
        groups.append(FailureGroup(rows[members[np.argsort(-typical, kind="stable")]], float(chances[members].sum())))
    return sorted((group for group in groups if group.failures >= _MIN_FAILURES), key=lambda group: -group.failures)
