"""95% intervals for a share."""

import math

import numpy as np

from failrank.records import Floats, Mask

Z = 1.959964


def wilson(share: float, count: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    reach = Z * math.sqrt(max(share * (1 - share), 0) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)


def weighted_share(hits: Mask, weights: Floats, leverage: Floats) -> tuple[float, float, float]:
    """The share, and Wilson's interval for as many equal labels as these are worth, by the more modest of two counts.

    `leverage` is the squared weight, or less for an item that was sure to be in the sample.
    """
    total = float(weights.sum())
    share = min(float(weights @ hits) / total, 1.0)
    variance = float(leverage.sum())
    if 0 < share < 1:
        variance = max(variance, float(leverage @ np.square(hits - share)) / (share * (1 - share)))
    return (share, *wilson(share, total**2 / variance)) if variance > 0 else (share, share, share)
