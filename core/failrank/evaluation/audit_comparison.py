"""Scoring selectors on an audit: where each had placed the failures that the audit then found."""

from collections.abc import Mapping

import numpy as np

from failrank.records import Floats, Ints, Mask
from failrank.results import AuditScore

TOP_SHARE = 0.1
_RESAMPLES = 1000
_CURVE = np.linspace(0, 1, 51)


def places_in(order: Ints, rows: Ints) -> Floats:
    """How far down the order each row is, from 0 to 1."""
    sorter = np.argsort(order)
    return np.asarray((sorter[np.searchsorted(order, rows, sorter=sorter)] + 0.5) / len(order))


def score_places(places: Mapping[str, Floats], weights: Floats, wrong: Mask) -> list[AuditScore]:
    """Each selector's figures, weighted by the design. All are resampled alike, which pairs their differences."""
    weights = weights[wrong]
    # The Bayesian bootstrap leaves no resample empty, however few the failures.
    resampled = weights * np.random.default_rng(0).exponential(size=(_RESAMPLES, len(weights)))
    resampled /= resampled.sum(axis=1, keepdims=True)
    weights = weights / weights.sum()
    apfd = {name: 100 * (1 - place[wrong]) for name, place in places.items()}
    best = max(apfd, key=lambda name: weights @ apfd[name])
    results: list[AuditScore] = []
    for name, place in places.items():
        low, high = np.quantile(resampled @ apfd[name], [0.025, 0.975])
        behind = np.quantile(resampled @ (apfd[best] - apfd[name]), 0.025) > 0
        results.append(
            {
                "selector": name,
                "apfd": float(weights @ apfd[name]),
                "low": float(low),
                "high": float(high),
                "in_top_tenth": float(weights @ (place[wrong] <= TOP_SHARE)),
                "standing": "best" if name == best else "worse" if behind else "too close to call",
                "curve": ((place[wrong] <= _CURVE[:, None]) @ weights).tolist(),
            }
        )
    return results
