"""The ATRC that a large pool's shortcuts cost: each beside the exact method, on the same simulated labels."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
from large_pools import folders, made_pool

from failrank import neighbors
from failrank.evaluation.metrics import atrc
from failrank.evaluation.replay import replay
from failrank.ranking import evidence, selector
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Options, Signals
from failrank.records import Answers, Ints

REAL_ITEMS = 39_000
MADE_ITEMS = 100_000
MANY_CLASSES = (1000, "a")
KINDS = {REAL_ITEMS: [(10, "a"), (10, "b"), (10, "c"), MANY_CLASSES], MADE_ITEMS: [(10, "a"), MANY_CLASSES]}
# The last label before a refit, when the shortcuts are at their stalest.
FITTED = 1000
SINCE = 99
MAX_LOST = 0.5


def pools(data: Path, items: int, kinds: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Signals, Signals, Ints]]:
    """For each number of classes and model: a name, signals with exact neighbours and approximate ones, the truth."""
    pool = made_pool(data, items)
    with patch.object(neighbors, "MAX_EXACT_PAIRS", np.inf):
        exact = Signals.from_arrays(pool.probs, pool.embeddings)
    # The real pool is too small to be searched by cells. Here it has as many as a million items do.
    cell_size = neighbors.CELL_SIZE * items // 1_000_000 if items == REAL_ITEMS else neighbors.CELL_SIZE
    with patch.multiple(neighbors, MAX_EXACT_PAIRS=0, CELL_SIZE=cell_size):
        approximate = Signals.from_arrays(pool.probs, pool.embeddings)
    for classes, model in kinds:
        pool = made_pool(data, items, classes, model)
        name = f"{items:,}, " + (f"model {model}" if classes == 10 else f"{classes:,} made classes")
        yield name, replace(exact, probs=pool.probs), replace(approximate, probs=pool.probs), pool.truth


def labels_from_queue(ranker: Ranker, truth: Ints) -> Answers:
    given = np.arange(FITTED // 2)
    rows = np.concatenate([given, replay(ranker, truth, FITTED // 2, 250, given).order[: FITTED // 2]])
    answers = Answers.none(len(truth)).changed(rows, truth[rows], 1)
    for action, row in enumerate(np.split(ranker.rank(answers, SINCE).rows, 9), start=2):
        answers = answers.changed(row, truth[row], action)
    return answers


def measure(name: str, exact: Signals, approximate: Signals, truth: Ints) -> list[tuple[int, float, float]]:
    """For each set of labels: their number, the exact method's ATRC, and that with the shortcuts."""
    wrong = exact.predicted != truth
    with patch.object(selector, "LARGE_POOL", 0):
        quick = Ranker(SELECTORS[name](approximate, Options()))
        cases = [Answers.none(len(truth))] * (name == "failrank") + [labels_from_queue(quick, truth)]
        with_shortcuts = [atrc(wrong[quick.rank(answers, len(truth)).rows]) for answers in cases]
    with patch.object(selector, "LARGE_POOL", np.inf), patch.object(evidence, "MAX_VALUES", np.inf):
        slow = Ranker(SELECTORS[name](exact, Options()))
        without = [atrc(wrong[slow.rank(answers, len(truth)).rows]) for answers in cases]
    return list(zip([int(np.sum(answers.codes >= 0)) for answers in cases], without, with_shortcuts, strict=True))


def lost_with_many_classes(data: Path, name: str) -> float:
    """The points of ATRC that a selector loses to the shortcuts, on 100,000 items of 1,000 classes."""
    _, exact, approximate, truth = next(pools(data, MADE_ITEMS, [MANY_CLASSES]))
    return max(before - after for _, before, after in measure(name, exact, approximate, truth))


def main() -> None:
    worst = -np.inf
    print("| Pool | Recall | Selector | Labels | ATRC, exact | With shortcuts | Lost |\n|" + "---|" * 7)
    with folders(__doc__) as (data, _):
        for pool, exact, approximate, truth in chain.from_iterable(pools(data, *each) for each in KINDS.items()):
            recall = (exact.neighbors[:, :, None] == approximate.neighbors[:, None]).any(axis=2).mean()
            for name in ("failrank", "testrank"):
                for labels, before, after in measure(name, exact, approximate, truth):
                    figures = f"{labels:,} | {before:.2f} | {after:.2f} | {before - after:+.2f}"
                    print(f"| {pool} | {recall:.0%} | {name} | {figures} |", flush=True)
                    worst = max(worst, before - after)
    print(f"\nThe most lost: {worst:.2f}")
    if worst > MAX_LOST:
        sys.exit("The target was missed.")


if __name__ == "__main__":
    main()
