"""From files to batches of inputs. Threads read, hash and decode them ahead of the networks."""

import os
import sys
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from failrank.images.scale import PixelRanges
from failrank.inference.input_needs import batch_size
from failrank.inference.loading import LoadedFile, Loader
from failrank.records import Floats
from failrank.store.journal import NO_DIGESTS, Digests

_MAX_THREADS = 32
_BATCHES_AHEAD = 2
_MAX_IN_A_TASK = 16
_PASSED_AT_ONCE = 256


@dataclass
class Batch:
    """Some files by name, each with its digest or with why it cannot be read. `outputs` have a row for each `fresh`."""

    fresh: dict[str, str] = field(default_factory=dict)
    known: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Floats] = field(default_factory=dict)
    pictures: list[str] = field(default_factory=list)  # the picture digest of each `fresh`, or "" if not asked for

    @property
    def count(self) -> int:
        return len(self.fresh) + len(self.known) + len(self.unreadable)


Fed = Generator[tuple[Batch, list[Any]], None, None]


def reading_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_THREADS)


def input_batches(
    root: Path,
    names: Sequence[str],
    networks: list[Any],
    known: Digests = NO_DIGESTS,
    threads: int | None = None,
    digest_pictures: bool = False,
    ranges: PixelRanges = None,
    lane_size: int | None = None,
    channels_last: bool = False,
) -> Fed:
    """In order, each with a tensor for each network if it has fresh files. Known files are hashed but not decoded.

    Lanes give their batch size. They fetch their own batches, so no thread keeps one ready.
    `channels_last` is the memory layout of the first network's tensor.
    """
    size = lane_size or batch_size(networks)
    threads = threads or reading_threads()
    loader = Loader(root, networks, known, digest_pictures, ranges)
    pool = ThreadPoolExecutor(threads, initializer=limit_own_threads)
    try:
        task = min(max(size // threads, 1), _MAX_IN_A_TASK)
        files = loader.in_order(names, pool, task, _BATCHES_AHEAD * max(size // task, threads))
        packed = _packed(files, size, channels_last)
        with closing(packed if lane_size else _one_ahead(packed)) as batches:
            yield from batches
    finally:
        pool.shutdown(cancel_futures=True)


def _packed(files: Iterable[LoadedFile], size: int, channels_last: bool) -> Fed:
    passed = Batch()
    fresh = {}
    pictures = []
    inputs = []
    for file in files:
        if file.why_unreadable is not None:
            passed.unreadable[file.name] = file.why_unreadable
        elif file.inputs is None:
            passed.known[file.name] = file.digest
        else:
            fresh[file.name] = file.digest
            inputs.append(file.inputs)
            pictures.append(file.picture_digest or "")
        if len(inputs) == size:
            yield Batch(fresh, passed.known, passed.unreadable, pictures=pictures), _stacked(inputs, channels_last)
            passed = Batch()
            fresh = {}
            pictures = []
            inputs = []
        elif passed.count == _PASSED_AT_ONCE:  # Or progress would stand still.
            yield passed, []
            passed = Batch()
    if inputs or passed.count:
        yield Batch(fresh, passed.known, passed.unreadable, pictures=pictures), _stacked(inputs, channels_last)


def _stacked(inputs: list[list[Any]], channels_last: bool) -> list[Any]:
    if not inputs or not inputs[0]:
        return []
    import torch

    tensors = []
    for place, column in enumerate(zip(*inputs, strict=True)):
        layout = torch.channels_last if channels_last and place == 0 else torch.contiguous_format
        if isinstance(column[0], np.ndarray):
            pixels = torch.from_numpy(np.array(column)).permute(0, 3, 1, 2)
            tensors.append(pixels.to(torch.float32, memory_format=layout).div_(255))
        else:
            tensors.append(torch.stack(column).contiguous(memory_format=layout))
    return tensors


def _one_ahead(batches: Fed) -> Fed:
    """Stacking a large batch takes about as long as a GPU needs for it."""
    with ThreadPoolExecutor(1, initializer=limit_own_threads) as packer:
        coming = packer.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = packer.submit(next, batches, None)
            yield batch


def limit_own_threads(count: int = 1) -> None:
    """Or each thread that touches a tensor starts a team as large as the machine, which spins while it waits."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # A thread's first call sets its limit, and would undo this one.
        _openmp().limit(limits=count)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
