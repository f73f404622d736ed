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
    """Mark the tests that pass, such that at most `LEVEL` of those are expected to be chance.

    This is the two-stage rule of Benjamini, Krieger and Yekutieli. The first stage counts the tests that may be null.
    """
    from scipy.stats import false_discovery_control

    adjusted = false_discovery_control(np.minimum(chances, 1))
    level = LEVEL / (1 + LEVEL)
    return np.asarray(adjusted * np.mean(adjusted > level) <= level)
