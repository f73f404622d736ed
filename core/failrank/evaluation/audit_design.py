"""Drawing an audit: a probability sample that spends its labels where the ranker is least sure."""

import numpy as np

from failrank.records import Audit, Floats, Ints, Mask

STRATA = 12
# This share of the labels is spread evenly, for the failures that the ranker cannot see.
_EVEN_SHARE = 0.2
_GOLDEN = (5**0.5 - 1) / 2


def draw_audit(chances: Floats, predicted: Ints, frame: Mask, n: int, random: np.random.Generator) -> Audit:
    """Up to `n` of the items in `frame`, given each one's chance of failure.

    The strata are cut so that equal samples are Neyman's allocation. Each sweep takes one item from every stratum,
    so the sample is a stratified one wherever it is cut off. Within a stratum it is spread over the predicted classes.
    """
    rows = random.permutation(np.flatnonzero(frame))
    rows = rows[np.argsort(chances[rows], kind="stable")]
    spread = np.sqrt(chances[rows] * (1 - chances[rows])) + 1e-9
    effort = (1 - _EVEN_SHARE) * spread / spread.sum() + _EVEN_SHARE / len(rows)
    strata = np.unique((min(STRATA, n) * (np.cumsum(effort) - effort / 2)).astype(np.int64), return_inverse=True)[1]
    sizes = np.bincount(strata)
    shuffled = np.argsort(random.random(len(rows)))
    cells = (strata * (predicted.max() + 1) + predicted[rows])[shuffled]
    # Narrow integers get a radix sort.
    rows = rows[shuffled[np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")]]
    sweeps = np.concatenate([_even_turns(size, random) for size in sizes])
    drawn = np.argsort(sweeps + random.random(len(rows)))[:n]
    means = np.bincount(strata, chances[rows]) / sizes
    return Audit(rows[drawn], strata[drawn], sizes, means, np.flatnonzero(~frame), len(frame))


def _even_turns(size: int, random: np.random.Generator) -> Ints:
    """A turn for each place in a row. Every place is as likely to get any turn, and the first turns lie far apart."""
    turns = np.empty(size, dtype=np.int64)
    turns[np.argsort(np.modf(np.arange(size) * _GOLDEN)[0])] = np.arange(size)
    return np.roll(turns, random.integers(size))
