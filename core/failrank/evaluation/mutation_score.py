"""DeepMutation's figures for a labeled set: the classes that it kills, and the mutants' error rate."""

import numpy as np

from failrank.records import Ints, Mask
from failrank.results import MutationFigures


def killed_classes(wrong: Mask, labels: Ints, class_count: int) -> Mask:
    """Mark, for each class and mutant, whether the mutant gets one of the class's images wrong: (C, M).

    `wrong` is (N, M), for images that the model itself gets right.
    """
    killed = np.zeros((class_count, wrong.shape[1]), dtype=bool)
    np.logical_or.at(killed, labels, wrong)
    return killed


def mutation_figures(wrong: Mask, killed: Mask) -> MutationFigures:
    count = wrong.shape[1]
    return {
        "mutants": count,
        "killed": int(killed.any(axis=0).sum()),
        "score": float(killed.mean()) if count else None,
        "error_rate": float(wrong.mean()) if count else None,
    }
