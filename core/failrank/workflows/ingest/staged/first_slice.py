"""The part of a new pool that is indexed before the project appears."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from failrank.inference.indexing import Index
from failrank.records import Progress

SECONDS = 8.0
# The most keeps the first neighbour graph to a few seconds.
MIN_IMAGES = 32
MAX_IMAGES = 10_000


def in_random_order(names: Sequence[str]) -> list[str]:
    return [names[place] for place in np.random.default_rng(0).permutation(len(names)).tolist()]


def index_first_slice(
    names: list[str], index: Callable[[list[str], Progress], Index], progress: Progress
) -> tuple[Index, int, float]:
    """As many as fit in the time. Returns them, how many of `names` were taken, and the images a second."""
    parts: list[Index] = []
    started = time.monotonic()
    taken = 0
    size = MIN_IMAGES
    rate = 0.0

    def report(stage: str, done: int, total: int) -> None:
        progress("Indexing the first images", 0, 0)

    while taken < len(names) and size >= MIN_IMAGES:
        chunk = names[taken : taken + size]
        before = time.monotonic()
        parts.append(index(chunk, report))
        taken = taken + len(chunk)
        now = time.monotonic()
        rate = len(chunk) / max(now - before, 1e-6)
        # A rate from a few images is not trusted far.
        size = min(int(rate * (SECONDS - (now - started))), 4 * taken, MAX_IMAGES - taken)
        if not any(part.names for part in parts):
            size = max(size, MIN_IMAGES)
    return _joined(parts), taken, rate


def _joined(parts: list[Index]) -> Index:
    whole = Index()
    for part in parts:
        whole.names += part.names
        whole.digests += part.digests
        whole.pictures |= part.pictures
        whole.unreadable |= part.unreadable
    for kind in ("probs", "embeddings"):
        if arrays := [array for part in parts if (array := getattr(part, kind)) is not None]:
            setattr(whole, kind, np.concatenate(arrays))
    return whole
