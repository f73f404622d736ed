"""Cosine nearest neighbours of embeddings, with faiss."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from failrank.devices import faiss_gpu, is_out_of_memory
from failrank.records import Floats, Ints, Progress, no_progress, row_chunks

CONTEXT_DIMENSIONS = 128
POOL_NEIGHBORS = 20
# Up to here every query meets every point.
MAX_EXACT_PAIRS = 50_000**2
# Both are fixed, so that the time grows with the pool and not with its square.
CELL_SIZE = 384
PROBES = 96
_TRAINING_POINTS_A_CELL = 32
_TRAINING_ROUNDS = 6
_HOP_WIDTH = POOL_NEIGHBORS + 1
_QUERY_CHUNK = 4096
_QUERY_BLOCK = 16_384
_STAGE = "Finding neighbours"
_PCA_SAMPLE = 50_000
# Axes weaker than this share of the strongest are mostly noise, and are not raised further.
_MIN_SPREAD = 0.1


def unit_length(vectors: Floats) -> Floats:
    """The rows scaled to length one, as float32. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.maximum(lengths, 1e-30), dtype=np.float32)


def reduce_context(embeddings: Floats) -> Floats:
    """Centred unit vectors along the leading principal axes: (N, D) to (N, at most 128).

    Each axis is divided by the root of its spread, so that a few strong ones do not decide alone who is near.
    """
    chunks = list(row_chunks(*embeddings.shape))
    centre = sum(unit_length(embeddings[rows]).sum(axis=0, dtype=np.float64) for rows in chunks) / len(embeddings)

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
    import faiss  # Slow to load, and most commands never search.

    k = min(k, len(points))
    if k == 0 or len(queries) == 0:
        return np.empty((len(queries), k), dtype=np.int32), np.empty((len(queries), k), dtype=np.float32)
    queries, points = (np.ascontiguousarray(vectors, dtype=np.float32) for vectors in (queries, points))
    gpu = faiss_gpu(faiss.get_num_gpus()) if len(queries) > _QUERY_CHUNK else None
    if gpu is not None:
        try:
            resources = faiss.StandardGpuResources()
            return _exact(faiss.index_cpu_to_gpu(resources, gpu, _flat(points)), queries, k, progress)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
    if len(queries) * len(points) <= MAX_EXACT_PAIRS or len(points) <= CELL_SIZE * PROBES:
        return _exact(_flat(points), queries, k, progress)
    return _in_nearest_cells(queries, points, k, progress)


def nearest_others(points: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    """Each point's most similar other points: indices and similarities, (N, min(k, N - 1)) each."""
    indices, similarities = nearest(points, points, k + 1, progress)
    own = indices == np.arange(len(points))[:, None]
    # Among many exact duplicates a point may miss its own list; the last neighbour goes instead.
    own[~own.any(axis=1), -1:] = True
    shape = (len(points), max(indices.shape[1] - 1, 0))
    return indices[~own].reshape(shape), similarities[~own].reshape(shape)


def _flat(points: Floats) -> Any:
    import faiss

    index = faiss.IndexFlatIP(points.shape[1])
    index.add(points)
    return index


def _exact(index: Any, queries: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    indices = np.empty((len(queries), k), dtype=np.int32)
    similarities = np.empty((len(queries), k), dtype=np.float32)
    for start in range(0, len(queries), _QUERY_CHUNK):
        chunk = slice(start, start + _QUERY_CHUNK)
        similarities[chunk], indices[chunk] = index.search(queries[chunk], k)
        progress(_STAGE, min(chunk.stop, len(queries)), len(queries))
    return indices, similarities


def _in_nearest_cells(queries: Floats, points: Floats, k: int, progress: Progress) -> tuple[Ints, Floats]:
    """An inverted file, searched cell by cell. One matrix product a cell is several times faster than IndexIVFFlat."""
    import faiss

    progress(dividing := "Dividing the pool into cells", 0, 0)
    cells = faiss.Kmeans(
        points.shape[1],
        len(points) // CELL_SIZE,
        niter=_TRAINING_ROUNDS,
        spherical=True,
        min_points_per_centroid=1,
        max_points_per_centroid=_TRAINING_POINTS_A_CELL,
    )
    cells.train(points)
    probed = _exact(cells.index, queries, PROBES, lambda _, *steps: progress(dividing, *steps))[0]
    homes = probed[:, 0] if queries is points else _exact(cells.index, points, 1)[0][:, 0]
    members = _grouped(homes, cells.k)
    residents = [points[own].T for own in members]

    def search(rows: Ints) -> None:
        block = queries[rows]
        heap: Any = faiss.ResultHeap(len(rows), k, keep_max=True)
        for own, cell, visits in zip(members, residents, _grouped(probed[rows].ravel(), cells.k), strict=True):
            if len(own) and len(visits):
                visitors = visits // PROBES
                for part in row_chunks(len(visitors), len(own)):
                    heap.add_result_subset(visitors[part], block[visitors[part]] @ cell, own)
        heap.finalize()
        indices[rows] = heap.I
        similarities[rows] = heap.D

    indices = np.empty((len(queries), k), dtype=np.int32)
    similarities = np.empty((len(queries), k), dtype=np.float32)
    # Queries of one cell visit much the same others, so they go together.
    blocks = np.array_split(np.argsort(probed[:, 0], kind="stable"), len(queries) // _QUERY_BLOCK + 1)
    threads = ThreadPoolExecutor(faiss.omp_get_max_threads(), initializer=faiss.omp_set_num_threads, initargs=(1,))
    with threadpool_limits(1, user_api="blas"), threads:
        searches = threads.map(search, blocks)
        try:
            for done, _ in zip(np.cumsum([len(rows) for rows in blocks]).tolist(), searches, strict=True):
                progress(_STAGE, done, len(queries))
        finally:
            threads.shutdown(cancel_futures=True)
    if len(short := np.flatnonzero(indices[:, -1] < 0)):  # Their cells hold fewer than k points.
        indices[short], similarities[short] = _exact(_flat(points), queries[short], k)
    return _with_second_hop(points, indices, progress) if queries is points else (indices, similarities)


def _with_second_hop(points: Floats, indices: Ints, progress: Progress) -> tuple[Ints, Floats]:
    """One round of NN-descent: a neighbour that the cells missed is often listed by one that they found."""
    import faiss

    (count, k) = indices.shape
    closest = np.ascontiguousarray(indices[:, :_HOP_WIDTH])
    better = np.empty_like(indices)
    similarities = np.empty(indices.shape, dtype=np.float32)
    for rows in row_chunks(count, k + _HOP_WIDTH**2):
        found = np.sort(np.hstack([indices[rows], closest[closest[rows]].reshape(len(closest[rows]), -1)]), axis=1)
        found, products = found.astype(np.int64), np.empty(found.shape, dtype=np.float32)
        found[:, 1:][found[:, 1:] == found[:, :-1]] = -1  # faiss passes over these.
        pointers = map(faiss.swig_ptr, (products, points[rows], points, found))
        faiss.fvec_inner_products_by_idx(*pointers, points.shape[1], *found.shape)  # type: ignore[attr-defined]
        products[found < 0] = -np.inf
        similarities[rows], places = faiss.kmax(products, k)
        better[rows] = np.take_along_axis(found, places, axis=1)
        progress("Looking for missed neighbours", rows.stop, count)
    return better, similarities


def _grouped(keys: Ints, count: int) -> list[Ints]:
    """For each of `count` keys, the places that hold it."""
    order = np.argsort(keys.astype(np.min_scalar_type(count)), kind="stable")  # Narrow integers get a radix sort.
    return np.split(order, np.cumsum(np.bincount(keys, minlength=count))[:-1])
