"""Exact one-sided tests, which keep the report from naming what chance would give as well."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from failrank.records import Floats, Mask

# Where there is no pattern, at most this share of reports is to have a finding of any one kind.
LEVEL = 0.05
# However unlikely, two failures are no pattern.
MIN_FAILURES = 3


def chance_of_count(count: ArrayLike, tries: ArrayLike, share: ArrayLike) -> Floats:
    """Return the chance of `count` or more hits in `tries`, if each hits with `share`."""
    return np.asarray(special.bdtrc(np.asarray(count) - 1, tries, np.minimum(share, 1)))


def chance_of_overlap(both: int, first: int, second: int, total: int) -> float:
    """Return the chance that random sets of `first` and `second` items among `total` share `both` or more."""
    from scipy.stats import hypergeom  # Slow to import.

    return float(hypergeom.sf(both - 1, total, second, first))


def are_discoveries(chances: Floats) -> Mask:
    """Mark the tests that pass Benjamini and Hochberg's rule: at most `LEVEL` of them are expected to be chance."""
    from scipy.stats import false_discovery_control

    return np.asarray(false_discovery_control(np.minimum(chances, 1)) <= LEVEL)
