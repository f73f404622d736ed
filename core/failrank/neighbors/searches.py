"""The searches themselves. Only these functions import faiss, which is slow to load and may run in another process."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from failrank.records import Floats, Ints, Progress, no_progress, row_chunks

QUERY_CHUNK = 4096
_QUERY_BLOCK = 16_384
_TRAINING_POINTS_A_CELL = 32
_TRAINING_ROUNDS = 6
_HOP_WIDTH = 21  # A point and its neighbours in the pool's graph.
_STAGE = "Finding neighbours"


def count_gpus(progress: Progress) -> int:
    import faiss

    return int(faiss.get_num_gpus())


def exact(queries: Floats, points: Floats, k: int, progress: Progress) -> tuple[Ints, Floats]:
    return _search(_flat(points), queries, k, progress)


def exact_on_gpu(queries: Floats, points: Floats, k: int, gpu: int, progress: Progress) -> tuple[Ints, Floats]:
    import faiss

    resources = faiss.StandardGpuResources()
    return _search(faiss.index_cpu_to_gpu(resources, gpu, _flat(points)), queries, k, progress)


def _flat(points: Floats) -> Any:
    import faiss

    index = faiss.IndexFlatIP(points.shape[1])
    index.add(points)
    return index


def _search(index: Any, queries: Floats, k: int, progress: Progress = no_progress) -> tuple[Ints, Floats]:
    indices = np.empty((len(queries), k), dtype=np.int32)
    similarities = np.empty((len(queries), k), dtype=np.float32)
    for start in range(0, len(queries), QUERY_CHUNK):
        chunk = slice(start, start + QUERY_CHUNK)
        similarities[chunk], indices[chunk] = index.search(queries[chunk], k)
        progress(_STAGE, min(chunk.stop, len(queries)), len(queries))
    return indices, similarities


def in_nearest_cells(
    queries: Floats, points: Floats, k: int, cell_size: int, probes: int, progress: Progress
) -> tuple[Ints, Floats]:
    """An inverted file, searched cell by cell. One matrix product a cell is several times faster than IndexIVFFlat."""
    import faiss

    progress(dividing := "Dividing the pool into cells", 0, 0)
    cells = faiss.Kmeans(
        points.shape[1],
        len(points) // cell_size,
        niter=_TRAINING_ROUNDS,
        spherical=True,
        min_points_per_centroid=1,
        max_points_per_centroid=_TRAINING_POINTS_A_CELL,
    )
    cells.train(points)
    probed = _search(cells.index, queries, probes, lambda _, *steps: progress(dividing, *steps))[0]
    homes = probed[:, 0] if queries is points else _search(cells.index, points, 1)[0][:, 0]
    members = _grouped(homes, cells.k)
    residents = [points[own].T for own in members]

    def search(rows: Ints) -> None:
        block = queries[rows]
        heap: Any = faiss.ResultHeap(len(rows), k, keep_max=True)
        for own, cell, visits in zip(members, residents, _grouped(probed[rows].ravel(), cells.k), strict=True):
            if len(own) and len(visits):
                visitors = visits // probes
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
        indices[short], similarities[short] = _search(_flat(points), queries[short], k)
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
