"""Cosine nearest neighbours of embeddings, with faiss."""

import numpy as np

from failrank.records import Floats, Ints, Progress, no_progress

CONTEXT_DIMENSIONS = 128
POOL_NEIGHBORS = 20
_QUERY_CHUNK = 4096
_PCA_SAMPLE = 50_000
# Axes weaker than this share of the strongest are mostly noise, and are not raised further.
_LEAST_SPREAD = 0.1


def unit_length(vectors: Floats) -> Floats:
    """The rows scaled to length one, as float32. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.maximum(lengths, 1e-30), dtype=np.float32)


def reduce_context(embeddings: Floats) -> Floats:
    """Centred unit vectors along the leading principal axes: (N, D) to (N, at most 128).

    Each axis is divided by the root of its spread, so that a few strong ones do not decide alone who is near.
    """
    vectors = unit_length(embeddings)
    vectors -= vectors.mean(axis=0, dtype=np.float64)
    sample = vectors[:: len(vectors) // _PCA_SAMPLE + 1].astype(np.float64)
    # Decomposing the smaller matrix keeps very wide embeddings of a few images cheap.
    matrix = sample if len(sample) < sample.shape[1] else sample.T @ sample
    axes = np.linalg.svd(matrix, full_matrices=False).Vh[:CONTEXT_DIMENSIONS]
    # An axis's sign is arbitrary, and would otherwise depend on the order of the rows.
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    spreads = (sample @ axes.T).std(axis=0)
    scales = np.maximum(spreads, max(_LEAST_SPREAD * spreads.max(), 1e-12)) ** -0.5
    return unit_length(vectors @ (axes.T * scales).astype(np.float32))


def nearest(queries: Floats, points: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    """Each query's most similar points, best first: indices and similarities, (Q, min(k, P)) each."""
    import faiss  # Slow to load, and most commands never search.

    k = min(k, len(points))
    indices = np.empty((len(queries), k), dtype=np.int32)
    similarities = np.empty((len(queries), k), dtype=np.float32)
    if k == 0:
        return indices, similarities
    index = faiss.IndexFlatIP(points.shape[1])
    index.add(np.ascontiguousarray(points, dtype=np.float32))
    for start in range(0, len(queries), _QUERY_CHUNK):
        chunk = slice(start, start + _QUERY_CHUNK)
        similarities[chunk], indices[chunk] = index.search(np.ascontiguousarray(queries[chunk], np.float32), k)
        progress("Finding neighbours", min(chunk.stop, len(queries)), len(queries))
    return indices, similarities


def nearest_others(points: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    """Each point's most similar other points: indices and similarities, (N, min(k, N - 1)) each."""
    indices, similarities = nearest(points, points, k + 1, progress)
    own = indices == np.arange(len(points))[:, None]
    # Among many exact duplicates a point may miss its own list; the last neighbour goes instead.
    own[~own.any(axis=1), -1:] = True
    shape = (len(points), max(indices.shape[1] - 1, 0))
    return indices[~own].reshape(shape), similarities[~own].reshape(shape)
