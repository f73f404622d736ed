"""From files to batches of inputs. Threads read, hash and decode them ahead of the networks."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from failrank.images.decode import ImageFile, UnreadableImage
from failrank.images.scale import PixelRanges
from failrank.inference.input_needs import batch_size, least_side
from failrank.records import Floats
from failrank.store.journal import NO_DIGESTS, Digests, holds

_MAX_THREADS = 32
_BATCHES_AHEAD = 2
_MAX_IN_A_TASK = 16
_PASSED_AT_ONCE = 256

# A file's digest, its input for each network, which a known file does without, and its picture's digest or "".
_Loaded = tuple[str, list[Any] | None, str] | UnreadableImage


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


def is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def input_batches(
    root: Path,
    names: Sequence[str],
    networks: list[Any],
    known: Digests = NO_DIGESTS,
    threads: int | None = None,
    digest_pictures: bool = False,
    ranges: PixelRanges = None,
) -> Fed:
    """In order, each with a tensor for each network if it has fresh files. Known files are hashed but not decoded."""
    size = batch_size(networks)
    threads = threads or reading_threads()

    def load(name: str) -> _Loaded:
        if not is_unicode(name):
            return UnreadableImage("its name is not valid Unicode; rename it", path=root / name)
        try:
            file = ImageFile(root / name, ranges)
            if holds(known, digest := file.digest()):
                return digest, None, ""
            side = partial(least_side, networks)
            picture, picture_digest = file.decode_and_digest(side) if digest_pictures else (file.decode(side), "")
        except UnreadableImage as error:
            return error
        return digest, [network.prepare(picture) for network in networks], picture_digest

    pool = ThreadPoolExecutor(threads, initializer=_without_threads_of_its_own)
    try:
        task = min(max(size // threads, 1), _MAX_IN_A_TASK)
        loaded = _mapped(pool, load, names, task, max(_BATCHES_AHEAD * size // task, threads))
        with closing(_one_ahead(_packed(zip(names, loaded, strict=True), size))) as batches:
            yield from batches
    finally:
        pool.shutdown(cancel_futures=True)


def _mapped(
    pool: ThreadPoolExecutor, load: Callable[[str], _Loaded], names: Sequence[str], task: int, ahead: int
) -> Generator[_Loaded, None, None]:
    """`pool.map` would load the whole pool into memory."""
    waiting: deque[Future[list[_Loaded]]] = deque()
    for start in range(0, len(names), task):
        waiting.append(pool.submit(lambda part: list(map(load, part)), names[start : start + task]))
        if len(waiting) > ahead:
            yield from waiting.popleft().result()
    while waiting:
        yield from waiting.popleft().result()


def _packed(files: Iterable[tuple[str, _Loaded]], size: int) -> Fed:
    passed = Batch()
    fresh = {}
    pictures = []
    inputs = []
    for name, loaded in files:
        if isinstance(loaded, UnreadableImage):
            passed.unreadable[name] = loaded.reason
        elif loaded[1] is None:
            passed.known[name] = loaded[0]
        else:
            fresh[name] = loaded[0]
            inputs.append(loaded[1])
            pictures.append(loaded[2])
        if len(inputs) == size:
            yield Batch(fresh, passed.known, passed.unreadable, pictures=pictures), _stacked(inputs)
            passed = Batch()
            fresh = {}
            pictures = []
            inputs = []
        elif passed.count == _PASSED_AT_ONCE:  # Or progress would stand still.
            yield passed, []
            passed = Batch()
    if inputs or passed.count:
        yield Batch(fresh, passed.known, passed.unreadable, pictures=pictures), _stacked(inputs)


def _stacked(inputs: list[list[Any]]) -> list[Any]:
    if not inputs or not inputs[0]:
        return []
    import torch

    return [torch.stack(column) for column in zip(*inputs, strict=True)]


def _one_ahead(batches: Fed) -> Fed:
    """Stacking a large batch takes about as long as a GPU needs for it."""
    with ThreadPoolExecutor(1, initializer=_without_threads_of_its_own) as packer:
        coming = packer.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = packer.submit(next, batches, None)
            yield batch


def _without_threads_of_its_own() -> None:
    """Or each thread that touches a tensor starts a team as large as the machine, which spins while it waits."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # A thread's first call sets its limit, and would undo this one.
        _openmp().limit(limits=1)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
