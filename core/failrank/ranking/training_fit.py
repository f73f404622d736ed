"""This module measures whether the training set bears out each prediction."""

import numpy as np

from failrank.neighbors import mean_direction, unit_length
from failrank.records import Floats, Ints, row_chunks


def training_fit(embeddings: Floats, predicted: Ints, training_embeddings: Floats, training_classes: Ints) -> Floats:
    """Return each item's cosine similarity to its predicted class's training images, less the best other class's, (N,).

    A class is the mean of its images, and all is centred on the pool's mean. Below zero, the training set contradicts
    the prediction. It is NaN where there is nothing to compare: the predicted class has no training image, no other
    class has one, or the item's embedding is all zeros.
    """
    fit = np.full(len(embeddings), np.nan, np.float32)
    classes, places = np.unique(training_classes, return_inverse=True)
    if len(classes) < 2:
        return fit
    chunks = list(row_chunks(len(embeddings), max(embeddings.shape[1], len(classes))))
    centre = mean_direction(embeddings).astype(np.float32)
    sums = np.zeros((len(classes), embeddings.shape[1]), np.float32)
    np.add.at(sums, places, unit_length(unit_length(training_embeddings) - centre))
    means = unit_length(sums)
    for rows in chunks:
        vectors = unit_length(embeddings[rows])
        similarities = unit_length(vectors - centre) @ means.T
        place = np.searchsorted(classes, predicted[rows]).clip(max=len(classes) - 1)
        own = (np.arange(len(place)), place)
        to_own = similarities[own]
        similarities[own] = -np.inf
        known = (classes[place] == predicted[rows]) & vectors.any(axis=1)
        fit[rows] = np.where(known, to_own - similarities.max(axis=1), np.nan)
    return fit
