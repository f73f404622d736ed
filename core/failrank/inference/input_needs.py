"""How many images a network takes at once, and how many of a large JPEG's pixels it needs."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from failrank.devices import torch_device

# Input values in a batch, and its fewest and most images. A CPU is fastest while a batch stays in its cache.
_CPU_BATCH = (1_250_000, 2, 32)
_LANE_BATCH = (625_000, 2, 128)
_GPU_BATCH = (20_000_000, 4, 512)
# A JPEG is reduced no further than this, so one that is under twice as large is always decoded whole.
_MIN_SIDE = 640
_TIMES_THE_INPUT = 2.5
# Of noise, smooth scaling leaves about 0.01 between two scales. A crop or a coarse resampling leaves over 0.15.
_SMOOTH = 0.04
# With no network to feed, a reduced decode is enough to prove a file sound.
_PROVING_SIDE = 64

_known: "WeakKeyDictionary[Callable[..., Any], Needs]" = WeakKeyDictionary()
_probing = threading.Lock()


@dataclass
class Needs:
    """They follow from the network's own `prepare`."""

    shape: tuple[int, ...]
    _smooth: bool | None = field(default=None, init=False)

    def least_side(self, prepare: Callable[[Image.Image], Any], side: int) -> int | None:
        """For a JPEG whose shorter side is `side`. None stands for all of it."""
        least = max(_MIN_SIDE, int(_TIMES_THE_INPUT * max(self.shape)))
        if side < 2 * least:
            return None
        with _probing:
            if self._smooth is None:
                self._smooth = _scales_smoothly(prepare, least)
        return least if self._smooth else None


def needs_of(network: Any) -> Needs:
    if (needs := _known.get(network.prepare)) is None:
        needs = _known[network.prepare] = Needs(tuple(network.prepare(Image.new("RGB", (64, 64))).shape))
    return needs


def least_side(networks: Sequence[Any], side: int) -> int | None:
    """One picture serves them all, so the most demanding decides."""
    if networks and side < 2 * _MIN_SIDE:
        return None
    sides = [needs_of(network).least_side(network.prepare, side) for network in networks]
    return None if None in sides else max(filter(None, sides), default=_PROVING_SIDE)


def batch_size(networks: Sequence[Any], on_gpu: bool | None = None) -> int:
    """On this machine's device, unless `on_gpu` says."""
    if not networks:
        return _CPU_BATCH[-1]
    on_gpu = torch_device().type != "cpu" if on_gpu is None else on_gpu
    return _fitting(networks, *(_GPU_BATCH if on_gpu else _CPU_BATCH))


def lane_batch_size(networks: Sequence[Any]) -> int:
    """For a CPU that runs several batches at once."""
    return _fitting(networks, *_LANE_BATCH)


def _fitting(networks: Sequence[Any], values: int, fewest: int, most: int) -> int:
    fitting = values / max(math.prod(needs_of(network).shape) for network in networks)
    return min(max(1 << max(int(math.log2(fitting)), 0), fewest), most)


def _scales_smoothly(prepare: Callable[[Image.Image], Any], side: int) -> bool:
    """Whether it gives the same for a picture and for the picture at half the size."""
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(2 * side, 2 * side), dtype=np.uint8))
    whole, half = (np.asarray(prepare(picture.convert("RGB"))) for picture in (noise, noise.reduce(2)))
    white = 255 if whole.dtype == np.uint8 else 1
    return whole.shape == half.shape and bool(np.abs(whole / white - half / white).mean() < _SMOOTH)
