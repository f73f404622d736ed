"""Which map positions a lasso holds."""

import numpy as np

from failrank.records import Floats, Mask


def inside_polygon(positions: Floats, polygon: Floats) -> Mask:
    """The even-odd rule for positions (N, 2) and corners (P, 2). The polygon closes itself."""
    inside = np.zeros(len(positions), dtype=bool)
    if len(polygon) < 3:
        return inside
    near = np.flatnonzero(((positions >= polygon.min(axis=0)) & (positions <= polygon.max(axis=0))).all(axis=1))
    # By height, so that an edge meets only the points beside it.
    near = near[np.argsort(positions[near, 1])]
    x, y = positions[near].T.astype(np.float64, order="C")
    odd = np.zeros(len(near), dtype=bool)
    for (x1, y1), (x2, y2) in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        if y1 != y2:
            beside = slice(*y.searchsorted(sorted((y1, y2))))
            odd[beside] ^= x[beside] < x1 + (y[beside] - y1) * (x2 - x1) / (y2 - y1)
    inside[near] = odd
    return inside
