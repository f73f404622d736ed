"""Ranking quality on the CIFAR-10 and Fashion-MNIST pools, by simulated labeling.

Exits with an error if `failrank` finds fewer than 470 failures in 500 live labels on a CIFAR-10 pool.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import softmax

from failrank.evaluation.replay import atrc, replay
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Signals
from failrank.records import Answers, Floats, Ints

LIVE_ITEMS, LIVE_LABELS, LIVE_BATCH = 10_000, 500, 10
LIVE_TARGET = 470
PAPER_SHARE = 0.2


def load_pools(folder: Path) -> Iterator[tuple[str, Floats, Floats, Ints]]:
    """Each pool's name, probabilities, embeddings and truth."""
    for name in ("cifar10", "fashion"):
        with np.load(folder / f"{name}.npz") as arrays:
            embeddings, truth = arrays["embeddings"].astype(np.float32), arrays["truth"].astype(np.int32)
            for key in sorted(key for key in arrays if key.startswith("logits_")):
                probs = softmax(arrays[key].astype(np.float32), axis=1)
                yield f"{name} {key.removeprefix('logits_')}", probs, embeddings, truth


def live_failures(selector: str, signals: Signals, truth: Ints) -> int:
    rows = replay(Ranker(SELECTORS[selector](signals, 0)), truth, LIVE_LABELS, LIVE_BATCH)
    return int((signals.predicted != truth)[rows].sum())


def atrc_after(labeled_share: float, selector: str, signals: Signals, truth: Ints) -> float:
    labeled = np.arange(int(len(truth) * labeled_share))
    answers = Answers.none(len(truth)).changed(labeled, truth[labeled], 1)
    rows = Ranker(SELECTORS[selector](signals, 0)).rank(answers, len(truth)).rows
    return atrc((signals.predicted != truth)[rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder with cifar10.npz and fashion.npz")
    parser.add_argument("--selectors", nargs="+", choices=SELECTORS, default=["random", "deepgini", "testrank"])
    options = parser.parse_args()

    print("| Pool | Selector | Failures in 500 live labels | ATRC, cold | ATRC, 20% labeled |\n|---|---|---|---|---|")
    missed = []
    for name, probs, embeddings, truth in load_pools(options.pools):
        whole = Signals.from_arrays(probs, embeddings)
        live = Signals.from_arrays(probs[-LIVE_ITEMS:], embeddings[-LIVE_ITEMS:])
        for selector in dict.fromkeys([*options.selectors, "failrank"]):
            found = live_failures(selector, live, truth[-LIVE_ITEMS:])
            cold, paper = (atrc_after(share, selector, whole, truth) for share in (0, PAPER_SHARE))
            print(f"| {name} | {selector} | {found} | {cold:.1f} | {paper:.1f} |", flush=True)
            if selector == "failrank" and name.startswith("cifar10") and found < LIVE_TARGET:
                missed.append(name)
        noise = np.random.default_rng(0).normal(size=(LIVE_ITEMS, embeddings.shape[1]))
        found = live_failures("failrank", Signals.from_arrays(live.probs, noise), truth[-LIVE_ITEMS:])
        print(f"| {name} | failrank, noise as context | {found} | | |", flush=True)
    if missed:
        sys.exit(f"Fewer than {LIVE_TARGET} failures on: {', '.join(missed)}")


if __name__ == "__main__":
    main()
