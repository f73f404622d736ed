"""The "radius" signal: certified radii for the items nearest to a change of prediction. Imports torch."""

import numpy as np
import torch

from failrank.certification.radius import batch_size, certified_radii
from failrank.certification.regions import Goals
from failrank.inference.image_sets import ImageFiles
from failrank.models.classifier import Classifier
from failrank.ranking.selector import top_rows
from failrank.ranking.uncertainty import closeness
from failrank.records import Floats, Progress, no_progress
from failrank.state.bounded_network import network_of

# By whether the network is cheap enough to bound several images at once.
_SHORTLIST = {True: 200, False: 20}
_PRECISION = 0.1


def shortlist_radii(classifier: Classifier, pool: ImageFiles, probs: Floats, progress: Progress) -> Floats:
    """(N,), under L∞. NaN for an item that is not on the shortlist."""
    rows = top_rows(closeness(probs), np.arange(len(probs)), _SHORTLIST[True])
    parts = list(
        ImageFiles(pool.root, [pool.names[row] for row in rows], classifier, pool.ranges).batches("", no_progress)
    )
    places = np.concatenate([part[0] for part in parts])
    images = torch.cat([part[1] for part in parts])
    network = network_of(classifier, images[0])
    radii = np.full(len(probs), np.nan, dtype=np.float32)
    step = batch_size(network)
    count = min(len(images), _SHORTLIST[batch_size(network) > 1])
    for start in range(0, count, step):
        progress("Certifying the shortlist", start, count)
        flat = images[start : start + step].flatten(1).clamp(0, 1)
        logits = network(flat)
        goals = Goals.keeping(logits, logits.argmax(dim=1)).tightened(logits)
        radii[rows[places[start : start + step]]] = certified_radii(network, flat, goals, "linf", precision=_PRECISION)
    return radii
