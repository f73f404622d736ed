"""Several batches at once on a CPU, each with its share of the cores.

The threads of a single pass wait for one another after every layer, and more so while decoding takes a core from one.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from failrank.devices import torch_device
from failrank.inference.feeding import limit_own_threads
from failrank.inference.input_needs import batch_size, lane_batch_size

Item = TypeVar("Item")
Result = TypeVar("Result")

# They all need Python's lock between two layers.
_MOST_LANES = 8
# With fewer batches than this for each, some would stand idle for much of the run.
_LEAST_TURNS = 4
# Just under the largest block that glibc learns from.
_LARGE_BLOCK = 31 * 2**20


class Lanes:
    """Each has its own replica of every network."""

    def __init__(self, networks: list[list[Any]], threads_each: int) -> None:
        import torch

        self._count = len(networks)
        self._threads_each = threads_each
        self._free: SimpleQueue[list[Any]] = SimpleQueue()
        self._stopping = threading.Event()
        for replicas in networks:
            self._free.put(replicas)
            for layer in (layer for network in replicas for layer in network.module.modules()):
                if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                    layer.register_forward_pre_hook(_interrupt_on(self._stopping))

    def map(self, work: Callable[[list[Any], Item], Result], items: Iterator[Item]) -> Generator[Result, None, None]:
        """In order. A lane fetches an item, and calls `work` with its networks. Closing this interrupts the lanes."""

        def in_a_lane(before: threading.Event | None, fetched: threading.Event) -> Result | None:
            try:
                if before:
                    before.wait()
                item = None if self._stopping.is_set() else next(items, None)
            finally:
                fetched.set()
            networks = self._free.get()
            try:
                return None if item is None else work(networks, item)
            finally:
                self._free.put(networks)

        keep_freed_memory()
        pool = ThreadPoolExecutor(self._count, initializer=limit_own_threads, initargs=(self._threads_each,))
        waiting: deque[Future[Result | None]] = deque()
        last = None
        try:
            while True:
                while len(waiting) < 2 * self._count:
                    waiting.append(pool.submit(in_a_lane, last, last := threading.Event()))
                if (result := waiting.popleft().result()) is None:
                    return
                yield result
        finally:
            self._stopping.set()
            pool.shutdown()  # None is cancelled, as the next one waits for it.


def lanes_for(networks: Sequence[Any], image_count: int) -> Lanes | None:
    """None where one pass at a time is as quick, or a network cannot run beside itself. Each must have run once."""
    import torch

    from failrank.models.replicas import replicas

    count = lane_count(networks, image_count)
    if count < 2:
        return None
    columns = []
    for network in networks:
        if (modules := replicas(network.module, count)) is None:
            return None
        columns.append([network.around(module, is_own=False) for module in modules])
    return Lanes([list(row) for row in zip(*columns, strict=True)], torch.get_num_threads() // count)


def lane_count(networks: Sequence[Any], image_count: int) -> int:
    """The most that share torch's threads evenly. Together they hold no more images than a GPU is given at once."""
    import torch

    if torch_device().type != "cpu":
        return 1
    threads = torch.get_num_threads()
    images = min(image_count // _LEAST_TURNS, batch_size(networks, on_gpu=True))
    most = max(min(_MOST_LANES, threads, images // lane_batch_size(networks)), 1)
    return max(range(1, most + 1), key=lambda count: (threads // count * count, count))


def keep_freed_memory() -> None:
    """Until glibc has freed one large block, it returns each layer's output to the system, and must fetch it again."""
    np.empty(_LARGE_BLOCK, np.uint8)


def _interrupt_on(stopping: threading.Event) -> Callable[..., None]:
    """Ctrl+C reaches only the main thread, and a large network's batch takes many seconds."""

    def hook(*_: Any) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    return hook
