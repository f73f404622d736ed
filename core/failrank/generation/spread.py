"""How varied and how natural a run's cases are, after Harel-Canada et al. (FSE 2020)."""

import numpy as np
from scipy.special import entr

from failrank.neighbors import unit_length
from failrank.records import Floats, Ints

_TYPICAL = 0.95


def evenness(predicted: Ints, classes: int) -> float | None:
    """Pielou's: 0 if all name one class, and 1 if they are spread as widely as their number allows."""
    if len(predicted) < 2:
        return None
    return float(entr(np.bincount(predicted) / len(predicted)).sum() / np.log(min(classes, len(predicted))))


def nearest_distances(embeddings: Floats, reference: Floats) -> Floats:
    """The cosine distance from each to its nearest in `reference`, about the reference's middle."""
    reference = unit_length(reference)
    centre = reference.mean(axis=0)
    similarities = unit_length(unit_length(embeddings) - centre) @ unit_length(reference - centre).T
    return np.asarray(np.maximum(1 - similarities.max(axis=1), 0))


def beyond_usual(cases: Floats, real: Floats) -> float:
    """The share of cases that lie farther out than nineteen in twenty real images."""
    return float(np.mean(cases > np.quantile(real, _TYPICAL)))
