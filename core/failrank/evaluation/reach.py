"""This module finds the images that no label has come near.

An image is near a label if the model gives both images the same class, and they are more alike than all but
`NEAR_PAIRS` of the pool's pairs. That share does not change with the pool's size or the context's width.
"""

from dataclasses import dataclass

import numpy as np

from failrank.records import Floats, Ints, Mask, Progress, no_progress

NEAR_PAIRS = 0.04
# Pairs of near-copies are not counted, or a pool with many would leave nothing else near.
_COPIES = 0.98
_PAIRED = 2000
_BATCH = 20_000
_LABELS_AT_ONCE = 256
# After this many comparisons, some seconds' work, the images that were looked at stand for the rest.
MAX_COMPARISONS = 600_000_000


@dataclass(frozen=True)
class Reach:
    """These are unlabeled images that no label is near, in random order. They are all of them if `weight` is 1."""

    unreached: Ints
    weight: float  # how many images each stands for


def near_similarity(context: Floats, rows: Ints) -> float:
    """Return the least similarity at which two of these rows are near each other."""
    vectors = context[np.sort(np.random.default_rng(0).permutation(rows)[:_PAIRED])]
    pairs = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    pairs = pairs[pairs < _COPIES]
    return float(np.quantile(pairs, 1 - NEAR_PAIRS)) if len(pairs) else _COPIES


def measure_reach(
    context: Floats, predicted: Ints, labeled: Mask, among: Mask, progress: Progress = no_progress
) -> Reach:
    """Only the rows of `among` take part, as images and as labels."""
    random = np.random.default_rng(0)
    least = near_similarity(context, np.flatnonzero(among))
    # In random order, the first few labels already reach most of what all do.
    labels = {
        code: context[rows]
        for code, rows in _by_class(random.permutation(np.flatnonzero(labeled & among)), predicted).items()
    }
    order = random.permutation(np.flatnonzero(among & ~labeled))
    unreached = np.zeros(len(context), bool)
    done = 0
    comparisons = 0
    while done < len(order) and comparisons < MAX_COMPARISONS:
        progress("Measuring how far the labels reach", done, len(order))
        batch = order[done : done + _BATCH]
        for code, rows in _by_class(batch, predicted).items():
            own = labels.get(code, context[:0])
            for start in range(0, len(own), _LABELS_AT_ONCE):
                similarities = context[rows] @ own[start : start + _LABELS_AT_ONCE].T
                comparisons += similarities.size
                if not len(rows := rows[similarities.max(axis=1) < least]):
                    break
            unreached[rows] = True
        done += len(batch)
    return Reach(order[unreached[order]], len(order) / done if done else 1.0)


def _by_class(rows: Ints, predicted: Ints) -> dict[int, Ints]:
    rows = rows[np.argsort(predicted[rows], kind="stable")]
    codes, starts = np.unique(predicted[rows], return_index=True)
    return dict(zip(codes.tolist(), np.split(rows, starts)[1:], strict=True))
