"""Pools in which the model is made sure and wrong about a class, or about a quarter of one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from failrank.neighbors import unit_length
from failrank.records import Mask
from pools import Pool

BAG = 8
TROUSER = 1
_CONFIDENCE = 0.999


def blinded(pool: Pool, spot: Mask, called: int) -> Pool:
    count = pool.logits.shape[1]
    logits = pool.logits.copy()
    logits[spot] = np.log(np.where(np.arange(count) == called, _CONFIDENCE, (1 - _CONFIDENCE) / (count - 1)))
    return replace(pool, logits=logits)


def quarters(pool: Pool, seed: int) -> Iterator[tuple[Pool, Mask]]:
    """For each of ten classes, the quarter that is nearest to a random one of its images, called a random class."""
    random = np.random.default_rng(seed)
    count = pool.logits.shape[1]
    embeddings = unit_length(pool.embeddings)
    for code in random.permutation(count)[:10]:
        rows = np.flatnonzero(pool.truth == code)
        nearest = rows[np.argsort(-embeddings[rows] @ embeddings[random.choice(rows)])[: len(rows) // 4]]
        spot = np.isin(np.arange(len(embeddings)), nearest)
        yield blinded(pool, spot, (code + random.integers(1, count)) % count), spot
