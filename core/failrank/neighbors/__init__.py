"""Cosine nearest neighbours of embeddings, with faiss."""

from functools import partial

import numpy as np

from failrank.devices import faiss_gpu, is_out_of_memory
from failrank.neighbors import searches
from failrank.neighbors.apart import SearchFailed, run_apart
from failrank.records import Floats, Ints, Progress, log_note, no_progress, row_chunks
from failrank.systems import system

CONTEXT_DIMENSIONS = 128
POOL_NEIGHBORS = 20
# Up to here every query meets every point.
MAX_EXACT_PAIRS = 50_000**2
# Both are fixed, so that the time grows with the pool and not with its square.
CELL_SIZE = 384
PROBES = 96
_PCA_SAMPLE = 50_000
# Axes weaker than this share of the strongest are mostly noise, and are not raised further.
_MIN_SPREAD = 0.1

_gpus: int | None = None  # that faiss can use, once it has been asked


def unit_length(vectors: Floats) -> Floats:
    """The rows scaled to length one, as float32. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.maximum(lengths, 1e-30), dtype=np.float32)


def mean_direction(embeddings: Floats) -> Floats:
    """The mean of the rows at unit length, in double precision."""
    total = sum(unit_length(embeddings[rows]).sum(axis=0, dtype=np.float64) for rows in row_chunks(*embeddings.shape))
    return np.asarray(total / max(len(embeddings), 1))


def reduce_context(embeddings: Floats) -> Floats:
    """Centred unit vectors along the leading principal axes: (N, D) to (N, at most 128).

    Each axis is divided by the root of its spread, so that a few strong ones do not decide alone who is near.
    """
    chunks = list(row_chunks(*embeddings.shape))
    centre = mean_direction(embeddings)

    def centred(rows: slice) -> Floats:
        vectors = unit_length(embeddings[rows])
        vectors -= centre
        return vectors

    sample = centred(slice(None, None, len(embeddings) // _PCA_SAMPLE + 1)).astype(np.float64)
    # Decomposing the smaller matrix keeps very wide embeddings of a few images cheap.
    matrix = sample if len(sample) < sample.shape[1] else sample.T @ sample
    axes = np.linalg.svd(matrix, full_matrices=False).Vh[:CONTEXT_DIMENSIONS]
    # An axis's sign is arbitrary, and would otherwise depend on the order of the rows.
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    spreads = (sample @ axes.T).std(axis=0)
    scales = np.maximum(spreads, max(_MIN_SPREAD * spreads.max(), 1e-12)) ** -0.5
    projection = (axes.T * scales).astype(np.float32)
    context = np.empty((len(embeddings), len(axes)), np.float32)
    for rows in chunks:
        context[rows] = unit_length(centred(rows) @ projection)
    return context


def nearest(queries: Floats, points: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    """Each query's most similar points, best first: indices and similarities, (Q, min(k, P)) each.

    The similarities are always exact. A large search on the CPU misses some neighbours, and lists the next best.
    """
    k = min(k, len(points))
    if k == 0 or len(queries) == 0:
        return np.empty((len(queries), k), dtype=np.int32), np.empty((len(queries), k), dtype=np.float32)
    queries, points = (np.ascontiguousarray(vectors, dtype=np.float32) for vectors in (queries, points))
    if len(queries) > searches.QUERY_CHUNK and (found := _on_gpu(queries, points, k, progress)):
        return found
    if len(queries) * len(points) <= MAX_EXACT_PAIRS or len(points) <= CELL_SIZE * PROBES:
        search = partial(searches.exact, queries, points, k)
    else:
        search = partial(searches.in_nearest_cells, queries, points, k, CELL_SIZE, PROBES)
    # On macOS faiss and torch each bring an OpenMP runtime, and a process with both can crash.
    return run_apart(search, progress, keep=True) if system() == "darwin" else search(progress)


def nearest_others(points: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    """Each point's most similar other points: indices and similarities, (N, min(k, N - 1)) each."""
    indices, similarities = nearest(points, points, k + 1, progress)
    own = indices == np.arange(len(points))[:, None]
    # Among many exact duplicates a point may miss its own list; the last neighbour goes instead.
    own[~own.any(axis=1), -1:] = True
    shape = (len(points), max(indices.shape[1] - 1, 0))
    return indices[~own].reshape(shape), similarities[~own].reshape(shape)


def _on_gpu(queries: Floats, points: Floats, k: int, progress: Progress) -> tuple[Ints, Floats] | None:
    """In another process, since faiss aborts on a driver's error and on a card that it has no code for."""
    global _gpus
    if (gpu := faiss_gpu()) is None:
        return None
    try:
        if _gpus is None:
            _gpus = run_apart(searches.count_gpus, progress)
        return run_apart(partial(searches.exact_on_gpu, queries, points, k, gpu), progress) if gpu < _gpus else None
    except SearchFailed as error:
        if not is_out_of_memory(error):
            _gpus = 0
            log_note(f"faiss cannot use the GPU, so neighbours are found on the CPU: {error.cause}")
        return None
