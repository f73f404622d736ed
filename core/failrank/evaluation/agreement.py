"""How well two labelers agree."""

import numpy as np

from failrank.evaluation.intervals import wilson
from failrank.records import Ints
from failrank.results import Agreement


def agreement(first: Ints, second: Ints) -> Agreement:
    """The share of like answers with Wilson's 95% interval, and Cohen's kappa: None where chance would give all."""
    share = float(np.mean(first == second))
    by_chance = float(sum(np.mean(first == code) * np.mean(second == code) for code in np.unique(first)))
    low, high = wilson(share, len(first))
    kappa = (share - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return {"images": len(first), "agreement": share, "low": low, "high": high, "kappa": kappa}
