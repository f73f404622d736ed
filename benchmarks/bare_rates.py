"""What indexing is compared with: forward passes on ready tensors, and reading and decoding with Pillow alone."""

import io
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from failrank.devices import mixed_precision, torch_device
from failrank.inference.feeding import limit_own_threads, reading_threads
from failrank.inference.lanes import keep_freed_memory
from failrank.models.classifier import Classifier
from failrank.models.encoder import Encoder

_TRIAL_SECONDS = 0.5


@dataclass(frozen=True)
class Setting:
    batch: int
    at_once: int  # passes, which share torch's threads

    def __str__(self) -> str:
        return f"{self.at_once} x {self.batch}"


def steady_rate(step: Callable[[Any], int], items: Iterable[Any], seconds: float) -> float:
    """Images a second, after one step to warm up. `step` returns how many it has done."""
    counts = map(step, itertools.cycle(items))
    next(counts)
    done = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        done += next(counts)
    return done / elapsed


def forward_rate(network: Classifier | Encoder, inputs: torch.Tensor, setting: Setting, seconds: float) -> float:
    """The module alone, in the precision that indexing gives it."""
    precision = network.precision if isinstance(network, Encoder) else mixed_precision

    def step(batch: torch.Tensor) -> int:
        with torch.no_grad(), precision(batch.device):
            network.module(batch)
        if batch.device.type != "cpu":
            torch.accelerator.synchronize()
        return len(batch)

    keep_freed_memory()
    batches = torch.split(inputs, setting.batch)
    if setting.at_once == 1:
        return steady_rate(step, batches, seconds)
    threads_each = torch.get_num_threads() // setting.at_once
    with ThreadPoolExecutor(setting.at_once, initializer=limit_own_threads, initargs=(threads_each,)) as pool:
        return sum(pool.map(lambda _: steady_rate(step, batches, seconds), range(setting.at_once)))


def best_setting(network: Classifier | Encoder, inputs: torch.Tensor, batches: Sequence[int]) -> Setting:
    threads = torch.get_num_threads() if torch_device().type == "cpu" else 1
    counts = [count for count in range(1, threads + 1) if threads % count == 0]
    settings = itertools.starmap(Setting, itertools.product(batches, counts))
    return max(settings, key=lambda setting: forward_rate(network, inputs, setting, _TRIAL_SECONDS))


def decoding_rate(files: Sequence[Path], least_side: int | None, seconds: float) -> float:
    """In a process for each core. A large JPEG is decoded at the reduced scale that indexing uses."""
    cores = reading_threads()
    rate_of = partial(steady_rate, partial(_decode, least_side), seconds=seconds)
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(rate_of, [list(map(str, files))] * cores))


def _decode(least_side: int | None, path: str) -> int:
    with io.FileIO(path) as stream:
        image = Image.open(io.BytesIO(stream.read()))
    if least_side:
        image.draft(None, (least_side, least_side))
    image.load()
    return 1
