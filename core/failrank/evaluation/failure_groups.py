"""Clusters of found and suspected failures that look alike and share a true class."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from failrank.evaluation.scatter import Scatter, centres_of
from failrank.neighbors import unit_length
from failrank.ranking.selector import top_rows
from failrank.records import Floats, Ints, Mask

_MAX_PIECES = 12
_MERGING_DISTANCE = 0.8


@dataclass(frozen=True)
class FailureGroup:
    rows: Ints  # the most typical first
    failures: float  # expected among them


def calibrated(chances: Floats, total: float) -> Floats:
    """The chances with all their odds scaled alike, so that they sum to `total`."""
    odds = special.logit(np.clip(chances, 1e-9, 1 - 1e-9))
    if not 0 < total < len(chances):
        return np.full(len(chances), float(total > 0))
    shift = scipy.optimize.brentq(lambda shift: special.expit(odds + shift).sum() - total, -100, 100)
    return np.asarray(special.expit(odds + shift))


def suspected_rows(chances: Floats, unlabeled: Mask) -> Ints:
    """The likeliest failures among the unlabeled items, as many as they are expected to hold."""
    return top_rows(chances, np.flatnonzero(unlabeled), round(float(chances[unlabeled].sum())))


def failure_groups(
    rows: Ints, chances: Floats, true_classes: Ints, context: Floats, scatter: Scatter
) -> list[FailureGroup]:
    """Group `rows`, and return the groups that beat chance, largest first. The arrays are for the whole pool."""
    by_class = (rows[true_classes[rows] == code] for code in np.unique(true_classes[rows]))
    alike = [part for members in filter(scatter.may_stand_out, by_class) for part in _look_alikes(members, context)]
    groups = []
    for members in scatter.standing_out(alike):
        typical = chances[members] * (context[members] @ context[members].mean(axis=0))
        groups.append(FailureGroup(members[np.argsort(-typical, kind="stable")], float(chances[members].sum())))
    return sorted(groups, key=lambda group: -group.failures)


def _look_alikes(rows: Ints, context: Floats) -> list[Ints]:
    """k-means cuts small pieces, whose means are far less noisy than single images; alike pieces then merge."""
    looks = context[rows]
    count = int(np.clip(math.sqrt(len(rows)) / 2, 1, _MAX_PIECES))
    pieces, piece = np.unique(scipy.cluster.vq.vq(looks, centres_of(looks, count))[0], return_inverse=True)
    if len(pieces) == 1:
        return [rows]
    means = unit_length(np.array([looks[piece == place].mean(axis=0) for place in range(len(pieces))]))
    distances = np.maximum(1 - means @ means.T, 0)[np.triu_indices(len(means), 1)]
    merged = scipy.cluster.hierarchy.fcluster(
        scipy.cluster.hierarchy.linkage(distances, "average"), _MERGING_DISTANCE, "distance"
    )
    return [rows[merged[piece] == number] for number in np.unique(merged)]
